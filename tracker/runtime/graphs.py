"""Running the method on a GPU, as replayed graphs. Batches are padded to a power of two with rows that have no task."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.model import Model, Observation
from tracker.core.recovery.scanner import TileScanner
from tracker.core.schedule import build_schedule, list_tasks
from tracker.ops.backend import Backend
from tracker.ops.constants import PATCH_SIZE
from tracker.ops.frames import Frame
from tracker.ops.state import slice_state
from tracker.ops.tables import FRAME, LOCATE, ROW, Batch, Table
from tracker.result import Array
from tracker.runtime.float_frames import FloatBinder
from tracker.runtime.queue import CommandQueue
from tracker.runtime.runner import Runner, next_power_of_two
from tracker.runtime.staging import AddressBinder, FrameBinder

_INITIALIZATION_SIZE = 256

type Graph = Callable[[], object]


def _view_batch(memory: Tensor, size: int, pixels: Tensor | None) -> Batch:
    frames, overviews, rows = memory.split([size * FRAME.itemsize, size * FRAME.itemsize, size * ROW.itemsize])
    return Batch(Table(rows, ROW), Table(frames, FRAME), Table(overviews, FRAME), pixels)


class _BatchBuffers:
    """A batch of `size` rows on the device, and two host buffers: `requests`, and the `replies` that Learn takes back.

    With two, the next frame's requests can be written while Learn is still queued.
    """

    def __init__(self, queue: CommandQueue, size: int, pixels: Tensor | None) -> None:
        self._queue = queue
        self._host_memory = queue.allocate_host(size * (2 * FRAME.itemsize + ROW.itemsize)).zero_()
        self._device_memory = torch.zeros_like(self._host_memory, device=queue.device)
        self.requests, self.batch = (
            _view_batch(self._host_memory, size, None),
            _view_batch(self._device_memory, size, pixels),
        )
        self.replies = Table(queue.allocate_host(size * ROW.itemsize), ROW)

    def write_requests(self, binder: FrameBinder, rows: Array | None = None) -> None:
        """Describe the frames of `rows`, which are padded, or of the requests that are already in place."""
        requests = self.requests
        if rows is not None:
            requests.rows.records[: len(rows)], requests.rows.records["tasks"][len(rows) :] = rows, 0
        binder.describe_rows(requests.rows.records, requests.frames.records, requests.overviews.records)

    def upload_requests(self) -> None:
        self._queue.copy(self._device_memory, self._host_memory)

    def download_replies(self) -> None:
        self._queue.copy(self.replies.memory, self.batch.rows.memory)

    def upload_replies(self) -> None:
        self._queue.copy(self.batch.rows.memory, self.replies.memory)

    def clear_tasks(self) -> None:
        """Make the device's batch safe to run without changing any state."""
        self._device_memory.zero_()


def _capture_step(queue: CommandQueue, model: Model, buffers: _BatchBuffers, tasks: int) -> list[Graph]:
    """Return the graphs of Measure and Learn."""
    batch, observation = buffers.batch, Observation()

    def warm_up() -> None:
        buffers.clear_tasks()
        model.learn(batch, tasks, model.measure(batch, tasks))

    def measure() -> None:
        nonlocal observation
        buffers.upload_requests()
        observation = model.measure(batch, tasks)
        buffers.download_replies()

    def learn() -> None:
        nonlocal observation
        buffers.upload_replies()
        model.learn(batch, tasks, observation)
        # Other graphs may share this memory, since Learn always follows its Measure directly.
        observation = Observation()

    return queue.capture([measure, learn], warm_up)


@dataclass(slots=True)
class _Search:
    """The graphs that load and run a `TileScanner`, their host buffers, and the searches that it is loaded with."""

    buffers: _BatchBuffers
    load: Graph
    scan: Graph
    indices: Array
    patches: Array
    search_ids: bytes = b""


def _capture_search(queue: CommandQueue, model: Model, buffers: _BatchBuffers) -> _Search:
    batch, size = buffers.batch, len(buffers.batch)
    scanner, host_indices = TileScanner.allocate(model, size), queue.allocate_host(8 * size).view(torch.int64).zero_()
    indices = torch.zeros(size, dtype=torch.int64, device=queue.device)
    patches = queue.allocate_host(4 * size * 6 * PATCH_SIZE**2).view(torch.float32).view(size, 2, 3, PATCH_SIZE, -1)

    def warm_up() -> None:
        buffers.clear_tasks()
        scanner.load(batch, model, indices)
        scanner.scan(batch)

    def load() -> None:
        buffers.upload_requests()
        queue.copy(indices, host_indices)
        scanner.load(batch, model, indices)

    def scan() -> None:
        buffers.upload_requests()
        queue.copy(patches, scanner.scan(batch))
        buffers.download_replies()

    load_graph, scan_graph = queue.capture([load, scan], warm_up)
    return _Search(buffers, load_graph, scan_graph, host_indices.numpy(), patches.numpy())


class GraphRunner(Runner):
    _count: int

    def __init__(self, config: Config, backend: Backend, queue: CommandQueue) -> None:
        super().__init__(config, backend, queue.device)
        self._queue, self._schedule, self._all_tasks = queue, build_schedule(config), list_tasks(config)
        self._binder: FrameBinder = (
            AddressBinder(queue, keeps_copies=config.resamples)
            if backend.READS_ADDRESSES
            else FloatBinder(queue.device)
        )
        self._reallocate()
        # A queued Learn must not outlive its buffers.
        weakref.finalize(self, queue.synchronize).atexit = False

    def activate(self) -> None:
        self._queue.activate()

    def reserve(self, count: int) -> None:
        if count > self.capacity:
            self._queue.synchronize()
            super().reserve(count)

    def warm_up(self, count: int) -> None:
        for size in (1 << power for power in range(next_power_of_two(count).bit_length())):
            for tasks in [*self._schedule, self._all_tasks]:
                self._get_step(size, tasks)
            if self.config.recover:
                self._get_search(size)

    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        pixels = self._binder.pixels
        self._binder.bind_frames(frames)
        if self._binder.pixels is not pixels:
            self._queue.synchronize()
            self._reallocate()

    def release_frames(self) -> None:
        self._binder.release_frames()

    def clear_searches(self) -> None:
        for search in self._searches.values():
            search.search_ids = b""

    def get_requests(self, count: int) -> Array:
        if count != self._count:
            self._count, self._current = count, self._get_buffers(next_power_of_two(count))
            self._current.requests.rows.records["tasks"] = 0
            self._requests, self._replies = (
                self._current.requests.rows.records[:count],
                self._current.replies.records[:count],
            )
        return self._requests

    def measure(self, tasks: int) -> Array:
        measure, self._learn = self._get_step(next_power_of_two(self._count), tasks)
        self._current.write_requests(self._binder)
        measure()
        self._queue.synchronize()
        return self._replies

    def learn(self) -> None:
        self._learn()

    def scan_tiles(self, indices: Array, search_ids: Array, rows: Array) -> tuple[Array, Array]:
        search = self._get_search(next_power_of_two(len(rows)))
        search.buffers.write_requests(self._binder, rows)
        if search.search_ids != search_ids.tobytes():
            search.search_ids, search.indices[: len(indices)] = search_ids.tobytes(), indices
            search.load()
        search.scan()
        self._queue.synchronize()
        return search.buffers.replies.records[: len(rows)], search.patches[: len(rows)]

    def read_appearance(self, indices: Array) -> tuple[Array, Array]:
        assert self.model.appearance is not None
        state, rows = (
            self.model.appearance.state,
            torch.from_numpy(indices).to(self.device, non_blocking=True),
        )
        patches, background = (self._download(tensor[rows]) for tensor in (state.patches, state.background))
        return patches, background

    def crop_boxes(self, rows: Array) -> Array:
        sample = partial(self.backend.sample_patches, task=LOCATE, field="auxiliary_box", size=PATCH_SIZE)
        return self.apply_to_rows(rows, lambda batch: self._download(sample(batch)))

    def apply_to_rows[T](self, rows: Array, function: Callable[[Batch], T]) -> T:
        buffers = self._upload(rows)
        result = function(buffers.batch)
        self._queue.synchronize()
        return result

    def _reallocate(self) -> None:
        self._count = 0
        self._buffers: dict[int, _BatchBuffers] = {}
        self._steps: dict[tuple[int, int], list[Graph]] = {}
        self._searches: dict[int, _Search] = {}
        self._queue.release_graphs()

    def _get_initialization_size(self) -> int:
        return _INITIALIZATION_SIZE

    def _initialize_model(self, model: Model, rows: Array) -> Array:
        buffers = self._upload(rows)
        model.initialize(buffers.batch)
        buffers.download_replies()
        self._queue.synchronize()
        return buffers.replies.records

    def _upload(self, rows: Array) -> _BatchBuffers:
        """Queue `rows` for work outside a graph."""
        buffers = _BatchBuffers(self._queue, len(rows), self._binder.pixels)
        buffers.write_requests(self._binder, rows)
        buffers.upload_requests()
        return buffers

    def _download(self, tensor: Tensor) -> Array:
        host_tensor = self._queue.allocate_host(tensor.nbytes).view(tensor.dtype).view(tensor.shape)
        self._queue.copy(host_tensor, tensor)
        return np.asarray(host_tensor.numpy())

    def _get_buffers(self, size: int) -> _BatchBuffers:
        if size not in self._buffers:
            self._buffers[size] = _BatchBuffers(self._queue, size, self._binder.pixels)
        return self._buffers[size]

    def _get_step(self, size: int, tasks: int) -> list[Graph]:
        # Only one target's phases have graphs of their own. Otherwise the kernels skip the rows that are not due.
        key = size, tasks if size == 1 and tasks in self._schedule else self._all_tasks
        if key not in self._steps:
            self._steps[key] = _capture_step(
                self._queue, slice_state(self.model, 0, size), self._get_buffers(size), key[1]
            )
        return self._steps[key]

    def _get_search(self, size: int) -> _Search:
        if size not in self._searches:
            buffers = _BatchBuffers(self._queue, size, self._binder.pixels)
            self._searches[size] = _capture_search(self._queue, self.model, buffers)
        return self._searches[size]
