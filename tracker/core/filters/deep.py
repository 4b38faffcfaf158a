"""A second BACF, on a backbone's features. It recognizes the target through large changes, but locates it coarsely."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from tracker.config import Config
from tracker.core.features.backbone import CHANNEL_COUNT, STRIDE, Backbone, load_backbone
from tracker.core.filters.bacf import Bacf
from tracker.ops.backend import Backend
from tracker.ops.signals import create_window, upload
from tracker.ops.state import BacfState, SharedTensor, State
from tracker.ops.tables import LOCATE, SOLVE, Batch

# Its label is wide and its window flat, because its job is to find the target from a distance.
_SIGMA, _TAPER = 0.2, 0.5
_FEATURE_GAIN, _LEARNING_RATE = 0.1, 0.01
# Features with less variance than this come from a blank patch, and are not amplified.
_VARIANCE_EPSILON = 1e-2


@dataclass(slots=True)
class DeepFilter(State):
    """It covers the same region as the shallow filter, with half as many cells along each axis."""

    backend: Backend
    backbone: Backbone
    response_size: int
    window: SharedTensor
    filter: Bacf

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "DeepFilter":
        size = config.grid // 2
        sigma, window = _SIGMA * size / config.search, upload(create_window(size, _TAPER) * _FEATURE_GAIN, device)
        bacf = Bacf.create(backend, device, (CHANNEL_COUNT, size), sigma, _LEARNING_RATE, config.iterations)
        return DeepFilter(backend, load_backbone(config.weights, device), config.grid * config.upsample, window, bacf)

    def compute_spectra(self, batch: Batch) -> Tensor:
        """Describe each row's `search_box`."""
        features = self.backbone(self.backend.sample_patches(batch, LOCATE, "search_box", len(self.window) * STRIDE))
        features = torch.layer_norm(
            features - features.mean((2, 3), keepdim=True), features.shape[1:], eps=_VARIANCE_EPSILON
        )
        return self.backend.compute_spectra(batch, LOCATE, features, self.window)

    def compute_responses(self, batch: Batch, task: int, spectra: Tensor) -> Tensor:
        return self.backend.compute_responses(batch, task, spectra, self.filter.state.filter, self.response_size)

    def solve(self, batch: Batch, foreground: Tensor | None, strength: float, shallow: BacfState) -> None:
        """Solve the filter, and scale it so that it peaks on its template as high as the `shallow` one does."""
        self.filter.solve(batch, None if foreground is None else functional.avg_pool2d(foreground, 2), strength)
        peaks = self.compute_responses(batch, SOLVE, self.filter.state.template).amax((1, 2))
        responses = self.backend.compute_responses(
            batch, SOLVE, shallow.template, shallow.filter, shallow.mask.shape[1]
        )
        gains = torch.where(batch.get_mask(SOLVE), responses.amax((1, 2)) / peaks.clamp(min=1e-6), 1)
        self.filter.state.filter.mul_(gains[:, None, None, None])
