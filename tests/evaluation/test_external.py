"""`--tracker`: a user's class."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import read_box_files
from tracker.evaluation.running.external import ExternalTracker
from tracker.evaluation.running.peers import list_available_peers

SOURCE = """
import os
import numpy as np
from step_size import SCALE

class Drift:
    def __init__(self, step=1, failure=None):
        self.step, self.failure = step * SCALE * float(np.loadtxt("weights.txt")), failure

    def init(self, frame, box):
        self.box = list(box)

    def update(self, frame):
        # Only sequence B has this height.
        if self.failure and len(frame) == 200:
            os.abort() if self.failure == "abort" else 1 / 0
        self.box[0] += self.step
        return self.box
"""
FRAME, BOX = np.full((8, 8, 3), (1, 2, 3), np.uint8), np.array([1.4, 2, 3, 4])


@pytest.fixture
def module(tmp_path, sequences):
    for name, text in {"mine.py": SOURCE, "step_size.py": "SCALE = 1", "weights.txt": "1"}.items():
        (tmp_path / name).write_text(text)


def read_step(name="Drift"):
    boxes = read_box_files(f"results/{name}")["A.txt"]
    return round(boxes[2][0] - boxes[1][0], 2)


def test_a_class_runs_under_every_protocol_with_shifted_starts(module, evaluate):
    np.savetxt("set/C/groundtruth.txt", np.loadtxt("set/C/groundtruth_rect.txt", delimiter=","), delimiter=",")
    Path("set/C/groundtruth_rect.txt").unlink()
    np.savetxt("set/C/anchor.value", [1, *[0] * 13, -1])
    protocols = ["sre", "anchor", "unsupervised", "longterm", "got10k", "reset"]
    options = " ".join(f"--protocol {name}" for name in protocols)
    entry = evaluate(f"set --sequence C --tracker mine:Drift,step=2 --starts 2 {options}")["Drift,step=2"]
    assert [name for name, block in entry["protocols"].items() if block["complete"]] == protocols
    assert (entry["class"], entry["settings"], entry["starts"]) == ("mine:Drift", {"step": 2}, 2)
    assert entry["fps"] > 0
    true, shifted = (np.array(read_box_files(f"results/Drift,step=2/{d}")["C.txt"]) for d in (".", "starts/2-of-2"))
    np.testing.assert_allclose(np.diff(true[:, 0]), 2, atol=0.002)
    np.testing.assert_allclose(np.linalg.norm((shifted - true)[1:], axis=1), 0.02 * true[0, 2], atol=0.002)


def test_edited_code_and_weights_are_run_again(module, run):
    def count_reused():
        status, _, error = run("eval set --tracker mine.py:Drift --no-report")
        assert status == 0, error
        return error.count("Keeping 3")

    assert (count_reused(), count_reused(), read_step()) == (0, 1, 1)
    for name, text, step in (("step_size.py", "SCALE = 2.0", 2), ("weights.txt", "1.5", 3)):
        Path(name).write_text(text)
        assert (count_reused(), read_step()) == (0, step)


@pytest.mark.parametrize(
    ("failure", "messages"), [("raise", ["mine.py", "in update", "ZeroDivisionError"]), ("abort", ["SIGABRT"])]
)
def test_a_crash_fails_one_sequence(failure, messages, module, run):
    status, _, error = run(f"eval set --tracker bad=mine:Drift,failure={failure} --tracker mine:Drift --no-report")
    entries = json.loads(Path("results/summary.json").read_text())["trackers"]
    assert (status, list(entries["bad"]["failed"]), list(entries["bad"]["sequences"])) == (1, ["B"], ["A", "C"])
    assert entries["Drift"]["complete"]
    assert [message for message in messages if message not in error] == []


def test_local_workers_and_a_cluster_run_it(module, evaluate):
    distributed = pytest.importorskip("distributed")
    evaluate("set --tracker mine:Drift --jobs 2")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        evaluate(f"set --tracker mine:Drift --scheduler {cluster.scheduler_address}", out="cluster")
    assert (read_step(), read_box_files("cluster/Drift")) == (1, read_box_files("results/Drift"))


@pytest.mark.skipif(not list_available_peers(), reason="needs OpenCV's contrib wheel")
def test_an_opencv_class_equals_its_peer(sequences, evaluate):
    evaluate("set --tracker cv2:TrackerKCF --peer kcf")
    assert read_box_files("results/TrackerKCF") == read_box_files("results/opencv-kcf") != {}


@pytest.mark.parametrize(
    ("option", "message"),
    [("mine", "expected module:Class"), ("absent:Drift", "No module named 'absent'"), ("mine:Other", "has no Other")],
)
def test_invalid_classes_are_refused(option, message, module, run):
    status, _, error = run(f"eval set --tracker {option}")
    assert (status, message in error) == (1, True)


class Echo:
    output = None

    def init(self, frame, box):
        self.frame, self.box = frame, box

    def update(self, frame):
        return self.output


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ([5, 6, 7, 8], ((5, 6, 7, 8), 1, True)),
        (np.array([[5, 6, 7, 8]]), ((5, 6, 7, 8), 1, True)),
        ((True, (5, 6, 7, 8)), ((5, 6, 7, 8), 1, True)),
        (((5, 6, 7, 8), 0.25), ((5, 6, 7, 8), 0.25, True)),
        ((False, (0, 0, 0, 0)), (tuple(BOX), 0, False)),
        (None, (tuple(BOX), 0, False)),
        ([1, 2, 3], None),
        ("1234", None),
        ([1, 2, np.inf, 4], None),
    ],
)
def test_output_conventions(output, expected):
    tracker = ExternalTracker(type("Fixed", (Echo,), {"output": output}))
    tracker.initialize(FRAME, BOX)
    if expected:
        assert tracker.update(FRAME)[:3] == expected
    else:
        with pytest.raises(ValueError, match="update returned"):
            tracker.update(FRAME)


def test_input_conventions():
    got10k = pytest.importorskip("got10k.trackers")
    plain, theirs = Echo(), type("Theirs", (Echo, got10k.Tracker), {})("name")
    for instance in (plain, theirs):
        ExternalTracker(lambda instance=instance: instance).initialize(FRAME, BOX)
    assert (plain.frame[0, 0].tolist(), plain.box, plain.frame is FRAME) == ([1, 2, 3], tuple(BOX), False)
    assert (theirs.frame.getpixel((0, 0)), theirs.box.tolist()) == ((3, 2, 1), BOX.tolist())
