"""The matcher's network, its votes and its templates."""

from itertools import chain

import numpy as np
from numba import float32, uint64
from torch import Tensor

from tracker.ops import constants
from tracker.ops.backend import Layers
from tracker.ops.constants import (
    BACKBONE_STRIDES,
    EMBEDDING_GRID,
    HEAD_STRIDES,
    REGION_SIZE,
    STEM_STRIDE,
    TEMPLATE_GRID,
    VOTE_GRID,
    VOTE_SIZE,
)
from tracker.ops.jit import jit, jit_inline
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.numba.convolution import apply_layer, convolve
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.signals import CPU, create_foreground_indices, get_constant
from tracker.ops.state import MatcherState
from tracker.ops.tables import MATCH, Batch
from tracker.result import Array

_STEM_GRID = REGION_SIZE // STEM_STRIDE
_NO_FOREGROUND = np.zeros((1, 0, 0), np.float32)
# A vote with a lower probability changes no response by more than its rounding error.
_MIN_PROBABILITY = 1e-7

type _Arrays = tuple[Array, ...]


def _split_layers(layers: Layers) -> tuple[_Arrays, _Arrays]:
    parameters = tuple(map(get_array, chain(*layers)))
    return parameters[::2], parameters[1::2]


def embed_regions(batch: Batch, regions: Tensor, foreground: Tensor | None, zoom: float, layers: Layers) -> Tensor:
    embeddings, array = allocate((len(regions), EMBEDDING_GRID**2, layers[-1][1].shape[0]))
    maps = _NO_FOREGROUND if foreground is None else get_array(foreground)
    indices = get_array(get_constant(CPU, create_foreground_indices, maps.shape[1], zoom))
    _embed_regions(batch.rows.records, get_array(regions), maps, indices, *_split_layers(layers), array)
    return embeddings


@jit
def _apply_stem(region: Array, foreground: Array, indices: Array, weight: Array, bias: Array) -> Array:
    values, total, squares = region.ravel(), float32(0), float32(0)
    for i in range(len(values)):
        total += values[i]
    mean = total / float32(len(values))
    for i in range(len(values)):
        squares += (values[i] - mean) ** 2
    gain = float32(1 / np.sqrt(squares / len(values) + constants.REGION_EPSILON))
    # One row of cells, stored by column.
    columns, out = np.empty((len(weight), _STEM_GRID), np.float32), np.empty((_STEM_GRID**2, len(bias)), np.float32)
    for y in range(_STEM_GRID):
        for line in range(STEM_STRIDE):
            for channel in range(3):
                start, first = (
                    uint64((channel * REGION_SIZE + y * STEM_STRIDE + line) * REGION_SIZE),
                    line * STEM_STRIDE,
                )
                for x in range(_STEM_GRID):
                    for tap in range(STEM_STRIDE):
                        value = values[start + uint64(x * STEM_STRIDE + tap)]
                        columns[uint64((first + tap) * 3 + channel), x] = (value - mean) * gain
        for x in range(_STEM_GRID):
            columns[-1, x] = foreground[indices[y], indices[x]] if min(indices[y], indices[x]) >= 0 else 0.5
        apply_layer(columns.T, weight, bias, float32(0), out[y * _STEM_GRID : (y + 1) * _STEM_GRID])
    return out


@jit
def _embed_regions(
    rows: Array, regions: Array, foreground: Array, indices: Array, weights: _Arrays, biases: _Arrays, out: Array
) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & MATCH:
            values = _apply_stem(regions[index], foreground[index % len(foreground)], indices, weights[0], biases[0])
            for layer in range(1, len(weights)):
                floor = float32(0 if layer < len(weights) - 1 else -np.inf)
                values = convolve(values, weights[layer], biases[layer], 3, BACKBONE_STRIDES[layer - 1], 1, floor)
            for pixel in range(len(values)):
                for i in range(values.shape[1]):
                    out[index, pixel, i] = values[pixel, i]


def predict_votes(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float, layers: Layers) -> Tensor:
    votes, array = allocate((len(embeddings), VOTE_GRID**2, VOTE_SIZE))
    arrays = get_array(state.templates), get_array(embeddings)
    _predict_votes(batch.rows.records, *arrays, zoom, *_split_layers(layers), array)
    return votes


@jit_inline
def _compute_gain(embeddings: Array, pixel: int) -> float:
    """The factor that normalizes one embedding."""
    squares = float32(constants.EMBEDDING_EPSILON)
    for i in range(embeddings.shape[1]):
        squares += embeddings[pixel, i] ** 2
    return float32(1) / np.sqrt(squares)


@jit
def _compare_embeddings(embeddings: Array, templates: Array, aspect: float) -> Array:
    """Return the head's input. `templates` is (count, E)."""
    (pixel_count, width), count = embeddings.shape, len(templates)
    values = np.empty((pixel_count, width + count + 1), np.float32)
    similarities, columns = np.empty((pixel_count, count), np.float32), np.empty((width, count), np.float32)
    for i in range(width):
        for j in range(count):
            columns[i, j] = templates[j, i]
    multiply_matrices(embeddings, columns, similarities)
    for pixel in range(pixel_count):
        gain = _compute_gain(embeddings, pixel)
        for i in range(width):
            values[pixel, i] = max(embeddings[pixel, i], float32(0))
        for i in range(count):
            values[pixel, uint64(width + i)] = similarities[pixel, i] * gain
        values[pixel, -1] = aspect
    return values


@jit
def _predict_votes(
    rows: Array, templates: Array, embeddings: Array, zoom: float, weights: _Arrays, biases: _Arrays, votes: Array
) -> None:
    for index, row in enumerate(rows):
        if not row["tasks"] & MATCH:
            continue
        aspect = np.log(row["template_fraction"][0] / row["template_fraction"][1])
        values = _compare_embeddings(embeddings[index], templates[index].reshape(-1, templates.shape[3]), aspect)
        for layer in range(len(HEAD_STRIDES)):
            values = convolve(values, weights[layer], biases[layer], 3, HEAD_STRIDES[layer], 1, float32(0))
        own, weight, bias, highest = votes[index], weights[-1].T.copy(), biases[-1], float32(0)
        for cell in range(len(own)):
            for i in range(VOTE_SIZE):
                total = bias[i]
                for k in range(values.shape[1]):
                    total += values[cell, k] * weight[i, k]
                own[cell, i] = total
            highest = max(highest, own[cell, 0])
        total = np.exp(-highest)
        for cell in range(len(own)):
            own[cell, 0] = np.exp(own[cell, 0] - highest)
            total += own[cell, 0]
        for cell in range(len(own)):
            own[cell, 0] /= total
            own[cell, 1] = ((cell % VOTE_GRID + own[cell, 1]) / VOTE_GRID + constants.GRID_ORIGIN) * zoom
            own[cell, 2] = ((cell // VOTE_GRID + own[cell, 2]) / VOTE_GRID + constants.GRID_ORIGIN) * zoom


@jit_inline
def _compute_support(distance: float, box_size: float) -> float:
    ramp = (constants.VOTE_RADIUS - abs(distance) / box_size) / (constants.VOTE_RADIUS - constants.VOTE_PLATEAU)
    return float32(min(max(ramp, 0.0), 1.0))


def add_votes(batch: Batch, responses: Tensor, votes: Tensor, template_peaks: Tensor, weight: float) -> None:
    _add_votes(batch.rows.records, get_array(responses), get_array(votes), get_array(template_peaks), weight)


@jit
def _add_votes(rows: Array, responses: Array, votes: Array, template_peaks: Array, weight: float) -> None:
    size = responses.shape[1]
    along_x = np.empty(size, np.float32)
    for index, row in enumerate(rows):
        for cell in range(votes.shape[1] if row["tasks"] & MATCH else 0):
            vote, width, height = votes[index, cell], row["template_fraction"][0], row["template_fraction"][1]
            if vote[0] < _MIN_PROBABILITY:
                continue
            gain = float32(vote[0] * weight * template_peaks[index, 2])
            for x in range(size):
                along_x[x] = _compute_support(vote[1] - (x - size // 2) / size, width) * gain
            for y in range(size):
                along_y = _compute_support(vote[2] - (y - size // 2) / size, height)
                if along_y > 0:
                    for x in range(size):
                        responses[index, y, x] += along_y * along_x[x]


def record_votes(batch: Batch, votes: Tensor) -> None:
    _record_votes(batch.rows.records, get_array(votes))


@jit
def _record_votes(rows: Array, votes: Array) -> None:
    for index, row in enumerate(rows):
        if not row["tasks"] & MATCH:
            continue
        sums, presence, offset, fraction = np.zeros(VOTE_SIZE), 0.0, row["offset"], row["template_fraction"]
        for cell in range(votes.shape[1]):
            vote = votes[index, cell]
            x, y = (vote[1] - offset[0]) / fraction[0], (vote[2] - offset[1]) / fraction[1]
            weight, presence = vote[0] * _compute_support(x, 1.0) * _compute_support(y, 1.0), presence + vote[0]
            sums[0], sums[1], sums[2] = sums[0] + weight, sums[1] + weight * x, sums[2] + weight * y
            for i in range(3, VOTE_SIZE):
                sums[i] += weight * vote[i]
        gain = 1 / (sums[0] + constants.MIN_VOTE_MASS)
        for i in range(4):
            row["match_delta"][i] = sums[1 + i] * gain
        row["match_mass"], row["match_log_error"], row["match_absence"] = sums[0], sums[5] * gain, 1 - presence


def update_embeddings(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float) -> None:
    _update_embeddings(batch.rows.records, get_array(state.templates), get_array(embeddings), zoom)


@jit_inline
def _locate_sample(offset: float, box_size: float, step: int, zoom: float) -> tuple[int, float]:
    """Along one axis: the embedding before a template's point, and the weight of the next one."""
    position = (offset + box_size * ((step + 0.5) / TEMPLATE_GRID - 0.5)) / zoom
    point = (position - constants.GRID_ORIGIN) * EMBEDDING_GRID
    before = max(min(int(point), EMBEDDING_GRID - 2), 0)
    return before, min(max(point - before, 0.0), 1.0)


@jit
def _update_embeddings(rows: Array, templates: Array, embeddings: Array, zoom: float) -> None:
    for index, row in enumerate(rows):
        for point in range(TEMPLATE_GRID**2 if row["tasks"] & MATCH else 0):
            offset, fraction, sample = (
                row["offset"],
                row["template_fraction"],
                np.zeros(embeddings.shape[2], np.float32),
            )
            left, x_weight = _locate_sample(offset[0], fraction[0], point % TEMPLATE_GRID, zoom)
            top, y_weight = _locate_sample(offset[1], fraction[1], point // TEMPLATE_GRID, zoom)
            for corner in range(4):
                pixel = (top + corner // 2) * EMBEDDING_GRID + left + corner % 2
                weight = (x_weight if corner % 2 else 1 - x_weight) * (y_weight if corner // 2 else 1 - y_weight)
                gain = float32(weight * _compute_gain(embeddings[index], pixel))
                for i in range(len(sample)):
                    sample[i] += gain * embeddings[index, pixel, i]
            first, recent = templates[index, 0, point], templates[index, 1, point]
            for i in range(len(sample)):
                recent[i] += row["match_rate"] * (sample[i] - recent[i])
                recent[i] += row["anchor_rate"] * (sample[i] - recent[i])
                first[i] += row["anchor_rate"] * (sample[i] - first[i])
