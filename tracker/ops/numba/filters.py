"""Learning the correlation filters."""

from dataclasses import astuple
from functools import cache

import numpy as np
from numba import float32
from torch import Tensor

from tracker.ops.constants import MOSSE_EPSILON
from tracker.ops.jit import jit
from tracker.ops.numba.arrays import get_array
from tracker.ops.numba.complex import (
    add_product,
    blend_complex,
    load_complex,
    multiply_complex,
    scale_complex,
    store_complex,
    view_floats,
)
from tracker.ops.numba.fourier import (
    Transform,
    get_forward_transform,
    get_inverse_transform,
    invert_spectrum,
    transform_plane,
)
from tracker.ops.signals import plan_admm
from tracker.ops.state import BacfState, MosseState
from tracker.ops.tables import LEARN, SOLVE, Batch
from tracker.result import Array

_NO_FOREGROUND = np.empty((0, 0, 0), np.float32)


@jit
def _compute_phase_ramp(offset: Array, size: int) -> Array:
    """The N * H complex factors that move what lies at `offset` to the center."""
    half = size // 2 + 1
    axes, ramp = np.empty((2, size), np.complex64), np.empty((size, half), np.complex64)
    for axis in range(2):
        step, factor = np.exp(2j * np.pi * offset[axis]), 1 + 0j
        for frequency in range(size // 2):
            axes[axis, frequency], axes[axis, -frequency] = factor, factor.conjugate()
            factor = multiply_complex(factor, step)
        axes[axis, size // 2] = factor.real
    along_x, floats = view_floats(axes), view_floats(ramp)
    for y in range(size):
        line = floats[2 * y * half :]
        for x in range(half):
            store_complex(line, x, multiply_complex(axes[1, y], load_complex(along_x, x)))
    return floats


def update_templates(batch: Batch, templates: Tensor, spectra: Tensor, rate: float) -> None:
    _update_templates(batch.rows.records, get_array(templates), get_array(spectra), rate)


@jit
def _update_templates(rows: Array, templates: Array, spectra: Array, rate: float) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & LEARN:
            ramp, weight = _compute_phase_ramp(row["offset"], spectra.shape[2]), float32(rate * row["update_weight"])
            for channel in range(spectra.shape[1]):
                old, new = view_floats(templates[index, channel]), view_floats(spectra[index, channel])
                for i in range(len(ramp) // 2):
                    blend_complex(old, i, multiply_complex(load_complex(new, i), load_complex(ramp, i)), weight)


def update_mosse(batch: Batch, state: MosseState, spectra: Tensor, label: Tensor, rate: float) -> None:
    arrays = map(get_array, (state.numerator, state.energy, state.filter, spectra, label))
    _update_mosse(batch.rows.records, rate, *arrays)


@jit
def _update_mosse(
    rows: Array, rate: float, numerators: Array, energies: Array, filters: Array, spectra: Array, label: Array
) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & LEARN:
            ramp, weight = _compute_phase_ramp(row["offset"], len(label)), float32(rate * row["update_weight"])
            numerator, energy, ratio = (
                view_floats(numerators[index]),
                energies[index].ravel(),
                view_floats(filters[index]),
            )
            spectrum, goal = view_floats(spectra[index]), label.ravel()
            for i in range(len(goal)):
                z = multiply_complex(load_complex(spectrum, i), load_complex(ramp, i))
                mean = blend_complex(numerator, i, scale_complex(z.conjugate(), goal[i]), weight)
                energy[i] += weight * (z.real * z.real + z.imag * z.imag + float32(MOSSE_EPSILON) - energy[i])
                store_complex(ratio, i, scale_complex(mean, float32(1) / energy[i]))


def solve_filters(
    batch: Batch,
    state: BacfState,
    foreground: Tensor | None,
    strength: float,
    label: Tensor,
    penalties: tuple[float, ...],
) -> None:
    size = label.shape[0]
    _solve_filters(
        batch.rows.records,
        get_array(state.template),
        get_array(state.mask),
        get_array(state.filter),
        get_array(label),
        _NO_FOREGROUND if foreground is None else get_array(foreground),
        strength,
        *_get_plan(size, penalties),
        get_forward_transform(size),
        get_inverse_transform(size, size),
    )


@cache
def _get_plan(size: int, penalties: tuple[float, ...]) -> tuple[float, Array]:
    damping, iterations = plan_admm(size, penalties)
    return damping, np.array([astuple(iteration) for iteration in iterations], np.float32)


@jit
def _solve_filters(
    rows: Array,
    templates: Array,
    masks: Array,
    filters: Array,
    label: Array,
    foreground: Array,
    strength: float,
    first_damping: float,
    iterations: Array,
    forward: Transform,
    inverse: Transform,
) -> None:
    _, channel_count, size, half = templates.shape
    count, goal = size * half, label.ravel()
    scratch, plane = np.empty(2 * size * (size + 2), np.float32), np.empty((size, size), np.float32)
    spectrum, mask, energy = np.empty((size, half), np.complex64), np.empty_like(plane).ravel(), np.empty_like(goal)
    residual, total = np.empty(2 * count, np.float32), np.empty(2 * count, np.float32)
    pixels, masked = plane.ravel(), view_floats(spectrum)
    for index, row in enumerate(rows):
        if not row["tasks"] & SOLVE:
            continue
        box = masks[index].ravel()
        support, weight = (foreground[index].ravel(), float32(strength)) if len(foreground) else (box, float32(0))
        for i in range(len(mask)):
            mask[i] = box[i] * (support[i] * weight + (float32(1) - weight))
        # Between iterations, the dual variable is the filter plus the template times `residual`.
        energy[:], residual[:], view_floats(filters[index])[:] = 0, 0, 0
        for channel in range(channel_count):
            x = view_floats(templates[index, channel])
            for i in range(count):
                energy[i] += x[2 * i] * x[2 * i] + x[2 * i + 1] * x[2 * i + 1]
        for i in range(count):
            residual[2 * i] = goal[i] / (energy[i] + float32(first_damping))
        for number, (mask_gain, multiplier_gain, damping) in enumerate(iterations):
            total[:] = 0
            for channel in range(channel_count):
                x, dual = view_floats(templates[index, channel]), view_floats(filters[index, channel])
                add_product(dual, x, residual)
                invert_spectrum(filters[index, channel], inverse, scratch, plane)
                for i in range(len(pixels)):
                    pixels[i] *= mask[i] * mask_gain
                transform_plane(plane, forward, scratch, spectrum)
                for i in range(len(dual)):
                    dual[i] = masked[i] - (dual[i] - masked[i]) * multiplier_gain
                for i in range(count):
                    store_complex(
                        total,
                        i,
                        load_complex(total, i)
                        + multiply_complex(load_complex(dual, i), load_complex(x, i).conjugate()),
                    )
                for i in range(len(dual) if number < len(iterations) - 1 else 0):
                    dual[i] = masked[i]
            for i in range(count):
                store_complex(
                    residual, i, scale_complex(goal[i] - load_complex(total, i), float32(1) / (energy[i] + damping))
                )
        # These signs conjugate the filter, and shift it from the middle of the grid.
        for i in range(count):
            total[2 * i] = 1 - 2 * ((i // half + i % half) % 2)
            total[2 * i + 1] = -total[2 * i]
        for channel in range(channel_count):
            solution = view_floats(filters[index, channel])
            add_product(solution, view_floats(templates[index, channel]), residual)
            for i in range(len(solution)):
                solution[i] *= total[i]
