"""Windows, labels and transform matrices. They are computed on the host, so that every device gets the same values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from tracker.ops.constants import (
    BACF_RIDGE,
    CROP_CONTEXT,
    GRID_ORIGIN,
    HISTOGRAM_UNIT,
    MAP_SIZE,
    REGION_SIZE,
    STEM_STRIDE,
    VOTE_GRID,
)
from tracker.result import Array

CPU = torch.device("cpu")

_constants: dict[tuple[object, ...], Tensor] = {}


def upload(values: Array, device: torch.device) -> Tensor:
    """Copy to `device`, with floats as float32."""
    return torch.from_numpy(np.array(values, np.float32 if values.dtype.kind == "f" else None, order="C")).to(device)


def get_constant(device: torch.device, create: Callable[..., Array], *arguments: object) -> Tensor:
    """`create(*arguments)` on `device`. It is uploaded once and never freed, because CUDA graphs hold its address."""
    key = device, create, *arguments
    if (constant := _constants.get(key)) is None:
        # Unlike `functools.cache`, this never replaces the tensor that another thread has just stored.
        constant = _constants.setdefault(key, upload(create(*arguments), device))
    return constant


def create_hann(size: int) -> Array:
    """A symmetric cosine window without its two zeros."""
    return np.hanning(size + 2)[1:-1]


def create_window(size: int, taper: float) -> Array:
    """A square cosine window, raised to the power `taper`."""
    return np.outer(create_hann(size), create_hann(size)) ** taper


def create_label(size: int, sigma: float) -> Array:
    """The spectrum (N, H) of a Gaussian that peaks at cell N / 2. It is real, because N is even."""
    profile = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * sigma**2))
    return np.fft.rfft2(np.outer(profile, profile)).real


def create_checkerboard(size: int) -> Array:
    """The signs (N, H) that shift a plane by half the grid when they multiply its spectrum."""
    return 1.0 - 2 * ((np.arange(size)[:, None] + np.arange(size // 2 + 1)) % 2)


def create_positions(size: int) -> Array:
    """The center of each cell, as a fraction of the grid from the grid's center."""
    return (np.arange(size) + 0.5) / size - 0.5


def create_offsets(size: int) -> Array:
    """The displacement that each point of a response stands for, as a fraction of the response's size."""
    return (np.arange(size) - size // 2) / size


def create_vote_anchors() -> Array:
    """The x, y (P, 2) of each of the matcher's votes at an offset of 0, as a fraction of its region from the center."""
    return np.mgrid[:VOTE_GRID, :VOTE_GRID][::-1].reshape(2, -1).T / VOTE_GRID + GRID_ORIGIN


def create_foreground_indices(size: int, zoom: float) -> Array:
    """For each cell along an axis of the matcher's region, the nearest of `size` cells in the search box, or -1."""
    indices = np.floor((create_positions(REGION_SIZE // STEM_STRIDE) * zoom + 0.5) * size).astype(np.int32)
    return np.where((indices >= 0) & (indices < size), indices, -1)


def create_forward_dft(size: int) -> Array:
    """The real and imaginary parts (2, N, N) of the discrete Fourier transform's matrix."""
    matrix = np.fft.fft(np.eye(size))
    return np.stack([matrix.real, matrix.imag])


def create_inverse_dft(size: int, output_size: int) -> Array:
    """The matrices (2, H, U) that take the real and imaginary parts of a half spectrum to U points of its signal."""
    frequencies = np.arange(size // 2 + 1)[:, None]
    angles = 2 * np.pi * frequencies * np.arange(output_size) / output_size
    # Each other frequency also stands for its negative.
    is_paired = (frequencies > 0) & (2 * frequencies < size)
    return np.stack([np.cos(angles) * (1 + is_paired), -2 * np.sin(angles) * is_paired]) / size


def create_class_weights() -> Array:
    """The weight (2, P) of each pixel of the refiner's maps in the box and in its surroundings. Each row sums to 1."""
    axis = create_positions(MAP_SIZE) * 2 * CROP_CONTEXT  # in half box sizes
    radius = np.maximum(abs(axis[:, None]), abs(axis))
    inner, outer = (1.5 - axis[:, None] ** 2 - axis**2).clip(0, 1) * (radius < 1), radius > 1.125
    return np.stack([inner / inner.sum(), outer / outer.sum()]).reshape(2, -1)


def create_fixed_point_weights() -> Array:
    return np.round(create_class_weights() * HISTOGRAM_UNIT).astype(np.int32)


def create_scale_analysis(count: int) -> Array:
    """The windowed transform (2, F, S) along a pyramid of S = `count` levels."""
    return create_forward_dft(count)[:, : count // 2 + 1] * create_hann(count)


def create_scale_synthesis(count: int) -> Array:
    """The inverse transform (2, F, 2S). Rolling it by one puts the middle level at point S."""
    return np.roll(create_inverse_dft(count, 2 * count), 1, 2)


def create_scale_label(count: int) -> Array:
    """The magnitudes and phases (2, F) of the spectrum of a Gaussian that peaks at the middle level."""
    spectrum = np.fft.rfft(np.exp(-((np.arange(count) - count // 2) ** 2) / 2))
    return np.stack([abs(spectrum), np.angle(spectrum)])


@dataclass(frozen=True, slots=True)
class AdmmIteration:
    """Coefficients of one iteration of the alternating direction method of multipliers (ADMM), after the first.

    Attributes:
        mask_gain: The shrinkage of the masked filter, which applies the ridge penalty.
        multiplier_gain: The previous penalty over this one.
        damping: This penalty, times the number of cells.
    """

    mask_gain: float
    multiplier_gain: float
    damping: float


@cache
def plan_admm(size: int, penalties: tuple[float, ...], ridge: float = BACF_RIDGE) -> tuple[float, list[AdmmIteration]]:
    """Return the first iteration's damping, and the other iterations."""
    cells = size * size
    return cells * penalties[0], [
        AdmmIteration(previous / (previous + ridge / cells), previous / penalty, cells * penalty)
        for previous, penalty in pairwise(penalties)
    ]


def compute_coverage(positions: Tensor, lengths: Tensor) -> Tensor:
    """The fraction of each unit cell at `positions` that lies in an interval of `lengths` about 0."""
    return (lengths / 2 + 0.5 - positions.abs()).clamp(0, 1)
