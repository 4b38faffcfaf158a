"""A `CommandQueue` on the CPU. It runs the GPU's host code without a GPU, and counts what that code asks for."""

from collections.abc import Callable

import torch
from torch import Tensor


class SimulatedQueue:
    """Work runs as soon as it is queued.

    Attributes:
        uploaded_bytes: The bytes copied from memory that `allocate_host` returned.
        is_paused: If set, graphs and copies do nothing, which leaves only the host's work.
    """

    device = torch.device("cpu")

    def __init__(self) -> None:
        self.synchronization_count = self.capture_count = self.uploaded_bytes = 0
        self.is_paused = False
        self._host_buffers: dict[int, Tensor] = {}

    def activate(self) -> None:
        """There is only one stream."""

    def allocate_host(self, byte_count: int) -> Tensor:
        buffer = torch.empty(byte_count, dtype=torch.uint8, device="cpu")
        # Keeping it alive keeps its address from being reused for device memory.
        self._host_buffers[buffer.data_ptr()] = buffer
        return buffer

    def copy(self, destination: Tensor, source: Tensor) -> None:
        if not self.is_paused:
            self.uploaded_bytes += source.nbytes * (source.untyped_storage().data_ptr() in self._host_buffers)
            destination.copy_(source)

    def synchronize(self) -> None:
        self.synchronization_count += 1

    def capture(
        self, functions: list[Callable[[], object]], warm_up: Callable[[], object]
    ) -> list[Callable[[], object]]:
        self.capture_count += len(functions)
        warm_up()
        return list(map(self._create_graph, functions))

    def release_graphs(self) -> None:
        """A simulated graph has no working memory."""

    def _create_graph(self, function: Callable[[], object]) -> Callable[[], object]:
        return lambda: None if self.is_paused else function()
