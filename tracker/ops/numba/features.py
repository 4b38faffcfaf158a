"""Gradient, color and intensity features."""

import numpy as np
from numba import float32, int32
from torch import Tensor

from tracker.ops.constants import (
    BGR_TO_XYZ,
    CELL_SIZE,
    COLOR_EPSILON,
    COLOR_GAIN,
    HOG_CHANNELS,
    INTENSITY_EPSILON,
    INTENSITY_OFFSET,
    LAB_BLACK,
    LAB_GAINS,
    TREE_FEATURES,
    TREE_GAINS,
    TREE_LEVELS,
    TREE_OFFSETS,
    XYZ_OFFSET,
)
from tracker.ops.jit import jit, jit_inline
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.numba.hog import allocate_scratch, compute_hog
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.tables import Batch
from tracker.result import Array

_NO_PROJECTIONS = np.empty((0, HOG_CHANNELS, HOG_CHANNELS), np.float32)


def compute_features(
    batch: Batch, task: int, patches: Tensor, projections: Tensor | None, color: bool
) -> tuple[Tensor, Tensor]:
    pixels, axes = get_array(patches), _NO_PROJECTIONS if projections is None else get_array(projections)
    count, grid = len(pixels), pixels.shape[2] // CELL_SIZE
    features, feature_array = allocate((count, axes.shape[1] + 3 * color, grid, grid))
    samples, sample_array = allocate((count, TREE_FEATURES * color, grid * grid), np.uint8)
    _compute_features(batch.rows.records, task, pixels, axes, feature_array, sample_array)
    return features, samples


@jit_inline
def _compute_cube_root(x: float) -> float:
    """Unlike `cbrt`, this vectorizes: a blend of the square and fourth roots, then one step of Halley's method."""
    square_root = np.sqrt(x)
    root = float32(0.49) * square_root + float32(0.52) * np.sqrt(square_root)
    cube = root * root * root
    return root * (cube + x + x) / (cube + cube + x)


@jit
def compute_lab(patch: Array, out: Array) -> None:
    """`patch` (3, 4N, 4N) to `out` (3, P)."""
    size, cell_count = patch.shape[2], out.shape[1]
    lines = patch.reshape(-1, CELL_SIZE, size)
    strips, linear = np.empty((len(lines), size), np.float32), np.empty(3 * cell_count, np.float32)
    sums, bgr = strips.ravel(), linear.reshape(3, -1)
    for y in range(len(lines)):
        for x in range(size):
            strips[y, x] = lines[y, 0, x] + lines[y, 1, x] + lines[y, 2, x] + lines[y, 3, x]
    for i in range(len(linear)):
        mean = (sums[4 * i] + sums[4 * i + 1] + sums[4 * i + 2] + sums[4 * i + 3]) * float32(1 / CELL_SIZE**2)
        linear[i] = mean * mean
    for channel in range(3):
        b, g, r = BGR_TO_XYZ[channel]
        for i in range(cell_count):
            value = float32(b) * bgr[0, i] + float32(g) * bgr[1, i] + float32(r) * bgr[2, i]
            out[channel, i] = _compute_cube_root(value + float32(XYZ_OFFSET))
    for i in range(cell_count):
        x, y, z = out[0, i], out[1, i], out[2, i]
        out[0, i] = float32(LAB_GAINS[0]) * y - float32(LAB_BLACK)
        out[1, i], out[2, i] = float32(LAB_GAINS[1]) * (x - y), float32(LAB_GAINS[2]) * (y - z)


@jit
def _standardize_planes(planes: Array, epsilon: float, amplitude: float) -> None:
    """Give each of `planes` (C, P) zero mean, and all together the deviation `amplitude`."""
    values, squares = planes.ravel(), float32(0)
    for index in range(len(planes)):
        plane, total = planes[index], 0.0
        for i in range(len(plane)):
            total += np.float64(plane[i])
        mean = float32(total / len(plane))
        for i in range(len(plane)):
            plane[i] -= mean
            squares += plane[i] * plane[i]
    gain = float32(amplitude / np.sqrt(squares / len(values) + epsilon))
    for i in range(len(values)):
        values[i] *= gain


@jit
def _compute_features(
    rows: Array, task: int, patches: Array, projections: Array, features: Array, samples: Array
) -> None:
    channel_count, cell_count = projections.shape[1], samples.shape[2]
    scratch = allocate_scratch(patches.shape[2])
    # Padding the rows keeps them from competing for one cache set.
    hog = np.empty((HOG_CHANNELS, cell_count + 16), np.float32)
    for item in range(len(patches)):
        row, out = item // (len(patches) // len(rows)), features[item].reshape(-1, cell_count)
        if not rows[row]["tasks"] & task:
            continue
        compute_hog(patches[item], scratch, hog if len(projections) else out)
        if len(projections):
            multiply_matrices(projections[row], hog[:, :cell_count], out[:channel_count])
        if samples.shape[1]:
            compute_lab(patches[item], out[channel_count:])
            for feature in range(TREE_FEATURES):
                source = channel_count + feature if feature < 3 else feature - 3
                gain, offset = float32(TREE_GAINS[feature]), float32(TREE_OFFSETS[feature])
                for i in range(cell_count):
                    samples[item, feature, i] = min(max(int32(offset + out[source, i] * gain), 0), TREE_LEVELS - 1)
            _standardize_planes(out[channel_count:], COLOR_EPSILON, COLOR_GAIN)


def normalize_intensity(batch: Batch, task: int, patches: Tensor) -> Tensor:
    normalize_intensity_kernel(batch.rows.records, task, get_array(patches))
    return patches


@jit
def normalize_intensity_kernel(rows: Array, task: int, patches: Array) -> None:
    for item in range(len(patches)):
        if rows[item // (len(patches) // len(rows))]["tasks"] & task:
            values = patches[item].reshape(1, -1)
            for i in range(values.shape[1]):
                # Unlike `log`, this vectorizes: ln x = 16 atanh(z), where z is small enough for five terms.
                root = np.sqrt(np.sqrt(np.sqrt(values[0, i] + float32(INTENSITY_OFFSET))))
                z = (root - float32(1)) / (root + float32(1))
                s = z * z
                series = float32(1 / 3) + s * (float32(1 / 5) + s * (float32(1 / 7) + s * float32(1 / 9)))
                values[0, i] = float32(16) * z * (float32(1) + s * series)
            _standardize_planes(values, INTENSITY_EPSILON, 1.0)
