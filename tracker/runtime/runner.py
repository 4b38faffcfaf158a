"""What the CPU's and the GPU's executors share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch

from tracker.config import Config
from tracker.core.executor import Executor
from tracker.core.model import Model
from tracker.ops.backend import Backend
from tracker.ops.frames import Frame
from tracker.ops.jit import jit
from tracker.ops.state import allocate_state, copy_state_, list_tensors, slice_state
from tracker.ops.tables import Batch
from tracker.result import Array


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


@jit
def gather_frames(rows: Array, cameras: Array, frames: Array) -> None:
    """Give each row that has a task the `FRAME` record of its camera."""
    for index, row in enumerate(rows):
        if row["tasks"]:
            frames[index] = cameras[row["camera"]]


class Runner(Executor, ABC):
    """Targets fill the first rows of `model`. Its capacity is a power of two, and only grows."""

    # Whether `measure` and `learn` need `run_isolated`.
    steps_use_torch = True

    def __init__(self, config: Config, backend: Backend, device: torch.device) -> None:
        self.config, self.backend, self.device = config, backend, device
        self.model = Model.create(config, backend, device)

    @property
    def capacity(self) -> int:
        return len(self.model.response)

    def reserve(self, count: int) -> None:
        """Make room for `count` targets."""
        if count > self.capacity:
            model = allocate_state(self.model, next_power_of_two(count))
            copy_state_(slice_state(model, 0, self.capacity), self.model)
            self.model = model
            self._reallocate()

    def move_row(self, source: int, destination: int) -> None:
        for tensor in list_tensors(self.model):
            tensor[destination] = tensor[source]

    def initialize(self, rows: Array, start: int) -> Array:
        measured = np.empty_like(rows)
        for first in range(0, len(rows), size := self._get_initialization_size()):
            part = rows[first : first + size]
            model = allocate_state(self.model, len(part))
            measured[first : first + size] = self._initialize_model(model, part)
            copy_state_(slice_state(self.model, start + first, start + first + len(part)), model)
        return measured

    def activate(self) -> None:
        """Begin a call."""

    def warm_up(self, count: int) -> None:
        """Prepare whatever depends on the number of targets, for up to `count`. Frames are bound."""

    @abstractmethod
    def apply_to_rows[T](self, rows: Array, function: Callable[[Batch], T]) -> T:
        """Call `function` on a batch of `rows` in the bound frames, outside any graph, and wait for it."""

    @abstractmethod
    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        """Use these frames, one for each camera that has a task, until `release_frames`."""

    @abstractmethod
    def release_frames(self) -> None:
        """Drop all references to the caller's frames."""

    @abstractmethod
    def clear_searches(self) -> None:
        """Forget all search ids."""

    @abstractmethod
    def _reallocate(self) -> None:
        """Drop whatever refers to the previous `model`."""

    @abstractmethod
    def _get_initialization_size(self) -> int:
        """The number of targets to initialize at once, which bounds the working memory."""

    @abstractmethod
    def _initialize_model(self, model: Model, rows: Array) -> Array:
        """Run `model.initialize` on `rows`, and return them as measured."""
