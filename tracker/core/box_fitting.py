"""The new box, from the filter's peak, the scale filter, the refiner and the matcher."""

import math

from tracker.core.confidence import PEAK_INDEX, TEMPLATE_PEAK_INDEX
from tracker.core.state import clamp_center, clamp_size
from tracker.ops.constants import LOG_ERROR_OFFSET
from tracker.ops.jit import jit_inline
from tracker.ops.tables import SCALE
from tracker.result import Record

_MIN_GROWTH_WEIGHT = 0.4
# The fraction of the way back to the given aspect ratio that a box moves in each frame, so that errors do not add up.
_ASPECT_DECAY = 0.03
# The fractions of the matcher's change that the center and the size take, for each unit of `refine`. The reported box
# takes more of it, and of the refiner's, since it cannot make the filters drift.
_MATCH_GAINS, _REPORTED_MATCH_GAINS, _REPORTED_REFINER_GAIN = (2.33, 0.83), (2.67, 1.33), 2
# Those gains rise from 0 to full while the filter's peak falls this far below its template's, as a log. A filter that
# still fits is more precise than the matcher, and keeps the box of a still scene still.
_GOOD_PEAK, _WEAK_PEAK = 0.05, 0.8
# A change within this fraction of the matcher's expected error is noise.
_ERROR_SHRINKAGE = 0.25


@jit_inline
def _shrink(value: float, margin: float) -> float:
    return value - min(max(value, -margin), margin)


@jit_inline
def fit_box(target: Record, row: Record, settings: Record, weight: float, is_followed: bool) -> None:
    """Set `candidate_box`. Move the search region there if `is_followed`, and resize it if the target is visible.

    `weight` in [0, 1] is how far the size may adapt.
    """
    search_size, delta, reference = target["search_size"], target["box_delta"], target["reference_size"]
    growth_weight = max(weight, _MIN_GROWTH_WEIGHT) if settings["has_refiner"] and row["tasks"] & SCALE else 1.0
    scales = 1 + growth_weight * (row["growth"][0] - 1.0), 1 + growth_weight * (row["growth"][1] - 1.0)
    aspect_error, match_weight, margin = 0.0, 0.0, 0.0
    if settings["has_refiner"]:
        aspect_error = math.log(search_size[0] * scales[0] * reference[1] / (search_size[1] * scales[1] * reference[0]))
    if settings["match"] and target["has_match_templates"]:
        features, recent = target["confidence_features"], target["feature_means"][0]
        deficit = min(
            features[TEMPLATE_PEAK_INDEX] - features[PEAK_INDEX], recent[TEMPLATE_PEAK_INDEX] - recent[PEAK_INDEX]
        )
        weakness = (deficit - _GOOD_PEAK) / (_WEAK_PEAK - _GOOD_PEAK)
        match_weight = settings["refine"] * row["match_mass"] * min(max(weakness, 0.0), 1.0)
        margin = _ERROR_SHRINKAGE * math.exp(row["match_log_error"] - LOG_ERROR_OFFSET)
    for axis in range(2):
        fraction, size = target["template_fraction"][axis], search_size[axis] * scales[axis]
        refiner_offset, match_offset, match_growth = delta[axis] * fraction * settings["refine"], 0.0, 0.0
        aspect_correction = _ASPECT_DECAY / 2 * (aspect_error if axis else -aspect_error)
        refiner_growth = delta[2 + axis] * weight * settings["refine"] + aspect_correction
        if match_weight:
            match_offset = _shrink(row["match_delta"][axis], margin / 2) * fraction * match_weight
            match_growth = _shrink(row["match_delta"][2 + axis] - math.log(scales[axis]), margin) * match_weight

        offset = _REPORTED_REFINER_GAIN * refiner_offset + _REPORTED_MATCH_GAINS[0] * match_offset
        growth = math.exp(_REPORTED_REFINER_GAIN * refiner_growth + _REPORTED_MATCH_GAINS[1] * match_growth)
        target["candidate_box"][axis] = clamp_center(target, axis, row["target_box"][axis] + offset * size)
        target["candidate_box"][2 + axis] = clamp_size(target, axis, size * growth) * target["box_fraction"][axis]

        offset = refiner_offset + _MATCH_GAINS[0] * match_offset
        row["offset"][axis] += offset
        if is_followed:
            target["center"][axis] = clamp_center(target, axis, row["target_box"][axis] + offset * size)
        if target["is_visible"]:
            search_size[axis] = clamp_size(
                target, axis, size * math.exp(refiner_growth + _MATCH_GAINS[1] * match_growth)
            )
