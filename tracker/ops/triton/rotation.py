"""Measuring rotation by correlating rings of colors."""

import math

import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.state import RefinerState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    clamp,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    store_matrix,
)

REFINE, BOX, ANGLE = tl.constexpr(tables.REFINE), get_row_field("target_box"), get_row_field("angle")
ROTATION, CORRELATION, RATE = map(get_row_field, ("rotation", "ring_correlation", "ring_rate"))
SIZE, MAP_COUNT, RINGS, POINTS, MAX_SHIFT = map(
    tl.constexpr,
    (constants.MAP_SIZE, constants.MAP_COUNT, constants.RING_COUNT, constants.RING_POINTS, constants.MAX_RING_SHIFT),
)
SPACING, RING_EPSILON, NORM_EPSILON, MIN_CURVATURE = map(
    tl.constexpr,
    (constants.RING_SPACING, constants.RING_EPSILON, constants.CORRELATION_EPSILON, constants.MIN_RING_CURVATURE),
)
STEP = tl.constexpr(2 * math.pi / constants.RING_POINTS)


@triton.jit
def _locate_points(offsets):
    points = offsets + (SIZE - 1) / 2
    before = clamp(points.to(tl.int32), 0, SIZE - 2)
    return before, clamp(points - before, 0.0, 1.0)


@triton.jit
def _sample_rings(row, maps, ring, point):
    """Rings beyond the last are zero."""
    stretch, angles = tl.sqrt(tl.load(row + BOX + 3) / tl.load(row + BOX + 2)), tl.load(row + ANGLE) + point * STEP
    radii, mask = ((ring % RINGS + 1) * SPACING)[:, None], (ring < 3 * RINGS)[:, None]
    left, x_weight = _locate_points(radii * (tl.cos(angles) * stretch)[None, :])
    top, y_weight = _locate_points(radii * (tl.sin(angles) / stretch)[None, :])
    corner = maps + ((ring // RINGS)[:, None] * SIZE + top) * SIZE + left
    upper = tl.load(corner, mask, 0.0) * (1 - x_weight) + tl.load(corner + 1, mask, 0.0) * x_weight
    lower = tl.load(corner + SIZE, mask, 0.0) * (1 - x_weight) + tl.load(corner + SIZE + 1, mask, 0.0) * x_weight
    rings = upper + (lower - upper) * y_weight
    rings -= tl.sum(rings, 1)[:, None] / POINTS
    return rings / tl.sqrt(tl.sum(rings * rings) + RING_EPSILON)


def measure_rotation(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    launch(_measure_rotation, (len(maps),), batch, state.rings, maps)


@kernel
def _measure_rotation(rows, templates, maps):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, REFINE):
        return
    ring, point, index = tl.arange(0, 16), tl.arange(0, POINTS), tl.arange(0, 16)
    rings, template = (
        _sample_rings(row, maps + item * MAP_COUNT * SIZE * SIZE, ring, point),
        templates + item * 3 * RINGS * POINTS,
    )
    scores = tl.zeros([16], tl.float32)
    for i in range(2 * MAX_SHIFT + 3):
        shifted = load_matrix(template, ring, (point - i + MAX_SHIFT + 1 + POINTS) % POINTS, 3 * RINGS, POINTS)
        scores = tl.where(index == i, tl.sum(rings * shifted), scores)
    best = tl.argmax(tl.where((index > 0) & (index <= 2 * MAX_SHIFT + 1), scores, -2.0), 0)
    left, peak = tl.sum(tl.where(index == best - 1, scores, 0.0)), tl.sum(tl.where(index == best, scores, 0.0))
    right, values = (
        tl.sum(tl.where(index == best + 1, scores, 0.0)),
        load_matrix(template, ring, point, 3 * RINGS, POINTS),
    )
    offset = clamp((right - left) / (2 * tl.maximum(2 * peak - left - right, MIN_CURVATURE)), -0.5, 0.5)
    tl.store(row + ROTATION, (best - 1 - MAX_SHIFT + offset) * STEP)
    tl.store(row + CORRELATION, peak / tl.sqrt(tl.sum(values * values) + NORM_EPSILON))


def update_rings(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    launch(_update_rings, (len(maps),), batch, state.rings, maps)


@kernel
def _update_rings(rows, templates, maps):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, REFINE):
        return
    ring, point, template = tl.arange(0, 16), tl.arange(0, POINTS), templates + item * 3 * RINGS * POINTS
    rings = _sample_rings(row, maps + item * MAP_COUNT * SIZE * SIZE, ring, point)
    values = load_matrix(template, ring, point, 3 * RINGS, POINTS)
    store_matrix(template, values + tl.load(row + RATE) * (rings - values), ring, point, 3 * RINGS, POINTS)
