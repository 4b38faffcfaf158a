"""Convolution, and the refiner's network."""

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops import constants
from tracker.ops.backend import Layers
from tracker.ops.constants import CONVOLUTIONS, MAP_SIZE, MAX_BOX_DELTA, MAX_PRESENCE_LOGIT
from tracker.ops.reference.common import multiply_matrices
from tracker.ops.signals import create_class_weights, get_constant
from tracker.ops.tables import Batch


def convolve(values: Tensor, layer: tuple[Tensor, Tensor], kernel: int, stride: int, padding: int = 0) -> Tensor:
    """`values` and the result are (B, rows, columns, channels)."""
    values = functional.pad(values, (0, 0, *[padding] * 4))
    windows = values.unfold(1, kernel, stride).unfold(2, kernel, stride).movedim(3, 5).flatten(3)
    return multiply_matrices(windows, layer[0]) + layer[1]


def run_network(maps: Tensor, layers: Layers) -> Tensor:
    """Maps (B, MAP_COUNT, P) to (B, 9): the box delta, each component's log error, and a presence logit."""
    values = maps.mT.unflatten(1, (MAP_SIZE, MAP_SIZE))
    for index, (weight, bias) in enumerate(layers):
        values = values.relu() if index else values
        if index < len(CONVOLUTIONS):
            values = convolve(values, (weight, bias), *CONVOLUTIONS[index])
        else:
            values = multiply_matrices(values.flatten(1), weight) + bias
    return values


def predict_deltas(batch: Batch, maps: Tensor, layers: Layers) -> None:
    delta, log_error, presence = run_network(maps, layers).split([4, 4, 1], 1)
    # A delta within the network's own error is noise, which would erode a correct box.
    margin = (log_error - constants.LOG_ERROR_OFFSET).exp() * constants.ERROR_SHRINKAGE
    batch.rows["box_delta"].copy_((delta - delta.clamp(-margin, margin)).clamp(-MAX_BOX_DELTA, MAX_BOX_DELTA))
    weights = get_constant(maps.device, create_class_weights)[0]
    color_score, difference = (maps[:, 3:5] * weights).sum(2).unbind(1)
    # Each map of brightness has a mean of 0 in the box.
    brightness = torch.stack([maps[:, index] for index in constants.BRIGHTNESS_MAPS], 1)
    brightness = (
        brightness * ((brightness.square() * weights).sum(2, keepdim=True) + constants.CORRELATION_EPSILON).rsqrt()
    )
    features = (
        difference.clamp(min=constants.MIN_DIFFERENCE).log(),
        color_score,
        log_error.mean(1),
        presence[:, 0].clamp(-MAX_PRESENCE_LOGIT, MAX_PRESENCE_LOGIT),
        *(brightness[:, :1] * brightness[:, 1:] * weights).sum(2).unbind(1),
    )
    batch.rows["refiner_features"].copy_(torch.stack(features, 1))
    batch.rows["log_chroma"].copy_(((maps[:, :2].square() * weights).sum((1, 2)) + constants.CORRELATION_EPSILON).log())
