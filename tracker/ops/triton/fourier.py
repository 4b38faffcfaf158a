"""Transforms between planes and half spectra, as matrix products. Unlike cuFFT's, they can skip rows.

Two real products with the Hartley matrix give a plane's separable Hartley transform Q. Its spectrum F follows from
Re F(u, v) = (Q(u, -v) + Q(-u, v)) / 2 and Im F(u, v) = (Q(-u, -v) - Q(u, v)) / 2.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import reference
from tracker.ops.signals import get_constant
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    MAX_GRID,
    ROW_WORDS,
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
from tracker.result import Array


def get_plane_options(size: int) -> dict[str, int]:
    """The constexprs and launch options of a kernel that transforms planes of `size`."""
    return {"GRID": size, "BLOCK": pad_size(size), "num_warps": 8 if size > 32 else 4}


def create_hartley_matrix(size: int, output_size: int) -> Array:
    """The cosine plus the sine (U, N) of each of N frequencies at U points. It is symmetric if U is N."""
    angles = 2 * np.pi * np.outer(np.arange(output_size) / output_size, np.fft.fftfreq(size, 1 / size))
    return np.cos(angles) + np.sin(angles) * (np.arange(size) != size // 2)


@triton.jit
def load_complex(pointer, mask):
    return tl.load(pointer, mask, 0.0), tl.load(pointer + 1, mask, 0.0)


@triton.jit
def store_complex(pointer, real, imaginary, mask):
    tl.store(pointer, real, mask)
    tl.store(pointer + 1, imaginary, mask)


@triton.jit
def _negate_frequency(frequency, GRID: tl.constexpr):
    return tl.where((frequency == 0) | (frequency >= GRID), 0, GRID - frequency)


@triton.jit
def store_spectrum(spectrum, plane, matrix, GRID: tl.constexpr, BLOCK: tl.constexpr):
    """Transform `plane` (BLOCK, BLOCK) with the Hartley `matrix`."""
    values = tl.reshape(multiply(multiply(matrix, plane), matrix), [BLOCK * BLOCK])
    # The half spectrum has GRID + 2 floats in each row, so the last two of each row are stored apart.
    for part in tl.static_range(2):
        index = tl.arange(0, BLOCK * (2 if part else BLOCK))
        u, column = (index // 2, GRID + index % 2) if part else (index // BLOCK, index % BLOCK)
        is_imaginary, v = column % 2 == 1, column // 2
        minus_u, minus_v = _negate_frequency(u, GRID), _negate_frequency(v, GRID)
        first = tl.gather(values, minus_u * BLOCK + tl.where(is_imaginary, minus_v, v), 0)
        second = tl.gather(values, u * BLOCK + tl.where(is_imaginary, v, minus_v), 0)
        valid = (u < GRID) & (column < GRID + 2 * part)
        tl.store(spectrum + u * (GRID + 2) + column, (first + tl.where(is_imaginary, -second, second)) * 0.5, valid)


@triton.jit
def load_plane(spectrum, left, right, GRID: tl.constexpr, BLOCK: tl.constexpr):
    """Invert `spectrum`, with rows of a Hartley matrix on the `left` and transposed ones on the `right`."""
    u, v = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    minus_u, is_mirrored, valid = _negate_frequency(u, GRID), v > GRID // 2, (u < GRID) & (v < GRID)
    column = spectrum + 2 * tl.where(is_mirrored, GRID - v, v)
    real = tl.load(column + tl.where(is_mirrored, u, minus_u) * (GRID + 2), valid, 0.0)
    imaginary = tl.load(column + tl.where(is_mirrored, minus_u, u) * (GRID + 2) + 1, valid, 0.0)
    values = (real + tl.where(is_mirrored, imaginary, -imaginary)) * (1.0 / (GRID * GRID))
    return multiply(multiply(left, values), right)


def compute_spectra(batch: Batch, task: int, planes: Tensor, window: Tensor | None) -> Tensor:
    count, channel_count, size, _ = planes.shape
    if size > MAX_GRID:
        return reference.compute_spectra(batch, task, planes, window)
    spectra = planes.new_empty(count, channel_count, size, size // 2 + 1, dtype=torch.complex64)
    matrix, plane_count = get_constant(planes.device, create_hartley_matrix, size, size), count * channel_count
    options = get_plane_options(size) | {"PLANES": plane_count // len(batch)}
    launch(_compute_spectra, (plane_count,), batch, task, planes, window, matrix, spectra, **options)
    return spectra


@kernel
def _compute_spectra(
    rows, task, planes, window, matrix, spectra, PLANES: tl.constexpr, GRID: tl.constexpr, BLOCK: tl.constexpr
):
    item = get_item()
    if is_skipped(rows + item // PLANES * ROW_WORDS, task):
        return
    index = tl.arange(0, BLOCK)
    plane = load_matrix(planes + item * GRID * GRID, index, index, GRID, GRID)
    if window is not None:
        plane *= load_matrix(window, index, index, GRID, GRID)
    store_spectrum(
        spectra + item * GRID * (GRID + 2), plane, load_matrix(matrix, index, index, GRID, GRID), GRID, BLOCK
    )


def compute_responses(batch: Batch, task: int, spectra: Tensor, filters: Tensor | None, size: int) -> Tensor:
    count, channel_count, grid, half = spectra.shape
    if grid > MAX_GRID:
        return reference.compute_responses(batch, task, spectra, filters, size)
    levels, products = count // len(batch), spectra
    if filters is not None or channel_count > 1:
        products, sharing = spectra.new_empty(count, 1, grid, half), 1 if filters is None else count // len(filters)
        options = {"LEVELS": levels, "SHARING": sharing, "CHANNELS": channel_count, "POINTS": grid * half, "BLOCK": 128}
        launch(
            _sum_products, (count, count_blocks(grid * half, 128)), batch, task, spectra, filters, products, **options
        )
    responses, tile = batch.rows.words.new_empty(count, size, size), min(pad_size(size), 32)
    matrix, tile_count = get_constant(spectra.device, create_hartley_matrix, grid, size), count_blocks(size, tile)
    options = get_plane_options(grid) | {"LEVELS": levels, "SIZE": size, "TILE": tile}
    launch(_invert_spectra, (count, tile_count, tile_count), batch, task, products, matrix, responses, **options)
    return responses


@kernel
def _sum_products(
    rows, task, spectra, filters, products,
    LEVELS: tl.constexpr, SHARING: tl.constexpr, CHANNELS: tl.constexpr, POINTS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    index = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    valid, real, imaginary = index < POINTS, tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for channel in tl.range(CHANNELS, loop_unroll_factor=min(CHANNELS, 16)):
        a, b = load_complex(spectra + ((item * CHANNELS + channel) * POINTS + index) * 2, valid)
        if filters is not None:
            c, d = load_complex(filters + ((item // SHARING * CHANNELS + channel) * POINTS + index) * 2, valid)
            a, b = a * c - b * d, a * d + b * c
        real, imaginary = real + a, imaginary + b
    store_complex(products + (item * POINTS + index) * 2, real, imaginary, valid)


@kernel
def _invert_spectra(
    rows, task, spectra, matrix, planes,
    LEVELS: tl.constexpr, SIZE: tl.constexpr, TILE: tl.constexpr, GRID: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    y, x = tl.program_id(1) * TILE + tl.arange(0, TILE), tl.program_id(2) * TILE + tl.arange(0, TILE)
    left = load_matrix(matrix, y, tl.arange(0, BLOCK), SIZE, GRID)
    right = tl.trans(load_matrix(matrix, x, tl.arange(0, BLOCK), SIZE, GRID))
    plane = load_plane(spectra + item * GRID * (GRID + 2), left, right, GRID, BLOCK)
    store_matrix(planes + item * SIZE * SIZE, plane, y, x, SIZE, SIZE)
