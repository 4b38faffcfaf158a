"""`add_targets`, `correct_targets`, and results as arrays."""

import pickle

import numpy as np
import pytest
import torch

from tracker import MultiTracker
from tracker.boxes import compute_iou
from tracker.media.crowd import Crowd

CROWD = Crowd(320, 240, 5)
FRAMES = [CROWD.render_frame(index) for index in range(8)]


def test_batched_calls_equal_single_ones(preset):
    batched, single, corrections = MultiTracker(preset, "cpu"), MultiTracker(preset, "cpu"), CROWD.get_boxes(2) + 2
    ids = batched.add_targets(FRAMES[0], torch.from_numpy(CROWD.get_boxes(0)))
    assert ids.tolist() == [single.add(FRAMES[0], box) for box in CROWD.get_boxes(0)]
    for index, frame in enumerate(FRAMES[1:5], 1):
        assert batched.update(frame) == single.update(frame)
        if index == 2:
            batched.correct_targets(ids[[3, 0]], frame, corrections[[3, 0]])
            for key in (3, 0):
                single.correct(key, frame, corrections[key])


def test_a_correction_changes_no_other_target(preset, simulate_gpu):
    simulate_gpu()
    tracker = MultiTracker(preset, "cpu")
    tracker.add_targets(FRAMES[0], CROWD.get_boxes(0)[:3])
    tracker.update(FRAMES[1])
    before = tracker.__getstate__()["arrays"]
    tracker.correct(1, FRAMES[1], CROWD.get_boxes(1)[1] + 1)
    for name, array in tracker.__getstate__()["arrays"].items():
        np.testing.assert_array_equal(array[[0, 2]], before[name][[0, 2]], name)


def test_results_are_a_mapping_and_arrays_in_the_order_of_the_ids():
    tracker = MultiTracker(device="cpu")
    assert tracker.update(FRAMES[0]).boxes.shape == (0, 4)
    tracker.add_targets(FRAMES[0], CROWD.get_boxes(0))
    tracker.remove(1)
    results = tracker.update(CROWD.render_frame(1, hidden_count=1))
    tracker.update(FRAMES[2])
    assert results.ids.tolist() == list(results) == [0, 2, 3, 4]
    assert results.visible.tolist() == [False, True, True, True]
    assert compute_iou(results.boxes, CROWD.get_boxes(1)[results.ids])[1:].min() > 0.9
    for arrays, name in ((results.boxes, "box"), (results.confidences, "confidence"), (results.velocities, "velocity")):
        np.testing.assert_array_equal(arrays, [getattr(result, name) for result in results.values()])
    assert pickle.loads(pickle.dumps(results)) == dict(results) == results
    assert 1 not in results


def test_corrections_in_several_cameras():
    tracker, frames = MultiTracker(device="cpu"), {"left": FRAMES[0], "right": FRAMES[0][:200]}
    ids = [tracker.add(frame, CROWD.get_boxes(0)[0], camera) for camera, frame in frames.items()]
    with pytest.raises(ValueError, match=r"expected \{camera: frame\}"):
        tracker.correct_targets(ids, FRAMES[0], CROWD.get_boxes(0)[:2])
    tracker.correct_targets(ids[::-1], frames, CROWD.get_boxes(0)[:2] * [[1], [1]] + [[3, 0, 0, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose(
        tracker.__getstate__()["arrays"]["target/box"][:, 0], CROWD.get_boxes(0)[[1, 0], 0] + (37, 40)
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.add_targets(FRAMES[0], [(9, 9, 20, 20), (9, 9, np.nan, 20)]), ValueError, r"boxes\[1\].*finite"),
        (lambda t: t.add_targets(FRAMES[0], (9, 9, 20, 20)), TypeError, r"boxes\[0\] is 9"),
        (lambda t: t.add_targets(FRAMES[0], None), TypeError, r"shape \(N, 4\)"),
        (lambda t: t.add_targets(FRAMES[0], np.ones((4096, 4))), ValueError, "4101; expected 1 to 4096"),
        (lambda t: t.correct_targets([0, 7], FRAMES[0], np.ones((2, 4))), ValueError, "no target with id 7"),
        (lambda t: t.correct_targets([0, 0], FRAMES[0], np.ones((2, 4))), ValueError, "at most once"),
        (lambda t: t.correct_targets([0, 1], FRAMES[0], np.ones((3, 4))), ValueError, "3 rows; expected one for each"),
        (lambda t: t.correct_targets([0, 1], FRAMES[0], [(1, 1, 9, 9), (999, 1, 9, 9)]), ValueError, "wholly outside"),
        (lambda t: t.correct_targets(0, FRAMES[0], np.ones((1, 4))), TypeError, "ids is 0"),
    ],
)
def test_a_refused_batch_changes_nothing(call, error, message):
    tracker = MultiTracker("mosse", "cpu")
    tracker.add_targets(FRAMES[0], CROWD.get_boxes(0))
    before = pickle.dumps(tracker)
    with pytest.raises(error, match=message):
        call(tracker)
    assert tracker.add_targets(FRAMES[0], np.zeros((0, 4)), "unused camera").size == 0
    tracker.correct_targets([], FRAMES[0], [])
    assert pickle.dumps(tracker) == before
