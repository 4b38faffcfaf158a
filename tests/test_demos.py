"""The ROS 2 demo is run with the other ROS tests."""

import runpy
import sys
from pathlib import Path

import cv2
import pytest

from tests.helpers import read_images, write_video


def play(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "demos" / name))


def test_webcam(monkeypatch, tmp_path, clip):
    shown = []
    monkeypatch.setattr(sys, "argv", ["webcam.py", str(tmp_path / "clip.mp4")])
    monkeypatch.setattr(cv2, "selectROI", lambda *_: tuple(clip[0].round().astype(int)))
    monkeypatch.setattr(cv2, "waitKey", lambda _: -1)
    monkeypatch.setattr(cv2, "imshow", lambda _, frame: shown.append(frame))
    assert play("webcam.py")["box"] == pytest.approx(clip[-1], abs=3)
    assert len(shown) == len(clip) - 1


def test_many_targets(capsys):
    names = play("many_targets.py")
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["flower", "trees"]
    assert names["results"][0].box == pytest.approx(names["scene"].box(59), abs=8)


def test_detector(capsys):
    play("detector.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.75


def test_pan_tilt(capsys):
    play("pan_tilt.py")
    assert float(capsys.readouterr().out.split()[-1]) < 6


def test_pretrained_detector(monkeypatch, tmp_path):
    transformers, data = pytest.importorskip("transformers"), pytest.importorskip("skimage.data")
    try:
        transformers.AutoConfig.from_pretrained("facebook/detr-resnet-50")
    except OSError:
        pytest.skip("needs the detector's weights")
    write_video(tmp_path / "in.mp4", [data.astronaut()[:400, x : x + 480, ::-1].copy() for x in range(4)])
    monkeypatch.setattr(sys, "argv", ["demo", str(tmp_path / "in.mp4"), str(tmp_path / "out.mp4")])
    names = play("pretrained_detector.py")
    assert "person" in [names["model"].config.id2label[i] for i in names["results"].class_ids[names["results"].visible]]
    assert len(read_images(tmp_path / "out.mp4")) == 4
