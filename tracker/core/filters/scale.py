"""Two ways to follow the target's size: a filter of its own, or a search with the position filter."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from tracker.config import Config
from tracker.ops.backend import Backend, Factors
from tracker.ops.constants import CELL_SIZE, HOG_CHANNELS
from tracker.ops.reference.peaks import fit_parabola
from tracker.ops.state import ScaleState, State, create_rows
from tracker.ops.tables import SCALE, Batch

_PATCH_SIZE = 20
# The search is noisy, so it moves part of the way, and not for a small fraction of a step.
_DAMPING, _MIN_STEP = 0.5, 0.25
# A patch whose peak is within this fraction of the template's keeps its size.
_MATCH_TOLERANCE = 0.02


@cache
def get_pyramid_factors(count: int, step: float) -> Factors:
    """`count` factors, each `step` times the previous one, with 1 in the middle."""
    return tuple((step ** (level - count // 2),) * 2 for level in range(count))


def estimate_growth(heights: Tensor, template_heights: Tensor, step: float) -> tuple[Tensor, Tensor]:
    """From the peak `heights` (B, S) on a pyramid, return the best level (B,) and the log growth (B,)."""
    count, levels = heights.shape[1], heights.argmax(1)
    steps = functional.hardshrink(fit_parabola(heights, levels)[0] * count, _MIN_STEP)
    # A bare outline can score higher at a wrong size.
    steps *= (heights[:, count // 2] - template_heights).abs() > _MATCH_TOLERANCE * template_heights
    return levels, steps * (_DAMPING * math.log(step))


@dataclass(slots=True)
class ScaleFilter(State):
    """A one-dimensional correlation filter along a pyramid of crops, after Danelljan and others' DSST (2014)."""

    backend: Backend
    factors: Factors
    log_range: float
    state: ScaleState

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "ScaleFilter":
        count, feature_count = config.scale_count, HOG_CHANNELS * (_PATCH_SIZE // CELL_SIZE) ** 2
        state = ScaleState(create_rows(device, 2, count // 2 + 1, feature_count), create_rows(device, count // 2 + 1))
        return ScaleFilter(
            backend, get_pyramid_factors(count, config.scale_step), count * math.log(config.scale_step), state
        )

    def measure(self, batch: Batch) -> Tensor:
        """Scale each row's `target_box`. Return the pyramid's spectra."""
        patches = self.backend.sample_patches(batch, SCALE, "target_box", _PATCH_SIZE, self.factors, gray=True)
        features, _ = self.backend.compute_features(batch, SCALE, patches, None, color=False)
        return self.backend.measure_scale(
            batch, self.state, features.view(len(batch), len(self.factors), -1), self.log_range
        )

    def update(self, batch: Batch, spectra: Tensor) -> None:
        self.backend.update_scale(batch, self.state, spectra)
