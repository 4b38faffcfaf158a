"""The protocol of VOTS, the VOT challenge since 2023: several objects, which may be reported absent."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import create_vot_layout
from tracker.evaluation.metrics import compute_finite_mean, has_area
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.protocols.vot import compute_overlaps
from tracker.evaluation.runs import ONE_PASS, Trajectory
from tracker.result import Array

_THRESHOLDS = np.linspace(0, 1, 100)
# An object counts toward the absence-detection quality if it is absent in more frames than this.
_MIN_ABSENT_FRAMES = 10
_LABELS = {
    "quality": "Quality",
    "accuracy": "Accuracy",
    "robustness": "Robustness",
    "not_reported_error": "NRE",
    "drift_rate_error": "DRE",
    "absence_detection_quality": "ADQ",
}


class VotsProtocol(Protocol):
    """As in vot-toolkit, the initialization frame counts as not reported, and as an overlap of 0 in the accuracy."""

    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> tuple[str, Array]:
        """Return the video's name, and the scores of `_LABELS` followed by the quality curve."""
        # A code is an unknown frame in VOTS's own files, and an absence in other layouts.
        is_known = ~sequence.truth.is_coded | (sequence.layout != "VOTS")
        is_scored = is_known & sequence.attributes.get("evaluation", True)
        repetitions = []
        for trajectory, overlaps in zip(trajectories, compute_overlaps(sequence, trajectories), strict=True):
            rows = is_scored[trajectory.frames]
            is_reported = trajectory.visible & has_area(trajectory.regions.boxes)
            is_present = sequence.visible[trajectory.frames]
            overlaps = np.where(is_reported, overlaps, ~is_present)
            repetitions.append(_score_object(overlaps[rows], is_reported[rows], is_present[rows], rows[0]))
        return sequence.video_name or sequence.name, _average_rows(repetitions)

    def aggregate_statistics(self, statistics: list[tuple[str, Array]]) -> Aggregate:
        videos = defaultdict(list)
        for video_name, values in statistics:
            videos[video_name].append(values)
        means = _average_rows([_average_rows(objects) for objects in videos.values()])
        scores, curve = np.split(means, [len(_LABELS)])
        return Aggregate(dict(zip(_LABELS, scores, strict=True)), {"quality": np.stack([_THRESHOLDS, curve])})


def _score_object(overlaps: Array, is_reported: Array, is_present: Array, has_initialization: bool) -> Array:
    is_tracked = is_present & (overlaps > 0)
    tracked_overlaps = np.append(overlaps[is_tracked], [0.0] * int(has_initialization))
    samples = [
        overlaps,
        tracked_overlaps if tracked_overlaps.size else [0.0],
        is_tracked[is_present],
        ~is_reported[is_present],
        (is_reported & ~is_tracked)[is_present],
        ~is_reported[~is_present] if (~is_present).sum() > _MIN_ABSENT_FRAMES else [],
        *(overlaps > threshold for threshold in _THRESHOLDS[:-1]),
        overlaps == 1,
    ]
    return np.array([compute_finite_mean(values) for values in samples])


def _average_rows(rows: list[Array]) -> Array:
    """An undefined score is NaN, and is left out of the mean."""
    return np.ma.masked_invalid(rows).mean(0).filled(np.nan)


VOTS = VotsProtocol("vots", "VOTS", ONE_PASS, replace(create_vot_layout("baseline"), is_multi_object=True), _LABELS)
