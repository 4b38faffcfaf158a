"""Comparing boxes frame by frame, and OTB's curves."""

from dataclasses import dataclass

import numpy as np

from tracker.boxes import compute_iou
from tracker.result import Array

IOU_THRESHOLDS, DISTANCE_THRESHOLDS = np.linspace(0, 1, 21), np.arange(51)
NORMALIZED_DISTANCE_THRESHOLDS = np.linspace(0, 0.5, 51)
# Both kinds of precision are reported at this threshold's index: 20 pixels, or 0.2 of the box.
REPORTED_INDEX = 20
# A box with a lower IoU is off the target.
OFF_TARGET_IOU = 0.1


@dataclass(frozen=True)
class BoxMetrics:
    """The fraction of frames that pass each threshold, and two scores over the annotated frames.

    `on_target_iou` is the mean IoU of the frames that are not off the target, and NaN if there is none.
    """

    success_curve: Array
    precision_curve: Array
    normalized_precision_curve: Array
    off_target_fraction: float
    on_target_iou: float

    @property
    def auc(self) -> float:
        return float(self.success_curve.mean())

    @property
    def precision(self) -> float:
        return float(self.precision_curve[REPORTED_INDEX])


def has_area(boxes: Array) -> Array:
    """Return which rows (N,) of `boxes` (N, 4) are finite, with a positive size."""
    return np.asarray(np.isfinite(boxes).all(1) & (boxes[:, 2:] > 0).all(1))


def compute_finite_mean(values: Array | list[float]) -> float:
    """Average the `values` that are not NaN. The result is NaN if there is none."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    return float(finite.mean()) if finite.size else np.nan


def compute_metrics(boxes: Array, truth: Array) -> BoxMetrics:
    """Score `boxes` (N, 4) against `truth` (N, 4). In the curves, a frame where either has no box is a miss."""
    is_annotated = has_area(truth)
    truth = np.where(is_annotated[:, None], truth, np.nan)
    center_errors = boxes[:, :2] - truth[:, :2] + (boxes[:, 2:] - truth[:, 2:]) / 2
    ious = compute_iou(boxes, truth)
    return BoxMetrics(
        (ious[:, None] > IOU_THRESHOLDS).mean(0),
        (np.linalg.norm(center_errors, axis=1)[:, None] <= DISTANCE_THRESHOLDS).mean(0),
        (np.linalg.norm(center_errors / truth[:, 2:], axis=1)[:, None] <= NORMALIZED_DISTANCE_THRESHOLDS).mean(0),
        compute_finite_mean(ious[is_annotated] < OFF_TARGET_IOU),
        compute_finite_mean(ious[ious >= OFF_TARGET_IOU]),
    )
