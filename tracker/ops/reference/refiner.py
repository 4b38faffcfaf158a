"""The refiner's input maps and color histograms."""

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops import constants
from tracker.ops.constants import BIN_COUNT, MAP_SIZE
from tracker.ops.reference.common import blend, get_table
from tracker.ops.signals import create_class_weights, create_fixed_point_weights, create_positions, get_constant
from tracker.ops.state import RefinerState, copy_where_
from tracker.ops.tables import COLORS, REFINE, Batch


def quantize_colors(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Halve `patches` to P pixels. Return their opponent colors (B, 3, P) and histogram bins (B, 2, P)."""
    pixels = functional.avg_pool2d(patches, 2).flatten(2)
    colors = (get_table(constants.BGR_TO_OPPONENT, patches)[..., None] * pixels[:, None]).sum(2)
    gains, offsets, level_counts, strides, starts = (
        get_table(table, patches)[..., None]
        for table in (
            constants.HISTOGRAM_GAINS,
            constants.HISTOGRAM_OFFSETS,
            constants.HISTOGRAM_LEVELS,
            constants.HISTOGRAM_STRIDES,
            constants.HISTOGRAM_STARTS,
        )
    )
    levels = (colors[:, None] * gains + offsets).long().clamp(min=0).minimum(level_counts - 1)
    return colors, (levels * strides).sum(2) + starts


def encode_crops(batch: Batch, state: RefinerState, crops: Tensor) -> tuple[Tensor, Tensor]:
    (colors, bins), references = quantize_colors(crops), state.reference_maps
    box_weights = get_constant(crops.device, create_class_weights)[0]
    colors = colors - (colors * box_weights).sum(2, keepdim=True)
    variance = (colors.square() * box_weights).sum((1, 2), keepdim=True) + constants.CONTRAST_EPSILON
    colors = (colors * variance.rsqrt()).clamp(-constants.MAX_CONTRAST, constants.MAX_CONTRAST)
    scores = state.color_scores.gather(2, bins.flatten(1)[:, None].expand(-1, 2, -1)).view(len(crops), 4, -1)

    changes = colors[:, None] - references[:, :, :3]
    recent_difference, first_difference = changes.abs().sum(2).split(1, 1)
    padded = functional.pad(colors.unflatten(2, (MAP_SIZE, MAP_SIZE)), (1, 1, 1, 1), "replicate")
    dx, dy = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    gradients = torch.stack([dx, dy], 1).flatten(3)
    energy = gradients.square().sum((1, 2))[:, None]
    flow = (changes[:, :, None] * gradients[:, None]).sum(3).flatten(1, 2) / (energy + constants.FLOW_EPSILON)

    center, size = batch.rows["target_box"][..., None].split(2, 1)
    points = center + size * constants.CROP_CONTEXT * get_constant(crops.device, create_positions, MAP_SIZE)
    outside_x, outside_y = ((points < 0) | (points > batch.rows["frame_size"][..., None])).unbind(1)
    outside = (outside_y[:, :, None] | outside_x[:, None]).flatten(1)[:, None].float()

    current = colors, scores[:, :1], recent_difference, scores[:, 1:], first_difference, outside
    earlier = references[:, 0, 2:], references[:, 1, 2:4]
    maps = torch.cat([*current, *earlier, flow * constants.FLOW_GAIN, energy.sqrt() * constants.EDGE_GAIN], 1)
    return maps, bins.short()


def update_reference_maps(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    recent, both, mask = state.reference_maps[:, 0], state.reference_maps[:, :, :4], batch.get_mask(REFINE)
    copy_where_(recent, blend(recent, maps[:, :5], batch.rows["reference_rate"]), mask)
    copy_where_(both, blend(both, maps[:, None, :4], batch.rows["anchor_rate"]), mask)


def update_histograms(batch: Batch, state: RefinerState, bins: Tensor) -> None:
    weights, mask = get_constant(bins.device, create_fixed_point_weights).repeat(1, 2), batch.get_mask(COLORS)
    # Skipped rows hold undefined values, which must still be valid indices.
    indices = (bins.long() % BIN_COUNT).flatten(1)[:, None].expand(-1, 2, -1)
    counts = weights.new_zeros(len(bins), 2, BIN_COUNT).scatter_add_(2, indices, weights.expand_as(indices))
    histograms = blend(state.histograms, counts / constants.HISTOGRAM_UNIT, batch.rows["color_rate"])
    copy_where_(state.histograms, histograms, mask)
    inner, outer = histograms.unbind(1)
    copy_where_(state.color_scores[:, 0], (inner - outer) / (inner + outer + constants.COLOR_SCORE_EPSILON), mask)


def score_colors(batch: Batch, state: RefinerState, patches: Tensor) -> Tensor:
    recent, first = state.color_scores.unbind(1)
    scores = recent.lerp(first, constants.FIRST_SCORE_WEIGHT).gather(1, quantize_colors(patches)[1].flatten(1))
    return scores.view(len(patches), 2, patches.shape[2] // 2, -1).mean(1, keepdim=True)
