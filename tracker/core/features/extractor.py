"""A filter's features: gray intensity, or fHOG compressed by first-frame PCA, with or without color."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.features.projection import solve_generalized_eigenproblem
from tracker.ops.backend import Backend, Factors
from tracker.ops.constants import CELL_SIZE, HOG_CHANNELS
from tracker.ops.reference.common import multiply_matrices
from tracker.ops.signals import create_window, get_constant, upload
from tracker.ops.state import SharedTensor, State, create_rows
from tracker.ops.tables import LOCATE, Batch


@dataclass(slots=True)
class FeatureExtractor(State):
    """`projection` (B, C, 31) is None if all of fHOG is kept. `window` (N, N) is the cosine window."""

    config: Config
    backend: Backend
    window: SharedTensor
    projection: Tensor | None

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "FeatureExtractor":
        is_compressed = config.features != "grey" and config.channels < HOG_CHANNELS
        projection = create_rows(device, config.channels, HOG_CHANNELS) if is_compressed else None
        return FeatureExtractor(
            config, backend, get_constant(device, create_window, config.grid, config.taper), projection
        )

    def initialize(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Fit the projection to each `search_box`, and return what `extract` does."""
        patches = self.sample_patches(batch, LOCATE)
        if self.projection is not None:
            self.fit_projection(batch, patches)
        return self.compute_features(batch, LOCATE, patches)

    def fit_projection(self, batch: Batch, patches: Tensor) -> None:
        assert self.projection is not None
        samples = (self.backend.compute_features(batch, LOCATE, patches, None, color=False)[0] * self.window).flatten(2)
        scatter = multiply_matrices(samples, samples.mT).cpu().double().numpy()
        axes = solve_generalized_eigenproblem(scatter, None, self.config.channels)
        self.projection.copy_(upload(axes, self.projection.device))

    def extract(
        self, batch: Batch, task: int, field: str = "search_box", factors: Factors = ((1.0, 1.0),), zoom: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Describe the box in `field` on `zoom` times the grid. Returns what `Backend.compute_features` does."""
        return self.compute_features(batch, task, self.sample_patches(batch, task, field, factors, zoom))

    def sample_patches(
        self, batch: Batch, task: int, field: str = "search_box", factors: Factors = ((1.0, 1.0),), zoom: int = 1
    ) -> Tensor:
        is_gray = self.config.features == "grey"
        size = self.config.grid * zoom * (1 if is_gray else CELL_SIZE)
        return self.backend.sample_patches(batch, task, field, size, factors, is_gray)

    def compute_features(self, batch: Batch, task: int, patches: Tensor) -> tuple[Tensor, Tensor]:
        backend = self.backend
        if self.config.features == "grey":
            return backend.normalize_intensity(batch, task, patches), patches
        return backend.compute_features(batch, task, patches, self.projection, self.config.features == "hog+colour")
