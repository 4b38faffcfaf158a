"""Targets whose boxes are on the same object."""

import numpy as np

from tracker.boxes import compute_pair_iou
from tracker.config import Config
from tracker.core.decision import MAX_MISSED_FRAMES
from tracker.core.executor import Executor, create_crop_rows
from tracker.core.recovery.appearance import list_appearances
from tracker.core.recovery.identity import IdentityClassifier
from tracker.core.state import relocate_target
from tracker.ops.jit import jit_inline, jit_strict
from tracker.ops.tables import LOCATE
from tracker.result import Array, Record

# Boxes with a higher intersection over union are on one object.
CONFLICT_IOU = 0.55
# A new box with a higher one joins the other target's overlap group.
_GROUP_IOU = 0.25
# A compact copy of what a conflict depends on. `box` is the target's `candidate_box`.
_OCCUPANT = np.dtype([("box", "f8", 4), ("camera", "i4"), ("overlap_group_id", "i8"), ("is_visible", "?")], align=True)
# Exceeds the range of a box's center, so that cameras do not mix when targets are sorted along x.
_CAMERA_STRIDE = 2.0**18

_compute_pair_iou = jit_inline(compute_pair_iou)


@jit_inline
def compute_box_iou(a: Array, b: Array) -> float:
    """Intersection over union of two cxcywh boxes."""
    first, second = (a[0] - a[2] / 2, a[1] - a[3] / 2, a[2], a[3]), (b[0] - b[2] / 2, b[1] - b[3] / 2, b[2], b[3])
    return float(_compute_pair_iou(first, second))


@jit_strict
def assign_overlap_groups(targets: Array, start: int) -> None:
    """From index `start` on, put each target in the group of the first earlier one that it overlaps, if any."""
    boxes, next_group_id = np.empty((len(targets), 4)), 1
    for index, target in enumerate(targets):
        for i in range(4):
            boxes[index, i] = target["box"][i]
        if index >= start:
            target["overlap_group_id"] = next_group_id
            for other in range(index):
                is_overlapping = compute_box_iou(boxes[index], boxes[other]) > _GROUP_IOU
                if (
                    is_overlapping
                    and targets[other]["camera"] == target["camera"]
                    and not targets[other]["is_searching"]
                ):
                    target["overlap_group_id"] = targets[other]["overlap_group_id"]
                    break
        next_group_id = max(next_group_id, target["overlap_group_id"] + 1)


@jit_strict
def collect_occupants(targets: Array) -> Array:
    occupants = np.empty(len(targets), _OCCUPANT)
    for index in range(len(targets)):
        target, occupant = targets[index], occupants[index]
        occupant["camera"], occupant["overlap_group_id"] = target["camera"], target["overlap_group_id"]
        occupant["is_visible"] = target["is_visible"]
        for i in range(4):
            occupant["box"][i] = target["candidate_box"][i]
    return occupants


@jit_inline
def _has_conflict(occupant: Record, box: Array, other: Record, min_iou: float) -> bool:
    """Whether the target `occupant`, if it were in `box`, would be on the object of the visible target `other`."""
    return bool(
        2 * abs(box[1] - other["box"][1]) < box[3] + other["box"][3]
        and other["is_visible"]
        and other["camera"] == occupant["camera"]
        and other["overlap_group_id"] != occupant["overlap_group_id"]
        and compute_box_iou(box, other["box"]) > min_iou
    )


@jit_strict
def is_occupied(occupants: Array, index: int, box: Array, min_iou: float) -> bool:
    """Whether the target `index` would conflict with any other, if it were in `box`."""
    for other in occupants:  # noqa: SIM110 (Numba has no generator expressions)
        if _has_conflict(occupants[index], box, other, min_iou):
            return True
    return False


@jit_strict
def _sweep_conflicts(occupants: Array, keys: Array, order: Array) -> list[tuple[int, int]]:
    # For each position in `order`, the next one of another group. A stack of one group's boxes costs nothing.
    next_groups, pairs = np.full(len(order), len(order)), [(0, 0)][:0]
    for position in range(len(order) - 2, -1, -1):
        is_same = occupants[order[position]]["overlap_group_id"] == occupants[order[position + 1]]["overlap_group_id"]
        next_groups[position] = next_groups[position + 1] if is_same else position + 1
    for position, index in enumerate(order):
        occupant, following = occupants[index], next_groups[position]
        # Above an intersection over union of one half, each box contains the other's center.
        limit = keys[index] + occupant["box"][2] / 2
        while occupant["is_visible"] and following < len(order) and keys[order[following]] < limit:
            other = occupants[order[following]]
            if _has_conflict(occupant, occupant["box"], other, CONFLICT_IOU):
                pairs.append((min(index, order[following]), max(index, order[following])))
            is_same = other["overlap_group_id"] == occupant["overlap_group_id"]
            following = next_groups[following] if is_same else following + 1
    return pairs


def find_conflicts(targets: Array) -> list[tuple[int, int]]:
    """The sorted pairs of indices of visible targets that are on one object."""
    occupants = collect_occupants(targets)
    keys = occupants["camera"] * _CAMERA_STRIDE + occupants["box"][:, 0]
    return sorted(_sweep_conflicts(occupants, keys, keys.argsort()))


@jit_strict
def mark_lost(targets: Array, rows: Array, index: int) -> None:
    """Return a target to its last visible box. It learns nothing, and must be recognized before it is visible again."""
    target = targets[index]
    relocate_target(target, target["box"])
    target["is_visible"], target["confidence"], target["missed_frames"] = False, 0, MAX_MISSED_FRAMES + 1
    rows[index]["tasks"] = LOCATE


def resolve_conflicts(config: Config, executor: Executor, targets: Array, rows: Array) -> int:
    """Of two targets on one object, mark the one as lost that it resembles less. Return how many were marked."""
    pairs = find_conflicts(targets)
    if not pairs:
        return 0
    indices, numbered_pairs = np.unique(pairs, return_inverse=True)
    requests = create_crop_rows(targets["camera"][indices], targets["candidate_box"][indices])
    buffers, _tiles = executor.read_appearance(indices)
    patches, lost_count = executor.crop_boxes(requests), 0
    for pair in numbered_pairs.reshape(-1, 2):
        if targets["is_visible"][indices[pair]].all():
            appearances = [list_appearances(buffers[n], targets["sample_confidences"][indices[n]]) for n in pair]
            scores = IdentityClassifier(config, appearances).compute_scores(patches[pair])
            mark_lost(targets, rows, indices[pair[scores.sum(0).argmin()]])
            lost_count += 1
    return lost_count
