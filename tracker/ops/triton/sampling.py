"""Reading and storing pixels."""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.backend import Factors
from tracker.ops.signals import get_constant
from tracker.ops.state import AppearanceState
from tracker.ops.tables import FRAME, ROW, Batch, PixelType, get_word_index
from tracker.ops.triton.common import (
    ROW_WORDS,
    clamp,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_integer,
)

FRAME_WORDS = tl.constexpr(FRAME.itemsize // 8)
ADDRESS, ROW_STRIDE, PIXEL_STRIDE, CHANNEL_STRIDE, LEFT, TOP, RIGHT, BOTTOM, PIXEL_TYPE, LOW, GAIN = (
    tl.constexpr(get_word_index(FRAME, name)) for name in FRAME.names or ()
)
UINT8, UINT16, INT16, FLOAT16, BFLOAT16, FLOAT32, _ = (tl.constexpr(member.value) for member in PixelType)
BLUE_LUMA, GREEN_LUMA, RED_LUMA = map(tl.constexpr, constants.LUMA_WEIGHTS)
STORE, SAMPLE_SLOT, BACKGROUND_TILE = (
    tl.constexpr(tables.STORE),
    get_row_field("sample_slot"),
    get_row_field("background_tile"),
)
CROP_SIZE, PATCH_SIZE, BYTE_GAIN = map(tl.constexpr, (constants.CROP_SIZE, constants.PATCH_SIZE, constants.BYTE_GAIN))
TILE_BYTES = tl.constexpr(3 * constants.BACKGROUND_TILE_SIZE**2)
TILE_COUNT = tl.constexpr(constants.BACKGROUND_GRID**2)


def sample_patches(
    batch: Batch, task: int, field: str, size: int, factors: Factors = ((1.0, 1.0),), gray: bool = False
) -> Tensor:
    rows, is_relative, block = batch.rows.words, field == "background_box", 256
    patches = rows.new_empty(len(batch) * len(factors), 1 if gray else 3, size, size)
    tensors = (batch.overviews if is_relative else batch.frames).words, get_constant(rows.device, np.array, factors)
    layout = get_word_index(ROW, field), len(factors), size, patches.shape[1], int(is_relative)
    grid = len(patches), count_blocks(size * size, block)
    launch(_sample_patches, grid, batch, task, *tensors, patches, *layout, BLOCK=block, num_warps=4)
    return patches


@triton.jit
def _compute_taps(center, extent, index, first, last, stride, step):
    """The byte offsets of the pixels before and after each point along one axis, and the second one's weight."""
    point = center - 0.5 + extent * ((index + 0.5) * step - 0.5)
    # Clamped as an integer, so that no floating-point value can index outside the window.
    before = clamp(point.to(tl.int32), first, last)
    return before * stride, tl.minimum(before + 1, last) * stride, clamp(point - before, 0.0, 1.0)


@triton.jit
def _load_intensity(address, low, gain, TYPE: tl.constexpr):
    if tl.bfloat16 == TYPE:
        value = (tl.load(address.to(tl.pointer_type(tl.uint16))).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    else:
        value = tl.load(address.to(tl.pointer_type(TYPE))).to(tl.float32)
    intensity = (value - low) * gain
    return tl.where(intensity > 0, tl.minimum(intensity, 1.0), 0.0)


@triton.jit
def _resample(frame, x_taps, y_taps, TYPE: tl.constexpr):
    left, right, x_weight = x_taps
    top, bottom, y_weight = y_taps
    low = tl.load(frame + LOW).to(tl.float64, bitcast=True).to(tl.float32)
    gain = tl.load(frame + GAIN).to(tl.float64, bitcast=True).to(tl.float32)
    values = ()
    for channel in tl.static_range(3):
        plane = tl.load(frame + ADDRESS) + channel * tl.load(frame + CHANNEL_STRIDE)
        a, b = (
            _load_intensity(plane + top + left, low, gain, TYPE),
            _load_intensity(plane + top + right, low, gain, TYPE),
        )
        c = _load_intensity(plane + bottom + left, low, gain, TYPE)
        d = _load_intensity(plane + bottom + right, low, gain, TYPE)
        upper, lower = tl.fma(b - a, x_weight, a), tl.fma(d - c, x_weight, c)
        values += (tl.fma(lower - upper, y_weight, upper),)
    return values


# It takes seconds to compile, so one version serves every call.
@triton.jit(do_not_specialize=["task", "frames", "field", "level_count", "size", "channel_count", "is_relative"])
def _sample_patches(
    rows, task, frames, factors, patches, field, level_count, size, channel_count, is_relative, BLOCK: tl.constexpr
):
    target, level = tl.program_id(0) // level_count, tl.program_id(0) % level_count
    row, frame = rows + target * ROW_WORDS, frames + target * FRAME_WORDS
    if is_skipped(row, task):
        return
    left, top = tl.load(frame + LEFT).to(tl.int32), tl.load(frame + TOP).to(tl.int32)
    right, bottom = tl.load(frame + RIGHT).to(tl.int32), tl.load(frame + BOTTOM).to(tl.int32)
    x_unit, y_unit = tl.where(is_relative != 0, right + 1, 1), tl.where(is_relative != 0, bottom + 1, 1)
    box, factor, step = row + field, factors + level * 2, tl.div_rn(1.0, size.to(tl.float32))
    width, height = tl.load(box + 2) * tl.load(factor) * x_unit, tl.load(box + 3) * tl.load(factor + 1) * y_unit
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    y = ((index + 0.5) * step).to(tl.int32)  # index // size, without an integer division
    x_taps = _compute_taps(
        tl.load(box) * x_unit, width, index - y * size, left, right, tl.load(frame + PIXEL_STRIDE), step
    )
    y_taps = _compute_taps(tl.load(box + 1) * y_unit, height, y, top, bottom, tl.load(frame + ROW_STRIDE), step)
    pixel_type = tl.load(frame + PIXEL_TYPE)
    if pixel_type == UINT8:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.uint8)
    elif pixel_type == UINT16:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.uint16)
    elif pixel_type == INT16:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.int16)
    elif pixel_type == FLOAT16:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.float16)
    elif pixel_type == BFLOAT16:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.bfloat16)
    elif pixel_type == FLOAT32:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.float32)
    else:
        blue, green, red = _resample(frame, x_taps, y_taps, tl.float64)
    out, valid = patches + get_item() * channel_count * size * size + index, index < size * size
    if channel_count == 1:
        tl.store(out, blue * BLUE_LUMA + green * GREEN_LUMA + red * RED_LUMA, valid)
    else:
        tl.store(out, blue, valid)
        tl.store(out + size * size, green, valid)
        tl.store(out + 2 * size * size, red, valid)


def store_appearance(
    batch: Batch, state: AppearanceState, crops: Tensor, distractors: Tensor, background: Tensor
) -> None:
    grid, tensors = (len(batch), count_blocks(TILE_BYTES.value, 2048)), (state.patches, state.background)
    launch(
        _store_appearance,
        grid,
        batch,
        crops,
        distractors,
        background,
        *tensors,
        SLOTS=state.patches.shape[1],
        BLOCK=2048,
    )


@triton.jit
def _copy_as_bytes(source, destination, mask):
    tl.store(destination, (tl.load(source, mask, 0.0) * BYTE_GAIN).to(tl.uint8), mask)


@kernel
def _store_appearance(rows, crops, distractors, tiles, patches, background, SLOTS: tl.constexpr, BLOCK: tl.constexpr):
    PATCH_BYTES: tl.constexpr = 3 * PATCH_SIZE * PATCH_SIZE
    MARGIN: tl.constexpr = (CROP_SIZE - PATCH_SIZE) // 2
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, STORE):
        return
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    channel, y, x = index // (PATCH_SIZE * PATCH_SIZE), index // PATCH_SIZE % PATCH_SIZE, index % PATCH_SIZE
    slot = patches + (item * SLOTS + load_integer(row + SAMPLE_SLOT)) * 2 * PATCH_BYTES + index
    crop = crops + ((item * 3 + channel) * CROP_SIZE + y + MARGIN) * CROP_SIZE + x + MARGIN
    _copy_as_bytes(crop, slot, index < PATCH_BYTES)
    _copy_as_bytes(distractors + item * PATCH_BYTES + index, slot + PATCH_BYTES, index < PATCH_BYTES)
    tile = background + (item * TILE_COUNT + load_integer(row + BACKGROUND_TILE)) * TILE_BYTES + index
    _copy_as_bytes(tiles + item * TILE_BYTES + index, tile, index < TILE_BYTES)
