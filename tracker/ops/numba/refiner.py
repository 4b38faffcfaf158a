"""The refiner's input maps and color histograms."""

import numpy as np
from numba import float32, int32, uint64
from torch import Tensor

from tracker.ops import constants
from tracker.ops.constants import BIN_COUNT, MAP_COUNT, MAP_SIZE
from tracker.ops.jit import jit
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.signals import CPU, create_class_weights, create_fixed_point_weights, get_constant
from tracker.ops.state import RefinerState
from tracker.ops.tables import COLORS, LOCATE, REFINE, Batch
from tracker.result import Array, Record


@jit
def _quantize_colors(patch: Array, colors: Array, bins: Array) -> None:
    """Halve `patch` to P pixels. Write their opponent `colors` (3, P) and histogram `bins` (2, P)."""
    size, count = patch.shape[2], colors.shape[1]
    lines = patch.reshape(-1, 2, size)
    strips, means = np.empty((len(lines), size), np.float32), np.empty(3 * count, np.float32)
    sums, bgr = strips.ravel(), means.reshape(3, -1)
    for y in range(len(lines)):
        for x in range(size):
            strips[y, x] = lines[y, 0, x] + lines[y, 1, x]
    for i in range(len(means)):
        means[i] = (sums[2 * i] + sums[2 * i + 1]) * float32(0.25)
    for channel in range(3):
        b, g, r = constants.BGR_TO_OPPONENT[channel]
        for i in range(count):
            colors[channel, i] = float32(b) * bgr[0, i] + float32(g) * bgr[1, i] + float32(r) * bgr[2, i]
    for histogram in range(2):
        bins[histogram] = constants.HISTOGRAM_STARTS[histogram]
        for channel in range(3):
            gain = float32(constants.HISTOGRAM_GAINS[histogram][channel])
            offset = float32(constants.HISTOGRAM_OFFSETS[histogram][channel])
            top = float32(constants.HISTOGRAM_LEVELS[histogram][channel] - 1)
            stride = int32(constants.HISTOGRAM_STRIDES[histogram][channel])
            for i in range(count):
                bins[histogram, i] += int32(min(max(offset + colors[channel, i] * gain, float32(0)), top)) * stride


def encode_crops(batch: Batch, state: RefinerState, crops: Tensor) -> tuple[Tensor, Tensor]:
    rows = batch.rows.records
    maps, map_array = allocate((len(rows), MAP_COUNT, MAP_SIZE**2))
    bins, bin_array = allocate((len(rows), 2, MAP_SIZE**2), np.int16)
    inputs = crops, state.color_scores, state.reference_maps, get_constant(CPU, create_class_weights)
    _encode_crops(rows, map_array, bin_array, *map(get_array, inputs))
    return maps, bins


@jit
def _standardize_colors(colors: Array, weights: Array) -> None:
    variance = float32(constants.CONTRAST_EPSILON)
    for index in range(len(colors)):
        plane, mean = colors[index], float32(0)
        for i in range(len(weights)):
            mean += plane[i] * weights[i]
        for i in range(len(weights)):
            plane[i] -= mean
            variance += plane[i] * plane[i] * weights[i]
    values, gain, limit = colors.ravel(), float32(1) / np.sqrt(variance), float32(constants.MAX_CONTRAST)
    for i in range(len(values)):
        values[i] = min(max(values[i] * gain, -limit), limit)


@jit
def _compute_differences(plane: Array, dx: Array, dy: Array) -> None:
    """Central differences, with a replicated border."""
    for differences, step in ((dx, 1), (dy, MAP_SIZE)):
        inside, ahead = differences[step:], plane[2 * step :]
        for i in range(len(ahead)):
            inside[i] = ahead[i] - plane[i]
    for i in range(MAP_SIZE):
        first, last, bottom = i * MAP_SIZE, (i + 1) * MAP_SIZE - 1, len(plane) - MAP_SIZE + i
        dx[first], dx[last] = plane[first + 1] - plane[first], plane[last] - plane[last - 1]
        dy[i], dy[bottom] = plane[i + MAP_SIZE] - plane[i], plane[bottom] - plane[bottom - MAP_SIZE]


@jit
def _add_change(
    plane: Array, old: Array, dx: Array, dy: Array, difference: Array, x_flow: Array, y_flow: Array
) -> None:
    for i in range(len(plane)):
        change = plane[i] - old[i]
        difference[i] += abs(change)
        x_flow[i] += change * dx[i]
        y_flow[i] += change * dy[i]


@jit
def _mark_outside(row: Record, outside: Array) -> None:
    box, frame_size = row["target_box"], row["frame_size"]
    for i in range(MAP_SIZE):
        position = constants.CROP_CONTEXT * ((i + 0.5) / MAP_SIZE - 0.5)
        if not 0 <= box[0] + box[2] * position <= frame_size[0]:
            outside[:, i] = 1
        if not 0 <= box[1] + box[3] * position <= frame_size[1]:
            outside[i] = 1


@jit
def _encode_crops(
    rows: Array, out: Array, bins: Array, crops: Array, scores: Array, references: Array, class_weights: Array
) -> None:
    count = out.shape[2]
    dx, dy = np.empty(count, np.float32), np.empty(count, np.float32)
    for index, row in enumerate(rows):
        if not row["tasks"] & REFINE:
            continue
        maps, energy = out[index], out[index, 19]
        maps.ravel()[:] = 0
        _quantize_colors(crops[index], maps[:3], bins[index])
        _standardize_colors(maps[:3], class_weights[0])
        for i in range(count):
            fine, coarse = uint64(bins[index, 0, i]), uint64(bins[index, 1, i])
            maps[3, i], maps[5, i] = scores[index, 0, fine], scores[index, 0, coarse]
            maps[6, i], maps[7, i] = scores[index, 1, fine], scores[index, 1, coarse]
        for channel in range(3):
            _compute_differences(maps[channel], dx, dy)
            for i in range(count):
                energy[i] += dx[i] * dx[i] + dy[i] * dy[i]
            for age in range(2):
                old = references[index, age, channel]
                _add_change(maps[channel], old, dx, dy, maps[4 + 4 * age], maps[15 + 2 * age], maps[16 + 2 * age])
        for channel in range(5):
            source, destination = references[index, channel // 3, 2 + channel % 3], maps[10 + channel]
            for i in range(count):
                destination[i] = source[i]
        for i in range(count):
            dx[i] = float32(constants.FLOW_GAIN) / (energy[i] + float32(constants.FLOW_EPSILON))
            energy[i] = np.sqrt(energy[i]) * float32(constants.EDGE_GAIN)
        for channel in range(15, 19):
            for i in range(count):
                maps[channel, i] *= dx[i]
        _mark_outside(row, maps[9].reshape(MAP_SIZE, MAP_SIZE))


def update_reference_maps(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    _update_reference_maps(batch.rows.records, get_array(state.reference_maps), get_array(maps))


@jit
def _blend_planes(old: Array, new: Array, rate: float) -> None:
    for plane in range(len(old)):
        for i in range(old.shape[1]):
            old[plane, i] += rate * (new[plane, i] - old[plane, i])


@jit
def _update_reference_maps(rows: Array, references: Array, maps: Array) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & REFINE:
            _blend_planes(references[index, 0], maps[index], row["reference_rate"])
            for age in range(2 if row["anchor_rate"] else 0):
                _blend_planes(references[index, age, :4], maps[index], row["anchor_rate"])


def update_histograms(batch: Batch, state: RefinerState, bins: Tensor) -> None:
    arrays = map(get_array, (state.histograms, state.color_scores, bins, get_constant(CPU, create_fixed_point_weights)))
    _update_histograms(batch.rows.records, *arrays)


@jit
def _update_histograms(rows: Array, histograms: Array, scores: Array, bins: Array, weights: Array) -> None:
    counts, epsilon = np.empty((2, BIN_COUNT), np.int32), float32(constants.COLOR_SCORE_EPSILON)
    for index, row in enumerate(rows):
        if not row["tasks"] & COLORS:
            continue
        counts[:], rate, histogram = 0, row["color_rate"], histograms[index]
        for i in range(bins.shape[2]):
            for label in range(2):
                counts[label, uint64(bins[index, 0, i])] += weights[label, i]
                counts[label, uint64(bins[index, 1, i])] += weights[label, i]
        for label in range(2):
            for i in range(BIN_COUNT):
                share = float32(counts[label, i]) * float32(1 / constants.HISTOGRAM_UNIT)
                histogram[label, i] += rate * (share - histogram[label, i])
        for i in range(BIN_COUNT):
            scores[index, 0, i] = (histogram[0, i] - histogram[1, i]) / (histogram[0, i] + histogram[1, i] + epsilon)


def score_colors(batch: Batch, state: RefinerState, patches: Tensor) -> Tensor:
    scores, array = allocate((len(patches), 1, patches.shape[2] // 2, patches.shape[3] // 2))
    _score_colors(batch.rows.records, get_array(state.color_scores), get_array(patches), array)
    return scores


@jit
def _score_colors(rows: Array, scores: Array, patches: Array, out: Array) -> None:
    count = out[0].size
    colors, bins, table = np.empty((3, count), np.float32), np.empty((2, count), np.int16), np.empty_like(scores[0, 0])
    for index, row in enumerate(rows):
        if row["tasks"] & LOCATE:
            _quantize_colors(patches[index], colors, bins)
            for i in range(BIN_COUNT):
                recent, first = scores[index, 0, i], scores[index, 1, i]
                table[i] = float32(0.5) * (recent + float32(constants.FIRST_SCORE_WEIGHT) * (first - recent))
            values = out[index].ravel()
            for i in range(count):
                values[i] = table[uint64(bins[0, i])] + table[uint64(bins[1, i])]
