"""The one-dimensional correlation filter along a scale pyramid."""

import numpy as np
from numba import float32
from torch import Tensor

from tracker.ops.constants import MIN_SCALE_PEAK, SCALE_RIDGE
from tracker.ops.jit import jit
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.numba.peaks import find_maximum, fit_parabola
from tracker.ops.signals import CPU, create_scale_analysis, create_scale_label, create_scale_synthesis, get_constant
from tracker.ops.state import ScaleState
from tracker.ops.tables import SCALE, Batch
from tracker.result import Array


def measure_scale(batch: Batch, state: ScaleState, features: Tensor, log_range: float) -> Tensor:
    spectra, array = allocate(state.numerator.shape)
    matrices = (
        get_constant(CPU, create, features.shape[1]) for create in (create_scale_analysis, create_scale_synthesis)
    )
    arrays = map(get_array, (features, state.numerator, state.energy, *matrices))
    _measure_scale(batch.rows.records, log_range, array, *arrays)
    return spectra


@jit
def _measure_scale(
    rows: Array,
    log_range: float,
    spectra: Array,
    features: Array,
    numerators: Array,
    energies: Array,
    analysis: Array,
    synthesis: Array,
) -> None:
    _, frequency_count, size = synthesis.shape
    response = np.empty(size, np.float32)
    for index, row in enumerate(rows):
        if not row["tasks"] & SCALE:
            continue
        x, numerator = spectra[index], numerators[index]
        multiply_matrices(
            analysis.reshape(2 * frequency_count, -1), features[index], x.reshape(2 * frequency_count, -1)
        )
        response[:] = 0
        for f in range(frequency_count):
            real, imaginary = float32(0), float32(0)
            for i in range(x.shape[2]):
                real += x[0, f, i] * numerator[0, f, i] - x[1, f, i] * numerator[1, f, i]
                imaginary += x[0, f, i] * numerator[1, f, i] + x[1, f, i] * numerator[0, f, i]
            gain = float32(1 / (energies[index, f] + SCALE_RIDGE))
            for i in range(size):
                response[i] += (real * synthesis[0, f, i] + imaginary * synthesis[1, f, i]) * gain
        best = find_maximum(response)
        offset, rise = fit_parabola(response[best - 1], response[best], response[(best + 1) % size], best, size)
        row["scale_offset"] = offset * row["scale_gain"] if response[best] + rise > MIN_SCALE_PEAK else 0
        growth = np.exp(row["scale_offset"] * log_range)
        for axis in range(2):
            row["growth"][axis] *= growth
            row["target_box"][2 + axis] *= growth


def update_scale(batch: Batch, state: ScaleState, spectra: Tensor) -> None:
    label = get_constant(CPU, create_scale_label, 2 * spectra.shape[2] - 1)
    _update_scale(batch.rows.records, *map(get_array, (state.numerator, state.energy, spectra, label)))


@jit
def _update_scale(rows: Array, numerators: Array, energies: Array, spectra: Array, label: Array) -> None:
    for index, row in enumerate(rows):
        if not row["tasks"] & SCALE:
            continue
        x, numerator, rate = spectra[index], numerators[index], row["scale_rate"]
        for f in range(x.shape[1]):
            phase = label[1, f] - 2 * np.pi * f * row["scale_offset"]
            cosine, sine, energy = (
                float32(label[0, f] * np.cos(phase)),
                float32(label[0, f] * np.sin(phase)),
                float32(0),
            )
            for i in range(x.shape[2]):
                real, imaginary = x[0, f, i], x[1, f, i]
                numerator[0, f, i] += rate * (real * cosine + imaginary * sine - numerator[0, f, i])
                numerator[1, f, i] += rate * (real * sine - imaginary * cosine - numerator[1, f, i])
                energy += real * real + imaginary * imaginary
            energies[index, f] += rate * (energy - energies[index, f])
