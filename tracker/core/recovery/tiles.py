"""Which tile of the frame to scan next for each lost target."""

import math

import numpy as np

from tracker.core.prediction import write_request
from tracker.ops.constants import CROP_CONTEXT
from tracker.ops.jit import jit_strict
from tracker.ops.tables import EXCLUSION_COUNT, LOCATE, MATCH, REFINE
from tracker.result import Array, Record

# A tile's size in search regions, and the fraction of it that is far enough from its edges to hold a target.
TILE_SCALE, USABLE_FRACTION = 2, 0.86
# The tracking confidence below which a candidate is discarded.
MIN_CANDIDATE_CONFIDENCE = 0.02
# The sizes to try besides the last one and the first, as multiples of the median one.
_SIZE_FACTORS = 1.0, 0.65, 1.5, 0.42, 2.2
# The penalty for lying one tile from the best candidate, and from the last visible position.
_REVISIT_DISTANCE_COST, _HOME_DISTANCE_COST = 0.5, 0.03
# The filter may move a candidate by this many tracked sizes, but not to another object.
_MAX_OFFSET = 0.4


@jit_strict
def _select_value(values: Array, rank: int) -> float:
    """The value at `rank` in sorted order, by quickselect. It reorders `values`."""
    start, stop = 0, len(values) - 1
    while start < stop:
        pivot, low, high = values[rank], start, stop
        while low <= high:
            while values[low] < pivot:
                low += 1
            while values[high] > pivot:
                high -= 1
            if low <= high:
                values[low], values[high], low, high = values[high], values[low], low + 1, high - 1
        start, stop = low if high < rank else start, high if rank < low else stop
    return values[rank]


@jit_strict
def _count_tiles(target: Record, width: float, height: float) -> tuple[int, int]:
    """The columns and rows of tiles that cover the frame, for a search region of this size."""
    frame_size, gain = target["frame_size"], TILE_SCALE * USABLE_FRACTION
    return math.ceil(frame_size[0] / (gain * width)), math.ceil(frame_size[1] / (gain * height))


@jit_strict
def find_tile(target: Record, width: float, height: float, rank: int) -> tuple[float, float, float, float]:
    """The search box of the tile that is `rank`-th nearest to `search_origin`. Ties are in raster order."""
    column_count, row_count = _count_tiles(target, width, height)
    x_step, y_step = target["frame_size"][0] / column_count, target["frame_size"][1] / row_count
    distances, origin = np.empty(row_count * column_count), target["search_origin"]
    for y in range(row_count):
        for x in range(column_count):
            distances[y * column_count + x] = ((x + 0.5) * x_step - origin[0]) ** 2 + (
                (y + 0.5) * y_step - origin[1]
            ) ** 2
    distance, index = _select_value(distances.copy(), rank), -1
    for other in distances:
        rank -= int(other < distance)
    while rank >= 0:
        index += 1
        rank -= int(distances[index] == distance)
    return (index % column_count + 0.5) * x_step, (index // column_count + 0.5) * y_step, width, height


@jit_strict
def _find_resized_tile(target: Record, number: int) -> tuple[float, float, float, float]:
    """The `number`-th tile among the other sizes. They are interleaved, and each starts half a round after the last."""
    sizes, confidences = np.empty((1 + len(_SIZE_FACTORS), 2)), target["sample_confidences"]
    for axis in range(2):
        stored, count = np.empty(len(confidences)), 0
        for slot in range(len(confidences)):
            stored[count] = target["sample_search_sizes"][slot, axis]
            count += confidences[slot] > 0
        median = (_select_value(stored[:count], count // 2) + _select_value(stored[:count], (count - 1) // 2)) / 2
        sizes[0, axis] = target["sample_search_sizes"][0, axis]
        for level, factor in enumerate(_SIZE_FACTORS):
            sizes[1 + level, axis] = median * factor
    counts, total = np.empty(len(sizes), np.int64), 0
    for level in range(len(sizes)):
        column_count, row_count = _count_tiles(target, sizes[level, 0], sizes[level, 1])
        counts[level], total = column_count * row_count, total + column_count * row_count
    remaining, half_round = number % total, 0
    while True:
        for level in range(half_round % 2, min(half_round + 1, len(sizes)), 2):
            rank = (half_round - level) // 2
            remaining -= rank < counts[level]
            if remaining < 0:
                return find_tile(target, sizes[level, 0], sizes[level, 1], rank)
        half_round += 1


@jit_strict
def _select_next_tile(target: Record) -> tuple[tuple[float, float, float, float], float]:
    """Advance the search. Return the search box in the middle of the next tile, and its distance cost."""
    target["scan_count"] += 1
    # The best candidate gets every other scan, at the size that the refiner suggests.
    target["is_revisiting"] = target["has_best_candidate"] and not target["is_revisiting"]
    if target["is_revisiting"]:
        box, fraction = target["best_candidate"], target["box_fraction"]
        return (box[0], box[1], box[2] / fraction[0], box[3] / fraction[1]), _REVISIT_DISTANCE_COST
    target["tile_count"] += 1
    width, height = target["search_size"][0], target["search_size"][1]
    if target["tile_count"] == 1:
        return (target["center"][0], target["center"][1], width, height), _HOME_DISTANCE_COST
    column_count, row_count = _count_tiles(target, width, height)
    # A small frame is soon covered at the last size, which leaves more scans for other sizes.
    resized_count, remainder = divmod(target["tile_count"], 3 if column_count * row_count > 3 else 2)
    if not remainder:
        return _find_resized_tile(target, resized_count - 1), 0.0
    return find_tile(
        target, width, height, (target["tile_count"] - resized_count - 2) % (column_count * row_count)
    ), 0.0


@jit_strict
def request_scans(targets: Array, indices: Array, is_first_scan: bool, settings_array: Array, rows: Array) -> None:
    """Fill one row for each of the lost targets `indices`.

    On a frame's first scan, `auxiliary_box` is the box that tracking rejected, if that is still a candidate.
    """
    search_margin = settings_array[0]["search_margin"]
    for number, index in enumerate(indices):
        target, row = targets[index], rows[number]
        write_request(target, row, LOCATE | REFINE | MATCH, 0.0, 0.0)
        box, row["distance_cost"] = _select_next_tile(target)
        row["max_offset"], row["typical_peak"] = _MAX_OFFSET, math.exp(target["feature_means"][1, 0])
        has_tracked_candidate = (
            is_first_scan and not target["is_idle"] and target["confidence"] >= MIN_CANDIDATE_CONFIDENCE
        )
        for axis in range(2):
            center, size = box[axis], box[2 + axis]
            row["search_box"][axis], row["search_box"][2 + axis] = center, size
            row["tile_box"][axis], row["tile_box"][2 + axis] = center, size * TILE_SCALE
            row["box_fraction"][axis] = target["box_fraction"][axis]
            for slot in range(EXCLUSION_COUNT):
                is_current = target["excluded_positions"][slot, 2] > target["scan_count"]
                row["excluded_positions"][2 * slot + axis] = (
                    target["excluded_positions"][slot, axis] if is_current else -1e9
                )
            other_center, other_size = center, 0.0
            if has_tracked_candidate:
                other_center, other_size = target["candidate_box"][axis], target["candidate_box"][2 + axis]
            row["auxiliary_box"][axis], row["auxiliary_box"][2 + axis] = other_center, other_size
            radius = size * (TILE_SCALE + max(search_margin, 2 * CROP_CONTEXT * target["template_fraction"][axis])) / 2
            low = min(center - radius, other_center - other_size / 2)
            high = max(center + radius, other_center + other_size / 2)
            row["footprint"][axis], row["footprint"][2 + axis] = (low + high) / 2, high - low
