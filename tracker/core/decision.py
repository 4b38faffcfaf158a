"""Decide: confidence, visibility, the new box and the learning rates, from the rows that the device measured."""

import math

from tracker.core.appearance_changes import adjust_confidence
from tracker.core.box_fitting import fit_box
from tracker.core.confidence import DISPLACEMENT_INDEX, PRESENCE_INDEX, REFINER_INDEX, estimate_confidence, update_means
from tracker.core.motion import get_relative_speed, get_velocity_unit, update_velocity
from tracker.core.prediction import write_search_box
from tracker.core.schedule import SLOT_SCHEDULE
from tracker.ops.jit import jit_inline, jit_strict
from tracker.ops.tables import LOCATE, MATCH, REFINE, REFINER_FEATURE_COUNT, STORE
from tracker.result import Array, Record

# After more missed frames than this, a target must be recognized before it is accepted again.
MAX_MISSED_FRAMES = 4
# So must one that moves this many box sizes in one frame, which may be a distractor.
_MAX_DISPLACEMENT = 1.3
# Until then, the search region follows a box with at least this confidence, within this many box sizes of its path.
_FOLLOWED_CONFIDENCE, _FOLLOWED_DISPLACEMENT = 0.15, 0.9
# Between these confidences, the box's size and the appearance models go from frozen to adapting fully.
_FROZEN_CONFIDENCE, _ADAPTING_CONFIDENCE = 0.4, 0.9
# Per frame.
_REFERENCE_RATE, _COLOR_RATE, _MATCH_RATE = 0.03, 0.04, 0.1
_CORRECTION_RATE = 0.25
# After a color switch, the models are replaced at this rate.
_RELEARNING_RATE = 0.15
# A rotation needs this correlation, and this much more for each radian.
_MIN_RING_CORRELATION, _RING_CORRELATION_SLOPE = 0.35, 0.5
# The templates are upright, so a step of this many radians, with this correlation, outdates them.
_MIN_ROTATION, _RIGID_RING_CORRELATION = 0.07, 0.6
# They then learn at this rate for each radian, up to the second.
_ROTATION_RATE, _MAX_ROTATION_RATE = 4.0, 0.6


@jit_strict
def decide(targets: Array, rows: Array, settings_array: Array) -> int:
    """Set each target's `candidate_box`, `confidence` and `is_visible`, move it, and prepare its row for Learn.

    Returns the number of targets that are not visible.
    """
    settings, lost_count = settings_array[0], len(targets)
    for index in range(len(targets)):
        target, row = targets[index], rows[index]
        if target["is_idle"]:
            target["is_visible"] = False
            continue
        is_covered, confidence = _assess_measurement(target, row, settings), target["confidence"]
        # A doubtful box is often half on another object, and would grow to include it.
        weight = min(max((confidence - _FROZEN_CONFIDENCE) / (_ADAPTING_CONFIDENCE - _FROZEN_CONFIDENCE), 0.0), 1.0)
        weight *= not is_covered
        reach = _FOLLOWED_DISPLACEMENT + MAX_MISSED_FRAMES * get_relative_speed(target)
        is_near = target["confidence_features"][DISPLACEMENT_INDEX] < reach
        is_tentative = is_near and confidence > _FOLLOWED_CONFIDENCE and target["missed_frames"] <= MAX_MISSED_FRAMES
        fit_box(target, row, settings, weight, target["is_visible"] or (settings["recover"] and is_tentative))
        if target["is_visible"]:
            _set_learning_rates(target, row, settings, weight)
            if is_covered:
                row["update_weight"], row["scale_rate"] = 0, 0
            lost_count -= 1
        else:
            row["tasks"] = LOCATE
        if settings["resamples"]:
            write_search_box(target, row)
            row["offset"][0], row["offset"][1] = 0, 0
    return lost_count


@jit_inline
def _assess_measurement(target: Record, row: Record, settings: Record) -> bool:
    """Set `confidence` and `is_visible`. Return whether the target seems partly covered, and must not be learned."""
    features, is_recent = target["confidence_features"], target["missed_frames"] <= MAX_MISSED_FRAMES
    if row["tasks"] & REFINE:
        target["ring_correlation"] = row["ring_correlation"]
        for i in range(4):
            target["box_delta"][i] = row["box_delta"][i]
        for i in range(REFINER_FEATURE_COUNT):
            target["refiner_features"][i] = row["refiner_features"][i]
    confidence, is_covered = estimate_confidence(target, row, target["refiner_features"], settings, features), False
    if settings["has_refiner"]:
        confidence, is_covered = adjust_confidence(target, row, confidence, is_recent)
    is_visible = confidence > settings["visible_above"] and row["psr"] > settings["lost_below"]
    if settings["recover"]:
        is_visible &= is_recent and features[DISPLACEMENT_INDEX] < _MAX_DISPLACEMENT
    target["confidence"], target["is_visible"] = confidence, is_visible
    target["missed_frames"] = 0 if is_visible else target["missed_frames"] + 1
    return is_covered


@jit_inline
def _compute_update_weight(settings: Record, rate: float) -> float:
    """The multiple of `learning_rate`, at least 1, at which the filter learns at `rate`."""
    return max(rate / max(settings["learning_rate"], 0.01), 1.0)


@jit_inline
def _set_learning_rates(target: Record, row: Record, settings: Record, weight: float) -> None:
    # A task that runs on every k-th frame learns at k times the rate.
    alternation = min(settings["interval"], 2)
    row["update_weight"], row["scale_rate"] = 1, settings["scale_rate"] * alternation
    row["reference_rate"], row["anchor_rate"] = weight * _REFERENCE_RATE * alternation, 0
    row["match_rate"], row["color_rate"] = weight * _MATCH_RATE, weight * _COLOR_RATE * settings["interval"]
    if target["relearning_frames"]:
        row["update_weight"] = _compute_update_weight(settings, _RELEARNING_RATE)
        row["reference_rate"] = row["match_rate"] = _RELEARNING_RATE
        row["color_rate"] = min(_RELEARNING_RATE * settings["interval"], 1)
    if row["tasks"] & MATCH and not target["has_match_templates"]:
        row["anchor_rate"], target["has_match_templates"] = 1, True
    if row["tasks"] & REFINE:
        row["ring_rate"], target["log_chroma"] = row["reference_rate"], row["log_chroma"]
        if row["ring_correlation"] > _MIN_RING_CORRELATION + _RING_CORRELATION_SLOPE * abs(row["rotation"]):
            row["angle"] = target["angle"] = (target["angle"] + row["rotation"] + math.pi) % math.tau - math.pi
            if row["ring_correlation"] > _RIGID_RING_CORRELATION and abs(row["rotation"]) > _MIN_ROTATION:
                rate = min(_ROTATION_RATE * abs(row["rotation"]), _MAX_ROTATION_RATE)
                row["update_weight"] = max(row["update_weight"], _compute_update_weight(settings, rate))
                row["reference_rate"], row["match_rate"] = rate, max(row["match_rate"], rate)
    update_means(target, weight)


@jit_strict
def decide_corrections(rows: Array, settings_array: Array, keeps_anchors: bool) -> None:
    """Prepare the corrected rows for Learn, with the weight of several frames."""
    settings = settings_array[0]
    for row in rows:
        # Where the box is recognizably on the target, its margins become the ones to keep.
        presence = (
            1 / (1 + math.exp(-row["refiner_features"][PRESENCE_INDEX - REFINER_INDEX]))
            if settings["has_refiner"]
            else 1.0
        )
        row["scale_rate"] = row["anchor_rate"] = max(presence, _CORRECTION_RATE)
        row["update_weight"] = _compute_update_weight(settings, _CORRECTION_RATE)
        row["reference_rate"], row["match_rate"] = 0, 0
        if keeps_anchors:
            row["anchor_rate"], row["reference_rate"], row["match_rate"] = 0, _CORRECTION_RATE, _CORRECTION_RATE
        row["color_rate"] = row["ring_rate"] = _CORRECTION_RATE


@jit_inline
def _record_sample(target: Record, row: Record) -> None:
    """Describe what Learn adds to the appearance buffer."""
    target["sample_confidences"][row["sample_slot"]] = target["confidence"]
    for axis in range(2):
        target["sample_search_sizes"][row["sample_slot"], axis] = target["search_size"][axis]
    for i in range(4):
        target["background_target_boxes"][row["background_tile"], i] = row["target_box"][i]
    target["sample_index"] = (target["sample_index"] + 1) % len(SLOT_SCHEDULE)


@jit_strict
def commit_frame(targets: Array, rows: Array, order: Array, results: Array) -> None:
    """End the frame, and write a `RESULT` record for each target index in `order`."""
    for number in range(len(order)):
        target, row, result = targets[order[number]], rows[order[number]], results[number]
        box, unit = target["box"], 0.0
        target["frame_count"] += 1
        if row["tasks"] & STORE:
            _record_sample(target, row)
        if target["is_visible"]:
            for i in range(4):
                box[i] = target["candidate_box"][i]
            target["is_searching"], unit = False, get_velocity_unit(target)
            update_velocity(target)
        result["x"], result["y"], result["width"], result["height"] = (
            box[0] - box[2] / 2,
            box[1] - box[3] / 2,
            box[2],
            box[3],
        )
        result["confidence"], result["visible"], result["id"] = target["confidence"], target["is_visible"], target["id"]
        result["angle"] = math.degrees(target["angle"])
        velocity = target["velocity"]
        result["velocity_x"], result["velocity_y"] = (velocity[0] * unit, velocity[1] * unit) if unit else (0.0, 0.0)
