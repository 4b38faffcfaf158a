"""Learning the correlation filters."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, reference, tables
from tracker.ops.signals import get_constant, plan_admm
from tracker.ops.state import BacfState, MosseState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    MAX_GRID,
    ROW_WORDS,
    blend_,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    pad_size,
)
from tracker.ops.triton.fourier import (
    create_hartley_matrix,
    get_plane_options,
    load_complex,
    load_plane,
    store_complex,
    store_spectrum,
)

LEARN, SOLVE, TAU = tl.constexpr(tables.LEARN), tl.constexpr(tables.SOLVE), tl.constexpr(math.tau)
OFFSET, UPDATE_WEIGHT = get_row_field("offset"), get_row_field("update_weight")
MOSSE_EPSILON = tl.constexpr(constants.MOSSE_EPSILON)


@triton.jit
def _compute_phase(offset, frequency, GRID: tl.constexpr):
    angle = offset * TAU * tl.where(frequency < GRID // 2, frequency, frequency - GRID)
    return tl.cos(angle), tl.where(frequency == GRID // 2, 0.0, tl.sin(angle))


@triton.jit
def _load_shifted(row, spectrum, index, valid, GRID: tl.constexpr):
    """The points `index` of a half spectrum, shifted by the row's offset."""
    a, b = _compute_phase(tl.load(row + OFFSET), index % (GRID // 2 + 1), GRID)
    c, d = _compute_phase(tl.load(row + OFFSET + 1), index // (GRID // 2 + 1), GRID)
    cosine, sine = a * c - b * d, a * d + b * c
    real, imaginary = load_complex(spectrum + index * 2, valid)
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


def update_templates(batch: Batch, templates: Tensor, spectra: Tensor, rate: float) -> None:
    count, channel_count, size, half = spectra.shape
    grid = count, count_blocks(size * half, 64), count_blocks(channel_count, 16)
    launch(_update_templates, grid, batch, templates, spectra, rate, CHANNELS=channel_count, GRID=size, BLOCK=64)


@kernel
def _update_templates(rows, templates, spectra, rate, CHANNELS: tl.constexpr, GRID: tl.constexpr, BLOCK: tl.constexpr):
    POINTS: tl.constexpr = GRID * (GRID // 2 + 1)
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, LEARN):
        return
    index = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    channel = (tl.program_id(2) * 16 + tl.arange(0, 16))[:, None]
    start, valid = (item * CHANNELS + channel) * POINTS * 2, (index < POINTS) & (channel < CHANNELS)
    real, imaginary = _load_shifted(row, spectra + start, index, valid, GRID)
    weight, out = rate * tl.load(row + UPDATE_WEIGHT), templates + start + index * 2
    old_real, old_imaginary = load_complex(out, valid)
    store_complex(
        out, old_real + weight * (real - old_real), old_imaginary + weight * (imaginary - old_imaginary), valid
    )


def update_mosse(batch: Batch, state: MosseState, spectra: Tensor, label: Tensor, rate: float) -> None:
    grid, tensors = (len(batch), count_blocks(label.numel(), 128)), (state.numerator, state.energy, state.filter)
    launch(_update_mosse, grid, batch, *tensors, spectra, label, rate, GRID=len(label), BLOCK=128)


@kernel
def _update_mosse(rows, numerators, energies, filters, spectra, label, rate, GRID: tl.constexpr, BLOCK: tl.constexpr):
    POINTS: tl.constexpr = GRID * (GRID // 2 + 1)
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, LEARN):
        return
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    point, valid, weight = item * POINTS + index, index < POINTS, rate * tl.load(row + UPDATE_WEIGHT)
    real, imaginary = _load_shifted(row, spectra + item * POINTS * 2, index, valid, GRID)
    goal = tl.load(label + index, valid, 0.0)
    energy = tl.where(
        valid, blend_(energies + point, real * real + imaginary * imaginary + MOSSE_EPSILON, weight, valid), 1.0
    )
    real = blend_(numerators + point * 2, goal * real, weight, valid)
    imaginary = blend_(numerators + point * 2 + 1, -goal * imaginary, weight, valid)
    store_complex(filters + point * 2, real / energy, imaginary / energy, valid)


def solve_filters(
    batch: Batch,
    state: BacfState,
    foreground: Tensor | None,
    strength: float,
    label: Tensor,
    penalties: tuple[float, ...],
) -> None:
    count, channel_count, size, half = state.template.shape
    if size > MAX_GRID:
        reference.solve_filters(batch, state, foreground, strength, label, penalties)
        return
    # The filter holds the dual variable until the last iteration.
    masked, (first_damping, iterations) = torch.empty_like(state.filter), plan_admm(size, penalties)
    matrix = get_constant(label.device, create_hartley_matrix, size, size)
    channel_block = pad_size(channel_count)
    shape = {"CHANNELS": channel_count, "GRID": size, "CHANNEL_BLOCK": channel_block, "BLOCK": 1024 // channel_block}
    grid, tensors = (count, count_blocks(size * half, shape["BLOCK"])), (state.template, state.filter, label)
    launch(_solve_frequencies, grid, batch, *tensors, None, 0.0, first_damping, **shape, LAST=False)
    for number, iteration in enumerate(iterations, 1):
        arguments = state.filter, state.mask, foreground, matrix, masked, strength, iteration.mask_gain
        launch(
            _apply_masks, (count * channel_count,), batch, *arguments, CHANNELS=channel_count, **get_plane_options(size)
        )
        gains = iteration.multiplier_gain, iteration.damping
        launch(_solve_frequencies, grid, batch, *tensors, masked, *gains, **shape, LAST=number == len(iterations))


@kernel
def _apply_masks(
    rows, duals, masks, foreground, hartley_matrix, masked, strength, gain,
    CHANNELS: tl.constexpr, GRID: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    item = get_item()
    if is_skipped(rows + item // CHANNELS * ROW_WORDS, SOLVE):
        return
    index, start = tl.arange(0, BLOCK), item // CHANNELS * GRID * GRID
    mask = load_matrix(masks + start, index, index, GRID, GRID) * gain
    if foreground is not None:
        mask *= load_matrix(foreground + start, index, index, GRID, GRID) * strength + (1 - strength)
    matrix, offset = load_matrix(hartley_matrix, index, index, GRID, GRID), item * GRID * (GRID + 2)
    store_spectrum(masked + offset, load_plane(duals + offset, matrix, matrix, GRID, BLOCK) * mask, matrix, GRID, BLOCK)


@kernel
def _solve_frequencies(
    rows, templates, duals, label, masked, multiplier_gain, damping,
    CHANNELS: tl.constexpr, GRID: tl.constexpr, CHANNEL_BLOCK: tl.constexpr, BLOCK: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    HALF: tl.constexpr = GRID // 2 + 1
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, SOLVE):
        return
    index, channel = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :], tl.arange(0, CHANNEL_BLOCK)[:, None]
    offsets, valid = (
        ((item * CHANNELS + channel) * GRID * HALF + index) * 2,
        (index < GRID * HALF) & (channel < CHANNELS),
    )
    a, b = load_complex(templates + offsets, valid)
    gain = 1 / (tl.sum(a * a + b * b, 0, keep_dims=True) + damping)
    goal = tl.load(label + index, index < GRID * HALF, 0.0)
    if masked is None:
        real, imaginary = a * (goal * gain), b * (goal * gain)
    else:
        real, imaginary = load_complex(masked + offsets, valid)
        c, d = load_complex(duals + offsets, valid)
        c, d = real - (c - real) * multiplier_gain, imaginary - (d - imaginary) * multiplier_gain
        residual_real = (goal - tl.sum(c * a + d * b, 0, keep_dims=True)) * gain
        residual_imaginary = -tl.sum(d * a - c * b, 0, keep_dims=True) * gain
        if LAST:
            real, imaginary = c, d
        real += a * residual_real - b * residual_imaginary
        imaginary += a * residual_imaginary + b * residual_real
    if LAST:
        sign = 1.0 - 2 * ((index // HALF + index % HALF) % 2)
        real, imaginary = real * sign, -imaginary * sign
    store_complex(duals + offsets, real, imaginary, valid)
