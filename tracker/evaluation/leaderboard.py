"""The scores of an evaluation, and the tables that the terminal, the report and the exports share."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tracker.evaluation.datasets.catalog import describe_attribute
from tracker.evaluation.datasets.sequence import Benchmark
from tracker.evaluation.intervals import Estimate
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.protocols.otb import OPE
from tracker.evaluation.scoring import ProtocolScores, Scores, compare_scores
from tracker.evaluation.tables import Cell, Table
from tracker.evaluation.tracker_results import TrackerResults

_MISSING = Estimate(np.nan)


@dataclass(frozen=True)
class Leaderboard:
    benchmark: Benchmark
    protocols: list[Protocol]
    trackers: list[TrackerResults]

    def rank_trackers(self, protocol: Protocol) -> dict[str, ProtocolScores]:
        """Return the trackers with any score under `protocol`, best first. Those with partial scores come last."""

        def get_rank(pair: tuple[str, ProtocolScores]) -> tuple[bool, float]:
            return bool(pair[1].errors), -pair[1].get_estimate(protocol.primary_score).value

        pairs = [(tracker.name, tracker.scores.get(protocol.name)) for tracker in self.trackers]
        return dict(sorted(((name, scores) for name, scores in pairs if scores and scores.samples), key=get_rank))

    def list_errors(self) -> list[str]:
        """Return each failed sequence's reason with the trackers that it affects. A traceback is shown once."""
        tracker_names: dict[tuple[str, str], dict[str, None]] = {}
        for tracker in self.trackers:
            for scores in tracker.scores.values():
                for error in scores.errors.items():
                    tracker_names.setdefault(error, {})[tracker.name] = None
        messages, tracebacks = [], set()
        for (sequence_name, reason), names in tracker_names.items():
            summary, _, traceback = reason.partition("\n")
            if traceback and traceback in tracebacks:
                reason = f"{summary}, with the same traceback"
            tracebacks.add(traceback)
            is_common = sequence_name in self.benchmark.errors
            messages.append(f"{sequence_name}{'' if is_common else f' ({", ".join(names)})'}: {reason}")
        return messages

    def list_notes(self) -> list[str]:
        notes, start_count = [], max(tracker.details["starts"] for tracker in self.trackers)
        for tracker in self.trackers:
            notes += [f"{tracker.name}: {note}" for scores in tracker.scores.values() for note in scores.notes]
            if absent := [protocol.name for protocol in self.protocols if protocol.name not in tracker.scores]:
                notes.append(f"{tracker.name} has no files for {' or '.join(absent)}")
            if tracker.details["starts"] < start_count:
                notes.append(f"{tracker.name} has only the true start, so its differences use that start alone")
        if withheld_count := sum(sequence.is_withheld for sequence in self.benchmark.sequences):
            notes.append(
                f"{withheld_count} sequences have only a first box, so only the benchmark's server scores them"
            )
        return list(dict.fromkeys(notes))

    def create_score_table(self, protocol: Protocol) -> Table:
        rows: list[list[Cell]] = []
        for name, scores in self.rank_trackers(protocol).items():
            speed = [scores.get_fps() or np.nan] * (protocol is OPE)
            rows.append([scores.format_label(name), *map(scores.get_estimate, protocol.labels), *speed])
        columns = ["Tracker", *protocol.labels.values(), *["fps"] * (protocol is OPE)]
        return Table(f"{protocol.name}-scores", protocol.title, columns, rows)

    def create_difference_table(self, protocol: Protocol) -> Table:
        rows: list[list[Cell]] = []
        has_auc = "auc" in protocol.labels
        for (first_name, first), (second_name, second) in combinations(self.rank_trackers(protocol).items(), 2):
            if difference := compare_scores(first, second):
                across = [difference.across_sequences or _MISSING] * has_auc
                rows.append([first.format_label(f"{first_name} - {second_name}"), *difference.scores.values(), *across])
        columns = ["Difference", *protocol.labels.values(), *["AUC across sequences"] * has_auc]
        return Table(f"{protocol.name}-differences", "Differences", columns, rows, is_signed=True)

    def create_subset_table(self, protocol: Protocol) -> Table:
        ranking, score = self.rank_trackers(protocol), protocol.primary_score
        rows: list[list[Cell]] = [
            [name, *(_get_cell(scores.subsets, name, score) for scores in ranking.values())]
            for name in self.benchmark.subsets
            if ranking
        ]
        return Table(f"{protocol.name}-subsets", f"{protocol.labels[score]} by subset", ["Subset", *ranking], rows)

    def create_attribute_table(self, protocol: Protocol) -> Table:
        ranking = self.rank_trackers(protocol)
        rows: list[list[Cell]] = []
        for name in sorted({name for scores in ranking.values() for name in scores.attributes}):
            count = max(
                scores.attributes[name]["sequences"] for scores in ranking.values() if name in scores.attributes
            )
            cells = (_get_cell(scores.attributes, name, "auc") for scores in ranking.values())
            rows.append([describe_attribute(name), count, *cells])
        columns = ["Attribute", "Sequences", *(scores.format_label(name) for name, scores in ranking.items())]
        return Table(f"{protocol.name}-attributes", "AUC by attribute", columns, rows)

    def create_sequence_table(self, protocol: Protocol, score_names: list[str]) -> Table:
        ranking = self.rank_trackers(protocol)
        frame_counts = {sequence.name: len(sequence) - sequence.first_frame for sequence in self.benchmark.sequences}
        rows: list[list[Cell]] = []
        for name in [*frame_counts, *self.benchmark.errors] if ranking else []:
            cells = (_get_cell(scores.sequences, name, score) for score in score_names for scores in ranking.values())
            rows.append([name, frame_counts.get(name, np.nan), *cells])
        columns = [f"{protocol.labels[score]}, {name}" for score in score_names for name in ranking]
        return Table(f"{protocol.name}-sequences", "By sequence", ["Sequence", "Frames", *columns], rows)


def _get_cell(groups: dict[str, Scores], name: str, score: str) -> Estimate:
    return Estimate(groups[name][score]) if name in groups else _MISSING
