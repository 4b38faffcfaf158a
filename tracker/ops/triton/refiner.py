"""The refiner's input maps and color histograms."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.signals import create_class_weights, create_fixed_point_weights, get_constant
from tracker.ops.state import RefinerState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    blend_,
    clamp,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    pad_size,
)

LOCATE, REFINE, COLORS = map(tl.constexpr, (tables.LOCATE, tables.REFINE, tables.COLORS))
TARGET_BOX, FRAME_SIZE, REFERENCE_RATE, ANCHOR_RATE, COLOR_RATE = map(
    get_row_field, ("target_box", "frame_size", "reference_rate", "anchor_rate", "color_rate")
)
MAP_SIZE, MAP_COUNT, PIXELS = map(tl.constexpr, (constants.MAP_SIZE, constants.MAP_COUNT, constants.MAP_SIZE**2))
CONTEXT, CONTRAST_EPSILON, MAX_CONTRAST = map(
    tl.constexpr, (constants.CROP_CONTEXT, constants.CONTRAST_EPSILON, constants.MAX_CONTRAST)
)
FLOW_GAIN, FLOW_EPSILON, EDGE_GAIN = map(
    tl.constexpr, (constants.FLOW_GAIN, constants.FLOW_EPSILON, constants.EDGE_GAIN)
)
OPPONENT, GAINS, OFFSETS, LEVEL_COUNTS, STRIDES = (
    tl.constexpr(sum(table, ()))
    for table in (
        constants.BGR_TO_OPPONENT,
        constants.HISTOGRAM_GAINS,
        constants.HISTOGRAM_OFFSETS,
        constants.HISTOGRAM_LEVELS,
        constants.HISTOGRAM_STRIDES,
    )
)
STARTS, BINS, UNIT = map(tl.constexpr, (constants.HISTOGRAM_STARTS, constants.BIN_COUNT, constants.HISTOGRAM_UNIT))
SCORE_EPSILON, FIRST_WEIGHT = tl.constexpr(constants.COLOR_SCORE_EPSILON), tl.constexpr(constants.FIRST_SCORE_WEIGHT)


@triton.jit
def _quantize_colors(patch, index, SIZE: tl.constexpr):
    """The opponent colors and the two histogram bins of the pixels `index` of `patch`, halved to SIZE."""
    corner, bgr, colors, bins = patch + index // SIZE * 4 * SIZE + index % SIZE * 2, (), (), ()
    for channel in tl.static_range(3):
        pixel = corner + channel * 4 * SIZE * SIZE
        bgr += (
            (tl.load(pixel) + tl.load(pixel + 1) + tl.load(pixel + 2 * SIZE) + tl.load(pixel + 2 * SIZE + 1)) * 0.25,
        )
    for axis in tl.static_range(3):
        colors += (bgr[0] * OPPONENT[3 * axis] + bgr[1] * OPPONENT[3 * axis + 1] + bgr[2] * OPPONENT[3 * axis + 2],)
    for histogram in tl.static_range(2):
        total = index * 0 + STARTS[histogram]
        for axis in tl.static_range(3):
            level = (colors[axis] * GAINS[3 * histogram + axis] + OFFSETS[3 * histogram + axis]).to(tl.int32)
            total += clamp(level, 0, LEVEL_COUNTS[3 * histogram + axis] - 1) * STRIDES[3 * histogram + axis]
        bins += (total,)
    return colors, bins


def encode_crops(batch: Batch, state: RefinerState, crops: Tensor) -> tuple[Tensor, Tensor]:
    maps = crops.new_empty(len(crops), constants.MAP_COUNT, PIXELS.value)
    bins = crops.new_empty(len(crops), 2, PIXELS.value, dtype=torch.int16)
    inputs = crops, state.color_scores, state.reference_maps, get_constant(crops.device, create_class_weights)
    launch(_encode_crops, (len(crops),), batch, *inputs, maps, bins, num_warps=16)
    return maps, bins


@triton.jit
def _is_outside(row, position, AXIS: tl.constexpr):
    extent = tl.load(row + TARGET_BOX + 2 + AXIS) * CONTEXT
    point = tl.load(row + TARGET_BOX + AXIS) + extent * ((position + 0.5) / MAP_SIZE - 0.5)
    return (point < 0) | (point > tl.load(row + FRAME_SIZE + AXIS))


@kernel
def _encode_crops(rows, crops, color_scores, reference_maps, box_weights, maps, bins):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, REFINE):
        return
    index = tl.arange(0, PIXELS)
    x, y, weights = index % MAP_SIZE, index // MAP_SIZE, tl.load(box_weights + index)
    out, references = maps + item * MAP_COUNT * PIXELS + index, reference_maps + item * 10 * PIXELS + index
    colors, slots = _quantize_colors(crops + item * 12 * PIXELS, index, MAP_SIZE)
    centered, squares = (), tl.zeros([PIXELS], tl.float32)
    for channel in tl.static_range(3):
        centered += (colors[channel] - tl.sum(colors[channel] * weights),)
        squares += centered[channel] * centered[channel]
    gain = tl.rsqrt(tl.sum(squares * weights) + CONTRAST_EPSILON)
    scores = color_scores + item * 2 * BINS
    recent_fine, recent_coarse = tl.load(scores + slots[0]), tl.load(scores + slots[1])
    first_fine, first_coarse = tl.load(scores + BINS + slots[0]), tl.load(scores + BINS + slots[1])
    for channel in tl.static_range(3):
        tl.store(out + channel * PIXELS, clamp(centered[channel] * gain, -MAX_CONTRAST, MAX_CONTRAST))
    tl.store(out + 3 * PIXELS, recent_fine)
    tl.store(out + 5 * PIXELS, recent_coarse)
    tl.store(out + 6 * PIXELS, first_fine)
    tl.store(out + 7 * PIXELS, first_coarse)
    for histogram in tl.static_range(2):
        tl.store(bins + (item * 2 + histogram) * PIXELS + index, slots[histogram].to(tl.int16))
    tl.debug_barrier()  # The gradients read other threads' colors.

    values, dx, dy, earlier, energy = (), (), (), (), tl.zeros([PIXELS], tl.float32)
    for channel in tl.static_range(3):
        pixel = out + channel * PIXELS
        values += (tl.load(pixel),)
        dx += (tl.load(pixel + tl.where(x < MAP_SIZE - 1, 1, 0)) - tl.load(pixel - tl.where(x > 0, 1, 0)),)
        dy += (
            tl.load(pixel + tl.where(y < MAP_SIZE - 1, MAP_SIZE, 0)) - tl.load(pixel - tl.where(y > 0, MAP_SIZE, 0)),
        )
        energy += dx[channel] * dx[channel] + dy[channel] * dy[channel]
    for plane in tl.static_range(9):
        earlier += (tl.load(references + plane * PIXELS),)
    is_outside, flow_gain = _is_outside(row, x, 0) | _is_outside(row, y, 1), FLOW_GAIN / (energy + FLOW_EPSILON)
    for age in tl.static_range(2):
        a, b, c = values[0] - earlier[5 * age], values[1] - earlier[5 * age + 1], values[2] - earlier[5 * age + 2]
        tl.store(out + (4 + 4 * age) * PIXELS, tl.abs(a) + tl.abs(b) + tl.abs(c))
        tl.store(out + (15 + 2 * age) * PIXELS, (a * dx[0] + b * dx[1] + c * dx[2]) * flow_gain)
        tl.store(out + (16 + 2 * age) * PIXELS, (a * dy[0] + b * dy[1] + c * dy[2]) * flow_gain)
    for plane in tl.static_range(5):
        tl.store(out + (10 + plane) * PIXELS, earlier[plane + 2 + plane // 3 * 2])
    tl.store(out + 9 * PIXELS, is_outside.to(tl.float32))
    tl.store(out + 19 * PIXELS, tl.sqrt(energy) * EDGE_GAIN)


def update_reference_maps(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    launch(_update_reference_maps, (len(maps), 5), batch, state.reference_maps, maps)


@kernel
def _update_reference_maps(rows, reference_maps, maps):
    item, plane = get_item(), tl.program_id(1)
    row = rows + item * ROW_WORDS
    if is_skipped(row, REFINE):
        return
    index = plane * PIXELS + tl.arange(0, PIXELS)
    recent, values = reference_maps + item * 10 * PIXELS + index, tl.load(maps + item * MAP_COUNT * PIXELS + index)
    anchor_rate, blended = tl.where(plane < 4, tl.load(row + ANCHOR_RATE), 0.0), tl.load(recent)
    blended += tl.load(row + REFERENCE_RATE) * (values - blended)
    tl.store(recent, blended + anchor_rate * (values - blended))
    if anchor_rate != 0:
        blend_(recent + 5 * PIXELS, values, anchor_rate, index >= 0)


def update_histograms(batch: Batch, state: RefinerState, bins: Tensor) -> None:
    counts, weights = (
        torch.empty_like(state.histograms, dtype=torch.int32),
        get_constant(bins.device, create_fixed_point_weights),
    )
    tensors = state.histograms, state.color_scores, bins, weights, counts
    launch(_update_histograms, (len(bins),), batch, *tensors, BLOCK=pad_size(constants.BIN_COUNT), num_warps=16)


@kernel
def _update_histograms(rows, histograms, color_scores, bins, weights, counts, BLOCK: tl.constexpr):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, COLORS):
        return
    slot, index, start = tl.arange(0, BLOCK), tl.arange(0, 2 * PIXELS), item * 2 * BINS
    valid, slots = slot < BINS, tl.load(bins + item * 2 * PIXELS + index).to(tl.int32)
    for label in tl.static_range(2):
        tl.store(counts + start + label * BINS + slot, 0, valid)
    tl.debug_barrier()
    for label in tl.static_range(2):
        weight = tl.load(weights + label * PIXELS + index % PIXELS)
        tl.atomic_add(counts + start + label * BINS + slots, weight, weight > 0, sem="relaxed")
    tl.debug_barrier()
    rate, offsets = tl.load(row + COLOR_RATE), start + slot
    inner = tl.load(counts + offsets, valid, 0, cache_modifier=".cg").to(tl.float32) * (1.0 / UNIT)
    outer = tl.load(counts + offsets + BINS, valid, 0, cache_modifier=".cg").to(tl.float32) * (1.0 / UNIT)
    inner, outer = (
        blend_(histograms + offsets, inner, rate, valid),
        blend_(histograms + offsets + BINS, outer, rate, valid),
    )
    tl.store(color_scores + offsets, (inner - outer) / (inner + outer + SCORE_EPSILON), valid)


def score_colors(batch: Batch, state: RefinerState, patches: Tensor) -> Tensor:
    count, size = len(patches), patches.shape[2] // 2
    scores = patches.new_empty(count, 1, size, size)
    grid = count, count_blocks(size * size, 256)
    launch(_score_colors, grid, batch, patches, state.color_scores, scores, SIZE=size, BLOCK=256)
    return scores


@kernel
def _score_colors(rows, patches, color_scores, scores, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, LOCATE):
        return
    index, total = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    _, slots = _quantize_colors(patches + item * 12 * SIZE * SIZE, tl.minimum(index, SIZE * SIZE - 1), SIZE)
    for histogram in tl.static_range(2):
        recent = color_scores + item * 2 * BINS + slots[histogram]
        total += tl.load(recent) + (tl.load(recent + BINS) - tl.load(recent)) * FIRST_WEIGHT
    tl.store(scores + item * SIZE * SIZE + index, total * 0.5, index < SIZE * SIZE)
