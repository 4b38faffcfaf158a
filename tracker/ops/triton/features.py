"""Gradient, color and intensity features."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    clamp,
    count_blocks,
    get_item,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    multiply,
    pad_size,
    store_matrix,
)
from tracker.ops.triton.hog import compute_histograms

CLIP, TEXTURE_GAIN, EPSILON = map(tl.constexpr, (constants.HOG_CLIP, constants.HOG_TEXTURE_GAIN, constants.HOG_EPSILON))
BGR_TO_XYZ, XYZ_OFFSET = tl.constexpr(sum(constants.BGR_TO_XYZ, ())), tl.constexpr(constants.XYZ_OFFSET)
LAB_GAINS, LAB_BLACK = tl.constexpr(constants.LAB_GAINS), tl.constexpr(constants.LAB_BLACK)
TREE_GAINS, TREE_OFFSETS = tl.constexpr(constants.TREE_GAINS), tl.constexpr(constants.TREE_OFFSETS)
TREE_FEATURES, MAX_LEVEL = tl.constexpr(constants.TREE_FEATURES), tl.constexpr(constants.TREE_LEVELS - 1.0)
INTENSITY_OFFSET = tl.constexpr(constants.INTENSITY_OFFSET)


def compute_features(
    batch: Batch, task: int, patches: Tensor, projections: Tensor | None, color: bool
) -> tuple[Tensor, Tensor]:
    count, grid = len(patches), patches.shape[2] // constants.CELL_SIZE
    channel_count = constants.HOG_CHANNELS if projections is None else projections.shape[1]
    features = patches.new_empty(count, channel_count + 3 * color, grid, grid)
    samples = patches.new_empty(count, constants.TREE_FEATURES * color, grid * grid, dtype=torch.uint8)
    launch(
        _compute_features,
        (count, count_blocks(grid * grid, 32)),
        batch,
        task,
        compute_histograms(batch, task, patches),
        projections,
        features,
        *((patches, samples) if color else (None, None)),
        LEVELS=count // len(batch),
        GRID=grid,
        CHANNELS=channel_count,
        CHANNEL_BLOCK=pad_size(channel_count),
        BLOCK=32,
    )
    if color:
        _standardize(batch, task, features, 3, constants.COLOR_EPSILON, constants.COLOR_GAIN, logarithm=False)
    return features, samples


def normalize_intensity(batch: Batch, task: int, patches: Tensor) -> Tensor:
    _standardize(batch, task, patches, 1, constants.INTENSITY_EPSILON, 1.0, logarithm=True)
    return patches


@triton.jit
def _normalize_histograms(histograms, cell, GRID: tl.constexpr, BLOCK: tl.constexpr):
    """fHOG (32, BLOCK) of the cells `cell` (1, BLOCK). The last row is zero."""
    CELLS: tl.constexpr = GRID * GRID
    channel = tl.arange(0, 32)[:, None]
    values = tl.load(histograms + channel % 18 * CELLS + cell, channel < 27, 0.0)
    values += tl.load(histograms + (channel - 9) * CELLS + cell, (channel >= 18) & (channel < 27), 0.0)
    hog = tl.zeros([32, BLOCK], tl.float32)
    for block in tl.static_range(4):
        top, left = clamp(cell // GRID - 1 + block // 2, 0, GRID - 2), clamp(cell % GRID - 1 + block % 2, 0, GRID - 2)
        energies = histograms + 18 * CELLS + top * GRID + left
        energy = tl.load(energies) + tl.load(energies + 1) + tl.load(energies + GRID) + tl.load(energies + GRID + 1)
        clipped = tl.minimum(values * tl.rsqrt(energy + EPSILON), CLIP)
        texture = tl.sum(tl.where(channel < 18, clipped, 0.0), 0, keep_dims=True) * TEXTURE_GAIN
        hog += tl.where(channel == 27 + block, texture, 0.5 * clipped)
    return hog


@triton.jit
def _compute_lab(patch, cell, GRID: tl.constexpr):
    """L, a and b of the cells `cell` (BLOCK,)."""
    SIZE: tl.constexpr = 4 * GRID
    corner = patch + (cell // GRID * 4 * SIZE + cell % GRID * 4)[:, None] + tl.arange(0, 4)[None, :]
    linear, roots = (), ()
    for channel in tl.static_range(3):
        pixel = corner + channel * SIZE * SIZE
        mean = (
            tl.sum(tl.load(pixel) + tl.load(pixel + SIZE) + tl.load(pixel + 2 * SIZE) + tl.load(pixel + 3 * SIZE), 1)
            / 16
        )
        linear += (mean * mean,)
    for axis in tl.static_range(3):
        value = (
            linear[0] * BGR_TO_XYZ[3 * axis]
            + linear[1] * BGR_TO_XYZ[3 * axis + 1]
            + linear[2] * BGR_TO_XYZ[3 * axis + 2]
        )
        roots += (tl.exp(tl.log(value + XYZ_OFFSET) / 3),)
    x, y, z = roots
    return y * LAB_GAINS[0] - LAB_BLACK, (x - y) * LAB_GAINS[1], (y - z) * LAB_GAINS[2]


@triton.jit
def _quantize(values, FEATURE: tl.constexpr):
    return clamp(values * TREE_GAINS[FEATURE] + TREE_OFFSETS[FEATURE], 0.0, MAX_LEVEL).to(tl.uint8)


@kernel
def _compute_features(
    rows, task, histograms, projections, features, patches, samples,
    LEVELS: tl.constexpr, GRID: tl.constexpr, CHANNELS: tl.constexpr, CHANNEL_BLOCK: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    CELLS: tl.constexpr = GRID * GRID
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    cell, channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, CHANNEL_BLOCK)
    source_cell = tl.minimum(cell, CELLS - 1)
    values = _normalize_histograms(histograms + item * 19 * CELLS, source_cell[None, :], GRID, BLOCK)
    if projections is not None:
        axes = load_matrix(projections + item // LEVELS * CHANNELS * 31, channel, tl.arange(0, 32), CHANNELS, 31)
        values = multiply(axes, values)
    out = features + item * (CHANNELS if samples is None else CHANNELS + 3) * CELLS
    store_matrix(out, values, channel, cell, CHANNELS, CELLS)
    if samples is not None:
        levels = samples + item * TREE_FEATURES * CELLS
        # All gradient channels share one gain and offset.
        store_matrix(levels + 3 * CELLS, _quantize(values, 3), channel, cell, TREE_FEATURES - 3, CELLS)
        lab = _compute_lab(patches + item * 3 * 16 * CELLS, source_cell, GRID)
        for axis in tl.static_range(3):
            tl.store(out + (CHANNELS + axis) * CELLS + cell, lab[axis], cell < CELLS)
            tl.store(levels + axis * CELLS + cell, _quantize(lab[axis], axis), cell < CELLS)


def _standardize(
    batch: Batch, task: int, planes: Tensor, plane_count: int, epsilon: float, amplitude: float, *, logarithm: bool
) -> None:
    """Give each of the last `plane_count` channels zero mean, and all of them together the deviation `amplitude`."""
    count, channel_count, size, _ = planes.shape
    launch(
        _standardize_planes,
        (count,),
        batch,
        task,
        planes,
        epsilon,
        amplitude,
        LEVELS=count // len(batch),
        CHANNELS=channel_count,
        PLANES=plane_count,
        CELLS=size * size,
        LOGARITHM=logarithm,
        BLOCK=pad_size(size * size),
        num_warps=8,
    )


@kernel
def _standardize_planes(
    rows, task, planes, epsilon, amplitude,
    LEVELS: tl.constexpr, CHANNELS: tl.constexpr, PLANES: tl.constexpr, CELLS: tl.constexpr, LOGARITHM: tl.constexpr,
    BLOCK: tl.constexpr,
):  # fmt: skip
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    cell = tl.arange(0, BLOCK)
    first, valid = planes + ((item + 1) * CHANNELS - PLANES) * CELLS + cell, cell < CELLS
    centered, squares = (), tl.zeros([BLOCK], tl.float32)
    for plane in tl.static_range(PLANES):
        values = tl.load(first + plane * CELLS, valid, 0.0)
        if LOGARITHM:
            values = tl.log(values + INTENSITY_OFFSET)
        values = tl.where(valid, values - tl.sum(tl.where(valid, values, 0.0)) / CELLS, 0.0)
        centered += (values,)
        squares += values * values
    gain = amplitude * tl.rsqrt(tl.sum(squares) / (PLANES * CELLS) + epsilon)
    for plane in tl.static_range(PLANES):
        tl.store(first + plane * CELLS, centered[plane] * gain, valid)
