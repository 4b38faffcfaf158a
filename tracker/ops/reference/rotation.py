"""Measuring rotation by correlating rings of colors."""

import torch
from torch import Tensor

from tracker.ops import constants
from tracker.ops.constants import MAP_SIZE, MAX_RING_SHIFT, RING_COUNT, RING_POINTS
from tracker.ops.reference.common import blend
from tracker.ops.state import RefinerState, copy_where_
from tracker.ops.tables import REFINE, Batch


def _sample_rings(batch: Batch, maps: Tensor) -> Tensor:
    """Return (B, 3 * RING_COUNT, RING_POINTS), starting at each row's `angle`, with unit norm."""
    size, steps = batch.rows["target_box"][:, 2:], torch.arange(RING_POINTS, device=maps.device)
    angles = batch.rows["angle"][:, None] + steps * (2 * torch.pi / RING_POINTS)
    # The maps stretch the box to a square, and the rings are circles in the frame.
    radii = (size.prod(1, keepdim=True).sqrt() / size)[..., None] * (steps[:RING_COUNT] + 1) * constants.RING_SPACING
    points = radii[..., None] * torch.stack([angles.cos(), angles.sin()], 1)[:, :, None] + (MAP_SIZE - 1) / 2
    points = points.flatten(2).nan_to_num().clamp(0, MAP_SIZE - 1)
    before = points.long().clamp(max=MAP_SIZE - 2)
    (x_weight, y_weight), corner = (points - before).split(1, 1), before[:, 1:] * MAP_SIZE + before[:, :1]
    a, b, c, d = (maps[:, :3].gather(2, corner.expand(-1, 3, -1) + step) for step in (0, 1, MAP_SIZE, MAP_SIZE + 1))
    rings = a.lerp(b, x_weight).lerp(c.lerp(d, x_weight), y_weight).view(len(maps), -1, RING_POINTS)
    rings = rings - rings.mean(2, keepdim=True)
    return rings * (rings.square().sum((1, 2), keepdim=True) + constants.RING_EPSILON).rsqrt()


def measure_rotation(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    rings, mask = _sample_rings(batch, maps), batch.get_mask(REFINE)
    shifts = range(-MAX_RING_SHIFT - 1, MAX_RING_SHIFT + 2)
    scores = torch.stack([(rings.roll(-shift, 2) * state.rings).sum((1, 2)) for shift in shifts], 1)
    best = scores[:, 1:-1].nan_to_num().argmax(1, keepdim=True)
    left, peak, right = (scores.gather(1, best + step)[:, 0] for step in range(3))
    offset = ((right - left) / (2 * (2 * peak - left - right).clamp(min=constants.MIN_RING_CURVATURE))).clamp(-0.5, 0.5)
    copy_where_(batch.rows["rotation"], (best[:, 0] - MAX_RING_SHIFT + offset) * (2 * torch.pi / RING_POINTS), mask)
    norm = (state.rings.square().sum((1, 2)) + constants.CORRELATION_EPSILON).sqrt()
    copy_where_(batch.rows["ring_correlation"], peak / norm, mask)


def update_rings(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    rings = blend(state.rings, _sample_rings(batch, maps), batch.rows["ring_rate"])
    copy_where_(state.rings, rings, batch.get_mask(REFINE))
