"""The protocols on worked cases. tests/integrations compares them with the real toolkits."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import write_sequence
from tracker import Result
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.protocols.otb import get_spatial_starts, get_temporal_starts
from tracker.evaluation.running.batches import MultiTrackerBatch
from tracker.evaluation.running.specs import PresetSpec

BLANK = np.zeros((60, 120, 3), np.uint8)


class StaticTracker:
    """Repeats each target's first box."""

    def __init__(self):
        self.boxes = {}

    def add(self, frame, box, camera):
        self.boxes[key := object()] = tuple(box)
        return key

    def remove(self, key):
        del self.boxes[key]

    def update(self, frame):
        return {key: Result(box, 1.0, True) for key, box in self.boxes.items()}


@pytest.fixture
def static_tracker(monkeypatch):
    monkeypatch.setattr(PresetSpec, "create_batch", lambda _: MultiTrackerBatch(StaticTracker()))


@pytest.fixture
def sliding_sequence(tmp_path, static_tracker):
    truth = [(10 + 2 * index, 20, 20, 20) for index in range(30)]
    write_sequence(tmp_path / "slide", [BLANK] * 30, truth, "color", "groundtruth.txt")
    np.savetxt(tmp_path / "slide/anchor.value", [{0: 1, 10: 1, 29: -1}.get(index, 0) for index in range(30)])


def write_boxes(directory, name, rows):
    directory.mkdir(exist_ok=True)
    np.savetxt(directory / f"{name}.txt", rows)


def test_reference_anchors_and_one_pass(sliding_sequence, evaluate):
    anchor, unsupervised = evaluate("slide --eao 5-20")["default"]["protocols"].values()
    scores = anchor["accuracy"], anchor["robustness"], anchor["eao"], unsupervised["accuracy"]
    assert scores == pytest.approx((0.3691996, 0.3375, 0.3129736, 0.1163941), abs=1e-7)


def test_reference_reset(sliding_sequence, evaluate):
    reset = evaluate("slide --protocol reset --eao 2-8 --burn-in 2")["default"]["protocols"]["reset"]
    assert (reset["accuracy"], reset["eao"], reset["failures"]) == pytest.approx((0.3196558, 0.5667008, 2), abs=1e-7)
    rows = Path("results/default/baseline/slide/slide_001.txt").read_text().splitlines()
    assert "".join(row if len(row) == 1 else "." for row in rows) == "1.........200001.........20000"


def test_an_eao_beyond_every_run_is_null(sliding_sequence, evaluate):
    assert evaluate("slide --protocol reset")["default"]["protocols"]["reset"]["eao"] is None


def test_tre_starts(tmp_path):
    write_boxes(tmp_path, "Free", [[5, 5, 9, 9]] * 209)
    write_boxes(tmp_path, "Jogging-2", [[5, 5, 9, 9]] * 200 + [[0, 5, 9, 9]] * 107)
    free, jogging = (
        [s.frame for s in get_temporal_starts(one)]
        for one in open_benchmark(tmp_path, allow_labels_only=True).sequences
    )
    assert free == [*range(0, 190, 10), 189]
    # Images 40 to 63 hide the target, and a box that begins at 0 is outside a frame that begins at 1.
    assert (len(jogging), jogging[4:6], jogging[-1]) == (20, [37, 70], 199)


def test_tre_pools_a_targets_runs_by_frame(sliding_sequence, evaluate):
    ahead = np.concatenate([np.arange(30 - start) for start in range(11)])
    tre = evaluate("slide --protocol tre")["default"]["protocols"]["tre"]
    assert tre["precision"] == pytest.approx((2 * ahead <= 20).mean())


def test_sre(tmp_path, static_tracker, evaluate):
    write_sequence(tmp_path / "still", [BLANK] * 2, [[11, 2, 30, 25]] * 2)
    starts = get_spatial_starts(open_benchmark(tmp_path / "still").sequences[0])
    assert {start.key: start.box.tolist() for start in starts} == {
        "left": [8, 2, 30, 25],
        "right": [14, 2, 30, 25],
        "up": [11, 1, 30, 25],
        "down": [11, 5, 30, 25],
        "top-left": [8, 1, 33, 27],
        "top-right": [11, 1, 33, 27],
        "bottom-left": [8, 2, 33, 28],
        "bottom-right": [11, 2, 33, 28],
        "scale-0.8": [14, 5, 24, 20],
        "scale-0.9": [13, 3, 27, 23],
        "scale-1.1": [10, 1, 33, 28],
        "scale-1.2": [8, 1, 36, 30],
    }
    # The thresholds that each run's second frame passes, with the last four runs' zoom taken out.
    passed = [17, 17, 19, 16, 17, 17, 17, 17, 20, 19, 19, 18]
    sre = evaluate("still --protocol sre")["default"]["protocols"]["sre"]
    assert sre["auc"] == pytest.approx((sum(passed) + 12 * 20) / (24 * 21))


def test_absent_frames_are_left_out_and_tags_choose_frames(tmp_path, static_tracker, evaluate):
    write_sequence(
        tmp_path / "a", [BLANK] * 4, [[5, 5, 9, 9]] * 2 + [[np.nan] * 4, [70, 5, 9, 9]], ".", "groundtruth.txt"
    )
    (tmp_path / "a/far.tag").write_text("0\n0\n1\n1")
    (tmp_path / "a/never.tag").write_text("0")
    entry = evaluate("a")["default"]
    assert entry["precision"] == pytest.approx(2 / 3)
    assert {name: scores["precision"] for name, scores in entry["attributes"].items()} == {"far": 0}


@pytest.mark.parametrize(
    ("target", "frames", "file", "rows", "message"),
    [
        ("Jogging-1", 307, "jogging_1", 307, "Wrote"),
        ("Human4-2", 667, "Human4", 667, "Wrote"),
        ("Bolt", 350, "Bolt_theirs", 350, "Wrote"),
        ("Tiger1", 354, "Tiger1", 349, "Wrote"),
        ("Tiger1", 354, "Tiger1", 354, "scored from frame 1"),
        ("ClifBar", 472, "ClifBar", 329, "first 329 of its 472"),
        ("ClifBar", 472, "ClifBar", 471, "471 rows, but this run of ClifBar has 472"),
        ("monkey-17", 9, "monkey-17", 12, "first 9 of its 12"),
        ("Bolt", 350, "Bolt", 351, "351 rows"),
        ("car1_1", 9, "car11", 9, "has no results"),
    ],
)
def test_stored_results_as_other_toolkits_write_them(target, frames, file, rows, message, run, tmp_path):
    write_boxes(tmp_path / "truth", target, [[5, 5, 9, 9]] * frames)
    write_boxes(tmp_path / "theirs", file, [[5, 5, 9, 9]] * rows)
    status, out, error = run("eval truth --results theirs --no-report")
    assert message in (error if status else out)
    assert ("0.952" in out) == (status == 0)


def test_results_of_another_protocol_are_refused(sliding_sequence, run, evaluate):
    evaluate("slide --protocol reset")
    Path("results/default/baseline/slide/slide_001.txt").replace("results/default/slide.txt")
    assert "has restarts" in run("eval slide --results results/default --protocol ope --no-report")[2]
