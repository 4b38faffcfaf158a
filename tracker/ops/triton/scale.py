"""The one-dimensional correlation filter along a scale pyramid."""

import math

import torch
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.signals import create_scale_analysis, create_scale_label, create_scale_synthesis, get_constant
from tracker.ops.state import ScaleState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    blend_,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    multiply,
    pad_size,
    store_matrix,
)
from tracker.ops.triton.peaks import find_maximum, fit_parabola

SCALE, TAU = tl.constexpr(tables.SCALE), tl.constexpr(math.tau)
RIDGE, MIN_PEAK = tl.constexpr(constants.SCALE_RIDGE), tl.constexpr(constants.MIN_SCALE_PEAK)
SCALE_GAIN, SCALE_OFFSET, SCALE_RATE, GROWTH, TARGET_BOX = map(
    get_row_field, ("scale_gain", "scale_offset", "scale_rate", "growth", "target_box")
)
_FEATURE_BLOCK = 128


def measure_scale(batch: Batch, state: ScaleState, features: Tensor, log_range: float) -> Tensor:
    count, level_count, feature_count = features.shape
    frequency_block, block_count = pad_size(level_count // 2 + 1), count_blocks(feature_count, _FEATURE_BLOCK)
    spectra, products = torch.empty_like(state.numerator), features.new_empty(count, block_count, 2, frequency_block)
    shape = {"LEVELS": level_count, "FREQUENCY_BLOCK": frequency_block, "BLOCKS": block_count}
    tensors = (
        features,
        get_constant(features.device, create_scale_analysis, level_count),
        state.numerator,
        spectra,
        products,
    )
    blocks = {"FEATURES": feature_count, "LEVEL_BLOCK": pad_size(level_count), "BLOCK": _FEATURE_BLOCK}
    launch(_correlate_pyramid, (count, block_count), batch, *tensors, **shape, **blocks)
    arguments = products, state.energy, get_constant(features.device, create_scale_synthesis, level_count), log_range
    launch(_find_scale_peak, (count,), batch, *arguments, **shape, BLOCK=pad_size(2 * level_count), num_warps=1)
    return spectra


@kernel
def _correlate_pyramid(
    rows, features, analysis, numerators, spectra, products,
    LEVELS: tl.constexpr, FREQUENCY_BLOCK: tl.constexpr, BLOCKS: tl.constexpr,
    FEATURES: tl.constexpr, LEVEL_BLOCK: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Transform one block of features, and write its sum of `products` with the numerator."""
    FREQUENCIES: tl.constexpr = LEVELS // 2 + 1
    PART: tl.constexpr = FREQUENCIES * FEATURES
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, SCALE):
        return
    frequency, level = tl.arange(0, FREQUENCY_BLOCK), tl.arange(0, LEVEL_BLOCK)
    feature = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = load_matrix(features + item * LEVELS * FEATURES, level, feature, LEVELS, FEATURES)
    a = multiply(load_matrix(analysis, frequency, level, FREQUENCIES, LEVELS), values)
    b = multiply(load_matrix(analysis + FREQUENCIES * LEVELS, frequency, level, FREQUENCIES, LEVELS), values)
    c = load_matrix(numerators + item * 2 * PART, frequency, feature, FREQUENCIES, FEATURES)
    d = load_matrix(numerators + (item * 2 + 1) * PART, frequency, feature, FREQUENCIES, FEATURES)
    store_matrix(spectra + item * 2 * PART, a, frequency, feature, FREQUENCIES, FEATURES)
    store_matrix(spectra + (item * 2 + 1) * PART, b, frequency, feature, FREQUENCIES, FEATURES)
    out = products + (item * BLOCKS + tl.program_id(1)) * 2 * FREQUENCY_BLOCK + frequency
    tl.store(out, tl.sum(a * c - b * d, 1))
    tl.store(out + FREQUENCY_BLOCK, tl.sum(a * d + b * c, 1))


@kernel
def _find_scale_peak(
    rows, products, energies, synthesis, log_range,
    LEVELS: tl.constexpr, FREQUENCY_BLOCK: tl.constexpr, BLOCKS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    FREQUENCIES: tl.constexpr = LEVELS // 2 + 1
    SIZE: tl.constexpr = 2 * LEVELS
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, SCALE):
        return
    frequency, index = tl.arange(0, FREQUENCY_BLOCK), tl.arange(0, BLOCK)
    gain = 1 / (tl.load(energies + item * FREQUENCIES + frequency, frequency < FREQUENCIES, 0.0) + RIDGE)
    response = tl.zeros([BLOCK], tl.float32)
    for part in tl.static_range(2):
        total = tl.zeros([FREQUENCY_BLOCK], tl.float32)
        for block in tl.static_range(BLOCKS):
            total += tl.load(products + ((item * BLOCKS + block) * 2 + part) * FREQUENCY_BLOCK + frequency)
        basis = load_matrix(synthesis + part * FREQUENCIES * SIZE, frequency, index, FREQUENCIES, SIZE)
        response += tl.sum((total * gain)[:, None] * basis, 0)
    height, best = find_maximum(response, index, SIZE)
    before = tl.sum(tl.where(index == (best + SIZE - 1) % SIZE, response, 0.0))
    offset, rise = fit_parabola(before, height, tl.sum(tl.where(index == (best + 1) % SIZE, response, 0.0)), best, SIZE)
    offset = tl.where(height + rise > MIN_PEAK, offset * tl.load(row + SCALE_GAIN), 0.0)
    axis = tl.arange(0, 4)
    sizes = row + tl.where(axis < 2, axis + GROWTH, axis + TARGET_BOX)
    tl.store(sizes, tl.load(sizes) * tl.exp(offset * log_range))
    tl.store(row + SCALE_OFFSET, offset)


def update_scale(batch: Batch, state: ScaleState, spectra: Tensor) -> None:
    count, _, frequency_count, feature_count = spectra.shape
    label = get_constant(spectra.device, create_scale_label, 2 * frequency_count - 1)
    shape = {"FREQUENCIES": frequency_count, "FEATURES": feature_count, "BLOCK": pad_size(feature_count)}
    launch(_update_scale, (count, frequency_count), batch, state.numerator, state.energy, spectra, label, **shape)


@kernel
def _update_scale(
    rows, numerators, energies, spectra, label, FREQUENCIES: tl.constexpr, FEATURES: tl.constexpr, BLOCK: tl.constexpr
):
    PART: tl.constexpr = FREQUENCIES * FEATURES
    item, frequency = get_item(), tl.program_id(1)
    row = rows + item * ROW_WORDS
    if is_skipped(row, SCALE):
        return
    feature, rate = tl.arange(0, BLOCK), tl.load(row + SCALE_RATE)
    offsets, valid = item * 2 * PART + frequency * FEATURES + feature, feature < FEATURES
    real, imaginary = tl.load(spectra + offsets, valid, 0.0), tl.load(spectra + offsets + PART, valid, 0.0)
    phase = tl.load(label + FREQUENCIES + frequency) - tl.load(row + SCALE_OFFSET) * TAU * frequency
    cosine, sine = tl.load(label + frequency) * tl.cos(phase), tl.load(label + frequency) * tl.sin(phase)
    blend_(numerators + offsets, real * cosine + imaginary * sine, rate, valid)
    blend_(numerators + offsets + PART, real * sine - imaginary * cosine, rate, valid)
    energy = energies + item * FREQUENCIES + frequency
    # Only the thread that stores a scalar uses the value that it loaded.
    tl.store(energy, tl.load(energy) + rate * (tl.sum(real * real + imaginary * imaginary) - tl.load(energy)))
