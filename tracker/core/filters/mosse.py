"""The minimum output sum of squared error (MOSSE) filter of Bolme and others (2010)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops.backend import Backend
from tracker.ops.reference.filters import compute_mosse_terms
from tracker.ops.signals import create_label, create_positions, get_constant
from tracker.ops.state import MosseState, SharedTensor, State, create_rows
from tracker.ops.tables import LOCATE, Batch
from tracker.result import Array

_WARP_COUNT, _WARP_JITTER = 8, 0.1


def _create_warp_grids(size: int) -> Array:
    """The points (warps * N, N, 2) in [-1, 1] that small random linear maps sample."""
    generator = torch.Generator().manual_seed(0)
    noise = (torch.rand(_WARP_COUNT // 2, 5, generator=generator, device="cpu").numpy() * 2 - 1) * _WARP_JITTER
    # In opposite pairs, the warps do not move the target on average.
    noise = np.concatenate([noise, -noise])
    cosine, sine = np.cos(noise[:, 0]), np.sin(noise[:, 0])
    matrices = (np.stack([cosine, -sine, sine, cosine], 1) + noise[:, 1:]).reshape(-1, 2, 2)
    points = 2 * np.stack(np.meshgrid(create_positions(size), create_positions(size)), 2)
    return np.einsum("wij,yxj->wyxi", matrices, points).reshape(-1, size, 2)


@dataclass(slots=True)
class Mosse(State):
    backend: Backend
    label: SharedTensor
    learning_rate: float
    state: MosseState

    @staticmethod
    def create(backend: Backend, device: torch.device, size: int, sigma: float, rate: float) -> "Mosse":
        """`sigma` is the label's width in cells."""
        dtypes = torch.complex64, torch.float32, torch.complex64
        state = MosseState(*(create_rows(device, 1, size, size // 2 + 1, dtype=dtype) for dtype in dtypes))
        return Mosse(backend, get_constant(device, create_label, size, sigma), rate, state)

    def initialize(self, batch: Batch, features: Tensor, window: Tensor) -> None:
        """Learn from small random warps of `features` (B, 1, N, N)."""
        count, _, size, _ = features.shape
        grids = get_constant(features.device, _create_warp_grids, size).expand(count, -1, -1, -1)
        warped = functional.grid_sample(features, grids, padding_mode="reflection", align_corners=False)
        spectra = self.backend.compute_spectra(batch, LOCATE, warped.view(count, -1, size, size), window)
        for mean, terms in zip(
            (self.state.numerator, self.state.energy), compute_mosse_terms(spectra, self.label), strict=True
        ):
            mean.copy_(terms.mean(1, keepdim=True))
        self.state.filter.copy_(self.state.numerator / self.state.energy)

    def update(self, batch: Batch, spectra: Tensor) -> None:
        self.backend.update_mosse(batch, self.state, spectra, self.label, self.learning_rate)
