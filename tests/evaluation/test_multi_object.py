import json

import numpy as np
import pytest

from tests.helpers import write_sequence
from tracker.media.crowd import Crowd

pytest.importorskip("trackeval")


@pytest.fixture
def truth(tmp_path):
    """Two people in ten frames, and a reflection, which is not scored."""
    crowd, directory = Crowd(320, 240, 3), tmp_path / "mot/MOT17-99"
    rows = np.array(
        [
            [index + 1, key + 1, *box + np.array([1, 1, 0, 0]), key < 2, 1 if key < 2 else 12, 1]
            for index in range(10)
            for key, box in enumerate(crowd.get_boxes(index))
        ]
    )
    for name in ("gt", "det"):
        (directory / name).mkdir(parents=True)
    write_sequence(directory, map(crowd.render_frame, range(10)), rows, "img1", "gt/gt.txt")
    np.savetxt(directory / "det/det.txt", np.column_stack([rows[:, :6], np.full(len(rows), 0.9)]), "%g", ",")
    (directory / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=10\n")
    return rows


def test_an_id_switch_has_the_scores_that_the_definitions_give(evaluate, truth, tmp_path):
    truth[(truth[:, 1] == 1) & (truth[:, 0] > 5), 1] = 10**12
    (tmp_path / "other").mkdir()
    np.savetxt(tmp_path / "other/MOT17-99.txt", truth[:, :7], "%.0f", " ")
    scores = evaluate("mot --results other")["other"]["protocols"]["mot"]
    # Half of the boxes have an association accuracy of 1, and the others of a half.
    expected = {"hota": 0.75**0.5, "mota": 1 - 1 / 20, "idf1": 15 / 20, "id_switches": 1, "ids_per_object": 1.5}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_run_is_scored_reported_and_never_replaced(run, truth, tmp_path):
    pytest.importorskip("trackers")
    status, text, _ = run("eval mot --interval 4 --preset default --peer bytetrack,minimum_consecutive_frames=1")
    assert (status, "Mean HOTA" in text) == (0, True)
    assert "<h2>MOTChallenge</h2>" in (tmp_path / "results/report.html").read_text()
    first = (tmp_path / "results/default/MOT17-99.txt").stat().st_mtime_ns
    for interval in (1, 4):
        assert run(f"eval mot --interval {interval} --no-report")[0] == 0
    assert (tmp_path / "results/default/MOT17-99.txt").stat().st_mtime_ns == first
    entries = json.loads((tmp_path / "results/summary.json").read_text())["trackers"]
    scores = {(name[:7], entry["interval"]): entry["protocols"]["mot"]["hota"] for name, entry in entries.items()}
    assert scores.keys() == {("default", 1), ("default", 4), ("bytetra", 4)}
    assert 0 < scores["bytetra", 4] < 0.85 < scores["default", 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--starts 2", "--starts is for single targets"),
        ("--peer csrt", "expected one of bytetrack"),
        ("--sequence other", "no sequence 'other'"),
        ("--detections mot", "MOT17-99.txt"),
        ("--set timeout=soon", "timeout is 'soon'"),
    ],
)
def test_bad_options_name_their_cause(run, truth, options, message):
    status, _, error = run(f"eval mot --no-report {options}")
    assert (status, message in " ".join(error.split())) == (1, True)
