"""Describing a patch by a vector. Every descriptor turns BGR patches (N, 3, 32, 32) in 0..1 into (N, D)."""

from collections.abc import Callable

import numpy as np
import scipy

from tracker.ops.constants import CELL_SIZE, HOG_CHANNELS, PATCH_SIZE
from tracker.ops.jit import jit
from tracker.ops.numba.features import compute_lab
from tracker.ops.numba.hog import allocate_scratch, compute_hog
from tracker.result import Array

_GRID = PATCH_SIZE // CELL_SIZE
_HSV_BINS = 12, 4, 4
_COLOR_COUNT = 64
# A region of one color is coherent if it has this share of the patch.
_MIN_COHERENT_FRACTION = 0.03
_CORRELOGRAM_DISTANCES = 1, 3, 5
_LAB_GAINS = np.array([0.5, 2, 2], np.float32)[:, None, None]


@jit
def compute_cell_features(patches: Array) -> tuple[Array, Array]:
    """fHOG (N, 31, 8, 8) and Lab (N, 3, 8, 8)."""
    hog = np.empty((len(patches), HOG_CHANNELS, _GRID, _GRID), np.float32)
    lab, scratch = np.empty((len(patches), 3, _GRID, _GRID), np.float32), allocate_scratch(PATCH_SIZE)
    for index in range(len(patches)):
        patch = np.ascontiguousarray(patches[index])
        compute_hog(patch, scratch, hog[index].reshape(HOG_CHANNELS, -1))
        compute_lab(patch, lab[index].reshape(3, -1))
    return hog, lab


def _halve_size(patches: Array) -> Array:
    rows = patches[:, :, ::2] + patches[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _compute_histograms(bins: Array, count: int, weights: Array | None = None) -> Array:
    """Sums (N, count) of `weights` over `bins` (N, H, W)."""
    slots = bins + count * np.arange(len(bins))[:, None, None]
    flat = None if weights is None else np.broadcast_to(weights, bins.shape).ravel()
    return np.bincount(slots.ravel(), flat, count * len(bins)).reshape(-1, count)


def _quantize_colors(patches: Array) -> Array:
    """One of 64 colors (N, 16, 16) for each pixel of the halved patches."""
    blue, green, red = (_halve_size(patches) * 3.999).astype(int).swapaxes(0, 1)
    return blue * 16 + green * 4 + red


def compute_hsv_histogram(patches: Array) -> Array:
    """The roots of the shares of 12 hues, 4 saturations and 4 values."""
    blue, green, red = _halve_size(patches).swapaxes(0, 1)
    value = np.maximum(np.maximum(blue, green), red)
    chroma = value - np.minimum(np.minimum(blue, green), red) + 1e-9
    sixths = np.where(
        value == red,
        (green - blue) / chroma,
        np.where(value == green, 2 + (blue - red) / chroma, 4 + (red - green) / chroma),
    )
    hues, saturations, values = _HSV_BINS
    saturation = (chroma / (value + 1e-6) * saturations * 0.9999).astype(int)
    # The hue of a near gray is noise.
    hue = np.where(chroma > 0.04, ((sixths + 6) * (hues / 6)).astype(int) % hues, 0)
    bins = (hue * saturations + saturation) * values + (value * values * 0.9999).astype(int)
    return np.sqrt(_compute_histograms(bins, hues * saturations * values) / bins[0].size)


def compute_lab_moments(patches: Array) -> Array:
    """The mean, deviation and skew of L, a and b in each quarter."""
    _, lab = compute_cell_features(patches)
    quarters = lab.reshape(-1, 3, 2, 4, 2, 4).swapaxes(3, 4).reshape(-1, 12, 16)
    mean = quarters.mean(2)
    centered = quarters - mean[..., None]
    return np.hstack([mean, centered.std(2), np.cbrt((centered * centered * centered).mean(2))])


def compute_coherence_vector(patches: Array) -> Array:
    """Pass and others' vector: the roots of each color's share in large regions, and in small ones."""
    colors = _quantize_colors(patches)
    count, side, _ = colors.shape
    # Pixels lie on the even points of a finer grid, joined where they match, so one labelling serves all colors.
    joined = np.zeros((count, 2 * side, 2 * side), bool)
    joined[:, ::2, ::2] = True
    joined[:, ::2, 1:-1:2] = colors[:, :, 1:] == colors[:, :, :-1]
    joined[:, 1:-1:2, ::2] = colors[:, 1:] == colors[:, :-1]
    regions = scipy.ndimage.label(joined.reshape(-1, 2 * side))[0].reshape(joined.shape)[:, ::2, ::2]
    small = np.bincount(regions.ravel())[regions] < _MIN_COHERENT_FRACTION * side**2
    return np.sqrt(_compute_histograms(colors + _COLOR_COUNT * small, 2 * _COLOR_COUNT) / side**2)


def compute_correlogram(patches: Array) -> Array:
    """Huang and others' autocorrelogram: how often a pixel of each color has its like 1, 3 and 5 pixels away."""
    colors, parts = _quantize_colors(patches), []
    for distance in _CORRELOGRAM_DISTANCES:
        match_counts = pair_counts = 0
        for grid in (colors, colors.swapaxes(1, 2)):
            one, other = grid[:, distance:], grid[:, :-distance]
            match_counts += 2 * _compute_histograms(one, _COLOR_COUNT, one == other)
            pair_counts += _compute_histograms(one, _COLOR_COUNT) + _compute_histograms(other, _COLOR_COUNT)
        parts.append(match_counts / np.maximum(pair_counts, 1))
    return np.hstack(parts)


def compute_filter_features(patches: Array) -> Array:
    """The filter's gradient and color channels, on a 4x4 grid and uncompressed, so that targets compare."""
    hog, lab = compute_cell_features(patches)
    # Signed orientations flip with the background's brightness.
    return _halve_size(np.concatenate([hog[:, 18:27], lab * _LAB_GAINS], 1)).reshape(len(patches), -1)


DESCRIPTORS: dict[str, Callable[[Array], Array]] = {
    "hsv": compute_hsv_histogram,
    "moments": compute_lab_moments,
    "coherence": compute_coherence_vector,
    "correlogram": compute_correlogram,
    "filter": compute_filter_features,
}
