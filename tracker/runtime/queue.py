"""A device's asynchronous queue of copies and graphs."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

import torch
from torch import Tensor

# torch supports one capture at a time in a process.
_capture_lock = threading.Lock()
_HOST_ALIGNMENT = 256


class CommandQueue(Protocol):
    device: torch.device

    def activate(self) -> None:
        """Begin a call. Its work follows the earlier calls' work, and what the caller has queued."""

    def allocate_host(self, byte_count: int) -> Tensor:
        """Uninitialized host memory for asynchronous copies. It must be kept alive until they have finished."""

    def copy(self, destination: Tensor, source: Tensor) -> None:
        """Queue a copy between the host and the device."""

    def synchronize(self) -> None:
        """Wait for all queued work."""

    def capture(
        self, functions: list[Callable[[], object]], warm_up: Callable[[], object]
    ) -> list[Callable[[], object]]:
        """Run `warm_up`, record each of `functions` without running it, and return functions that queue them.

        All recordings share working memory: what one allocates lasts only until a recording from another call runs.
        """

    def release_graphs(self) -> None:
        """Start new working memory. Earlier recordings are no longer used."""


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    # torch reuses its streams in turn. Few programs use those of high priority, whose work a capture would swallow.
    return torch.cuda.Stream(device, priority=-1)


def _replay(graph: torch.cuda.CUDAGraph, recorded_function: object) -> None:
    graph.replay()


class CudaQueue:
    """It uses the caller's current stream, so a frame that is still being written on that stream is read afterwards."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.accelerator.current_stream(device.index)
        self.release_graphs()

    def activate(self) -> None:
        stream = torch.accelerator.current_stream(self.device.index)
        if stream != self._stream:
            # Memory that one stream frees may be reused at once, so waiting on the device would not be enough.
            self._stream.synchronize()
            self._stream = stream

    def allocate_host(self, byte_count: int) -> Tensor:
        pinned = torch.empty(_HOST_ALIGNMENT + byte_count, dtype=torch.uint8, device="cpu", pin_memory=True)
        # torch records an event on each stream that has copied a pinned tensor when it frees that tensor, which would
        # corrupt a capture in progress on that stream. It does not track this alias.
        return torch.from_numpy(pinned.numpy()[_HOST_ALIGNMENT:])

    def copy(self, destination: Tensor, source: Tensor) -> None:
        destination.copy_(source, non_blocking=True)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def capture(
        self, functions: list[Callable[[], object]], warm_up: Callable[[], object]
    ) -> list[Callable[[], object]]:
        graphs = [torch.cuda.CUDAGraph() for _ in functions]
        self.synchronize()
        with _capture_lock, torch.cuda.stream(stream := _get_capture_stream(self.device)):
            # Kernels, constants, FFT plans and library handles cannot be created during a capture.
            warm_up()
            stream.synchronize()
            for graph, function in zip(graphs, functions, strict=True):
                # This may allocate the random generator's state, which the caller's own captures must be able to write.
                with torch.inference_mode(False):
                    # Other threads may use CUDA meanwhile, and the garbage collector may free another tracker.
                    graph.capture_begin(self._pool, capture_error_mode="relaxed")
                try:
                    function()
                finally:
                    graph.capture_end()
        # A graph owns neither its inputs nor its state, so the functions that refer to them are kept with it.
        return [partial(_replay, graph, function) for graph, function in zip(graphs, functions, strict=True)]

    def release_graphs(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
