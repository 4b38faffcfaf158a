"""The background-aware correlation filter (BACF) of Kiani Galoogahi and others (2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.ops.backend import Backend
from tracker.ops.signals import compute_coverage, create_checkerboard, create_label, get_constant
from tracker.ops.state import BacfState, State, create_rows
from tracker.ops.tables import Batch
from tracker.result import Array

_PENALTY_GROWTH, _MAX_PENALTY = 10.0, 1e4


def _create_origin_label(size: int, sigma: float) -> Array:
    return create_label(size, sigma) * create_checkerboard(size)


@dataclass(slots=True)
class Bacf(State):
    """`sigma` is the label's width in cells."""

    backend: Backend
    sigma: float
    learning_rate: float
    penalties: tuple[float, ...]
    state: BacfState

    @staticmethod
    def create(
        backend: Backend, device: torch.device, shape: tuple[int, int], sigma: float, rate: float, iterations: int
    ) -> "Bacf":
        """`shape` is the number of channels and the grid size."""
        channel_count, size = shape
        spectra = [create_rows(device, channel_count, size, size // 2 + 1, dtype=torch.complex64) for _ in range(2)]
        penalties = tuple(min(_PENALTY_GROWTH**index, _MAX_PENALTY) for index in range(iterations))
        return Bacf(backend, sigma, rate, penalties, BacfState(spectra[0], create_rows(device, size, size), spectra[1]))

    def initialize(self, batch: Batch, spectra: Tensor) -> None:
        """Take the first template. `solve` must follow."""
        size = spectra.shape[2]
        positions = torch.arange(size, device=spectra.device) - (size - 1) / 2
        along_x, along_y = compute_coverage(positions, batch.rows["template_fraction"][..., None] * size).unbind(1)
        self.state.mask.copy_(along_y[:, :, None] * along_x[:, None])
        self.state.template.copy_(spectra)

    def update(self, batch: Batch, spectra: Tensor) -> None:
        self.backend.update_templates(batch, self.state.template, spectra, self.learning_rate)

    def solve(self, batch: Batch, foreground: Tensor | None, strength: float) -> None:
        """Solve the filter for the current template. `foreground` (B, N, N) narrows the mask by `strength`."""
        label = get_constant(self.state.mask.device, _create_origin_label, self.state.mask.shape[1], self.sigma)
        self.backend.solve_filters(batch, self.state, foreground, strength, label, self.penalties)
