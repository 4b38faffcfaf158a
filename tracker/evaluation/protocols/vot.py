"""VOT's short-term protocols, with the arithmetic of vot-toolkit 0.7.4."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import create_vot_layout
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.rasters import compute_pixel_iou, rasterize_region
from tracker.evaluation.runs import ONE_PASS, RunPlan, Start, Trajectory, get_first_frame_starts
from tracker.formats.regions import FAILED, STARTED
from tracker.result import Array

# A run from an anchor fails after this many frames in a row with no more than this overlap.
GRACE_FRAMES, _FAILURE_OVERLAP = 10, 0.1
_SENSITIVITY = 30


@dataclass(frozen=True)
class SequenceStatistics:
    """`accuracy` is weighted by `weight`, and `robustness` by `frame_count`.

    `expected` (2, K) has, for each run length, the sum of the runs' average overlaps and their number.
    """

    accuracy: float
    weight: float
    robustness: float
    frame_count: int
    expected: Array
    max_length: int


def compute_overlaps(sequence: Sequence, trajectories: list[Trajectory]) -> list[Array]:
    """Return each trajectory's pixel overlaps (N,). Each true region is rasterized once."""
    overlaps, size, ignored = (
        [np.zeros(len(trajectory.regions)) for trajectory in trajectories],
        sequence.frame_size,
        sequence.ignored_regions,
    )
    for frame in range(len(sequence)):
        truth = rasterize_region(sequence.truth, frame, size)
        ignored_raster = rasterize_region(ignored, frame, size) if ignored and frame < len(ignored) else None
        for trajectory, values in zip(trajectories, overlaps, strict=True):
            row = trajectory.start.frame - frame if trajectory.start.is_backward else frame - trajectory.start.frame
            if 0 <= row < len(values):
                values[row] = compute_pixel_iou(rasterize_region(trajectory.regions, row, size), truth, ignored_raster)
    return overlaps


def find_first_failure(overlaps: Array, visible: Array) -> int:
    """Return the row where the first sustained loss begins, or the number of rows if there is none."""
    losses = np.concatenate([[0], np.cumsum((overlaps <= _FAILURE_OVERLAP) & visible)])
    return int(
        next(iter(np.flatnonzero(losses[GRACE_FRAMES:] - losses[:-GRACE_FRAMES] == GRACE_FRAMES)), len(overlaps))
    )


def _compute_accuracy(sequence: Sequence, trajectory: Trajectory, overlaps: Array, burn_in: int) -> float:
    is_scored = (~trajectory.regions.is_coded | (trajectory.regions.codes == STARTED)) & ~sequence.truth.is_coded[
        trajectory.frames
    ]
    for start in np.flatnonzero(trajectory.regions.codes == STARTED):
        is_scored[start : start + burn_in] = False
    return float(overlaps[is_scored].mean()) if is_scored.any() else 0.0


def _compute_expected_overlap(overlaps: Array, failed: bool, points: int, lag: int) -> Array:
    """Return one run's term (2, points) of `expected`. Past a failed run's end, the divisor is `lag` smaller."""
    lengths = np.arange(points)
    within = lengths < len(overlaps)
    sums = np.concatenate([[0], np.cumsum(overlaps[1:])])[np.minimum(lengths, len(overlaps) - 1)]
    counts = (within | failed) & (lengths > 0)
    return np.stack([counts * sums / np.maximum(np.where(within, lengths, lengths - lag), 1), counts])


def _sum_statistics(statistics: list[SequenceStatistics]) -> tuple[float, float, Array]:
    """Return accuracy, robustness and the expected overlap curve."""
    weight = sum(item.weight for item in statistics)
    accuracy = sum(item.accuracy * item.weight for item in statistics) / weight if weight else 0.0
    robustness = np.average([item.robustness for item in statistics], weights=[item.frame_count for item in statistics])
    sums, counts = np.sum([item.expected for item in statistics], 0)
    return accuracy, float(robustness), sums / np.maximum(counts, 1)


@dataclass(frozen=True)
class ResetProtocol(Protocol):
    low: int
    high: int
    burn_in: int

    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> SequenceStatistics:
        accuracies, failures, expected, max_length = [], [], np.zeros((2, self.high + 1)), 0
        for trajectory, overlaps in zip(trajectories, compute_overlaps(sequence, trajectories), strict=True):
            starts, ends = (np.flatnonzero(trajectory.regions.codes == code).tolist() for code in (STARTED, FAILED))
            accuracies.append(_compute_accuracy(sequence, trajectory, overlaps, self.burn_in))
            failures.append(len(ends))
            for start, end in zip(starts, [*ends, len(overlaps)], strict=False):
                expected += _compute_expected_overlap(overlaps[start:end], end < len(overlaps), self.high + 1, 0)
                max_length = max(max_length, end - start)
        return SequenceStatistics(
            fmean(accuracies), len(sequence), fmean(failures), len(sequence), expected, max_length
        )

    def aggregate_statistics(self, statistics: list[SequenceStatistics]) -> Aggregate:
        accuracy, robustness, curve = _sum_statistics(statistics)
        # The toolkit's curve ends with the longest run.
        max_length = max(item.max_length for item in statistics)
        curve[max_length:] = np.nan
        eao = curve[self.low : max_length].mean() if max_length > self.low else np.nan
        reliability = np.exp(-_SENSITIVITY * robustness / fmean(item.frame_count for item in statistics))
        scores = {"eao": eao, "accuracy": accuracy, "robustness": robustness}
        curves = {
            "expected-overlap": _create_length_curve(curve),
            "accuracy-reliability": np.array([[reliability], [accuracy]]),
        }
        return Aggregate(scores | {"failures": sum(item.robustness for item in statistics)}, curves)


@dataclass(frozen=True)
class AnchorProtocol(Protocol):
    low: int
    high: int

    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> SequenceStatistics:
        total, tracked, expected = 0.0, 0, np.zeros((2, self.high))
        for trajectory, overlaps in zip(trajectories, compute_overlaps(sequence, trajectories), strict=True):
            tracked_count = find_first_failure(overlaps, sequence.visible[trajectory.frames])
            overlaps[tracked_count:] = 0
            total, tracked = total + overlaps.sum(), tracked + tracked_count
            expected += _compute_expected_overlap(overlaps, tracked_count < len(overlaps), self.high, 1)
        lengths = [len(trajectory.regions) for trajectory in trajectories]
        return SequenceStatistics(
            total / max(tracked, 1), tracked, tracked / sum(lengths), len(sequence), expected, max(lengths)
        )

    def aggregate_statistics(self, statistics: list[SequenceStatistics]) -> Aggregate:
        accuracy, robustness, curve = _sum_statistics(statistics)
        scores = {"eao": curve[self.low :].mean(), "accuracy": accuracy, "robustness": robustness}
        curves = {
            "expected-overlap": _create_length_curve(curve),
            "accuracy-robustness": np.array([[robustness], [accuracy]]),
        }
        return Aggregate(scores, curves)


@dataclass(frozen=True)
class UnsupervisedProtocol(Protocol):
    burn_in: int

    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> tuple[float, int]:
        pairs = zip(trajectories, compute_overlaps(sequence, trajectories), strict=True)
        return fmean(
            _compute_accuracy(sequence, trajectory, overlaps, self.burn_in) for trajectory, overlaps in pairs
        ), len(sequence)

    def aggregate_statistics(self, statistics: list[tuple[float, int]]) -> Aggregate:
        accuracies, frames = zip(*statistics, strict=True)
        return Aggregate({"accuracy": float(np.average(accuracies, weights=frames))})


def _create_length_curve(curve: Array) -> Array:
    return np.stack([np.arange(len(curve)), curve])[:, 1:]


def get_anchor_starts(sequence: Sequence) -> list[Start]:
    frames = [] if sequence.anchors is None else np.flatnonzero(np.nan_to_num(sequence.anchors)).tolist()
    if sequence.anchors is None or not frames:
        raise ValueError(f"the anchor protocol needs an anchor.value file with anchors, and {sequence.name} has none")
    if absent := [frame for frame in frames if not sequence.visible[frame]]:
        raise ValueError(f"{sequence.name} has an anchor but no target on frame {absent[0] + 1}")
    return [Start(f"{frame:08}", frame, sequence.truth.boxes[frame], sequence.anchors[frame] < 0) for frame in frames]


def create_reset_protocol(low: int, high: int, burn_in: int) -> ResetProtocol:
    labels = {"eao": "EAO", "accuracy": "Accuracy", "robustness": "Failure rate", "failures": "Failures"}
    title, plan = f"VOT reset, EAO over {low} to {high} frames", RunPlan("reset", get_first_frame_starts, resets=True)
    return ResetProtocol("reset", title, plan, create_vot_layout("baseline"), labels, low, high, burn_in)


def create_anchor_protocol(low: int, high: int) -> AnchorProtocol:
    labels = {"eao": "EAO", "accuracy": "Accuracy", "robustness": "Robustness"}
    title = f"VOT anchors, EAO over {low} to {high} frames"
    return AnchorProtocol(
        "anchor", title, RunPlan("anchor", get_anchor_starts), create_vot_layout("baseline"), labels, low, high
    )


def create_unsupervised_protocol(burn_in: int) -> UnsupervisedProtocol:
    title, labels = f"VOT unsupervised, burn-in {burn_in}", {"accuracy": "Mean overlap"}
    return UnsupervisedProtocol("unsupervised", title, ONE_PASS, create_vot_layout("unsupervised"), labels, burn_in)
