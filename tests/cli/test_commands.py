import csv
import re
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from tests.helpers import read_images, track_frames
from tracker.evaluation.metrics import compute_metrics
from tracker.evaluation.running.peers import list_available_peers
from tracker.media.sources import open_source

BOX = "34,99.5,41,41"


def test_demo(run, tmp_path):
    status, out, _ = run("demo --frames 30")
    assert status == 0
    assert float(re.search(r"AUC (\S+),", out)[1]) > 0.8
    assert [frame.shape for frame in read_images("demo.mp4")] == [(480, 880, 3)] * 30


def test_track_prints_the_librarys_boxes(run, clip, frames):
    status, out, _ = run(f"track images --box {BOX} --preset bacf")
    rows = list(csv.DictReader(out.splitlines()))
    assert (status, [row["frame"] for row in rows]) == (0, [str(index) for index in range(12)])
    boxes = [[float(row[key]) for key in "xywh"] for row in rows[1:]]
    np.testing.assert_allclose(boxes, track_frames("bacf", frames[:12], (34, 99.5, 41, 41)), atol=0.006)


def test_track_reads_and_draws_frames_in_a_value_range(run, tmp_path, frames):
    (tmp_path / "thermal").mkdir()
    for index, frame in enumerate(frames[:5]):
        cv2.imwrite(str(tmp_path / f"thermal/{index}.png"), frame.astype(np.uint16) * 2 + 7000)
    status, out, error = run(f"track thermal --box {BOX} --value-range 7000,7510 --video out.mp4 --set selection=all")
    assert (status, "warning: selection='all' has no effect" in error) == (0, True)
    boxes = np.loadtxt(out.splitlines()[2:], delimiter=",")[:, 1:5]
    np.testing.assert_allclose(boxes, track_frames("default", frames[:5], (34, 99.5, 41, 41)), atol=0.05)
    assert np.abs(read_images("out.mp4")[0] - frames[0].astype(int)).mean() < 10


def test_track_writes_files(run, clip, tmp_path):
    assert run(f"track clip.mp4 --box {BOX} --out boxes.csv --video out.mp4")[:2] == (0, "")
    assert compute_metrics(np.loadtxt("boxes.csv", delimiter=",", skiprows=1)[:, 1:5], clip).auc > 0.8
    drawn = open_source(tmp_path / "out.mp4")
    assert (len(drawn), drawn.fps) == (12, pytest.approx(25))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"clip.mp4 --box {BOX} --video clip.mp4", "is an input"),
        (f"clip.mp4 --box {BOX} --out link.csv", "is an input"),
        (f"images --box {BOX} --out csv:images/3.png", "is an input"),
        (f"clip.mp4 --box {BOX} --out csv:a.mp4 --video ./a.mp4", "choose two names"),
        (f"clip.mp4 --box {BOX} --out old.csv --video no/a.mp4", "does not exist"),
        (f"clip.mp4 --box {BOX} --out old.csv --video a.gif", "ending in"),
        (f"missing.mp4 --box {BOX} --out old.csv", "does not exist"),
        (f"old.csv --box {BOX}", "not a readable video"),
        (f"set --box {BOX}", "holds no images"),
        ("clip.mp4 --box 1,2,3 --out old.csv", "four numbers"),
        ("clip.mp4 --box 900,2,30,30 --out old.csv", "wholly outside"),
        (f"clip.mp4 --box {BOX} --out tracked.mp4", "A video goes to --video"),
        (f"clip.mp4 --box {BOX} --out old.csv --video directory.mp4", "Is a directory"),
        (f"clip.mp4 --box {BOX} --out old.csv --out set/", "not an empty directory"),
        (f"clip.mp4 --box {BOX} --box 900,2,30,30@5 --out old.csv", "target 2 in frame 5"),
        (f"clip.mp4 --box {BOX}@12 --out old.csv", "ends at frame 11"),
        (f"clip.mp4 --box {BOX}@2 --start 3 --out old.csv", "from 3 to 11"),
        (f"clip.mp4 --box {BOX} --start 5 --end 2", "--direction backward"),
        (f"clip.mp4 --box {BOX} --start soon", "a time such as"),
        (f"clip.mp4 --box {BOX} --blur", "needs --video"),
        (f"clip.mp4 --box {BOX} --follow 999x99 --video a.mp4 --out old.csv", "frames are 320x240"),
        ("clip.mp4 --keyframes old.csv", "no header"),
        (f"clip.mp4 --box {BOX} --set gird=4", "grid"),
        (f"clip.mp4 --box {BOX} --value-range 9,1", "LOW < HIGH"),
    ],
)
def test_track_refuses_and_loses_nothing(line, message, run, clip, tmp_path):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    (tmp_path / "old.csv").write_text("earlier results")
    (tmp_path / "link.csv").hardlink_to("clip.mp4")
    (tmp_path / "directory.mp4").mkdir()
    before = read_files()
    status, _, error = run(f"track {line}")
    assert status == 1
    assert message in error
    assert read_files() == before


def test_a_broken_image_is_named_and_earlier_rows_stay(run, clip, tmp_path):
    (tmp_path / "images/8.png").write_bytes(b"broken")
    status, _, error = run(f"track images --box {BOX} --out boxes.csv")
    assert (status, "8.png is not a readable image" in error) == (1, True)
    assert len(np.loadtxt("boxes.csv", delimiter=",", skiprows=1)) == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_terminated_run_keeps_its_rows_and_video(number, clip, tmp_path):
    (tmp_path / "long").mkdir()
    for index in range(5000):
        (tmp_path / f"long/{index}.png").symlink_to(tmp_path / "images/1.png")
    rows, video = tmp_path / "boxes.csv", tmp_path / "out.mp4"
    command = ["-m", "tracker", "track", tmp_path / "long", "--box", BOX, "--out", rows, "--video", video]
    with subprocess.Popen([sys.executable, *command]) as process:
        while process.poll() is None and not (rows.exists() and rows.read_text().count("\n") > 90):
            time.sleep(0.02)
        process.send_signal(number)
    kept = len(np.loadtxt(rows, delimiter=",", skiprows=1))
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert 90 <= kept < 5000
    assert 0 <= kept - len(read_images(video)) <= (45 if number == signal.SIGKILL else 0)


@pytest.mark.parametrize("source", ["--size 160x120", "--data set"])
def test_bench_has_a_row_for_each_case(source, run, clip):
    status, out, _ = run(f"bench {source} --preset mosse --targets 1 --targets 3 --frames 4")
    cases = re.findall(r"^\S+ +(\S+) +(\d+) +\d+\.\d+ ", out, re.MULTILINE)
    assert (status, cases) == (0, [("mosse", "1"), ("mosse", "3")] + [(name, "1") for name in list_available_peers()])


def test_bench_surveys_every_call_and_command(run):
    status, out, _ = run("bench --preset mosse --frames 1 --no-peers")
    assert status == 0
    for row in (
        "4K, 600 px",
        "480p, cold",
        "480p, lost",
        "locate_mosse",
        "Launches",
        "decoding alone",
        "track",
        "webcam",
        "eval",
    ):
        assert re.search(rf"^{row}.* \d+\.\d+", out, re.MULTILINE)


def test_help_imports_no_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tracker", "--help"], capture_output=True, text=True
    )
    assert "track" in done.stdout
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
