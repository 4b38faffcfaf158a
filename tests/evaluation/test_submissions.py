import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import write_sequence


@pytest.fixture
def trackingnet(tmp_path, scene, frames):
    (tmp_path / "set/TEST/anno").mkdir(parents=True)
    for name in ("-a_0", "b_1"):
        write_sequence(tmp_path / "set/TEST", frames[:5], [scene.box(0)], f"frames/{name}", f"anno/{name}.txt")


def test_trackingnet_has_one_file_for_each_sequence(trackingnet, evaluate, scene):
    evaluate("set --preset mosse")
    with zipfile.ZipFile("results/mosse/trackingnet-submission.zip") as archive:
        assert sorted(archive.namelist()) == ["-a_0.txt", "b_1.txt"]
        boxes = np.loadtxt(archive.open("b_1.txt"), delimiter=",")
    np.testing.assert_allclose(boxes, [scene.box(index) for index in range(5)], atol=3)


def test_an_incomplete_run_writes_no_archive(trackingnet, run):
    assert run("eval set --preset mosse --sequence b_1")[0] == 0
    Path("set/TEST/frames/-a_0/3.png").write_bytes(b"")
    assert run("eval set --preset mosse")[0] == 1
    assert not list(Path("results").rglob("*.zip"))


def test_got10k_has_boxes_and_times(evaluate, scene, frames, tmp_path):
    name = "GOT-10k_Test_000001"
    write_sequence(tmp_path / "set/test" / name, frames[:5], [scene.box(0)], ".", "groundtruth.txt")
    Path("set/test/list.txt").write_text(name)
    evaluate("set --preset mosse")
    with zipfile.ZipFile("results/mosse/got10k-submission.zip") as archive:
        shapes = {path: np.loadtxt(archive.open(path), delimiter=",").shape for path in archive.namelist()}
    assert shapes == {f"{name}/{name}_001.txt": (5, 4), f"{name}/{name}_time.txt": (5,)}
