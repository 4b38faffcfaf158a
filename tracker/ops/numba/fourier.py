"""Transforms between planes and half spectra. At these sizes, two matrix products are faster than an FFT.

Along y a real plane has N real coefficients: the cosines of frequencies 0 to N / 2, and then the sines of 1 to
N / 2 - 1. Along x they are complex, and interleaved as NumPy stores them.
"""

from functools import cache

import numpy as np
from numba import float32, uint64
from torch import Tensor

from tracker.ops.jit import jit
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.numba.complex import add_product, view_floats
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.signals import create_forward_dft, create_inverse_dft
from tracker.ops.tables import Batch
from tracker.result import Array

# The matrices that multiply from the left and from the right.
type Transform = tuple[Array, Array]

_NO_WINDOW, _NO_FILTERS = np.empty((0, 0), np.float32), np.empty((0, 0, 0, 0), np.complex64)


def _arrange_transform(parts: Array) -> Transform:
    """From the real and imaginary parts (2, H, points), the matrices (N, points) for y and (2H, points) for x."""
    real, imaginary = parts.astype(np.float32)
    return np.concatenate([real, imaginary[1:-1]]), np.stack([real, imaginary], 1).reshape(-1, real.shape[1])


@cache
def get_forward_transform(size: int) -> Transform:
    along_y, along_x = _arrange_transform(create_forward_dft(size)[:, : size // 2 + 1])
    return along_y, along_x.T.copy()


@cache
def get_inverse_transform(size: int, output_size: int) -> Transform:
    along_y, along_x = _arrange_transform(create_inverse_dft(size, output_size))
    return along_y.T.copy(), along_x


@jit
def transform_plane(plane: Array, transform: Transform, scratch: Array, spectrum: Array) -> None:
    """`plane` (N, N) to `spectrum` (N, H). `scratch` has at least 2N (N + 2) elements."""
    size, half = spectrum.shape
    columns = scratch[: size * size].reshape(size, size)
    parts = scratch[size * size : size * (2 * size + 2)].reshape(size, 2 * half)
    multiply_matrices(transform[0], plane, columns)
    multiply_matrices(columns, transform[1], parts)
    out = spectrum.view(np.float32)
    for i in range(2 * half):
        out[0, i], out[half - 1, i] = parts[0, i], parts[half - 1, i]
    for frequency in range(1, half - 1):
        cosine, sine, mirror = uint64(frequency), uint64(half - 1 + frequency), uint64(size - frequency)
        for x in range(half):
            a, b, c, d = parts[cosine, 2 * x], parts[cosine, 2 * x + 1], parts[sine, 2 * x], parts[sine, 2 * x + 1]
            out[cosine, 2 * x], out[cosine, 2 * x + 1] = a - d, b + c
            out[mirror, 2 * x], out[mirror, 2 * x + 1] = a + d, b - c


@jit
def invert_spectrum(spectrum: Array, transform: Transform, scratch: Array, plane: Array) -> None:
    """`spectrum` (N, H) to `plane` (U, U). `scratch` has at least N (N + U + 2) elements."""
    size, half = spectrum.shape
    parts = scratch[: size * 2 * half].reshape(size, 2 * half)
    rows = scratch[size * 2 * half : size * (2 * half + len(plane))].reshape(size, len(plane))
    values = spectrum.view(np.float32)
    for i in range(2 * half):
        parts[0, i], parts[half - 1, i] = values[0, i], values[half - 1, i]
    for frequency in range(1, half - 1):
        cosine, sine, mirror = uint64(frequency), uint64(half - 1 + frequency), uint64(size - frequency)
        for x in range(half):
            a, b, c, d = (
                values[cosine, 2 * x],
                values[cosine, 2 * x + 1],
                values[mirror, 2 * x],
                values[mirror, 2 * x + 1],
            )
            parts[cosine, 2 * x], parts[cosine, 2 * x + 1] = float32(0.5) * (a + c), float32(0.5) * (b + d)
            parts[sine, 2 * x], parts[sine, 2 * x + 1] = float32(0.5) * (b - d), float32(0.5) * (c - a)
    multiply_matrices(parts, transform[1], rows)
    multiply_matrices(transform[0], rows, plane)


def compute_spectra(batch: Batch, task: int, planes: Tensor, window: Tensor | None) -> Tensor:
    values = get_array(planes)
    count, channel_count, size, _ = values.shape
    spectra, array = allocate((count, channel_count, size, size // 2 + 1), np.complex64)
    weights = _NO_WINDOW if window is None else get_array(window)
    compute_spectra_kernel(batch.rows.records, task, values, weights, *get_forward_transform(size), array)
    return spectra


@jit
def compute_spectra_kernel(
    rows: Array, task: int, planes: Array, window: Array, along_y: Array, along_x: Array, spectra: Array
) -> None:
    size = planes.shape[2]
    scratch, weighted = np.empty(2 * size * (size + 2), np.float32), np.empty((size, size), np.float32)
    values, weights, products = planes.reshape(len(planes), -1, size * size), window.ravel(), weighted.ravel()
    for item in range(len(planes)):
        if rows[item // (len(planes) // len(rows))]["tasks"] & task:
            for channel in range(planes.shape[1]):
                for i in range(len(weights)):
                    products[i] = values[item, channel, i] * weights[i]
                plane = weighted if len(weights) else planes[item, channel]
                transform_plane(plane, (along_y, along_x), scratch, spectra[item, channel])


def compute_responses(batch: Batch, task: int, spectra: Tensor, filters: Tensor | None, size: int) -> Tensor:
    values, weights = get_array(spectra), _NO_FILTERS if filters is None else get_array(filters)
    responses, array = allocate((len(values), size, size))
    compute_responses_kernel(
        batch.rows.records, task, values, weights, *get_inverse_transform(values.shape[2], size), array
    )
    return responses


@jit
def compute_responses_kernel(
    rows: Array, task: int, spectra: Array, filters: Array, along_y: Array, along_x: Array, responses: Array
) -> None:
    count, channel_count, size, half = spectra.shape
    scratch, total = np.empty(size * (size + responses.shape[1] + 2), np.float32), np.empty((size, half), np.complex64)
    sums = view_floats(total)
    for item in range(count):
        if rows[item // (count // len(rows))]["tasks"] & task:
            sums[:] = 0
            for channel in range(channel_count):
                values = view_floats(spectra[item, channel])
                if len(filters):
                    add_product(sums, values, view_floats(filters[item // (count // len(filters)), channel]))
                else:
                    for i in range(len(sums)):
                        sums[i] += values[i]
            invert_spectrum(total, (along_y, along_x), scratch, responses[item])
