"""Carrying a mask to the next frame without SAM 2, by matching small patches between two aligned crops."""

import torch
from torch import Tensor
from torch.nn import functional

# In cells: how far a patch may move relative to the tracker's box, and its side.
_RADIUS, _PATCH_SIZE = 4, 5
# The mean absolute difference, in 0..1, at which a match loses a factor of e, and the same for a cell of motion.
_TEMPERATURE, _MOTION_COST = 0.004, 0.15
# Averaging blurs the outline, which this gain undoes. Logits are limited first, so that no side dominates.
_SHARPNESS, _MAX_LOGIT = 1.5, 4.0


def propagate_logits(logits: Tensor, previous: Tensor, current: Tensor) -> Tensor:
    """Move `logits` (B, G, G) from the images `previous` to the images `current` (B, C, G, G)."""
    size, span = logits.shape[1], 2 * _RADIUS + 1

    def gather_neighbors(values: Tensor) -> Tensor:
        """(B, C, G, G) to (B, C, span, span, G, G), as a view."""
        return functional.pad(values, [_RADIUS] * 4, "replicate").unfold(2, size, 1).unfold(3, size, 1)

    differences = (gather_neighbors(previous) - current[:, :, None, None]).abs_().mean(1).flatten(1, 2)
    costs = functional.avg_pool2d(differences, _PATCH_SIZE, 1, _PATCH_SIZE // 2, count_include_pad=False)
    steps = torch.arange(span, device=logits.device) - _RADIUS
    distances = (steps[:, None] ** 2 + steps**2).sqrt().view(-1, 1, 1)
    weights = (-costs / _TEMPERATURE - _MOTION_COST * distances).softmax(1)
    neighbors = gather_neighbors(logits.clamp(-_MAX_LOGIT, _MAX_LOGIT)[:, None]).flatten(1, 3)
    return (weights * neighbors).sum(1) * _SHARPNESS
