"""The gradients and cell histograms of Felzenszwalb's histograms of oriented gradients (fHOG)."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants
from tracker.ops.tables import Batch
from tracker.ops.triton.common import ROW_WORDS, count_blocks, get_item, is_skipped, kernel, launch, pad_size

ROTATION, BORDER_GAIN = tl.constexpr(constants.HOG_ROTATION), tl.constexpr(constants.HOG_BORDER_GAIN)
EDGE_SLOPES = tl.constexpr(constants.HOG_EDGE_SLOPES)


def compute_histograms(batch: Batch, task: int, patches: Tensor) -> Tensor:
    """Return (M, 19, P): the 18 signed orientations of each cell, and the energy of the unsigned ones."""
    count, channel_count, size, _ = patches.shape
    cell_count, shape = (size // constants.CELL_SIZE) ** 2, {"LEVELS": count // len(batch), "SIZE": size}
    gradients, histograms = (
        patches.new_empty(count, size, size, dtype=torch.int32),
        patches.new_empty(count, 19, cell_count),
    )
    grid = count, count_blocks(size * size, 512)
    launch(_compute_gradients, grid, batch, task, patches, gradients, **shape, CHANNELS=channel_count, BLOCK=512)
    block = min(max(pad_size(cell_count), 32), 128)
    grid = count, count_blocks(cell_count, block)
    launch(_compute_histograms, grid, batch, task, gradients, histograms, **shape, BLOCK=block, num_warps=block // 32)
    return histograms


@triton.jit
def _load_difference(pixel, position, STEP: tl.constexpr, SIZE: tl.constexpr):
    before, after = (position > 0).to(tl.int32), (position < SIZE - 1).to(tl.int32)
    return (tl.load(pixel + after * STEP) - tl.load(pixel - before * STEP)) * tl.where(before + after == 2, 0.5, 1.0)


@kernel
def _compute_gradients(
    rows,
    task,
    patches,
    gradients,
    LEVELS: tl.constexpr,
    SIZE: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Pack each pixel's strongest gradient as a float32 magnitude whose low five bits are its orientation."""
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    position = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    index = tl.minimum(position, SIZE * SIZE - 1)
    best, dx, dy = tl.full([BLOCK], -1.0, tl.float32), tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for channel in tl.static_range(CHANNELS):
        pixel = patches + (item * CHANNELS + channel) * SIZE * SIZE + index
        x, y = _load_difference(pixel, index % SIZE, 1, SIZE), _load_difference(pixel, index // SIZE, SIZE, SIZE)
        energy = x * x + y * y
        dx, dy, best = tl.where(energy > best, x, dx), tl.where(energy > best, y, dy), tl.maximum(energy, best)
    dx, dy = dx - dy * ROTATION, dy + dx * ROTATION
    orientation = tl.zeros([BLOCK], tl.int32)
    for edge in tl.static_range(4):
        orientation += (tl.abs(dy) > tl.abs(dx) * EDGE_SLOPES[edge]).to(tl.int32)
    orientation = tl.where(dx < 0, 9 - orientation, orientation)
    orientation = tl.where((dy < 0) & (orientation > 0), 18 - orientation, orientation)
    packed = (tl.sqrt(best).to(tl.int32, bitcast=True) & -32) | orientation
    tl.store(gradients + item * SIZE * SIZE + position, packed, position < SIZE * SIZE)


@triton.jit
def _add_vote(sums, packed, weight):
    orientation, vote, updated = packed & 31, (packed & -32).to(tl.float32, bitcast=True) * weight, ()
    for index in tl.static_range(18):
        updated += (tl.where(orientation == index, sums[index] + vote, sums[index]),)
    return updated


@kernel
def _compute_histograms(
    rows, task, gradients, histograms, LEVELS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr
):
    """Each thread gathers the 8x8 votes of one cell into 18 registers."""
    GRID: tl.constexpr = SIZE // 4
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    cell = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    cell_x, cell_y, valid = cell % GRID, cell // GRID, cell < GRID * GRID
    sums = ()
    for _ in tl.static_range(18):
        sums += (tl.zeros([BLOCK], tl.float32),)
    for i in range(8):
        y = cell_y * 4 - 2 + i
        # A cell takes 1, 3, 5, 7, 7, 5, 3 and 1 eighths from the eight pixels about its center, and averages 16 pixels.
        y_weight = tl.minimum(2 * i + 1, 15 - 2 * i) / 1024
        for j in tl.static_range(8):
            x = cell_x * 4 - 2 + j
            inside = (y >= 0) & (y < SIZE) & (x >= 0) & (x < SIZE)
            packed = tl.load(gradients + item * SIZE * SIZE + y * SIZE + x, inside, 0)
            sums = _add_vote(sums, packed, y_weight * (2 * j + 1 if j < 4 else 15 - 2 * j))
    gain = tl.where((cell_x == 0) | (cell_x == GRID - 1), BORDER_GAIN, 1.0)
    gain *= tl.where((cell_y == 0) | (cell_y == GRID - 1), BORDER_GAIN, 1.0)
    out, energy = histograms + item * 19 * GRID * GRID + cell, tl.zeros([BLOCK], tl.float32)
    for index in tl.static_range(9):
        forward, backward = sums[index] * gain, sums[index + 9] * gain
        tl.store(out + index * GRID * GRID, forward, valid)
        tl.store(out + (index + 9) * GRID * GRID, backward, valid)
        energy += (forward + backward) * (forward + backward)
    tl.store(out + 18 * GRID * GRID, energy, valid)
