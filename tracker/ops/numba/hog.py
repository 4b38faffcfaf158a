"""Felzenszwalb's histograms of oriented gradients (fHOG)."""

import numpy as np
from numba import float32, int32, uint64

from tracker.ops.constants import (
    CELL_SIZE,
    HOG_BORDER_GAIN,
    HOG_CLIP,
    HOG_EDGE_SLOPES,
    HOG_EPSILON,
    HOG_ROTATION,
    HOG_TEXTURE_GAIN,
)
from tracker.ops.jit import jit, jit_inline
from tracker.result import Array

# The squared magnitude, and the x and y components.
type Gradient = tuple[float, float, float]
type Scratch = tuple[Array, Array, Array, Array, Array, Array]


@jit_inline
def _compute_gradient(
    pixels: Array, left: int, right: int, above: int, below: int, x_gain: float, y_gain: float
) -> Gradient:
    dx, dy = (pixels[right] - pixels[left]) * x_gain, (pixels[below] - pixels[above]) * y_gain
    return dx * dx + dy * dy, dx, dy


@jit_inline
def _select_stronger(one: Gradient, other: Gradient) -> Gradient:
    take = other[0] > one[0]
    return other[0] if take else one[0], other[1] if take else one[1], other[2] if take else one[2]


@jit_inline
def _exceeds_edge(rise: float, run: float, edge: int) -> float:
    return float32(1) if rise > run * float32(HOG_EDGE_SLOPES[edge]) else float32(0)


@jit_inline
def _orient_pixel(
    pixels: Array, plane: int, left: int, right: int, above: int, below: int, x_gain: float, y_gain: float
) -> tuple[float, float]:
    """The magnitude and the nearest of 18 orientations of the strongest gradient in three planes, `plane` apart."""
    best = _compute_gradient(pixels, left, right, above, below, x_gain, y_gain)
    left, right, above, below = left + plane, right + plane, above + plane, below + plane
    best = _select_stronger(best, _compute_gradient(pixels, left, right, above, below, x_gain, y_gain))
    left, right, above, below = left + plane, right + plane, above + plane, below + plane
    energy, dx, dy = _select_stronger(best, _compute_gradient(pixels, left, right, above, below, x_gain, y_gain))
    # Comparisons vectorize, unlike an arctangent.
    x, y = dx - float32(HOG_ROTATION) * dy, dy + float32(HOG_ROTATION) * dx
    run, rise = abs(x), abs(y)
    index = _exceeds_edge(rise, run, 0) + _exceeds_edge(rise, run, 1)
    index += _exceeds_edge(rise, run, 2) + _exceeds_edge(rise, run, 3)
    index = float32(9) - index if x < 0 else index
    return np.sqrt(energy), float32(18) - index if (y < 0) & (index > 0) else index


@jit_inline
def _orient_row(pixels: Array, channel_count: int, size: int, y: int, out: Array) -> None:
    """Fill the first half of `out` with the magnitudes of row `y`, and the second half with its orientations."""
    plane, start, half = uint64(channel_count // 3 * size * size), y * size, len(out) // 2
    above, below = start - size * (y > 0), start + size * (y < size - 1)
    y_gain = float32(0.5 if 0 < y < size - 1 else 1)
    # Running into the next row fills the last vector, which is faster than a scalar remainder.
    for x in range(min(half - 1, size * size - below - 2)):
        column, left = uint64(x + 1), uint64(start + x)
        out[column], out[column + uint64(half)] = _orient_pixel(
            pixels, plane, left, left + uint64(2), uint64(above) + column, uint64(below) + column, float32(0.5), y_gain
        )
    for end in range(2):
        column, left = uint64(end * (size - 1)), uint64(start + end * (size - 2))
        out[column], out[column + uint64(half)] = _orient_pixel(
            pixels, plane, left, left + uint64(1), uint64(above) + column, uint64(below) + column, float32(1), y_gain
        )


@jit_inline
def _cast_votes(row: Array, slots: Array, stride: int, weight: float, votes: Array, upper: int, lower: int) -> None:
    """Divide a `row`'s votes between two rows of cells. Each pixel has its own slots, so the stores are independent."""
    size, half = len(slots) // 2, len(row) // 2
    for x in range(size):
        slots[x] = int32(row[uint64(half + x)] * float32(stride)) + slots[uint64(size + x)]
    for x in range(size):
        slot, vote = uint64(slots[x]), row[x]
        votes[slot + uint64(upper)] += vote - vote * weight
        votes[slot + uint64(lower)] += vote * weight


@jit
def _sum_votes(votes: Array, first: int, gain: float, sums: Array, row: int, histograms: Array) -> None:
    """Sum the votes from index `first` along x into a `row` of `histograms`, and clear them."""
    count, grid = len(sums), histograms.shape[2]
    a, b, c, d = uint64(first), uint64(first + count), uint64(first + 2 * count), uint64(first + 3 * count)
    for index in range(count - 1):
        i, j = uint64(index), uint64(index + 1)
        # A cell takes 1, 3, 5, 7, 7, 5, 3 and 1 eighths from the eight pixels about its center.
        outer = votes[a + i] + votes[d + j] + float32(3) * (votes[b + i] + votes[c + j])
        inner = float32(5) * (votes[c + i] + votes[b + j]) + float32(7) * (votes[d + i] + votes[a + j])
        sums[i] = (outer + inner) * gain
    for index in range(CELL_SIZE * count):
        votes[a + uint64(index)] = 0
    for orientation in range(count // (grid + 1)):
        for x in range(grid):
            histograms[orientation, uint64(row), x] = sums[uint64(orientation * (grid + 1) + x)]


@jit
def _normalize_histograms(histograms: Array, grid: int, norms: Array, out: Array) -> None:
    """Turn the first 18 rows of `histograms` (27, P) into `out` (31, P).

    `norms` (6, P) is scratch: each cell's four gains, its energy, and the gain of the block that begins there.
    """
    cell_count, clip = grid * grid, float32(HOG_CLIP)
    for i in range(cell_count):
        norms[4, i] = 0
    # The trip counts come from array sizes, because LLVM would unroll a constant one past the instruction cache.
    for channel in range(len(histograms) // 3):
        for i in range(cell_count):
            unsigned = histograms[channel, i] + histograms[channel + 9, i]
            histograms[18 + channel, i] = unsigned
            norms[4, i] += unsigned * unsigned
    for i in range(cell_count - grid - 1):
        j = uint64(i + grid)
        energy = norms[4, i] + norms[4, i + 1] + norms[4, j] + norms[4, j + uint64(1)]
        norms[5, i] = float32(1) / np.sqrt(energy + float32(HOG_EPSILON))
    for block in range(len(norms) - 2):
        for y in range(grid):
            source, start = min(max(y + block // 2 - 1, 0), grid - 2) * grid, y * grid
            for x in range(grid - 1):
                norms[block, uint64(start + x + 1 - block % 2)] = norms[5, uint64(source + x)]
            norms[block, start + block % 2 * (grid - 1)] = norms[5, source + block % 2 * (grid - 2)]
        for i in range(cell_count):
            out[27 + block, i] = 0
        for channel in range(0, len(histograms) - 9, 3):
            for i in range(cell_count):
                gain = norms[block, i]
                total = min(histograms[channel, i] * gain, clip) + min(histograms[channel + 1, i] * gain, clip)
                out[27 + block, i] += float32(HOG_TEXTURE_GAIN) * (total + min(histograms[channel + 2, i] * gain, clip))
    for channel in range(len(histograms)):
        for i in range(cell_count):
            value = histograms[channel, i]
            total = min(value * norms[0, i], clip) + min(value * norms[1, i], clip)
            out[channel, i] = float32(0.5) * (total + min(value * norms[2, i], clip) + min(value * norms[3, i], clip))


@jit
def allocate_scratch(size: int) -> Scratch:
    """Working memory for `compute_hog` on patches of `size` pixels."""
    grid = size // CELL_SIZE
    # One row of pixels stays in the L1 cache. It votes in two rows of cells, each indexed by the pixel's position in
    # its cell, then its orientation, then its cell.
    stride, row = grid + 1, np.empty(2 * (-(-size // 8) * 8 + 1), np.float32)
    votes, sums = np.empty(2 * CELL_SIZE * 18 * stride, np.float32), np.empty(18 * stride, np.float32)
    slots = np.empty(2 * size, np.uint32)
    for x in range(size):
        slots[size + x] = (x + CELL_SIZE // 2) % CELL_SIZE * 18 * stride + (x + CELL_SIZE // 2) // CELL_SIZE
    return row, votes, sums, slots, np.empty((27, grid, grid), np.float32), np.empty((6, grid * grid), np.float32)


@jit
def compute_hog(patch: Array, scratch: Scratch, out: Array) -> None:
    """`patch` (1 or 3, 4N, 4N) to `out` (31, P)."""
    row, votes, sums, slots, histograms, norms = scratch
    channel_count, size, _ = patch.shape
    grid, pixels, upper, lower = size // CELL_SIZE, patch.ravel(), 0, len(votes) // 2
    votes[:] = 0
    for y in range(size):
        _orient_row(pixels, channel_count, size, y, row)
        cell, phase = divmod(y + CELL_SIZE // 2, CELL_SIZE)
        _cast_votes(row, slots, grid + 1, float32((phase + 0.5) / CELL_SIZE), votes, upper, lower)
        if phase == CELL_SIZE - 1 or y == size - 1:
            gain = float32((HOG_BORDER_GAIN if cell == 1 or cell == grid else 1) / (8 * CELL_SIZE**2))
            # The first sums belong above the patch, and are overwritten by the next.
            _sum_votes(votes, upper, gain, sums, max(cell - 1, 0), histograms)
            upper, lower = lower, upper
    for orientation in range(18):
        for y in range(grid):
            histograms[orientation, y, 0] *= float32(HOG_BORDER_GAIN)
            histograms[orientation, y, grid - 1] *= float32(HOG_BORDER_GAIN)
    _normalize_histograms(histograms.reshape(27, -1), grid, norms, out)
