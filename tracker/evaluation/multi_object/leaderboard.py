"""The scores of a multi-object evaluation, as tables and as entries of `summary.json`."""

import math
from dataclasses import dataclass
from pathlib import Path

from tracker.evaluation.hashing import hash_file, hash_values
from tracker.evaluation.intervals import Estimate
from tracker.evaluation.multi_object.running import PROTOCOL_NAME
from tracker.evaluation.multi_object.scoring import LABELS, MotScores, Scores
from tracker.evaluation.multi_object.sequences import MotSequence
from tracker.evaluation.store.summary import Entry
from tracker.evaluation.tables import Cell, Table


@dataclass(frozen=True)
class MotLeaderboard:
    root: Path
    sequences: list[MotSequence]
    trackers: dict[str, MotScores]

    def rank_trackers(self) -> dict[str, MotScores]:
        """Those with any score, best first. Partial scores come last, and their names say so."""
        scored = [(name, scores) for name, scores in self.trackers.items() if scores.combined]
        scored.sort(key=lambda pair: (bool(pair[1].results.errors), -pair[1].combined["hota"]))
        return {name + " (partial)" * bool(scores.results.errors): scores for name, scores in scored}

    def list_errors(self) -> list[str]:
        return [
            f"{sequence_name} ({name}): {reason}"
            for name, scores in self.trackers.items()
            for sequence_name, reason in scores.results.errors.items()
        ]

    def list_notes(self) -> list[str]:
        count = sum(sequence.truth_path is None for sequence in self.sequences)
        return [f"{count} sequences have no ground truth, so only the benchmark's server scores them"] * bool(count)

    def create_tables(self) -> list[Table]:
        ranking = self.rank_trackers()
        totals: list[list[Cell]] = [
            [name, Estimate(scores.mean_hota), *_list_cells(scores.combined), scores.fps]
            for name, scores in ranking.items()
        ]
        rows: list[list[Cell]] = [
            [f"{sequence.name}, {name}", *_list_cells(scores.sequences[sequence.name])]
            for sequence in self.sequences
            for name, scores in ranking.items()
            if sequence.name in scores.sequences
        ]
        return [
            Table("mot-sequences", "By sequence", ["Sequence", *LABELS.values()], rows),
            Table("mot-scores", "MOTChallenge", ["Tracker", "Mean HOTA", *LABELS.values(), "fps"], totals),
        ]

    def create_entries(self) -> dict[str, Entry]:
        labels = [
            (sequence.name, sequence.truth_path and hash_file(sequence.truth_path)) for sequence in self.sequences
        ]
        benchmark = {"name": self.root.name, "root": str(self.root), "sequences": len(self.sequences)}
        entries = {}
        for name, scores in self.trackers.items():
            results, values = scores.results, scores.combined | {"mean_hota": scores.mean_hota}
            if results.errors:
                values = {**dict.fromkeys(values, math.nan), "partial": values}  # type: ignore[dict-item]
            block = {**values, "complete": not results.errors, "failed": results.errors, "sequences": scores.sequences}
            key = hash_values(results.source_id, str(self.root), labels, PROTOCOL_NAME)
            entries[name] = {"auc": None, "fps": scores.fps, "key": key, **results.details, "benchmark": benchmark}
            entries[name]["protocols"] = {PROTOCOL_NAME: block}
        return entries


def _list_cells(scores: Scores) -> list[Cell]:
    return [value if name == "id_switches" else Estimate(value) for name, value in scores.items()]
