"""Three events that the confidence model's training clips are too few to teach: each has an explicit test."""

import math

from tracker.core.confidence import CORRELATION_INDEX, PEAK_INDEX, PSR_INDEX, RETENTION_INDEX
from tracker.core.motion import get_relative_speed
from tracker.ops.constants import CORRELATION_EPSILON
from tracker.ops.jit import jit_inline
from tracker.ops.tables import REFINE
from tracker.result import Array, Record

# In a color switch, the log chroma changes by the first of these, to or from below the second.
_MIN_CHROMA_CHANGE, _GRAY_LOG_CHROMA = 1.5, math.log(2 * CORRELATION_EPSILON)
# A pattern is kept if its correlation has this fraction of its recent value, and exceeds the second.
_KEPT_CORRELATION, _MIN_CORRELATION = 0.7, 0.35
# A cut lowers the log PSR by more than the first, and the correlation must then exceed the second.
_MAX_LOG_PSR_DROP, _CONCLUSIVE_CORRELATION = 0.2, 0.75
# For this many frames after a switch, a kept pattern has at least this confidence.
_RELEARNING_FRAMES, _RELEARNING_CONFIDENCE = 16, 0.9
# Between these typical correlations, a target goes from changeable to rigid.
_CHANGEABLE_CORRELATION, _RIGID_CORRELATION = 0.85, 0.95
# A rigid target's log confidence falls at this slope, while its retention falls from the second value to the third.
_REPLACEMENT_SLOPE, _FULL_RETENTION, _NO_RETENTION = 4.0, 0.8, 0.4
# A partly covered target keeps most of the filter's peak, which counts as retention with this gain.
_PEAK_GAIN = 1.25
# Only a target that moves less than this many box sizes a frame counts as covered. Others are more likely deforming.
_STILL_SPEED = 0.02
# From this angle in radians, the rings are better evidence than the upright templates, if they correlate this well.
_ROTATED_ANGLE, _ROTATED_CORRELATION = 0.3, 0.7


@jit_inline
def _is_color_switch(before: float, after: float) -> bool:
    """Whether a box with these log chromas lost or gained all color, as when a camera's night mode switches."""
    return abs(after - before) > _MIN_CHROMA_CHANGE and min(before, after) < _GRAY_LOG_CHROMA


@jit_inline
def _is_pattern_kept(target: Record) -> bool:
    """Whether the brightness correlates with the earlier boxes' about as well as it recently did."""
    features, recent = target["confidence_features"], target["feature_means"][0]
    is_psr_kept = features[PSR_INDEX] > recent[PSR_INDEX] - _MAX_LOG_PSR_DROP
    minimum = _MIN_CORRELATION if is_psr_kept else _CONCLUSIVE_CORRELATION
    return bool(features[CORRELATION_INDEX] > max(_KEPT_CORRELATION * recent[CORRELATION_INDEX], minimum))


@jit_inline
def adjust_confidence(target: Record, row: Record, confidence: float, is_recent: bool) -> tuple[float, bool]:
    """Lower it if a rigid target seems replaced. Raise it if the target has only rotated, or lost or gained color.

    A color switch needs a target that `is_recent`, and sets its `relearning_frames`.

    Returns:
        That confidence, and whether the target seems partly covered.
    """
    confidence, is_covered = _adjust_for_rigid_target(target, confidence)
    is_switch = row["tasks"] & REFINE and _is_color_switch(target["log_chroma"], row["log_chroma"])
    if is_switch and is_recent and _is_pattern_kept(target):
        target["relearning_frames"] = _RELEARNING_FRAMES
    if not target["relearning_frames"]:
        return confidence, is_covered
    target["relearning_frames"] -= 1
    return max(confidence, _RELEARNING_CONFIDENCE * _is_pattern_kept(target)), False


@jit_inline
def _adjust_for_rigid_target(target: Record, confidence: float) -> tuple[float, bool]:
    ring_correlation = float(target["ring_correlation"])
    if abs(target["angle"]) > _ROTATED_ANGLE and ring_correlation > _ROTATED_CORRELATION:
        return max(confidence, ring_correlation), False
    penalty, is_partial = compute_replacement_penalty(target, target["confidence_features"], ring_correlation)
    return confidence * math.exp(-penalty), is_partial and get_relative_speed(target) < _STILL_SPEED


@jit_inline
def compute_replacement_penalty(target: Record, features: Array, ring_correlation: float) -> tuple[float, bool]:
    """How far a box with these `features` falls short of a rigid target, as a log probability.

    Also returns whether the filter's peak is better retained than the box's contents, as under a partial cover.
    """
    typical = target["feature_means"][1]
    rigidity = (typical[CORRELATION_INDEX] - _CHANGEABLE_CORRELATION) / (_RIGID_CORRELATION - _CHANGEABLE_CORRELATION)
    slope = _REPLACEMENT_SLOPE * min(max(rigidity, 0.0), 1.0)
    retention = min(max(features[RETENTION_INDEX], ring_correlation, _NO_RETENTION), _FULL_RETENTION)
    with_peak = min(max(retention, _PEAK_GAIN * math.exp(features[PEAK_INDEX] - typical[PEAK_INDEX])), _FULL_RETENTION)
    return slope * (_FULL_RETENTION - with_peak), bool(slope > 0 and with_peak > retention)
