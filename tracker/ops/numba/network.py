"""The refiner's network."""

from itertools import chain

import numpy as np
from numba import float32, uint64
from torch import Tensor

from tracker.ops import constants
from tracker.ops.backend import Layers
from tracker.ops.constants import CONVOLUTIONS, MAP_SIZE, MAX_BOX_DELTA, MAX_PRESENCE_LOGIT
from tracker.ops.jit import jit
from tracker.ops.numba.arrays import get_array
from tracker.ops.numba.convolution import apply_layer, convolve
from tracker.ops.signals import CPU, create_class_weights, get_constant
from tracker.ops.tables import REFINE, Batch
from tracker.result import Array


def predict_deltas(batch: Batch, maps: Tensor, layers: Layers) -> None:
    parameters, class_weights = tuple(map(get_array, chain(*layers))), get_constant(CPU, create_class_weights)
    _predict_deltas(batch.rows.records, get_array(maps), get_array(class_weights), parameters[::2], parameters[1::2])


@jit
def _apply_first_convolution(planes: Array, weight: Array, bias: Array) -> Array:
    """`planes` (C, P) to (windows, outputs). The windows are stored by column."""
    kernel, stride = CONVOLUTIONS[0]
    size = (MAP_SIZE - kernel) // stride + 1
    # Padding the rows keeps them from competing for one cache set.
    columns = np.empty((kernel * kernel * len(planes), size * size + 16), np.float32)
    for index in range(len(columns)):
        tap, channel = divmod(index, len(planes))
        for y in range(size):
            start = uint64((y * stride + tap // kernel) * MAP_SIZE + tap % kernel)
            for x in range(size):
                columns[index, uint64(y * size + x)] = planes[channel, start + uint64(x * stride)]
    out = np.empty((size * size, len(bias)), np.float32)
    apply_layer(columns[:, : size * size].T, weight, bias, float32(0), out)
    return out


@jit
def _apply_dense(values: Array, weight: Array, bias: Array) -> Array:
    """A dense layer on relu(`values`). It reads no weights of inactive inputs."""
    out = bias.copy()
    for k, value in enumerate(values):
        if value > 0:
            for i in range(len(out)):
                out[i] += value * weight[k, i]
    return out


@jit
def _predict_deltas(
    rows: Array, maps: Array, class_weights: Array, weights: tuple[Array, ...], biases: tuple[Array, ...]
) -> None:
    for index, row in enumerate(rows):
        if not row["tasks"] & REFINE:
            continue
        pixels = _apply_first_convolution(maps[index], weights[0], biases[0])
        for layer in range(1, len(CONVOLUTIONS)):
            kernel, stride = CONVOLUTIONS[layer]
            pixels = convolve(pixels, weights[layer], biases[layer], kernel, stride, 0, float32(0))
        outputs = pixels.ravel()
        for layer in range(len(CONVOLUTIONS), len(weights)):
            outputs = _apply_dense(outputs, weights[layer], biases[layer])
        for i in range(4):
            margin = np.exp(outputs[4 + i] - constants.LOG_ERROR_OFFSET) * constants.ERROR_SHRINKAGE
            delta = outputs[i] - min(max(outputs[i], -margin), margin)
            row["box_delta"][i] = min(max(delta, -MAX_BOX_DELTA), MAX_BOX_DELTA)
        color_score, difference, chroma, features = float32(0), float32(0), float32(0), row["refiner_features"]
        for i in range(maps.shape[2]):
            color_score += maps[index, 3, i] * class_weights[0, i]
            difference += maps[index, 4, i] * class_weights[0, i]
            chroma += (maps[index, 0, i] ** 2 + maps[index, 1, i] ** 2) * class_weights[0, i]
        row["log_chroma"] = np.log(chroma + constants.CORRELATION_EPSILON)
        features[0], features[1] = np.log(max(difference, constants.MIN_DIFFERENCE)), color_score
        features[2], features[3] = outputs[4:8].mean(), min(max(outputs[8], -MAX_PRESENCE_LOGIT), MAX_PRESENCE_LOGIT)
        for age in range(2):
            current, earlier = (
                maps[index, constants.BRIGHTNESS_MAPS[0]],
                maps[index, constants.BRIGHTNESS_MAPS[1 + age]],
            )
            features[4 + age] = _correlate_maps(current, earlier, class_weights[0])


@jit
def _correlate_maps(first: Array, second: Array, weights: Array) -> float:
    """Both have a weighted mean of 0."""
    product, first_variance, second_variance = float32(0), float32(0), float32(0)
    for i in range(len(weights)):
        product += first[i] * second[i] * weights[i]
        first_variance += first[i] * first[i] * weights[i]
        second_variance += second[i] * second[i] * weights[i]
    epsilon = constants.CORRELATION_EPSILON
    return product / np.sqrt((first_variance + epsilon) * (second_variance + epsilon))
