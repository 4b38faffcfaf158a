"""What a larger program relies on."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.helpers import create_loss_sequence, create_texture, track_frames
from tracker import Config, MultiTracker, Tracker, inputs
from tracker.integrations.opencv import create
from tracker.media.scene import Scene

WORLD = Scene(960, 720).frame(0)
START = (183, 340, 40, 40)


def crop_view(left, top=0):
    return WORLD[top : top + 500, left : left + 480]


def get_center(result):
    x, y, w, h = result.box
    return x + w / 2, y + h / 2


def test_the_opencv_interface(scene, frames):
    tracker = create(device="cpu")
    assert tracker.init(frames[0], np.round(scene.box(0)).astype(int)) is True
    ok, box = tracker.update(frames[1])
    assert ok is True
    assert [type(value) for value in box] == [int] * 4
    assert box == pytest.approx(scene.box(1), abs=2)
    assert tracker.getTrackingScore() > 0.8
    assert tracker.update(frames[1] * 0) == (False, box)
    assert tracker.getTrackingScore() < 0.2
    tracker.init(frames[0], (-10, 200, 60, 60))
    assert tracker.update(frames[0])[1] == pytest.approx((0, 200, 50, 40), abs=2)


def test_a_correction_moves_the_target_and_keeps_its_id(preset):
    many = MultiTracker(preset, "cpu")
    other, key = many.add(crop_view(200), (60, 200, 50, 50)), many.add(crop_view(200), START)
    many.update(crop_view(200))
    many.correct(key, crop_view(40), (338, 337, 50, 46))
    results = many.update(crop_view(42))
    assert list(results) == [other, key]
    assert results[key].visible
    assert results[key].box == pytest.approx((336, 337, 50, 46), abs=4)


def test_a_correction_keeps_the_memory(scene, frames):
    tracker = Tracker(device="cpu")
    tracker.init(frames[0], scene.box(0))
    for frame in frames[1:12]:
        tracker.update(frame)
    tracker.correct(create_texture(240, 320), (250, 20, 40, 40))
    assert [tracker.update(frame) for frame in frames[12:]][-1].box == pytest.approx(scene.box(39), abs=8)


def test_velocity_is_in_pixels_a_frame_or_a_second():
    for step, expected in ((None, -3), (0.04, -75)):
        tracker = Tracker(device="cpu")
        tracker.init(crop_view(200), START)
        results = [tracker.update(crop_view(200 + 3 * index), step and 100 + step * index) for index in range(1, 12)]
        assert results[-1].velocity == pytest.approx((expected, 0), abs=-0.1 * expected)


def test_timestamps_carry_the_target_over_dropped_frames(preset):
    def after_the_gap(timed):
        tracker = Tracker(preset, "cpu")
        tracker.init(crop_view(30), (353, 340, 40, 40))
        results = [
            tracker.update(crop_view(30 + 7 * index), index / 30 if timed else None) for index in (1, 2, 3, 4, 5, 6, 20)
        ]
        return get_center(results[-1]) == pytest.approx((373 - 7 * 20, 360), abs=5)

    assert after_the_gap(timed=True)
    assert Config.preset(preset).recover or not after_the_gap(timed=False)


@pytest.mark.parametrize(
    "motion", [(170, -90), [[1, 0, 170], [0, 1, -90]], np.array([[2, 0, 340], [0, 2, -180], [0, 0, 2]])]
)
def test_a_camera_motion_hint(motion):
    tracker = Tracker("bacf", "cpu")
    tracker.init(crop_view(200), START)
    result = tracker.update(crop_view(30, 90), motion=motion)
    assert get_center(result) == pytest.approx((373, 270), abs=1)
    assert result.velocity == pytest.approx((0, 0), abs=0.5)


@pytest.mark.parametrize(
    ("hint", "error", "message"),
    [
        ({"timestamp": "now"}, TypeError, "number of seconds"),
        ({"timestamp": np.nan}, ValueError, "finite"),
        ({"motion": (1, 2, 3)}, ValueError, r"shape \(3,\)"),
        ({"motion": "left"}, TypeError, "a shift"),
        ({"motion": np.zeros((3, 3))}, ValueError, "inverted"),
    ],
)
def test_bad_hints_are_refused(hint, error, message, scene, frames):
    tracker = Tracker("mosse", "cpu")
    tracker.init(frames[0], scene.box(0))
    with pytest.raises(error, match=message):
        tracker.update(frames[5], **hint)
    np.testing.assert_array_equal([tracker.update(frames[1]).box], track_frames("mosse", frames[:2], scene.box(0)))


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_dlpack_frame_is_read_in_place(scene, frames):
    assert np.shares_memory(inputs.check_frame(Foreign(frames[0]), False, None, may_synchronize=True).pixels, frames[0])
    clips = frames[:4], [Foreign(frame) for frame in frames[:4]]
    np.testing.assert_array_equal(*(track_frames("default", clip, scene.box(0)) for clip in clips))


def test_the_limits(frames, monkeypatch):
    many = MultiTracker("mosse", "cpu")
    with pytest.raises(ValueError, match="16385x4; expected at most 16384"):
        many.add(np.zeros((4, 16385), np.uint8), (0, 0, 3, 3))
    with pytest.raises(ValueError, match="targets is 4097; expected 1 to 4096"):
        many.warm_up(frames[0], 4097)
    monkeypatch.setattr(inputs, "MAX_TARGETS", 1)
    many.add(frames[0], (9, 9, 30, 30))
    with pytest.raises(ValueError, match="targets is 2"):
        many.add(frames[0], (9, 9, 30, 30))
    assert many.ids == (0,)


def test_a_target_in_a_batch_gets_exactly_the_boxes_that_it_gets_alone(preset, scene, frames):
    many, alone = MultiTracker(preset, "cpu"), {}
    for index, frame in enumerate([frames[0], *create_loss_sequence(frames)]):
        assert many.update(frame) == {key: tracker.update(frame) for key, tracker in alone.items()}
        if index < 8:
            box = (35 * index, 180 - 22 * index, 28 + index, 36 - index) if index else scene.box(0)
            alone[key := many.add(frame, box, "camera")] = Tracker(preset, "cpu")
            alone[key].init(frame, box)
        if index in (9, 11):
            many.remove(index - 8)
            del alone[index - 8]


def test_separate_trackers_work_in_separate_threads(scene, frames):
    jobs = [
        (preset, [frames[0], *create_loss_sequence(frames)], scene.box(0))
        for preset in ("default", "default", "bacf", "mosse")
    ]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(lambda job: track_frames(*job), jobs)), [track_frames(*job) for job in jobs]
        )


def test_warming_up_changes_no_result(scene, frames):
    many = MultiTracker(device="cpu")
    key = many.add(frames[0], scene.box(0))
    many.warm_up(frames[9], 4)
    np.testing.assert_array_equal(
        [many.update(f)[key].box for f in frames[1:6]], track_frames("default", frames[:6], scene.box(0))
    )


def test_nothing_is_compiled_or_imported_after_warming_up(presets):
    program = """
import gc, sys, numba, numpy
from tracker import MultiTracker
def loaded():
    kernels = [thing for thing in gc.get_objects() if type(thing) is numba.core.registry.CPUDispatcher]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures} | set(sys.modules)
frames = numpy.random.default_rng(0).integers(0, 256, (3, 30, 40, 3), numpy.uint8).repeat(6, 1).repeat(6, 2)
for name in sys.argv[1:]:
    many = MultiTracker(name, "cpu")
    many.warm_up(frames[0] * 0)
    before = loaded()
    for index in range(30 if name == "default" else 6):
        many.add(frames[0], (7 * index, 60, 30, 30))
        many.update(frames[index // 10], index + index // 7 * 3, (1, 0))
        many.correct(many.ids[-1], frames[0], (7, 60, 30, 30))
        if index % 2:
            many.remove(many.ids[0])
    print(*loaded() - before, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program, *presets], text=True) == ""
