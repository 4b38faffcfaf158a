"""One camera's tracks: following them, correcting them by detections, and hiding and expiring them."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from tracker.association.assignment import find_neighbors
from tracker.association.detections import is_trackable
from tracker.association.filters import FilterBank
from tracker.association.matching import match_detections
from tracker.association.state import NO_FILTER, TRACK, Thresholds
from tracker.boxes import (
    apply_margins,
    compute_center_iou,
    compute_margins,
    convert_to_cxcywh,
    convert_to_xywh,
    remove_margins,
)
from tracker.core.motion import CLOCK, advance_clock, warp_boxes
from tracker.inputs import MAX_TARGETS
from tracker.ops.frames import Frame
from tracker.result import Array, Record, Results

# What a frame adds to a box's variance, where it is followed and where it is extrapolated.
_FOLLOWED_VARIANCE, _EXTRAPOLATED_VARIANCE = 0.3, 2.0
_INITIAL_VARIANCE = 1e6
# Per frame: the rate at which a velocity adapts, and what an extrapolated velocity and confidence keep.
_VELOCITY_RATE, _VELOCITY_DECAY, _CONFIDENCE_DECAY = 0.2, 0.98, 0.9
# A descriptor adapts at the first rate for each frame since the last detection, up to the second.
_DESCRIPTOR_RATE, _MAX_DESCRIPTOR_RATE = 0.04, 0.2
# A box that overlaps another by the first of these may show that other object, so the second scales its rate.
_OVERLAPPING_IOU, _OVERLAPPING_GAIN = 0.2, 0.1
# Two filters conflict if they overlap by this much, and by more than their detected motions imply.
_CONFLICT_IOU = 0.3
# A detection that overlaps its track by less than this replaces its box.
_MIN_FUSED_IOU = 0.5
# A filter is corrected, which costs about a frame, once its overlap with the track's box falls below this.
_MIN_FILTER_IOU = 0.7
# After a longer interval than the first, the next detection is too long to wait for. The second scales `confirm_score`.
_MAX_DENSE_INTERVAL, _SPARSE_CONFIRMATION = 2.5, 0.75
# A track is hidden after this many frames of extrapolation.
_MAX_UNFOLLOWED_DURATION = 5
# So it is after the first number of misses, or after the second if they span more frames than the third.
_MAX_DENSE_MISS_COUNT, _MAX_MISS_COUNT, _MAX_UNDETECTED_DURATION = 3, 2, 10
# A hidden track keeps its filter for this many frames after a detection, and an unconfirmed one lasts this many misses.
_FILTER_TIMEOUT, _MAX_UNCONFIRMED_MISS_COUNT = 30, 1


def _find_overlapping(boxes: Array, class_ids: Array, is_visible: Array) -> Array:
    """Which of `boxes` overlap another visible one of their class."""
    first, second = find_neighbors(boxes, class_ids, boxes, class_ids)
    is_overlap = (
        (first != second) & is_visible[second] & (compute_center_iou(boxes[first], boxes[second]) > _OVERLAPPING_IOU)
    )
    return np.isin(np.arange(len(boxes)), first[is_overlap])


@dataclass(slots=True)
class CameraTracks:
    """`tracks` holds `TRACK` records, oldest first, and `clock` one `CLOCK` record."""

    camera: Hashable
    frame_size: tuple[int, int]
    tracks: Array = field(default_factory=lambda: np.zeros(0, TRACK))
    clock: Array = field(default_factory=lambda: np.array([(math.nan, 0.0)], CLOCK))
    frames_since_detector: float = math.inf

    def follow_filters(self, results: Results, metadata: Record) -> None:
        """Move every track to this frame: with its filter where that is trustworthy, and otherwise by its velocity."""
        tracks, (gap, period_gain) = self.tracks, advance_clock(self.clock[0], metadata["timestamp"])
        for box, velocity in (
            (tracks["box"], tracks["velocity"]),
            (tracks["detected_box"], tracks["detected_velocity"]),
        ):
            if metadata["has_motion"]:
                box[:] = warp_boxes(metadata["homography"], box.copy())
            velocity *= period_gain * np.where(tracks["is_followed"], 1, _VELOCITY_DECAY**gap)[:, None]
            box[:, :2] += velocity * gap

        indices = np.flatnonzero(tracks["filter_id"] != NO_FILTER)
        rows = np.searchsorted(results.ids, tracks["filter_id"][indices])
        tracks["filter_box"][indices] = filter_boxes = convert_to_cxcywh(results.boxes[rows])
        boxes = apply_margins(filter_boxes, tracks["filter_margins"][indices])
        is_followed = results.visible[rows] & ~self._find_drifted_filters(indices, boxes, results.visible[rows])
        indices, boxes = indices[is_followed], boxes[is_followed]
        errors, durations = boxes - tracks["box"][indices], gap + tracks["unfollowed_duration"][indices, None]
        tracks["velocity"][indices] += _VELOCITY_RATE * errors[:, :2] / durations
        tracks["confidence"] *= _CONFIDENCE_DECAY**gap
        tracks["box"][indices], tracks["confidence"][indices] = boxes, results.confidences[rows[is_followed]]
        tracks["is_followed"], tracks["detection_index"] = False, -1
        tracks["is_followed"][indices] = True
        tracks["variance"] += gap * np.where(tracks["is_followed"], _FOLLOWED_VARIANCE, _EXTRAPOLATED_VARIANCE)
        tracks["undetected_duration"] += gap
        self.frames_since_detector += gap
        tracks["unfollowed_duration"] = (tracks["unfollowed_duration"] + gap) * ~tracks["is_followed"]

    def apply_detections(
        self, detections: Array, frame: Frame, filters: FilterBank, thresholds: Thresholds, first_id: int
    ) -> int:
        """Correct the tracks that are matched, and start new ones from `first_id`. Return how many were started."""
        descriptors = filters.describe_boxes(frame, detections["box"], self.camera)
        is_strong = detections["score"] >= thresholds.start_score
        matches = match_detections(self.tracks, detections, descriptors, is_strong, filters.sample_responses)
        self.tracks["miss_count"] += 1
        is_sparse, self.frames_since_detector = self.frames_since_detector > _MAX_DENSE_INTERVAL, 0
        self.tracks["is_confirmed"][matches[matches >= 0]] = True

        new = np.flatnonzero(is_strong & (matches < 0))
        started = np.zeros(len(new), TRACK)
        started["id"], started["filter_id"] = first_id + np.arange(len(new)), NO_FILTER
        confirm_score = thresholds.confirm_score * (_SPARSE_CONFIRMATION if is_sparse else 1)
        started["class_id"], started["is_confirmed"] = (
            detections["class_id"][new],
            detections["score"][new] >= confirm_score,
        )
        started["box"], started["descriptor"], started["variance"] = (
            detections["box"][new],
            descriptors[new],
            _INITIAL_VARIANCE,
        )
        matches[new] = len(self.tracks) + np.arange(len(new))
        self.tracks = np.concatenate([self.tracks, started]) if len(new) else self.tracks

        indices = matches[is_used := matches >= 0]
        needs_correction = self._fuse_detections(indices, detections[is_used], descriptors[is_used])
        self._update_filters(indices, needs_correction, frame, filters)
        return len(new)

    def finish_frame(self, filters: FilterBank, thresholds: Thresholds) -> None:
        """Decide what is visible, drop what has expired, and steer the filters that are not on their tracks."""
        tracks = self.tracks
        is_late = tracks["undetected_duration"] > _MAX_UNDETECTED_DURATION
        is_missing = tracks["miss_count"] >= np.where(is_late, _MAX_MISS_COUNT, _MAX_DENSE_MISS_COUNT)
        is_inside = ((tracks["box"][:, :2] >= 0) & (tracks["box"][:, :2] <= self.frame_size)).all(1)
        is_recent = (tracks["unfollowed_duration"] <= _MAX_UNFOLLOWED_DURATION) & is_inside & ~is_missing
        tracks["is_visible"] = tracks["is_confirmed"] & (is_recent | (tracks["detection_index"] >= 0))

        is_expired = ~tracks["is_visible"] & (tracks["undetected_duration"] > thresholds.timeout)
        is_expired |= ~tracks["is_confirmed"] & (tracks["miss_count"] > _MAX_UNCONFIRMED_MISS_COUNT)
        is_stale = is_missing & (tracks["undetected_duration"] > _FILTER_TIMEOUT)
        for index in np.flatnonzero((tracks["filter_id"] != NO_FILTER) & (is_expired | is_stale)):
            filters.remove(int(tracks["filter_id"][index]))
            tracks["filter_id"][index] = NO_FILTER
        if is_expired.any():
            self.tracks = tracks = tracks[~is_expired]
        if len(indices := np.flatnonzero((tracks["filter_id"] != NO_FILTER) & ~tracks["is_followed"])):
            boxes = remove_margins(tracks["box"][indices], tracks["filter_margins"][indices])
            filters.move_targets(tracks["filter_id"][indices], boxes)

    def _find_drifted_filters(self, indices: Array, boxes: Array, is_visible: Array) -> Array:
        """Which filters of the tracks `indices`, now in `boxes`, have drifted onto another's object."""
        class_ids, has_drifted = self.tracks["class_id"][indices], np.zeros(len(indices), bool)
        expected = self.tracks["detected_box"][indices]
        agreements = compute_center_iou(boxes, expected)
        first, second = find_neighbors(boxes, class_ids, boxes, class_ids)
        limits = np.maximum(compute_center_iou(expected[first], expected[second]), _CONFLICT_IOU)
        is_conflict = (compute_center_iou(boxes[first], boxes[second]) > limits) & is_visible[second]
        has_drifted[first[is_conflict & (agreements[first] < agreements[second])]] = True
        return has_drifted

    def _fuse_detections(self, indices: Array, detections: Array, descriptors: Array) -> Array:
        """Blend each detection into its track, as a Kalman filter does. Return which tracks' filters are elsewhere."""
        tracks = self.tracks
        boxes, variances = tracks["box"][indices], tracks["variance"][indices]
        is_near = compute_center_iou(boxes, detections["box"]) > _MIN_FUSED_IOU
        gains = np.where(is_near, variances / (variances + 1), 1)
        steps = gains[:, None] * (detections["box"] - boxes)
        durations = np.maximum(tracks["undetected_duration"][indices, None], 1)
        was_nearby = compute_center_iou(boxes, detections["box"])[:, None] > 0
        rates = 1 - (1 - _VELOCITY_RATE) ** durations
        tracks["velocity"][indices] = (tracks["velocity"][indices] + rates * steps[:, :2] / durations) * was_nearby
        tracks["box"][indices] = tracks["detected_box"][indices] = boxes = boxes + steps
        tracks["detected_velocity"][indices], tracks["variance"][indices] = tracks["velocity"][indices], gains

        is_overlapping = _find_overlapping(tracks["box"], tracks["class_id"], tracks["is_visible"])[indices, None]
        rates = (_DESCRIPTOR_RATE * durations).clip(max=_MAX_DESCRIPTOR_RATE) * np.where(
            is_overlapping, _OVERLAPPING_GAIN, 1
        )
        descriptors = tracks["descriptor"][indices] * (1 - rates) + descriptors * rates
        tracks["descriptor"][indices] = descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)
        tracks["score"][indices], tracks["detection_index"][indices] = detections["score"], detections["index"]
        tracks["confidence"][indices] = np.maximum(tracks["confidence"][indices], detections["score"].clip(0, 1))
        was_extrapolated = ~tracks["is_followed"][indices]
        tracks["is_followed"][indices] = True
        for name in ("miss_count", "undetected_duration", "unfollowed_duration"):
            tracks[name][indices] = 0
        return was_extrapolated | (compute_center_iou(boxes, tracks["filter_box"][indices]) < _MIN_FILTER_IOU)

    def _update_filters(self, indices: Array, needs_correction: Array, frame: Frame, filters: FilterBank) -> None:
        """Start or correct the filters of the detected tracks `indices`, or else only record how far they are off."""
        tracks, has_filter = self.tracks, self.tracks["filter_id"][indices] != NO_FILTER
        is_usable = is_trackable(tracks["box"][indices], self.frame_size)
        corrected = indices[has_filter & needs_correction & is_usable]
        started = indices[~has_filter & is_usable][: MAX_TARGETS - len(filters.ids)]
        if len(corrected):
            filters.correct_targets(tracks["filter_id"][corrected], frame, convert_to_xywh(tracks["box"][corrected]))
        if len(started):
            tracks["filter_id"][started] = filters.add_targets(
                frame, convert_to_xywh(tracks["box"][started]), self.camera
            )
        placed = np.concatenate([corrected, indices[~has_filter]])
        tracks["filter_box"][placed] = tracks["box"][placed]
        tracks["filter_margins"][indices] = compute_margins(tracks["filter_box"][indices], tracks["box"][indices])
