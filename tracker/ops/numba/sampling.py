"""Reading and storing pixels."""

from functools import cache

import numpy as np
from numba import carray, float32, float64, int16, int32, uint8, uint16, uint32, uint64
from torch import Tensor

from tracker.ops.backend import Factors
from tracker.ops.constants import BYTE_GAIN, CROP_SIZE, LUMA_WEIGHTS, PATCH_SIZE
from tracker.ops.jit import jit, jit_inline
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.numba.memory import get_pointer, load_value
from tracker.ops.state import AppearanceState
from tracker.ops.tables import ROW, STORE, Batch, PixelType, get_word_index
from tracker.result import Array, Record

# This many pixels are gathered and then interpolated, which keeps them in the L1 cache.
_BAND_PIXELS = 512

type Scratch = tuple[Array, Array, Array, Array, Array]


def sample_patches(
    batch: Batch, task: int, field: str, size: int, factors: Factors = ((1.0, 1.0),), gray: bool = False
) -> Tensor:
    rows, is_relative = batch.rows.records, field == "background_box"
    patches, array = allocate((len(rows) * len(factors), 1 if gray else 3, size, size))
    frames = (batch.overviews if is_relative else batch.frames).records
    sample_patches_kernel(
        rows, task, get_array(batch.rows.words), *_get_layout(field, factors), frames, is_relative, array
    )
    return patches


@cache
def _get_layout(field: str, factors: Factors) -> tuple[int, Array]:
    return get_word_index(ROW, field), np.array(factors, np.float32)


@jit
def _compute_taps(center: float, extent: float, first: int, last: int, indices: Array, weights: Array) -> None:
    """For each point along one axis: the pixel before it, counted from `first`, and the next pixel's weight."""
    size = len(weights)
    for i in range(size):
        point = center - 0.5 + extent * ((i + 0.5) / size - 0.5)
        # Clamped as an integer, so that no floating-point value can index outside the window.
        index = max(min(int(point), last - 1), first)
        indices[i], weights[i] = index - first, min(max(point - index, 0.0), 1.0)


@jit_inline
def _interpolate(a: float, b: float, c: float, d: float, x_weight: float, y_weight: float) -> float:
    upper, lower = a + (b - a) * x_weight, c + (d - c) * x_weight
    return upper + (lower - upper) * y_weight


@jit_inline
def _decode_float16(bits: int) -> float:
    magnitude = uint32(bits & 0x7FFF)
    value = np.uint32(magnitude << 13).view(np.float32) * float32(2.0**112) if magnitude <= 0x7C00 else float32(np.nan)
    return -value if bits > 0x7FFF else value


@jit
def _gather_values(address: int, offsets: Array, pixel_type: int, values: Array) -> None:
    if pixel_type == PixelType.UINT8.value:
        for i in range(len(offsets)):
            values[i] = load_value(address + offsets[i], uint8)
    elif pixel_type == PixelType.UINT16.value:
        for i in range(len(offsets)):
            values[i] = load_value(address + offsets[i], uint16)
    elif pixel_type == PixelType.INT16.value:
        for i in range(len(offsets)):
            values[i] = load_value(address + offsets[i], int16)
    elif pixel_type == PixelType.FLOAT16.value:
        for i in range(len(offsets)):
            values[i] = _decode_float16(load_value(address + offsets[i], uint16))
    elif pixel_type == PixelType.BFLOAT16.value:
        for i in range(len(offsets)):
            values[i] = np.uint32(uint32(load_value(address + offsets[i], uint16)) << 16).view(np.float32)
    elif pixel_type == PixelType.FLOAT32.value:
        for i in range(len(offsets)):
            values[i] = load_value(address + offsets[i], float32)
    else:
        for i in range(len(offsets)):
            values[i] = load_value(address + offsets[i], float64)


@jit
def _resample_strided(frame: Record, columns: Array, rows: Array, weights: Array, planes: Array) -> None:
    """Fill `planes` (3, P) with one row for each of `rows`. `weights` (2, P) are those of the next column and row."""
    size, low, gain = len(columns), float32(frame["low"]), float32(frame["gain"])
    offsets, values = np.empty(4 * size, np.int64), np.empty(4 * size, np.float32)
    x_step = frame["pixel_stride"] * (frame["right"] > frame["left"])
    y_step = frame["row_stride"] * (frame["bottom"] > frame["top"])
    for corner in range(4):
        for x in range(size):
            offset = (frame["left"] + columns[x]) * frame["pixel_stride"] + corner % 2 * x_step + corner // 2 * y_step
            offsets[corner * size + x] = offset
    corners = values.reshape(4, size)
    for y in range(len(rows)):
        address = frame["address"] + (frame["top"] + rows[y]) * frame["row_stride"]
        for channel in range(3):
            if channel == 0 or frame["channel_stride"]:
                _gather_values(address + channel * frame["channel_stride"], offsets, frame["pixel_type"], values)
                for i in range(len(values)):
                    intensity = (values[i] - low) * gain
                    values[i] = min(intensity, float32(1)) if intensity > 0 else float32(0)
            for x in range(size):
                i = uint64(y * size + x)
                planes[channel, i] = _interpolate(
                    corners[0, x], corners[1, x], corners[2, x], corners[3, x], weights[0, i], weights[1, i]
                )


@jit_inline
def _load_word(data: Array, index: int) -> int:
    """Eight bytes. LLVM merges the loads into one."""
    word = uint64(0)
    for byte in range(8):
        word |= uint64(data[index + uint64(byte)]) << uint64(8 * byte)
    return word


@jit_inline
def _interpolate_channel(a: int, b: int, c: int, d: int, channel: int, x_weight: float, y_weight: float) -> float:
    """One channel of four pixels, each in the low bytes of a word."""
    mask = uint32(255 << 8 * channel)
    upper = float32(int32(a & mask)), float32(int32(b & mask))
    lower = float32(int32(c & mask)), float32(int32(d & mask))
    return _interpolate(upper[0], upper[1], lower[0], lower[1], x_weight, y_weight) * float32(1 / (255 << 8 * channel))


@jit_inline
def _is_interleaved(frame: Record) -> bool:
    """Whether `_resample_interleaved` applies: full-range bytes, with three or four adjacent channels."""
    width = frame["right"] - frame["left"] + 1
    return bool(
        frame["pixel_type"] == PixelType.UINT8.value
        and (frame["low"], frame["gain"], abs(frame["channel_stride"])) == (0, 1 / 255, 1)
        and 3 <= frame["pixel_stride"] <= 4
        and frame["row_stride"] >= width * frame["pixel_stride"]
        and min(width - 1, frame["bottom"] - frame["top"]) > 0
    )


@jit
def _resample_interleaved(
    frame: Record, columns: Array, rows: Array, weights: Array, words: Array, planes: Array
) -> None:
    """As `_resample_strided` but vectorized, and with the channels in memory order."""
    row_stride, pixel_stride, size = frame["row_stride"], frame["pixel_stride"], len(columns)
    start = frame["top"] * row_stride + frame["left"] * pixel_stride + min(2 * frame["channel_stride"], 0)
    length = (frame["bottom"] - frame["top"]) * row_stride + (frame["right"] - frame["left"]) * pixel_stride + 3
    data = carray(get_pointer(frame["address"] + start), length, np.uint8)
    # The lower word starts early, so that it ends within its second pixel.
    lead = 5 - pixel_stride
    for y in range(len(rows)):
        row_start, first = rows[y] * uint64(row_stride), uint64(y * size)
        for x in range(size):
            index = row_start + columns[x] * uint64(pixel_stride)
            words[0, first + uint64(x)] = _load_word(data, index)
            words[1, first + uint64(x)] = _load_word(data, index + uint64(row_stride - lead)) >> uint64(8 * lead)
    # Half words fill a vector with twice as many pixels.
    halves, is_packed = words.view(np.uint32), pixel_stride == 3
    for i in range(len(rows) * size):
        a, b, c, d = halves[0, 2 * i], halves[0, 2 * i + 1], halves[1, 2 * i], halves[1, 2 * i + 1]
        b, d = uint32(a >> 24 | b << 8) if is_packed else b, uint32(c >> 24 | d << 8) if is_packed else d
        x_weight, y_weight = weights[0, i], weights[1, i]
        planes[0, i] = _interpolate_channel(a, b, c, d, 0, x_weight, y_weight)
        planes[1, i] = _interpolate_channel(a, b, c, d, 1, x_weight, y_weight)
        planes[2, i] = _interpolate_channel(a, b, c, d, 2, x_weight, y_weight)


@jit
def allocate_scratch(size: int) -> Scratch:
    """Working memory for `sample_box` on patches of `size` pixels."""
    count = min(max(_BAND_PIXELS // size, 1), size) * size
    taps = np.empty((2, size), np.uint32), np.empty((2, size), np.float32)
    return *taps, np.empty((2, count), np.float32), np.empty((2, count), np.uint64), np.empty((3, count), np.float32)


@jit
def sample_box(frame: Record, box: Array, x_factor: float, y_factor: float, scratch: Scratch, patch: Array) -> None:
    """Resample a cxcywh `box`, with its size times the factors, to `patch` (1 or 3, size, size)."""
    indices, tap_weights, weights, words, planes = scratch
    size, columns = patch.shape[2], indices[0]
    band, out = planes.shape[1] // size, patch.reshape(-1, size * size)
    _compute_taps(box[0], box[2] * x_factor, frame["left"], frame["right"], columns, tap_weights[0])
    _compute_taps(box[1], box[3] * y_factor, frame["top"], frame["bottom"], indices[1], tap_weights[1])
    for y in range(band):
        for x in range(size):
            weights[0, uint64(y * size + x)] = tap_weights[0, x]
    is_interleaved = _is_interleaved(frame)
    blue, red = (2, 0) if is_interleaved and frame["channel_stride"] < 0 else (0, 2)
    for first in range(0, size, band):
        lines, start = indices[1, first : first + band], uint64(first * size)
        for y in range(len(lines)):
            weight = tap_weights[1, first + y]
            for x in range(size):
                weights[1, uint64(y * size + x)] = weight
        if is_interleaved:
            _resample_interleaved(frame, columns, lines, weights, words, planes)
        else:
            _resample_strided(frame, columns, lines, weights, planes)
        if len(out) == 1:
            b, g, r = float32(LUMA_WEIGHTS[0]), float32(LUMA_WEIGHTS[1]), float32(LUMA_WEIGHTS[2])
            for i in range(len(lines) * size):
                out[0, start + uint64(i)] = planes[blue, i] * b + planes[1, i] * g + planes[red, i] * r
        else:
            for channel in range(3):
                for i in range(len(lines) * size):
                    out[channel, start + uint64(i)] = planes[2 - channel if blue else channel, i]


@jit
def convert_to_pixels(frame: Record, relative_box: Array) -> Array:
    """A box that is given as a fraction of the whole `frame`."""
    box = relative_box.copy()
    for i in range(4):
        box[i] *= (frame["bottom"] if i % 2 else frame["right"]) + 1
    return box


@jit
def sample_patches_kernel(
    rows: Array, task: int, fields: Array, field: int, factors: Array, frames: Array, is_relative: bool, patches: Array
) -> None:
    scratch = allocate_scratch(patches.shape[2])
    for index, frame in enumerate(frames):
        if rows[index]["tasks"] & task:
            box = fields[index, field : field + 4]
            box = convert_to_pixels(frame, box) if is_relative else box
            for level in range(len(factors)):
                sample_box(
                    frame, box, factors[level, 0], factors[level, 1], scratch, patches[index * len(factors) + level]
                )


def store_appearance(
    batch: Batch, state: AppearanceState, crops: Tensor, distractors: Tensor, background: Tensor
) -> None:
    arrays = map(get_array, (crops, distractors, background, state.patches, state.background))
    _store_appearance(batch.rows.records, *arrays)


@jit
def _store_bytes(source: Array, margin: int, destination: Array) -> None:
    for channel in range(3):
        for y in range(destination.shape[1]):
            for x in range(destination.shape[2]):
                value = source[channel, uint64(y + margin), uint64(x + margin)]
                destination[channel, y, x] = int32(value * float32(BYTE_GAIN))


@jit
def _store_appearance(
    rows: Array, crops: Array, distractors: Array, tiles: Array, patches: Array, background: Array
) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & STORE:
            _store_bytes(crops[index], (CROP_SIZE - PATCH_SIZE) // 2, patches[index, row["sample_slot"], 0])
            _store_bytes(distractors[index], 0, patches[index, row["sample_slot"], 1])
            _store_bytes(tiles[index], 0, background[index, row["background_tile"]])
