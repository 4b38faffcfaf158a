"""Weighting a response, and finding its peaks."""

import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, reference, tables
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    MAX_GRID,
    ROW_WORDS,
    clamp,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    multiply,
    pad_size,
    store_matrix,
)

LOCATE = tl.constexpr(tables.LOCATE)
MIN_CURVATURE, SIDELOBE_EPSILON = tl.constexpr(constants.MIN_CURVATURE), tl.constexpr(constants.SIDELOBE_EPSILON)
SEARCH_BOX, TEMPLATE_FRACTION, MIN_CENTER, MAX_CENTER, MAX_OFFSET = map(
    get_row_field, ("search_box", "template_fraction", "min_center", "max_center", "max_offset")
)
OFFSET, GROWTH, TARGET_BOX, DISTRACTOR_BOX = map(get_row_field, ("offset", "growth", "target_box", "distractor_box"))
PEAK, TEMPLATE_PEAK, PSR, SECONDARY_PEAK = map(get_row_field, ("peak", "template_peak", "psr", "secondary_peak"))
# One program holds a whole response of up to this size.
_MAX_RESPONSE_SIZE = 2 * MAX_GRID


def weight_responses(
    batch: Batch, task: int, responses: Tensor, foreground: Tensor, box_filters: Tensor, strength: float
) -> None:
    count, _, size, grid = box_filters.shape
    if grid > MAX_GRID:
        reference.weight_responses(batch, task, responses, foreground, box_filters, strength)
        return
    tile_count, arguments = count_blocks(size, 32), (task, responses, foreground, box_filters, strength)
    launch(
        _weight_responses,
        (count, tile_count, tile_count),
        batch,
        *arguments,
        SIZE=size,
        GRID=grid,
        BLOCK=pad_size(grid),
    )


@kernel
def _weight_responses(
    rows,
    task,
    responses,
    foreground,
    box_filters,
    strength,
    SIZE: tl.constexpr,
    GRID: tl.constexpr,
    BLOCK: tl.constexpr,
):
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, task):
        return
    y, x, cell = tl.program_id(1) * 32 + tl.arange(0, 32), tl.program_id(2) * 32 + tl.arange(0, 32), tl.arange(0, BLOCK)
    along_x = load_matrix(box_filters + item * 2 * SIZE * GRID, x, cell, SIZE, GRID)
    along_y = load_matrix(box_filters + (item * 2 + 1) * SIZE * GRID, y, cell, SIZE, GRID)
    means = multiply(
        multiply(along_y, load_matrix(foreground + item * GRID * GRID, cell, cell, GRID, GRID)), tl.trans(along_x)
    )
    response = responses + item * SIZE * SIZE
    store_matrix(
        response, load_matrix(response, y, x, SIZE, SIZE) * (means * strength + (1 - strength)), y, x, SIZE, SIZE
    )


@triton.jit
def fit_parabola(before, peak, after, index, SIZE: tl.constexpr):
    """Return the vertex's offset from point SIZE // 2 as a fraction of SIZE, and its rise over `peak`."""
    vertex = 0.5 * (after - before) / tl.maximum((peak - before) + (peak - after), MIN_CURVATURE)
    return (index - SIZE // 2 + vertex) / SIZE, 0.25 * (after - before) * vertex


@triton.jit
def find_maximum(values, index, COUNT: tl.constexpr):
    """The maximum of the first COUNT `values`, and its first `index`, which is in range even if they are NaN."""
    height = tl.max(tl.where(index < COUNT, values, -float("inf")), 0)
    return height, tl.min(tl.where(values == height, tl.minimum(index, COUNT - 1), COUNT - 1), 0)


def find_peaks(batch: Batch, task: int, responses: Tensor, radius: int, peaks: Tensor) -> None:
    count, size, _ = responses.shape
    if size > _MAX_RESPONSE_SIZE:
        reference.find_peaks(batch, task, responses, radius, peaks)
        return
    shape = {"LEVELS": count // len(batch), "SIZE": size, "RADIUS": radius, "BLOCK": pad_size(size * size)}
    launch(_find_peaks, (count,), batch, task, responses, peaks, **shape, num_warps=8)


@kernel
def _find_peaks(
    rows, task, responses, peaks, LEVELS: tl.constexpr, SIZE: tl.constexpr, RADIUS: tl.constexpr, BLOCK: tl.constexpr
):
    item = get_item()
    if is_skipped(rows + item // LEVELS * ROW_WORDS, task):
        return
    index, response = tl.arange(0, BLOCK), responses + item * SIZE * SIZE
    values = tl.load(response + index, index < SIZE * SIZE, 0.0)
    height, best = find_maximum(values, index, SIZE * SIZE)
    x, y = best % SIZE, best // SIZE
    left, right = tl.load(response + y * SIZE + (x + SIZE - 1) % SIZE), tl.load(response + y * SIZE + (x + 1) % SIZE)
    above, below = tl.load(response + (y + SIZE - 1) % SIZE * SIZE + x), tl.load(response + (y + 1) % SIZE * SIZE + x)
    x_offset, x_rise = fit_parabola(left, height, right, x, SIZE)
    y_offset, y_rise = fit_parabola(above, height, below, y, SIZE)
    far_x, far_y = (
        (index + SIZE + RADIUS - x) % SIZE > 2 * RADIUS,
        (index // SIZE + SIZE + RADIUS - y) % SIZE > 2 * RADIUS,
    )
    sidelobe = (far_x | far_y) & (index < SIZE * SIZE)
    COUNT: tl.constexpr = SIZE * SIZE - (2 * RADIUS + 1) * (2 * RADIUS + 1)
    mean = tl.sum(tl.where(sidelobe, height - values, 0.0)) / COUNT
    deviations = tl.where(sidelobe, height - values - mean, 0.0)
    tl.store(peaks + item * 4, x_offset)
    tl.store(peaks + item * 4 + 1, y_offset)
    tl.store(peaks + item * 4 + 2, height + x_rise + y_rise)
    tl.store(peaks + item * 4 + 3, mean / (tl.sqrt(tl.sum(deviations * deviations) / COUNT) + SIDELOBE_EPSILON))


def record_peaks(
    batch: Batch,
    peaks: Tensor,
    template_peaks: Tensor | None,
    responses: Tensor,
    saved_responses: Tensor,
    dead_zone: float,
    separation: float,
) -> None:
    arguments, size = (peaks, template_peaks, responses, saved_responses, dead_zone, separation), responses.shape[1]
    if size > _MAX_RESPONSE_SIZE:
        reference.record_peaks(batch, *arguments)
    else:
        launch(_record_peaks, (len(batch),), batch, *arguments, SIZE=size, BLOCK=pad_size(size * size), num_warps=8)


@kernel
def _record_peaks(
    rows, peaks, templates, responses, saved, dead_zone, separation, SIZE: tl.constexpr, BLOCK: tl.constexpr
):
    item = get_item()
    row, peak = rows + item * ROW_WORDS, peaks + item * 4
    if is_skipped(row, LOCATE):
        return
    x, y, height, psr = tl.load(peak), tl.load(peak + 1), tl.load(peak + 2), tl.load(peak + 3)
    template_height = height
    if templates is not None:
        template = templates + item * 4
        x, y, template_height = x - tl.load(template), y - tl.load(template + 1), tl.load(template + 2)
    x, y = tl.where(tl.abs(x) > dead_zone, x, 0.0), tl.where(tl.abs(y) > dead_zone, y, 0.0)
    x_fraction, y_fraction, limit = (
        tl.load(row + TEMPLATE_FRACTION),
        tl.load(row + TEMPLATE_FRACTION + 1),
        tl.load(row + MAX_OFFSET),
    )
    is_allowed = (tl.abs(x) < limit * x_fraction) & (tl.abs(y) < limit * y_fraction)
    x, y = tl.where(is_allowed, x, 0.0), tl.where(is_allowed, y, 0.0)

    index = tl.arange(0, BLOCK)
    values = tl.load(responses + item * SIZE * SIZE + index, index < SIZE * SIZE, 0.0)
    far_x = tl.abs((index % SIZE - SIZE // 2) * (1.0 / SIZE) - x) > separation * x_fraction
    far_y = tl.abs((index // SIZE - SIZE // 2) * (1.0 / SIZE) - y) > separation * y_fraction
    secondary_height, best = find_maximum(tl.where(far_x | far_y, values, 0.0), index, SIZE * SIZE)

    axis = tl.arange(0, 2)
    center, search_size = tl.load(row + SEARCH_BOX + axis), tl.load(row + SEARCH_BOX + 2 + axis)
    offset, size = tl.where(axis == 0, x, y), search_size * tl.where(axis == 0, x_fraction, y_fraction)
    target_center = clamp(
        center + offset * search_size, tl.load(row + MIN_CENTER + axis), tl.load(row + MAX_CENTER + axis)
    )
    distractor_offset = (tl.where(axis == 0, best % SIZE, best // SIZE) - SIZE // 2) * (1.0 / SIZE)
    tl.store(saved + item * SIZE * SIZE + index, values, index < SIZE * SIZE)
    tl.store(row + OFFSET + axis, offset)
    tl.store(row + GROWTH + axis, 1.0)
    tl.store(row + TARGET_BOX + axis, target_center)
    tl.store(row + TARGET_BOX + 2 + axis, size)
    tl.store(row + DISTRACTOR_BOX + axis, center + distractor_offset * search_size)
    tl.store(row + DISTRACTOR_BOX + 2 + axis, size)
    tl.store(row + PEAK, height)
    tl.store(row + TEMPLATE_PEAK, template_height)
    tl.store(row + PSR, psr)
    tl.store(row + SECONDARY_PEAK, secondary_height)
