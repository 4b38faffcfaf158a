"""VOT's long-term F-score, which rewards a confidence that falls when the target is gone."""

import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import create_vot_layout
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.protocols.vot import compute_overlaps
from tracker.evaluation.runs import ONE_PASS, Trajectory
from tracker.result import Array

_FINITE_THRESHOLD_COUNT = 98
# For each repetition: confidences in increasing order, and the overlaps summed from each on. Then the visible count.
SequenceStatistics = tuple[list[tuple[Array, Array]], int]


class LongTermProtocol(Protocol):
    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> SequenceStatistics:
        runs = []
        for trajectory, overlaps in zip(trajectories, compute_overlaps(sequence, trajectories), strict=True):
            confidence = np.nan_to_num(trajectory.confidences)
            order = confidence.argsort()
            runs.append((confidence[order], np.append(overlaps[order][::-1].cumsum()[::-1], 0)))
        return runs, int((~sequence.truth.is_coded).sum())

    def aggregate_statistics(self, statistics: list[SequenceStatistics]) -> Aggregate:
        thresholds = _select_thresholds(
            np.concatenate([confidence for runs, _ in statistics for confidence, _ in runs])
        )
        curves = [
            np.mean([_compute_curve(*run, visible_count, thresholds) for run in runs], 0)
            for runs, visible_count in statistics
        ]
        recall, precision = curve = np.mean(curves, 0)
        f_scores = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
        best = f_scores.argmax()
        scores = {"f_score": f_scores[best], "precision": precision[best], "recall": recall[best]}
        # The first point is that of an empty set, whose precision of 1 is only a convention.
        return Aggregate(scores, {"precision-recall": curve[:, 1:]})


def _select_thresholds(confidences: Array) -> Array:
    """Return decreasing thresholds, evenly spaced in rank."""
    descending = np.sort(confidences)[::-1]
    if len(descending) > _FINITE_THRESHOLD_COUNT:
        margin = len(descending) // _FINITE_THRESHOLD_COUNT
        descending = descending[
            np.linspace(margin, len(descending) - margin, _FINITE_THRESHOLD_COUNT).round().astype(int)
        ]
    return np.concatenate([[np.inf], descending, [-np.inf]])


def _compute_curve(confidence: Array, sums: Array, visible_count: int, thresholds: Array) -> Array:
    """Return recall and precision (2, K)."""
    first = confidence.searchsorted(thresholds)
    counts = len(confidence) - first
    return np.stack([sums[first] / visible_count, np.where(counts > 0, sums[first] / np.maximum(counts, 1), 1)])


LONGTERM = LongTermProtocol(
    "longterm",
    "VOT long-term",
    ONE_PASS,
    create_vot_layout("longterm"),
    {"f_score": "F-score", "precision": "Precision", "recall": "Recall"},
)
