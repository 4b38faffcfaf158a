"""SCT's integration: the weights of its four filters, and its fallback from a tree's map to the plain window."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.ops.state import State, copy_where_

_RELIABILITY_DECAY, _PRIORITY_EXPONENT = 0.01, 1.5
# The blend weight is fixed until this age, in frames, when attention is tested.
_TEST_AGE, _EARLY_BLEND_WEIGHT = 10, 0.5
# Mean squared errors in the box. Above the first at the test, attention is disabled for good. Above the second
# later, it is disabled for `_DISABLED_FRAMES`.
_MAX_TEST_ERROR, _MAX_ERROR = 0.35, 0.4
_DISABLED_FRAMES = 10
_TRAINING_MAP_RATE = 0.02


def compute_filter_weights(errors: Tensor) -> Tensor:
    """Each filter's weight (B, F), from its squared `errors` (B, F, P): its reliability, times a power of its rank."""
    row_count, filter_count, _ = errors.shape
    emphasis, ranks = torch.ones_like(errors[:, :1]), errors.new_zeros(row_count, filter_count)
    for rank in range(1, filter_count + 1):
        best = (errors * emphasis).sum(2).masked_fill_(ranks > 0, torch.inf).argmin(1, keepdim=True)
        ranks.scatter_(1, best, rank)
        # Later filters are ranked mostly by the points where earlier ones erred.
        selected = errors.take_along_dim(best[..., None], 1)
        emphasis = emphasis * (selected / selected.amax(2, keepdim=True).clamp_(min=1e-20)).exp_()
    return errors.sum(2).sqrt_().mul_(-_RELIABILITY_DECAY).exp_().mul_(ranks.pow_(-_PRIORITY_EXPONENT))


def hold_blend_weights(blend_weights: Tensor, ages: Tensor) -> None:
    """Fix the `blend_weights` (B,) of targets that are younger than the test."""
    blend_weights.masked_fill_(ages < _TEST_AGE, _EARLY_BLEND_WEIGHT)


@dataclass(slots=True)
class AttentionFallback(State):
    """For E estimators: slowly blended `training_maps` (B, E, N, N), and the remaining `disabled_frames` (B, E)."""

    training_maps: Tensor
    disabled_frames: Tensor

    def select_maps(self, maps: Tensor, window: Tensor) -> Tensor:
        """Return `maps` (B, E, N, N), with `window` for the disabled estimators."""
        return torch.where(self.disabled_frames[..., None, None] == 0, maps, window)

    def update(self, maps: Tensor, box_mask: Tensor, ages: Tensor, mask: Tensor) -> None:
        """Test this frame's `maps` (B, E, N, N) on the cells of `box_mask` (B, N, N), for the rows of `mask` (B,)."""
        errors = ((1 - maps).square_() * box_mask[:, None]).sum((2, 3)) / box_mask.sum((1, 2))[:, None]
        fails_test = (ages[:, None] == _TEST_AGE) & (errors > _MAX_TEST_ERROR).all(1, keepdim=True)
        is_occluded = (ages[:, None] > _TEST_AGE) & (errors > _MAX_ERROR) & (self.disabled_frames == 0)
        remaining = (self.disabled_frames - 1).relu_().masked_fill_(is_occluded, _DISABLED_FRAMES)
        copy_where_(self.disabled_frames, remaining.masked_fill_(fails_test, 1e30), mask)
        blended = self.select_maps(self.training_maps.lerp(maps, _TRAINING_MAP_RATE), self.training_maps)
        copy_where_(self.training_maps, blended, mask)
