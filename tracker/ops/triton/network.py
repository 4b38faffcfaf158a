"""The refiner's network."""

import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.backend import Layers
from tracker.ops.signals import create_class_weights, get_constant
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    clamp,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    pad_size,
)
from tracker.ops.triton.convolution import convolve

REFINE, BOX_DELTA, FEATURES = tl.constexpr(tables.REFINE), get_row_field("box_delta"), get_row_field("refiner_features")
MAP_COUNT, PIXELS = tl.constexpr(constants.MAP_COUNT), tl.constexpr(constants.MAP_SIZE**2)
LOG_ERROR_OFFSET, ERROR_SHRINKAGE = tl.constexpr(constants.LOG_ERROR_OFFSET), tl.constexpr(constants.ERROR_SHRINKAGE)
MAX_DELTA, MAX_LOGIT, MIN_DIFFERENCE = map(
    tl.constexpr, (constants.MAX_BOX_DELTA, constants.MAX_PRESENCE_LOGIT, constants.MIN_DIFFERENCE)
)
BRIGHTNESS, RECENT_BRIGHTNESS, FIRST_BRIGHTNESS = map(tl.constexpr, constants.BRIGHTNESS_MAPS)
CORRELATION_EPSILON, LOG_CHROMA = tl.constexpr(constants.CORRELATION_EPSILON), get_row_field("log_chroma")


def predict_deltas(batch: Batch, maps: Tensor, layers: Layers) -> None:
    count, values = len(maps), maps.mT
    *convolutions, (dense_weight, dense_bias), hidden_layer, output_layer = layers
    for layer, (kernel_size, stride) in zip(convolutions, constants.CONVOLUTIONS, strict=True):
        values = convolve(batch, tables.REFINE, values, layer, kernel_size, stride)
    input_count, width = dense_weight.shape
    hidden = maps.new_empty(count, width)
    tensors = values, dense_weight, dense_bias, hidden
    launch(
        _apply_dense, (count, count_blocks(width, 16)), batch, *tensors, INPUTS=input_count, OUTPUTS=width, num_warps=8
    )
    box_weights = get_constant(maps.device, create_class_weights)
    arguments = hidden, *hidden_layer, *output_layer, maps, box_weights
    launch(_apply_head, (count,), batch, *arguments, WIDTH=width, BLOCK=pad_size(width), num_warps=8)


@kernel
def _apply_dense(rows, values, weight, bias, out, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, REFINE):
        return
    channel, products = tl.program_id(1) * 16 + tl.arange(0, 16), tl.zeros([256, 16], tl.float32)
    for first in tl.static_range(0, INPUTS, 256):
        k = first + tl.arange(0, 256)
        products += tl.load(values + item * INPUTS + k, k < INPUTS, 0.0)[:, None] * load_matrix(
            weight, k, channel, INPUTS, OUTPUTS
        )
    total = tl.sum(products, 0) + tl.load(bias + channel, channel < OUTPUTS, 0.0)
    tl.store(out + item * OUTPUTS + channel, tl.maximum(total, 0.0), channel < OUTPUTS)


@triton.jit
def _multiply_vector(values, weight, bias, inputs, outputs, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    products = values[:, None] * load_matrix(weight, inputs, outputs, INPUTS, OUTPUTS)
    return tl.sum(products, 0) + tl.load(bias + outputs, outputs < OUTPUTS, 0.0)


@kernel
def _apply_head(
    rows, hidden, hidden_weight, hidden_bias, weight, bias, maps, box_weights, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    """The last two layers, and the row's fields."""
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, REFINE):
        return
    index, axis, pixel = tl.arange(0, BLOCK), tl.arange(0, 4), tl.arange(0, PIXELS)
    values = tl.load(hidden + item * WIDTH + index, index < WIDTH, 0.0)
    values = tl.maximum(_multiply_vector(values, hidden_weight, hidden_bias, index, index, WIDTH, WIDTH), 0.0)
    delta = _multiply_vector(values, weight, bias, index, axis, WIDTH, 9)
    log_error = _multiply_vector(values, weight, bias, index, axis + 4, WIDTH, 9)
    presence = _multiply_vector(values, weight, bias, index, axis * 0 + 8, WIDTH, 9)
    weights, planes = tl.load(box_weights + pixel), maps + item * MAP_COUNT * PIXELS + pixel
    color_score, difference = (
        tl.sum(tl.load(planes + 3 * PIXELS) * weights),
        tl.sum(tl.load(planes + 4 * PIXELS) * weights),
    )
    margin = tl.exp(log_error - LOG_ERROR_OFFSET) * ERROR_SHRINKAGE
    tl.store(row + BOX_DELTA + axis, clamp(delta - clamp(delta, -margin, margin), -MAX_DELTA, MAX_DELTA))
    features = tl.where(axis == 0, tl.log(tl.maximum(difference, MIN_DIFFERENCE)), color_score)
    features = tl.where(axis == 2, tl.sum(log_error) / 4, features)
    tl.store(row + FEATURES + axis, tl.where(axis == 3, clamp(presence, -MAX_LOGIT, MAX_LOGIT), features))
    first, second = tl.load(planes), tl.load(planes + PIXELS)
    tl.store(row + LOG_CHROMA, tl.log(tl.sum((first * first + second * second) * weights) + CORRELATION_EPSILON))
    current = _standardize_map(tl.load(planes + BRIGHTNESS * PIXELS), weights) * weights
    tl.store(
        row + FEATURES + 4, tl.sum(current * _standardize_map(tl.load(planes + RECENT_BRIGHTNESS * PIXELS), weights))
    )
    tl.store(
        row + FEATURES + 5, tl.sum(current * _standardize_map(tl.load(planes + FIRST_BRIGHTNESS * PIXELS), weights))
    )


@triton.jit
def _standardize_map(values, weights):
    return values / tl.sqrt(tl.sum(values * values * weights) + CORRELATION_EPSILON)
