from itertools import islice

import cv2
import numpy as np
import pytest

from tests import hard_scenes
from tests.helpers import create_texture
from tracker import Tracker
from tracker.boxes import compute_pair_iou


def is_passed(frames):
    """The target is followed in 90% of its frames, and at most five frames report something else."""
    tracker = Tracker("default", "cpu")
    tracker.init(*next(frames))
    results = [(tracker.update(frame), box) for frame, box in frames]
    rows = [(result.visible, compute_pair_iou(result.box, box), box[2] > 0) for result, box in results if box]
    visible, ious, is_present = np.array(rows, float).T
    return (visible * (ious > 0.3))[is_present > 0].mean() >= 0.9 and visible[ious < 0.05].sum() <= 5


@pytest.mark.parametrize("name", ["grayscale_switch", "camera_roll", "slow_occluder", "scene_cut"])
def test_most_seeds_pass(name):
    generate = getattr(hard_scenes, f"generate_{name}")
    assert sum(is_passed(generate(np.random.default_rng(seed))) for seed in range(500, 505)) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_the_angle_follows_a_roll_of_the_camera(seed):
    # After frame 33, the image has turned 90 degrees counterclockwise.
    frames, tracker = hard_scenes.generate_camera_roll(np.random.default_rng(seed)), Tracker("default", "cpu")
    tracker.init(*next(frames))
    angles = [tracker.update(frame).angle for frame, _ in islice(frames, 45)]
    assert (angles[8], angles[-1]) == pytest.approx((0, -90), abs=12)


def test_a_cut_to_a_gray_scene_is_not_a_color_switch(scene, frames):
    tracker = Tracker("default", "cpu")
    tracker.init(frames[0], scene.box(0))
    assert all(tracker.update(frame).visible for frame in frames[1:15])
    # A blurred copy keeps much of the brightness pattern, and none of the detail.
    other = cv2.GaussianBlur(frames[14][..., 1], (0, 0), 12) // 2 + create_texture(240, 320)[..., 1] // 2
    assert not any(tracker.update(other).visible for _ in range(10))


def test_no_preset_is_visible_in_another_scene(preset, scene, frames):
    tracker = Tracker(preset, "cpu")
    tracker.init(frames[0], scene.box(0))
    assert all(tracker.update(frame).confidence > 0.5 for frame in frames[1:15])
    results = [tracker.update(np.roll(create_texture(240, 320), index, 1)) for index in range(15)][1:]
    assert not any(result.visible or result.confidence > tracker.config.visible_above for result in results)
