"""HOTA, MOTA and IDF1 by TrackEval, with MOTChallenge's treatment of distractors."""

import io
import math
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tracker.evaluation.multi_object.running import TIME_DIRECTORY, ResultDirectory
from tracker.evaluation.multi_object.sequences import MotSequence
from tracker.formats.detections.mot import read_mot_rows
from tracker.formats.text import read_values
from tracker.result import Array

LABELS = {
    **{"hota": "HOTA", "detection_accuracy": "DetA", "association_accuracy": "AssA", "mota": "MOTA", "idf1": "IDF1"},
    **{"id_switches": "Id switches", "ids_per_object": "Ids per object"},
}
# Ground truth since MOT16 has this many columns, of which the eighth is a class.
_CLASSIFIED_COLUMN_COUNT = 9

Scores = dict[str, float]


@dataclass
class MotScores:
    """`combined` pools the sequences as MOTChallenge does, and `curve` (2, K) is its HOTA by overlap threshold."""

    results: ResultDirectory
    sequences: dict[str, Scores] = field(default_factory=dict)
    combined: Scores = field(default_factory=dict)
    curve: Array | None = None
    fps: float = math.nan

    @property
    def mean_hota(self) -> float:
        return float(np.mean([scores["hota"] for scores in self.sequences.values()] or math.nan))


def check_trackeval() -> None:
    if not find_spec("trackeval"):
        raise ValueError("scoring MOTChallenge sequences needs TrackEval: install the package with its `mot` extra")


def score_results(results: ResultDirectory, sequences: list[MotSequence]) -> MotScores:
    """A sequence that cannot be scored is added to `results.errors`."""
    from trackeval import metrics

    quiet = {"PRINT_CONFIG": False}
    evaluators = metrics.HOTA(), metrics.CLEAR(quiet), metrics.Identity(quiet), metrics.Count()
    scores, parts, frame_count, seconds = MotScores(results), {}, 0, 0.0
    for sequence in sequences:
        if sequence.name in results.errors or sequence.truth_path is None:
            continue
        try:
            data = _load_sequence(sequence, read_mot_rows(sequence.truth_path), results.path / f"{sequence.name}.txt")
        except (ValueError, OSError) as error:
            results.errors[sequence.name] = str(error)
            continue
        parts[sequence.name] = [evaluator.eval_sequence(data) for evaluator in evaluators]
        scores.sequences[sequence.name] = _extract_scores(*parts[sequence.name])
        if (path := results.path / TIME_DIRECTORY / f"{sequence.name}.value").is_file():
            frame_count, seconds = frame_count + len(sequence.frames), seconds + read_values(path, 1)[0]
    if parts:
        combined = [
            evaluator.combine_sequences({name: part[index] for name, part in parts.items()})
            for index, evaluator in enumerate(evaluators)
        ]
        scores.combined, scores.curve = (
            _extract_scores(*combined),
            np.stack([evaluators[0].array_labels, combined[0]["HOTA"]]),
        )
        scores.fps = frame_count / seconds if seconds else math.nan
    return scores


def _load_sequence(sequence: MotSequence, truth: Array, result_path: Path) -> Any:
    """TrackEval reads clean copies of both files, with small ids, since it allocates an array up to the largest."""
    from trackeval.datasets import MotChallenge2DBox
    from trackeval.utils import TrackEvalException

    if not len(truth):
        raise ValueError(f"{sequence.truth_path} holds no boxes")
    has_classes = truth.shape[1] == _CLASSIFIED_COLUMN_COUNT
    benchmark = "MOT15" if not has_classes else "MOT20" if sequence.name.upper().startswith("MOT20") else "MOT17"
    truth = truth if has_classes else np.column_stack([truth[:, :7], np.ones(len(truth))])
    with TemporaryDirectory() as name, redirect_stdout(io.StringIO()):
        (directory := Path(name, "tracker")).mkdir()
        for path, rows in (
            (Path(name, "truth.txt"), truth),
            (directory / "clip.txt", read_mot_rows(result_path)[:, :7]),
        ):
            rows[:, 1] = np.unique(rows[:, 1], return_inverse=True)[1]
            np.savetxt(path, rows, "%.10g", ",")
        layout = {"GT_FOLDER": name, "GT_LOC_FORMAT": "{gt_folder}/truth.txt", "TRACKERS_FOLDER": name}
        layout |= {"TRACKER_SUB_FOLDER": ""}
        options = {"SKIP_SPLIT_FOL": True, "TRACKERS_TO_EVAL": ["tracker"], "SEQ_INFO": {"clip": len(sequence.frames)}}
        try:
            dataset = MotChallenge2DBox({**layout, **options, "BENCHMARK": benchmark, "PRINT_CONFIG": False})
            return dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("tracker", "clip"), "pedestrian")
        except TrackEvalException as error:
            raise ValueError(f"TrackEval refuses {result_path} or {sequence.truth_path}: {error}") from None


def _extract_scores(hota: Any, clear: Any, identity: Any, count: Any) -> Scores:
    values = *(hota[name].mean() for name in ("HOTA", "DetA", "AssA")), clear["MOTA"], identity["IDF1"], clear["IDSW"]
    return dict(zip(LABELS, map(float, [*values, count["IDs"] / max(count["GT_IDs"], 1)]), strict=True))
