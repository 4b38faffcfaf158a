"""Deciding whether a box that the search found is the lost target."""

import math

import numpy as np

from tracker.core.appearance_changes import compute_replacement_penalty
from tracker.core.confidence import (
    DISPLACEMENT_INDEX,
    MISSED_INDEX,
    REDETECTION_FEATURES,
    REFINER_INDEX,
    TRACKING_FEATURE_COUNT,
    estimate_confidence,
)
from tracker.core.recovery.conflicts import CONFLICT_IOU, collect_occupants, compute_box_iou, is_occupied
from tracker.core.recovery.tiles import MIN_CANDIDATE_CONFIDENCE
from tracker.core.state import MAX_KNOWN_DISTRACTORS, clamp_center, clamp_size, relocate_target
from tracker.ops.jit import jit_strict
from tracker.ops.tables import REFINER_FEATURE_COUNT
from tracker.result import Array, Record

# Each lost target has two: the box that tracking rejected, and the one that the scan found.
CANDIDATE = np.dtype(
    [
        ("box", "f8", 4),  # cxcywh
        ("confidence", "f8"),  # of the tracking model
        ("features", "f8", len(REDETECTION_FEATURES)),
        ("logit", "f8"),  # of the redetection model, with a similarity of 0 until that is computed
        ("is_occupied", "?"),  # by another target
        ("is_background", "?"),  # whether it was there while the target was elsewhere
    ],
    align=True,
)
SIMILARITY_INDEX, _DISTANCE_INDEX, _RECENCY_INDEX, _RECENT_DISTANCE_INDEX, _SIZE_CHANGE_INDEX = range(
    TRACKING_FEATURE_COUNT, len(REDETECTION_FEATURES)
)

# The logits to revisit a candidate and to accept it.
REVISIT_LOGIT, ACCEPT_LOGIT = -2.0, -0.3
# A distant candidate needs this margin, which decays over so many scans while other tiles may offer a better one.
_DISTANT_MARGIN, _MARGIN_SCANS = 1.0, 4
# For this many frames, so does one beyond the target's reach, which is in box sizes and grows with each frame.
_REACH_FRAMES, _INITIAL_REACH, _REACH_SPEED = 12, 0.4, 0.2
# The weight of `compute_replacement_penalty` in a logit.
_REPLACEMENT_GAIN = 2.0
# In scans: how long a rejected position is excluded, and how long a distractor is followed.
_EXCLUSION_SCANS, _DISTRACTOR_SCANS = 6, 90


@jit_strict
def score_candidates(
    targets: Array, indices: Array, rows: Array, is_first_scan: bool, settings_array: Array, candidates: Array
) -> None:
    """Fill zeroed `candidates` (len(indices), 2) from the targets' last measurements and from the scanned `rows`."""
    settings, occupants = settings_array[0], collect_occupants(targets)
    for number, index in enumerate(indices):
        target, row, tracked, scanned = targets[index], rows[number], candidates[number, 0], candidates[number, 1]
        if is_first_scan and not target["is_idle"]:
            tracked["confidence"] = target["confidence"]
            for i in range(4):
                tracked["box"][i] = target["candidate_box"][i]
            for i in range(TRACKING_FEATURE_COUNT):
                tracked["features"][i] = target["confidence_features"][i]
        scanned["confidence"] = estimate_confidence(target, row, row["refiner_features"], settings, scanned["features"])
        for axis in range(2):
            fraction = target["box_fraction"][axis]
            scanned["box"][axis] = clamp_center(target, axis, row["candidate_box"][axis])
            scanned["box"][2 + axis] = clamp_size(target, axis, row["candidate_box"][2 + axis] / fraction) * fraction
        for candidate in candidates[number]:
            candidate["logit"] = -np.inf
            if candidate["confidence"] >= MIN_CANDIDATE_CONFIDENCE:
                candidate["is_occupied"] = is_occupied(occupants, index, candidate["box"], CONFLICT_IOU / 2)
                if not candidate["is_occupied"]:
                    candidate["logit"] = _compute_logit(target, candidate, settings["redetection_weights"])


@jit_strict
def _compute_logit(target: Record, candidate: Record, weights: Array) -> float:
    """Complete the candidate's features, except for its similarity."""
    box, features, center = candidate["box"], candidate["features"], target["center"]
    width, height = (
        target["search_size"][0] * target["box_fraction"][0],
        target["search_size"][1] * target["box_fraction"][1],
    )
    distance = math.log1p(math.hypot(box[0] - center[0], box[1] - center[1]) / math.sqrt(width * height))
    # The longer the target has been lost, the less its last position says.
    recency = math.exp(-target["search_duration"] / 8)
    features[MISSED_INDEX], features[DISPLACEMENT_INDEX] = 0, 0
    features[_DISTANCE_INDEX], features[_RECENCY_INDEX], features[_RECENT_DISTANCE_INDEX] = (
        distance,
        recency,
        distance * recency,
    )
    features[_SIZE_CHANGE_INDEX] = (abs(math.log(box[2] / width)) + abs(math.log(box[3] / height))) / 2
    logit = weights[len(features)] - _REPLACEMENT_GAIN * compute_replacement_penalty(target, features, 0.0)[0]
    for i in range(len(features)):
        logit += features[i] * weights[i]
    return logit


@jit_strict
def select_candidates(targets: Array, indices: Array, candidates: Array) -> None:
    """Make each target visible at its accepted candidate, if there is one."""
    occupants = collect_occupants(targets)
    for number, index in enumerate(indices):
        target, pair = targets[index], candidates[number]
        for candidate in pair:
            # An earlier target may have been recovered there just now.
            if candidate["logit"] >= REVISIT_LOGIT:
                candidate["is_occupied"] = is_occupied(occupants, index, candidate["box"], CONFLICT_IOU / 2)
        if _select_candidate(target, pair):
            occupants[index]["is_visible"] = True
            for i in range(4):
                occupants[index]["box"][i] = target["candidate_box"][i]


@jit_strict
def _select_candidate(target: Record, pair: Array) -> bool:
    is_best_seen, first = False, int(pair[1]["confidence"] > pair[0]["confidence"])
    for candidate in (pair[first], pair[1 - first]):
        box, logit, has_best = candidate["box"], candidate["logit"], target["has_best_candidate"]
        if candidate["is_occupied"]:
            _exclude_position(target, box)
            continue
        is_same = has_best and _is_near(target["best_candidate"], box, 1.0)
        if logit < REVISIT_LOGIT or (has_best and logit < target["best_logit"] and (is_best_seen or not is_same)):
            continue
        is_best_seen, target["has_best_candidate"], target["best_logit"] = True, True, logit
        target["best_candidate_start"] = target["best_candidate_start"] if is_same else target["scan_count"]
        for i in range(4):
            target["best_candidate"][i] = box[i]
        if logit <= ACCEPT_LOGIT + _compute_margin(target, box):
            continue
        if _follow_distractor(target, candidate):
            _exclude_position(target, box)
            continue
        relocate_target(target, box)
        for i in range(REFINER_FEATURE_COUNT):
            target["refiner_features"][i] = candidate["features"][REFINER_INDEX + i]
        target["is_visible"], target["confidence"] = True, 1 / (1 + math.exp(-logit))
        for i in range(4):
            target["candidate_box"][i] = box[i]
        return True
    is_stale = target["scan_count"] - target["best_candidate_start"] > 3 and target["best_logit"] < ACCEPT_LOGIT
    if target["has_best_candidate"] and target["is_revisiting"] and (is_stale or not is_best_seen):
        _exclude_position(target, target["best_candidate"])
    return False


@jit_strict
def _compute_margin(target: Record, box: Array) -> float:
    """How far the logit of the best candidate, in `box`, must exceed `ACCEPT_LOGIT`."""
    waited, duration = (
        (target["scan_count"] - target["best_candidate_start"]) / _MARGIN_SCANS,
        target["search_duration"],
    )
    margin = 0.0 if _is_near(target["center"], box, 1.5) else _DISTANT_MARGIN * max(1 - waited, 0.0)
    is_beyond_reach = not _is_near(target["center"], box, _INITIAL_REACH + _REACH_SPEED * duration)
    return margin + _DISTANT_MARGIN * (duration < _REACH_FRAMES and is_beyond_reach)


@jit_strict
def _follow_distractor(target: Record, candidate: Record) -> bool:
    """Whether the candidate is in the stored background, or near a known distractor. If so, record its position."""
    box, known, now = candidate["box"], target["known_distractors"], target["scan_count"]
    expiry = now + _DISTRACTOR_SCANS if candidate["is_background"] else now
    for index in range(target["known_distractor_count"]):
        if _is_near(known[index], box, 1.2):
            expiry = max(expiry, int(known[index, 2]))
    if expiry == now:
        return False
    # Keep the newest of the others.
    surplus, count = 1 - MAX_KNOWN_DISTRACTORS, 0
    for index in range(target["known_distractor_count"]):
        surplus += not _is_near(known[index], box, 1.2)
    for index in range(int(surplus > 0), target["known_distractor_count"]):
        if not _is_near(known[index], box, 1.2):
            known[count, 0], known[count, 1], known[count, 2] = known[index, 0], known[index, 1], known[index, 2]
            count += 1
    known[count, 0], known[count, 1], known[count, 2] = box[0], box[1], expiry
    target["known_distractor_count"] = count + 1
    return True


@jit_strict
def _exclude_position(target: Record, box: Array) -> None:
    excluded = target["excluded_positions"]
    for index in range(len(excluded) - 1):
        for i in range(3):
            excluded[index, i] = excluded[index + 1, i]
    excluded[-1, 0], excluded[-1, 1], excluded[-1, 2] = box[0], box[1], target["scan_count"] + _EXCLUSION_SCANS
    if _is_near(target["best_candidate"], box, 1.0):
        target["has_best_candidate"] = False


@jit_strict
def _is_near(point: Array, box: Array, box_sizes: float) -> bool:
    return bool(abs(point[0] - box[0]) < box_sizes * box[2] and abs(point[1] - box[1]) < box_sizes * box[3])


@jit_strict
def begin_searches(targets: Array) -> Array:
    """Start or continue the search for each target that is not visible. Return their indices."""
    indices, count = np.empty(len(targets), np.int64), 0
    for index, target in enumerate(targets):
        if target["is_visible"]:
            continue
        indices[count], count = index, count + 1
        if not target["is_searching"]:
            target["is_searching"], target["has_best_candidate"], target["is_revisiting"] = True, False, False
            target["search_start"], target["search_duration"] = target["frame_count"], 0
            target["scan_count"], target["tile_count"], target["known_distractor_count"] = 0, 0, 0
            target["search_origin"][0], target["search_origin"][1] = target["center"][0], target["center"][1]
            target["excluded_positions"][:] = 0
        target["search_duration"] += target["frame_gap"]
    return indices[:count]


@jit_strict
def compute_lost_confidence(targets: Array, indices: Array, visible_above: float) -> None:
    """The reported box is the last visible one, so it can be no likelier than the box that tracking rejected."""
    for index in indices:
        target = targets[index]
        if not target["is_visible"]:
            if not target["is_idle"]:
                gain = 1.0 if compute_box_iou(target["candidate_box"], target["box"]) > 0.2 else 0.3
                target["lost_confidence"] = min(target["confidence"], visible_above) * gain
            target["confidence"] = target["lost_confidence"]
