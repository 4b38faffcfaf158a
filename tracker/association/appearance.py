"""Describing a box by the colors of its horizontal stripes, which outlast a change of pose."""

import math

import numpy as np

from tracker.ops.jit import jit
from tracker.result import Array

_STRIPE_COUNT, _BRIGHTNESS_LEVELS, _CHROMA_LEVELS = 4, 5, 4
_STRIPE_SIZE = _BRIGHTNESS_LEVELS * _CHROMA_LEVELS**2
DESCRIPTOR_SIZE = _STRIPE_COUNT * _STRIPE_SIZE
# Added to the sum of the channels, since a dark pixel's chroma is noise.
_DARK_OFFSET = 0.15
# The ranges of the root brightness and of the two opponent colors, which are relative to that sum.
_BRIGHTNESS_RANGE, _RED_RANGE, _YELLOW_RANGE = (0.2, 1.0), (-0.12, 0.12), (-0.25, 0.25)
# The sides of a box are mostly background, so a column's weight falls to exp(-this) there.
_SIDE_DECAY = 4.0


@jit
def _quantize(value: float, limits: tuple[float, float], level_count: int) -> int:
    return min(max(int((value - limits[0]) / (limits[1] - limits[0]) * level_count), 0), level_count - 1)


@jit
def describe_patches(patches: Array) -> Array:
    """Turn BGR patches (N, 3, S, S) in 0..1 into unit vectors, whose dot product is a Bhattacharyya coefficient."""
    size, histograms = patches.shape[2], np.zeros((len(patches), DESCRIPTOR_SIZE), np.float32)
    weights = np.exp(-_SIDE_DECAY * np.linspace(-1, 1, size) ** 2)
    weights /= weights.sum() * size
    for index, patch in enumerate(patches):
        for y in range(size):
            for x in range(size):
                blue, green, red = patch[0, y, x], patch[1, y, x], patch[2, y, x]
                total = blue + green + red + _DARK_OFFSET
                level = _quantize(math.sqrt(total / (3 + _DARK_OFFSET)), _BRIGHTNESS_RANGE, _BRIGHTNESS_LEVELS)
                level = level * _CHROMA_LEVELS + _quantize((red - green) / total, _RED_RANGE, _CHROMA_LEVELS)
                yellow = (red + green - 2 * blue) / total
                level = level * _CHROMA_LEVELS + _quantize(yellow, _YELLOW_RANGE, _CHROMA_LEVELS)
                histograms[index, y * _STRIPE_COUNT // size * _STRIPE_SIZE + level] += weights[x]
    return np.sqrt(histograms)
