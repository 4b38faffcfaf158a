"""Scoring a directory of results. A tracker that has just run is scored from its files too, as a toolkit would."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tracker.evaluation.datasets.sequence import Benchmark, Sequence
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.intervals import Estimate
from tracker.evaluation.metrics import compute_finite_mean
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.protocols.otb import OPE
from tracker.evaluation.runs import Trajectory
from tracker.evaluation.store.reader import ResultReader
from tracker.result import Array

Scores = dict[str, float]
# One sequence's statistics for each start.
type _StartStatistics = list[Any]


@dataclass
class ProtocolScores:
    """One tracker under one protocol. The sequences in `errors` are left out of everything else.

    Attributes:
        samples: Each score for each start, of which the first is the true one. The curves and groups are means.
        auc_samples: Each sequence's AUC for each start.
        timings: Each sequence's number of updates, and their seconds.
        trajectories: For OPE, from the true start.
    """

    protocol: Protocol
    sequence_count: int
    errors: dict[str, str]
    samples: dict[str, Array] = field(default_factory=dict)
    auc_samples: dict[str, Array] = field(default_factory=dict)
    curves: dict[str, Array] = field(default_factory=dict)
    sequences: dict[str, Scores] = field(default_factory=dict)
    subsets: dict[str, Scores] = field(default_factory=dict)
    attributes: dict[str, Scores] = field(default_factory=dict)
    timings: dict[str, tuple[int, float]] = field(default_factory=dict)
    trajectories: dict[str, Trajectory] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def get_estimate(self, score: str) -> Estimate:
        return Estimate.from_samples(self.samples.get(score, np.array([np.nan])))

    def get_fps(self, sequence_name: str | None = None) -> float | None:
        timings = self.timings.values() if sequence_name is None else [self.timings[sequence_name]]
        total_seconds = sum(seconds for _, seconds in timings)
        return sum(update_count for update_count, _ in timings) / total_seconds if total_seconds else None

    def format_label(self, name: str) -> str:
        """Mark `name` if the scores are partial."""
        scored_count = self.sequence_count - len(self.errors)
        return f"{name} (partial: {scored_count} of {self.sequence_count})" if self.errors else name


@dataclass(frozen=True)
class Difference:
    """One tracker's scores minus another's, paired by start. `across_sequences` pairs the AUC by sequence instead."""

    scores: dict[str, Estimate]
    across_sequences: Estimate | None


def compare_scores(first: ProtocolScores, second: ProtocolScores) -> Difference | None:
    """Compare on the starts that both have. Return None unless both were scored on the same sequences."""
    if not first.sequences or first.sequences.keys() != second.sequences.keys():
        return None

    def subtract(left: Array, right: Array) -> Array:
        # Different numbers of starts share only the true one.
        return left - right if len(left) == len(right) else left[:1] - right[:1]

    scores = {
        score: Estimate.from_samples(subtract(samples, second.samples[score]))
        for score, samples in first.samples.items()
    }
    differences = [subtract(aucs, second.auc_samples[name]).mean() for name, aucs in first.auc_samples.items()]
    return Difference(scores, Estimate.from_samples(np.array(differences)) if len(differences) > 1 else None)


def score_directories(
    benchmark: Benchmark,
    protocol: Protocol,
    layout: FileLayout,
    directories: list[Path],
    errors: dict[str, str],
    *,
    read_repetitions: bool,
) -> ProtocolScores:
    """Score the files in `directories`, one for each start, except those of the sequences in `errors`."""
    scores = ProtocolScores(protocol, benchmark.sequence_count, benchmark.errors | errors)
    readers = [ResultReader(directory, read_repetitions=read_repetitions) for directory in directories]
    statistics: dict[str, _StartStatistics] = {}
    by_attribute: dict[str, list[_StartStatistics]] = defaultdict(list)
    for sequence in (sequence for sequence in benchmark.sequences if sequence.name not in scores.errors):
        try:
            starts = [reader.read_trajectories(layout, protocol.plan, sequence) for reader in readers]
            if not sequence.is_withheld:
                statistics[sequence.name] = [protocol.compute_statistics(sequence, runs) for runs in starts]
        except (ValueError, OSError) as error:
            scores.errors[sequence.name] = str(error)
            continue
        scores.timings[sequence.name] = _sum_update_times([trajectory for runs in starts for trajectory in runs])
        if protocol is OPE:
            scores.trajectories[sequence.name] = starts[0][0]
            if not sequence.is_withheld:
                _add_attribute_statistics(by_attribute, sequence, starts, statistics[sequence.name])
    scores.notes = sorted(readers[0].notes)
    if not statistics:
        return scores

    aggregates = _aggregate_starts(protocol, list(statistics.values()))
    scores.samples = {score: np.array([item.scores[score] for item in aggregates]) for score in protocol.labels}
    scores.curves = {name: np.mean([item.curves[name] for item in aggregates], 0) for name in aggregates[0].curves}
    for name, own_statistics in statistics.items():
        aggregates = _aggregate_starts(protocol, [own_statistics])
        scores.sequences[name] = _average_scores(aggregates)
        if "auc" in protocol.labels:
            scores.auc_samples[name] = np.array([item.scores["auc"] for item in aggregates])
    for name, group in by_attribute.items():
        scores.attributes[name] = _average_scores(_aggregate_starts(protocol, group)) | {"sequences": len(group)}
    for subset, names in benchmark.subsets.items():
        if statistics.keys() >= set(names):
            scores.subsets[subset] = _average_scores(_aggregate_starts(protocol, [statistics[name] for name in names]))
    return scores


def _add_attribute_statistics(
    by_attribute: dict[str, list[_StartStatistics]],
    sequence: Sequence,
    starts: list[list[Trajectory]],
    all_frames: _StartStatistics,
) -> None:
    for name, mask in sequence.attributes.items():
        statistics = all_frames if mask.all() else [OPE.compute_statistics(sequence, runs, mask) for runs in starts]
        if statistics[0]:
            by_attribute[name].append(statistics)


def _aggregate_starts(protocol: Protocol, sequences: list[_StartStatistics]) -> list[Aggregate]:
    return [protocol.aggregate_statistics(list(start)) for start in zip(*sequences, strict=True)]


def _average_scores(aggregates: list[Aggregate]) -> Scores:
    return {score: compute_finite_mean([item.scores[score] for item in aggregates]) for score in aggregates[0].scores}


def _sum_update_times(trajectories: list[Trajectory]) -> tuple[int, float]:
    seconds = np.concatenate([trajectory.seconds[1:] for trajectory in trajectories])
    seconds = seconds[np.isfinite(seconds) & (seconds > 0)]
    return len(seconds), float(seconds.sum())
