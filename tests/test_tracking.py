import subprocess
import sys

import cv2
import numpy as np
import psutil
import pytest
import torch

from tests.helpers import create_texture, track_frames
from tracker import Config, MultiTracker, Tracker
from tracker.boxes import compute_iou
from tracker.media.scene import Scene


def is_finite(tracker):
    arrays = tracker.__getstate__()["arrays"]
    may_be_unknown = "motion/timestamp", "confidence/log_chroma"
    return all(np.isfinite(array).all() for name, array in arrays.items() if name not in may_be_unknown)


@pytest.mark.parametrize(
    ("config", "min_iou"),
    [("default", 0.85), ("bacf", 0.8), ("mosse", 0.6), (Config.preset("mosse", recrop=True), 0.6)],
)
def test_follows_the_scene(config, min_iou, scene, frames):
    truth = np.array([scene.box(index) for index in range(1, len(frames))])
    assert compute_iou(track_frames(config, frames, scene.box(0)), truth).mean() > min_iou


@pytest.mark.parametrize("box", [(100, 80, 40, 50), (60.3, 40.7, 130.5, 90.2), (150, 100, 14, 12)])
def test_a_still_scene_does_not_drift(preset, box, frames):
    boxes = track_frames(preset, [frames[0]] * (101 if preset in ("acfn", "deep") else 301), box)
    assert np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - box[:2] - np.divide(box[2:], 2)).max() < 0.7
    assert np.abs(boxes[:, 2:] / box[2:] - 1).max() < 0.02


@pytest.mark.parametrize(
    "box",
    [
        (300, 200, 2, 2),
        (50, 200, 500, 10),
        (300, 20, 10, 400),
        (0, 0, 640, 480),
        (-20, -15, 70, 60),
        (590, 420, 60, 66),
    ],
)
def test_follows_awkward_boxes(preset, box):
    world = Scene(660, 500).frame(0)
    clip = [world[10 - i // 2 : 490 - i // 2, 10 - i : 650 - i] for i in range(9)]
    # A box that follows shape gives up what lies outside the frame.
    boxes = np.array([track_frames(preset, clip, box)[-1], np.add(box, (8, 4, 0, 0))])
    found, expected = np.mean([corner.clip(0, (640, 480)) for corner in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:])], 0)
    assert (np.abs(found - expected) < 3 + 0.02 * np.array(box[2:])).all()


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_frame_keeps_the_box(preset, level):
    tracker, frame = Tracker(preset, "cpu"), np.full((120, 160, 3), level, np.uint8)
    tracker.init(frame, (40, 30, 37, 23))
    for _ in range(20):
        assert tracker.update(frame).box == pytest.approx((40, 30, 37, 23), abs=0.01)
    assert is_finite(tracker)


def test_follows_a_textureless_target(preset):
    clip = np.full((20, 120, 200, 3), 40, np.uint8)
    for index, frame in enumerate(clip):
        frame[40:70, 30 + 2 * index : 60 + 2 * index] = 200
    x, y, w, h = track_frames(preset, clip, (30, 40, 30, 30))[-1]
    assert (x + w / 2, y + h / 2) == pytest.approx((83, 55), abs=1)
    # A scale search leaves a margin round a bare outline that moves.
    assert w == pytest.approx(30, rel=0.2 if preset == "bacf" else 0.05)
    assert track_frames(preset, [clip[0]] * 100, (30, 40, 30, 30))[-1] == pytest.approx((30, 40, 30, 30), abs=0.6)


@pytest.mark.parametrize("name", ["default", "mosse"])
def test_follows_a_huge_target_of_fine_texture(name):
    """Its patch takes one pixel in twenty, so the grain is noise that differs from frame to frame."""
    scene = Scene(3840, 2160, 600)
    grain = np.random.default_rng(0).integers(0, 70, (2160, 3840, 1), np.uint8).repeat(3, 2)
    tracker = Tracker(name, "cpu")
    for at in range(0, 16, 2):
        frame = cv2.addWeighted(scene.frame(at), 0.7, grain, 1, 0)
        result = tracker.update(frame) if at else tracker.init(frame, scene.box(0))
    assert result.visible
    assert compute_iou(np.array([result.box]), np.array([scene.box(at)])) > 0.6


def test_a_target_may_leave_the_frame(preset):
    world, tracker = create_texture(120, 600), Tracker(preset, "cpu")
    tracker.init(world[:, :160], (60, 40, 30, 30))
    for left in range(4, 400, 4):
        x, y, w, h = tracker.update(world[:, left : left + 160]).box
        assert -0.01 <= x + w / 2 <= 160.01
        assert -0.01 <= y + h / 2 <= 120.01
    assert is_finite(tracker)


def test_black_frames_are_not_tracked_or_learned(preset, scene, frames):
    tracker = Tracker(preset, "cpu")
    tracker.init(frames[0], scene.box(0))
    seen = tracker.update(frames[1])
    for _ in range(30):
        lost = tracker.update(np.zeros_like(frames[0]))
        assert (lost.box, lost.visible) == (seen.box, False)
    assert 0 <= lost.confidence < 0.5 < seen.confidence <= 1
    # A target that is searched for comes back by another route.
    expected, tolerance = track_frames(preset, frames[:3], scene.box(0))[-1], 2 if tracker.config.recover else 1e-3
    assert tracker.update(frames[2]).box == pytest.approx(expected, abs=tolerance)


def test_broken_pixels_leave_no_nan(preset, scene, frames):
    frame, tracker = frames[0] / np.float32(255), Tracker(preset, "cpu")
    frame[::3, ::5], frame[1::7] = np.nan, np.inf
    tracker.init(frame, scene.box(0))
    tracker.update(frame)
    tracker.update(np.full_like(frame, np.nan))
    assert is_finite(tracker)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 3), (1, 50, 3), (50, 2, 4)])
def test_tiny_frames(preset, shape):
    clip = np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8)
    assert np.isfinite(track_frames(preset, clip, (0, 0, 1, 1))).all()


def test_runs_are_identical_and_init_starts_afresh(preset, scene, frames):
    tracker = Tracker(preset, "cpu")
    tracker.init(create_texture(100, 90), (5, 5, 60, 20))
    tracker.update(create_texture(100, 90, seed=1))
    tracker.init(frames[0], scene.box(0))
    np.testing.assert_array_equal(
        [tracker.update(f).box for f in frames[1:]], track_frames(preset, frames, scene.box(0))
    )


def test_the_response_peaks_where_the_box_went(preset, scene, frames):
    tracker = Tracker(preset, "cpu")
    tracker.init(frames[0], scene.box(0))
    assert not tracker.response_map().values.any()
    x, y, w, h = tracker.update(frames[2]).box
    response = tracker.response_map()
    left, top, width, height = response.region
    row, column = np.divmod(response.values.argmax(), len(response.values))
    cell = width / len(response.values)
    assert (left + column * cell, top + row * height / len(response.values)) == pytest.approx(
        (x + w / 2, y + h / 2), abs=cell
    )
    kept = response.values.copy()
    tracker.update(frames[3])
    np.testing.assert_array_equal(response.values, kept)


def test_ids_are_never_reused_and_an_empty_tracker_takes_any_size(frames):
    many = MultiTracker("mosse", "cpu")
    assert many.update(frames[0]) == {}
    first = many.add(frames[0], (10, 10, 30, 30))
    many.remove(first)
    second = many.add(create_texture(50, 60), (10, 10, 30, 30))
    assert list(many.update(create_texture(50, 60))) == [second] != [first]
    with pytest.raises(ValueError, match="no target with id 0"):
        many.remove(first)


def test_a_callers_autocast_changes_nothing(preset, scene, frames):
    with torch.autocast("cpu"):
        boxes = track_frames(preset, frames[:4], scene.box(0))
    np.testing.assert_array_equal(boxes, track_frames(preset, frames[:4], scene.box(0)))


def test_memory_is_flat_over_ten_thousand_frames(scene, frames):
    tracker, loop, used = Tracker(device="cpu"), frames + frames[::-1], []
    tracker.init(frames[0], scene.box(0))
    for count in (400, 10_000):
        for index in range(count):
            tracker.update(loop[index % len(loop)])
        used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 2_000_000
    assert is_finite(tracker)


def test_the_core_needs_no_opencv_and_changes_no_global_state(presets):
    program = """
import sys, numpy, torch
sys.modules["cv2"] = None  # importing it now fails
def snapshot():
    generators = torch.get_rng_state().tolist(), str(numpy.random.get_state())
    return torch.get_num_threads(), torch.is_grad_enabled(), generators
before, frame = snapshot(), numpy.eye(60)
from tracker import Tracker
import tracker.integrations.opencv
for name in sys.argv[1:]:
    tracker = Tracker(name, "cpu")
    tracker.init(frame, (9, 9, 20, 20))
    assert tracker.update(frame).visible and not tracker.update(frame * 0).visible
print(snapshot() == before, {"matplotlib", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, *presets], text=True).strip() == "True set()"
