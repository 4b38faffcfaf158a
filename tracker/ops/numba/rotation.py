"""Measuring rotation by correlating rings of colors."""

import math

import numpy as np
from numba import float32
from torch import Tensor

from tracker.ops import constants
from tracker.ops.constants import MAP_SIZE, MAX_RING_SHIFT, RING_COUNT, RING_POINTS
from tracker.ops.jit import jit, jit_inline
from tracker.ops.numba.arrays import get_array
from tracker.ops.state import RefinerState
from tracker.ops.tables import REFINE, Batch
from tracker.result import Array, Record


@jit_inline
def _locate_point(offset: float) -> tuple[int, float]:
    point = offset + (MAP_SIZE - 1) / 2
    before = max(min(int(point), MAP_SIZE - 2), 0)
    return before, min(max(point - before, 0.0), 1.0)


@jit
def _sample_rings(row: Record, maps: Array) -> Array:
    rings, stretch = (
        np.empty((3 * RING_COUNT, RING_POINTS), np.float32),
        math.sqrt(row["target_box"][3] / row["target_box"][2]),
    )
    for point in range(RING_POINTS):
        angle = row["angle"] + point * (2 * math.pi / RING_POINTS)
        x_step, y_step = (
            math.cos(angle) * stretch * constants.RING_SPACING,
            math.sin(angle) / stretch * constants.RING_SPACING,
        )
        for ring in range(RING_COUNT):
            left, x_weight = _locate_point(x_step * (ring + 1))
            top, y_weight = _locate_point(y_step * (ring + 1))
            for channel in range(3):
                i = top * MAP_SIZE + left
                upper = maps[channel, i] * (1 - x_weight) + maps[channel, i + 1] * x_weight
                lower = maps[channel, i + MAP_SIZE] * (1 - x_weight) + maps[channel, i + MAP_SIZE + 1] * x_weight
                rings[channel * RING_COUNT + ring, point] = upper + (lower - upper) * y_weight
    squares = constants.RING_EPSILON
    for ring in range(len(rings)):
        mean = rings[ring].sum() / RING_POINTS
        for point in range(RING_POINTS):
            rings[ring, point] -= mean
            squares += rings[ring, point] ** 2
    for ring in range(len(rings)):
        for point in range(RING_POINTS):
            rings[ring, point] *= float32(1 / math.sqrt(squares))
    return rings


def measure_rotation(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    _measure_rotation(batch.rows.records, get_array(state.rings), get_array(maps))


@jit
def _measure_rotation(rows: Array, templates: Array, maps: Array) -> None:
    for index, row in enumerate(rows):
        if not row["tasks"] & REFINE:
            continue
        rings, scores, best = _sample_rings(row, maps[index]), np.zeros(2 * MAX_RING_SHIFT + 3), 1
        squares = constants.CORRELATION_EPSILON
        for ring in range(len(rings)):
            for point in range(RING_POINTS):
                value = templates[index, ring, point]
                squares += value * value
                for i in range(len(scores)):
                    scores[i] += value * rings[ring, (point + i - MAX_RING_SHIFT - 1) & (RING_POINTS - 1)]
        for i in range(2, len(scores) - 1):
            best = i if scores[i] > scores[best] else best
        left, peak, right = scores[best - 1], scores[best], scores[best + 1]
        offset = (right - left) / (2 * max(2 * peak - left - right, constants.MIN_RING_CURVATURE))
        row["rotation"] = (best - 1 - MAX_RING_SHIFT + min(max(offset, -0.5), 0.5)) * (2 * math.pi / RING_POINTS)
        row["ring_correlation"] = peak / math.sqrt(squares)


def update_rings(batch: Batch, state: RefinerState, maps: Tensor) -> None:
    _update_rings(batch.rows.records, get_array(state.rings), get_array(maps))


@jit
def _update_rings(rows: Array, templates: Array, maps: Array) -> None:
    for index, row in enumerate(rows):
        if row["tasks"] & REFINE:
            rings = _sample_rings(row, maps[index])
            for ring in range(len(rings)):
                for point in range(RING_POINTS):
                    templates[index, ring, point] += row["ring_rate"] * (
                        rings[ring, point] - templates[index, ring, point]
                    )
