"""Weighting a response, and finding its peaks."""

import numpy as np
from numba import float32
from torch import Tensor

from tracker.ops.constants import MIN_CURVATURE, SIDELOBE_EPSILON
from tracker.ops.jit import jit, jit_inline
from tracker.ops.numba.arrays import get_array
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.tables import LOCATE, Batch
from tracker.result import Array

_NO_PEAKS = np.empty((0, 4), np.float32)


def weight_responses(
    batch: Batch, task: int, responses: Tensor, foreground: Tensor, box_filters: Tensor, strength: float
) -> None:
    _weight_responses(batch.rows.records, task, strength, *map(get_array, (responses, foreground, box_filters)))


@jit
def _weight_responses(
    rows: Array, task: int, strength: float, responses: Array, foreground: Array, box_filters: Array
) -> None:
    size, grid = box_filters.shape[2:]
    columns, transposed = np.empty((size, grid), np.float32), np.empty((grid, size), np.float32)
    means = np.empty((size, size), np.float32)
    for index, row in enumerate(rows):
        if row["tasks"] & task:
            for y in range(grid):
                for x in range(size):
                    transposed[y, x] = box_filters[index, 0, x, y]
            multiply_matrices(box_filters[index, 1], foreground[index], columns)
            multiply_matrices(columns, transposed, means)
            response, weights = responses[index].ravel(), means.ravel()
            for i in range(len(response)):
                response[i] *= weights[i] * float32(strength) + float32(1 - strength)


@jit
def find_maximum(values: Array) -> int:
    """The index of the first maximum. Integer comparisons of the bits vectorize, unlike those of floats."""
    bits, highest = values.view(np.int32), np.int32(-(2**31))
    for i in range(len(bits)):
        highest = max(highest, _order_bits(bits[i]))
    first = np.int32(len(bits))
    for i in range(len(bits)):
        first = min(first, np.int32(i) if _order_bits(bits[i]) == highest else np.int32(len(bits)))
    return int(first)


@jit_inline
def _order_bits(bits: int) -> np.int32:
    """Map a float's bits to an integer of the same order."""
    return np.int32(-(bits & 0x7FFFFFFF)) if bits < 0 else np.int32(bits)


@jit
def fit_parabola(before: float, peak: float, after: float, index: int, size: int) -> tuple[float, float]:
    """Return the vertex's offset from point `size` // 2 as a fraction of `size`, and its rise over `peak`."""
    vertex = 0.5 * (after - before) / max((peak - before) + (peak - after), MIN_CURVATURE)
    return (index - size // 2 + vertex) / size, 0.25 * (after - before) * vertex


def find_peaks(batch: Batch, task: int, responses: Tensor, radius: int, peaks: Tensor) -> None:
    find_peaks_kernel(batch.rows.records, task, get_array(responses), radius, get_array(peaks))


@jit
def find_peaks_kernel(rows: Array, task: int, responses: Array, radius: int, peaks: Array) -> None:
    size, lobe_size = responses.shape[1], min(2 * radius + 1, responses.shape[1])
    for item in range(len(responses)):
        if not rows[item // (len(responses) // len(rows))]["tasks"] & task:
            continue
        response, values = responses[item], responses[item].ravel()
        y, x = divmod(find_maximum(values), size)
        height = response[y, x]
        x_offset, x_rise = fit_parabola(response[y, x - 1], height, response[y, (x + 1) % size], x, size)
        y_offset, y_rise = fit_parabola(response[y - 1, x], height, response[(y + 1) % size, x], y, size)
        total, squares = 0.0, 0.0
        for i in range(len(values)):
            value = np.float64(values[i])
            total += value
            squares += value * value
        for i in range(lobe_size):
            line, column = (y - radius + i) % size, (x - radius) % size
            for _ in range(lobe_size):
                value = np.float64(response[line, column])
                total, squares = total - value, squares - value * value
                column = column + 1 if column + 1 < size else 0
        count = len(values) - lobe_size**2
        deviation = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        peaks[item, 0], peaks[item, 1], peaks[item, 2] = x_offset, y_offset, height + x_rise + y_rise
        peaks[item, 3] = (height - total / count) / (deviation + SIDELOBE_EPSILON)


def record_peaks(
    batch: Batch,
    peaks: Tensor,
    template_peaks: Tensor | None,
    responses: Tensor,
    saved_responses: Tensor,
    dead_zone: float,
    separation: float,
) -> None:
    templates = _NO_PEAKS if template_peaks is None else get_array(template_peaks)
    arrays = get_array(peaks), templates, get_array(responses), get_array(saved_responses)
    record_peaks_kernel(batch.rows.records, *arrays, dead_zone, separation)


@jit
def record_peaks_kernel(
    rows: Array, peaks: Array, templates: Array, responses: Array, saved: Array, dead_zone: float, separation: float
) -> None:
    size = responses.shape[1]
    is_far, masked = np.empty((2, size), np.float32), np.empty((size, size), np.float32)
    for index, row in enumerate(rows):
        if not row["tasks"] & LOCATE:
            continue
        box, fraction, offset = row["search_box"], row["template_fraction"], row["offset"]
        row["peak"], row["psr"] = peaks[index, 2], peaks[index, 3]
        row["template_peak"] = templates[index, 2] if len(templates) else peaks[index, 2]
        for axis in range(2):
            shift = peaks[index, axis] - (templates[index, axis] if len(templates) else float32(0))
            offset[axis] = shift if abs(shift) > dead_zone else 0
        if max(abs(offset[0]) / fraction[0], abs(offset[1]) / fraction[1]) >= row["max_offset"]:
            offset[:] = 0
        for axis in range(2):
            center = box[axis] + offset[axis] * box[2 + axis]
            row["target_box"][axis] = min(max(center, row["min_center"][axis]), row["max_center"][axis])
            row["target_box"][2 + axis] = row["distractor_box"][2 + axis] = box[2 + axis] * fraction[axis]
            row["growth"][axis] = 1
        source, destination = responses[index].ravel(), saved[index].ravel()
        for i in range(len(source)):
            destination[i] = source[i]
        if separation:
            for axis in range(2):
                for i in range(size):
                    is_far[axis, i] = abs((i - size // 2) / size - offset[axis]) > separation * fraction[axis]
            for y in range(size):
                for x in range(size):
                    masked[y, x] = responses[index, y, x] * max(is_far[0, x], is_far[1, y])
            y, x = divmod(find_maximum(masked.ravel()), size)
            row["secondary_peak"] = masked[y, x]
            row["distractor_box"][0] = box[0] + (x - size // 2) / size * box[2]
            row["distractor_box"][1] = box[1] + (y - size // 2) / size * box[3]
