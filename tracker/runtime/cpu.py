"""Running the method on the CPU, in groups of rows that fit the cache."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from tracker.config import Config
from tracker.core.model import Model, Observation
from tracker.core.recovery.scanner import TileScanner
from tracker.ops import numba as numba_backend
from tracker.ops.backend import Backend
from tracker.ops.constants import CELL_SIZE, PATCH_SIZE
from tracker.ops.frames import Frame
from tracker.ops.signals import CPU
from tracker.ops.state import slice_state
from tracker.ops.tables import FRAME, LOCATE, ROW, Batch, Table
from tracker.result import Array
from tracker.runtime.runner import Runner, gather_frames
from tracker.runtime.threads import MAX_THREADS, get_workers, run_isolated

# A group samples about this many pixels.
_GROUP_PIXELS = 270_000


@dataclass(slots=True)
class _Group:
    """Views of some rows, with their tasks and their observation in the current step."""

    model: Model
    batch: Batch
    tasks: int = 0
    observation: Observation = field(default_factory=Observation)

    def measure(self) -> None:
        self.observation = self.model.measure(self.batch, self.tasks)

    def learn(self) -> None:
        self.model.learn(self.batch, self.tasks, self.observation)
        self.observation = Observation()


def _create_batch(rows: Array, frames: Array) -> Batch:
    return Batch(Table.from_records(rows, CPU), table := Table.from_records(frames, CPU), table)


class CpuRunner(Runner):
    def __init__(self, config: Config, backend: Backend = numba_backend) -> None:
        super().__init__(config, backend, CPU)
        localizer_uses_torch = config.is_kernel_bank or config.deep or config.scale == "search"
        attention_uses_torch = config.combination == "sum" or config.attention_on_features
        self.steps_use_torch = bool(localizer_uses_torch or attention_uses_torch)
        # torch's operations round by the batch's size, so they get one row at a time.
        patch_size = config.grid * (1 if config.features == "grey" else CELL_SIZE)
        self._max_group_size = 1 if self.steps_use_torch else max(_GROUP_PIXELS // patch_size**2, 1)
        self._held_frames: list[Frame] = []
        self._cameras = np.zeros(1, FRAME)
        self._scanners: dict[int, TileScanner] = {}
        self._reallocate()

    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        if len(frames) > len(self._cameras):
            self._cameras = np.zeros(len(frames), FRAME)
        for camera, frame in enumerate(frames):
            if frame is not None:
                if isinstance(frame.pixels, torch.Tensor):
                    frame = replace(frame, pixels=frame.pixels.cpu())
                self._held_frames.append(frame)
                self._cameras[camera] = frame.describe()

    def release_frames(self) -> None:
        self._held_frames.clear()

    def clear_searches(self) -> None:
        self._scanners = {}

    def get_requests(self, count: int) -> Array:
        thread_count = min(torch.get_num_threads(), MAX_THREADS) if count > 1 else 1
        if (count, thread_count) != self._layout:
            self._regroup(count, thread_count)
        return self._rows

    def measure(self, tasks: int) -> Array:
        gather_frames(self._rows, self._cameras, self._frames)
        if len(self._groups) == 1:
            self._groups[0].tasks = tasks
        else:
            for group, union in zip(
                self._groups, np.bitwise_or.reduceat(self._rows["tasks"], self._starts), strict=True
            ):
                group.tasks = int(union)
        self._run_groups(_Group.measure)
        return self._rows

    def learn(self) -> None:
        self._run_groups(_Group.learn)

    def scan_tiles(self, indices: Array, search_ids: Array, rows: Array) -> tuple[Array, Array]:
        frames, keys = self._cameras[rows["camera"]], search_ids.tolist()
        scanners = {key: self._scanners.get(key) for key in keys}
        patches = np.empty((len(rows), 2, 3, PATCH_SIZE, PATCH_SIZE), np.float32)

        def scan_tile(number: int) -> None:
            batch, key = _create_batch(rows[number : number + 1], frames[number : number + 1]), keys[number]
            if (scanner := scanners[key]) is None:
                scanner = scanners[key] = TileScanner.allocate(self.model, 1)
                scanner.load(batch, self.model, torch.from_numpy(indices[number : number + 1]))
            patches[number] = scanner.scan(batch).numpy()

        run_isolated(partial(self._run_parallel, scan_tile, range(len(rows))), CPU)
        self._scanners = {key: scanner for key, scanner in scanners.items() if scanner}
        return rows, patches

    def read_appearance(self, indices: Array) -> tuple[Array, Array]:
        assert self.model.appearance is not None
        state = self.model.appearance.state
        return state.patches.numpy()[indices], state.background.numpy()[indices]

    def crop_boxes(self, rows: Array) -> Array:
        batch = _create_batch(rows, self._cameras[rows["camera"]])
        return self.backend.sample_patches(batch, LOCATE, "auxiliary_box", PATCH_SIZE).numpy()

    def apply_to_rows[T](self, rows: Array, function: Callable[[Batch], T]) -> T:
        return function(_create_batch(rows, self._cameras[rows["camera"]]))

    def _reallocate(self) -> None:
        self._layout = 0, 1
        self._all_rows, self._frames = np.zeros(self.capacity, ROW), np.zeros(self.capacity, FRAME)
        self._group_cache: dict[tuple[int, int], _Group] = {}
        self._groups: list[_Group] = []

    def _get_initialization_size(self) -> int:
        return 1

    def _initialize_model(self, model: Model, rows: Array) -> Array:
        model.initialize(_create_batch(rows, self._cameras[rows["camera"]]))
        return rows

    def _regroup(self, count: int, thread_count: int) -> None:
        size = min(self._max_group_size, math.ceil(count / thread_count))
        self._rows, self._starts, self._layout = (
            self._all_rows[:count],
            np.arange(0, count, size),
            (count, thread_count),
        )
        spans, known = [(start, min(start + size, count)) for start in range(0, count, size)], self._group_cache
        self._group_cache = {span: known.get(span) or self._create_group(*span) for span in spans}
        self._groups = list(self._group_cache.values())

    def _create_group(self, start: int, stop: int) -> _Group:
        return _Group(
            slice_state(self.model, start, stop), _create_batch(self._all_rows[start:stop], self._frames[start:stop])
        )

    def _run_groups(self, function: Callable[[_Group], None]) -> None:
        if len(self._groups) == 1:
            function(self._groups[0])
        else:
            self._run_parallel(function, [group for group in self._groups if group.tasks])

    def _run_parallel[T](self, function: Callable[[T], None], items: Sequence[T]) -> None:
        def run_part(part: Sequence[T]) -> None:
            for item in part:
                function(item)

        thread_count = min(self._layout[1], len(items))
        if thread_count <= 1:
            run_part(items)
        else:
            list(
                get_workers().map(
                    torch.inference_mode()(run_part), [items[i::thread_count] for i in range(thread_count)]
                )
            )
