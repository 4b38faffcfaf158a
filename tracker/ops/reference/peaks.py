"""Weighting a response, and finding its peaks."""

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops.backend import split_peaks
from tracker.ops.constants import MIN_CURVATURE, SIDELOBE_EPSILON
from tracker.ops.reference.common import multiply_matrices
from tracker.ops.signals import create_offsets, get_constant
from tracker.ops.state import copy_where_
from tracker.ops.tables import LOCATE, Batch


def weight_responses(
    batch: Batch, task: int, responses: Tensor, foreground: Tensor, box_filters: Tensor, strength: float
) -> None:
    along_x, along_y = box_filters.unbind(1)
    responses.mul_(multiply_matrices(along_y, multiply_matrices(foreground, along_x.mT)) * strength + 1 - strength)


def fit_parabola(signals: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Return the vertex's offset from point U // 2 as a fraction of U, and its rise, in periodic `signals` (M, U)."""
    size = signals.shape[1]
    before, peak, after = (signals.gather(1, (indices[:, None] + step) % size)[:, 0] for step in (-1, 0, 1))
    vertex = (after - before) / 2 / ((peak - before) + (peak - after)).clamp(min=MIN_CURVATURE)
    return (indices - size // 2 + vertex) / size, (after - before) * vertex / 4


def find_peaks(batch: Batch, task: int, responses: Tensor, radius: int, peaks: Tensor) -> None:
    count, size, _ = responses.shape
    height, index = responses.flatten(1).max(1)
    items, x, y = torch.arange(count, device=peaks.device), index % size, index // size
    x_offset, x_rise = fit_parabola(responses[items, y], x)
    y_offset, y_rise = fit_parabola(responses[items, :, x], y)
    far_x, far_y = (
        (torch.arange(size, device=peaks.device) - at[:, None] + radius) % size > 2 * radius for at in (x, y)
    )
    sidelobe = far_y[:, :, None] | far_x[:, None]
    weights = sidelobe / sidelobe.sum((1, 2), keepdim=True)
    drops = height[:, None, None] - responses
    mean = (drops * weights).sum((1, 2))
    deviation = ((drops - mean[:, None, None]).square() * weights).sum((1, 2)).sqrt()
    found = torch.stack([x_offset, y_offset, height + x_rise + y_rise, mean / (deviation + SIDELOBE_EPSILON)], 1)
    copy_where_(peaks, found, batch.get_mask(task))


def record_peaks(
    batch: Batch,
    peaks: Tensor,
    template_peaks: Tensor | None,
    responses: Tensor,
    saved_responses: Tensor,
    dead_zone: float,
    separation: float,
) -> None:
    rows, (offset, height, psr) = batch.rows, split_peaks(peaks)
    template_height = height
    if template_peaks is not None:
        template_offset, template_height, _ = split_peaks(template_peaks)
        offset = offset - template_offset
    center, search_size = rows["search_box"].split(2, 1)
    fraction = rows["template_fraction"]
    offset = functional.hardshrink(offset, dead_zone)
    offset = offset * (offset.abs() < rows["max_offset"][:, None] * fraction).all(1, keepdim=True)
    target_center = (center + offset * search_size).clamp(rows["min_center"], rows["max_center"])

    size = responses.shape[1]
    steps = get_constant(peaks.device, create_offsets, size)
    far_x, far_y = ((steps - offset[..., None]).abs() > separation * fraction[..., None]).unbind(1)
    secondary_height, index = (responses * (far_y[:, :, None] | far_x[:, None])).flatten(1).max(1)
    distractor_center = center + steps[torch.stack([index % size, index // size], 1)] * search_size

    for name, values in (
        ("offset", offset),
        ("growth", torch.ones_like(offset)),
        ("target_box", torch.cat([target_center, search_size * fraction], 1)),
        ("distractor_box", torch.cat([distractor_center, search_size * fraction], 1)),
        ("peak", height),
        ("template_peak", template_height),
        ("psr", psr),
        ("secondary_peak", secondary_height),
    ):
        rows[name].copy_(values)
    copy_where_(saved_responses, responses, batch.get_mask(LOCATE))
