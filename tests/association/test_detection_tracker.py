import pickle

import numpy as np
import pytest
import torch

from tests.hard_scenes import create_texture, render_frame
from tracker import DetectionTracker
from tracker.media.crowd import Crowd

CROWD = Crowd(320, 240, 4)
FRAMES = [CROWD.render_frame(index) for index in range(24)]
BACKGROUND = create_texture(np.random.default_rng(0), 200, 400)
EMPTY = np.zeros((0, 4))


def create_tracker(**options):
    return DetectionTracker("default", "cpu", **options)


def render_objects(*boxes):
    """Each object has its own colors. A box of None is left out, and later objects are in front."""
    layers = []
    for index, box in enumerate(boxes):
        pattern = np.random.default_rng(index).uniform(0.5, 1, (6, 4, 1)) * np.roll([250, 120, 30], index)
        layers += [(pattern.repeat(10, 0).repeat(10, 1).astype(np.float32), box)] * (box is not None)
    return render_frame(np.random.default_rng(0), BACKGROUND, *layers)


def get_visible(results):
    return {key: result.box for key, result in results.items() if result.visible}


def test_every_object_has_its_id_and_box_between_detections():
    tracker, random = create_tracker(), np.random.default_rng(0)
    for index, frame in enumerate(FRAMES):
        order = random.permutation(4) if index else np.arange(4)
        results = tracker.update(frame, None if index % 10 else CROWD.get_boxes(index)[order])
        assert (results.ids.tolist(), results.visible.all()) == ([0, 1, 2, 3], True)
        assert results.boxes == pytest.approx(CROWD.get_boxes(index), abs=5)
        assert results.detection_indices.tolist() == ([-1] * 4 if index % 10 else order.argsort().tolist())


@pytest.mark.parametrize("interval", [1, 6])
def test_ids_survive_a_crossing(interval):
    tracker = create_tracker()
    for index in range(73):
        boxes = (40 + 4 * index, 70, 30, 60), (330 - 4 * index, 72, 30, 60)
        seen = boxes[abs(boxes[0][0] - boxes[1][0]) < 20 :]
        results = tracker.update(render_objects(*boxes), None if index % interval else seen)
    assert get_visible(results) == {key: pytest.approx(box, abs=4) for key, box in enumerate(boxes)}


def test_objects_that_were_detected_overlapping_stay_visible():
    tracker, boxes = create_tracker(), [(100, 70, 40, 60), (115, 75, 40, 60)]
    tracker.update(render_objects(*boxes), boxes)
    assert all(tracker.update(np.roll(render_objects(*boxes), index // 4, 1)).visible.all() for index in range(12))


def test_an_object_that_returns_elsewhere_keeps_its_id_and_another_object_does_not_take_it():
    tracker, first, later = create_tracker(), (30, 70, 30, 60), (330, 100, 30, 60)
    for _ in range(5):
        tracker.update(render_objects(first), [first])
    for _ in range(40):
        results = tracker.update(render_objects(), EMPTY)
    assert (results.ids.tolist(), get_visible(results)) == ([0], {})
    results = tracker.update(render_objects(later, first), [first, later])
    assert get_visible(results) == {0: pytest.approx(later), 1: pytest.approx(first)}


def test_none_keeps_a_track_and_an_empty_array_hides_and_expires_it():
    tracker, box = create_tracker(timeout=20), (30, 70, 30, 60)
    tracker.update(frame := render_objects(box), [box])
    assert all(tracker.update(frame).visible[0] for _ in range(30))
    tracker.update(frame, [box])
    states = [tracker.update(frame, []).visible.tolist() for _ in range(22)]
    assert states == [[True]] * 2 + [[False]] * 18 + [[]] * 2


def test_scores_decide_what_starts_and_what_is_visible():
    tracker, boxes = create_tracker(), CROWD.get_boxes(0)
    tracker.update(FRAMES[0], EMPTY)
    results = tracker.update(FRAMES[0], np.column_stack([boxes, [0.9, 0.7, 0.7, 0.3]]))
    assert results.visible.tolist() == [True, False, False]
    # A weak detection continues a track, and an unconfirmed track does not outlast two misses.
    for _ in range(4):
        results = tracker.update(FRAMES[0], np.column_stack([boxes, [0.3, 0.7, 0.05, 0.3]]))
    assert (results.ids.tolist(), results.visible.all(), results.scores.tolist()) == ([0, 1], True, [0.3, 0.7])


def test_classes_are_kept_apart():
    tracker, box = create_tracker(), CROWD.get_boxes(0)[0]
    tracker.update(FRAMES[0], [[*box, 1, 3]])
    results = tracker.update(FRAMES[0], [[*box, 1, 7], [*box + 3, 1, 3]])
    assert (results.class_ids.tolist(), results.detection_indices.tolist()) == ([3, 7], [1, 0])


def test_every_kind_of_input_gives_the_same_tracks():
    supervision = pytest.importorskip("supervision")
    boxes = CROWD.get_boxes(0)
    corners, centers = (
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        boxes + np.pad(boxes[:, 2:] / 2, ((0, 0), (0, 2))),
    )
    for box_format, detections in [
        ("xywh", boxes.astype(np.int32)),
        ("xywh", list(torch.tensor(boxes))),
        ("xyxy", torch.tensor(corners, requires_grad=True)),
        ("cxcywh", centers.tolist()),
        ("xywh", supervision.Detections(corners)),
    ]:
        results = create_tracker(box_format=box_format).update(FRAMES[0], detections)
        assert results.boxes == pytest.approx(boxes)
    converted = pickle.loads(pickle.dumps(results)).to_supervision()
    assert (converted.xyxy, converted.tracker_id.tolist()) == (pytest.approx(corners), [0, 1, 2, 3])
    assert len(create_tracker().update(FRAMES[0], supervision.Detections.empty()).to_supervision()) == 0


def test_boxes_without_area_in_the_frame_are_skipped():
    useless = [[400, 10, 20, 20], [-30, 10, 30, 20], [10, 10, 0, 20], [10, 10, -5, 20], [0, 0, 1e300, 1e300]]
    results = create_tracker().update(FRAMES[0], [*useless, [-10, 10, 30, 20]])
    assert results.detection_indices.tolist() == [5]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"detections": [[1, 2, 3, 4], [1, np.nan, 3, 4]]}, ValueError, r"detections\[1\] is .*nan"),
        ({"detections": np.ones((2, 7))}, ValueError, r"shape \(2, 7\)"),
        ({"detections": [1, 2, 3, 4]}, ValueError, r"shape \(4,\)"),
        ({"detections": [[1, 2, 3, 4], [1, 2, 3]]}, ValueError, "different lengths"),
        ({"detections": [[1, 2, 3, 4, 0, 0.9]]}, ValueError, "class id 0.9"),
        ({"detections": np.ones((5000, 4))}, ValueError, "at most 4096"),
        ({"detections": "boxes"}, TypeError, "is a str"),
        ({"detections": {"boxes": EMPTY}}, ValueError, "the key 'boxes'"),
        ({"detections": EMPTY, "delay": 3}, ValueError, "max_delay"),
        ({"detections": EMPTY, "delay": 2}, ValueError, "only 1 earlier"),
        ({"timestamp": np.inf}, ValueError, "timestamp"),
        ({"frame": FRAMES[0][:100]}, ValueError, "320x100"),
        ({"frame": {"left": FRAMES[0]}}, ValueError, "no frame for the camera None"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, error, message):
    tracker = create_tracker(max_delay=2)
    tracker.update(FRAMES[0], CROWD.get_boxes(0)[:1])
    before = pickle.dumps(tracker)
    with pytest.raises(error, match=message):
        tracker.update(**{"frame": FRAMES[1]} | arguments)
    assert pickle.dumps(tracker) == before


def test_cameras_share_ids_but_not_tracks():
    tracker, boxes = create_tracker(), CROWD.get_boxes(0)
    tracker.update({"left": FRAMES[0]}, boxes[:1])
    results = tracker.update({"left": FRAMES[0], "right": FRAMES[0][:150]}, {"right": boxes[:2]})
    assert (results.ids.tolist(), results.cameras) == ([0, 1, 2], ["left", "right", "right"])
    for index in range(1, 8):
        results = tracker.update({"right": FRAMES[index][:150], "left": FRAMES[0]})
    assert results.boxes == pytest.approx(np.vstack([boxes[:1], CROWD.get_boxes(7)[:2]]), abs=3)


def test_late_detections_apply_to_the_frame_that_they_are_from():
    tracker, buffer = create_tracker(max_delay=8), np.empty_like(render_objects())

    def get_boxes(index):
        return (20 + 6 * index, 20, 30, 60), (350 - 6 * index, 120, 30, 60)

    for index in range(20):
        buffer[:] = render_objects(*get_boxes(index))
        detections = {0: get_boxes(0)[:1], 15: get_boxes(7)}.get(index)
        results = tracker.update(buffer, detections, delay=8 * (index == 15))
    assert get_visible(results) == {key: pytest.approx(box, abs=4) for key, box in enumerate(get_boxes(19))}


def test_timestamps_and_camera_motion_carry_a_track_over_a_jump():
    tracker = create_tracker()
    for index in [*range(15), 24]:
        box = (20 + 8 * index, 70, 20, 40)
        results = tracker.update(render_objects(box), None if index % 3 else [box], index / 10)
    assert results[0].velocity == pytest.approx((80, 0), abs=10)
    results = tracker.update(render_objects((70, 90, 20, 40)), None, 2.5, (-150, 20))
    assert get_visible(results) == {0: pytest.approx((70, 90, 20, 40), abs=4)}


def test_a_copy_goes_on_identically():
    tracker = create_tracker(max_delay=2)
    for index in range(6):
        tracker.update(torch.from_numpy(FRAMES[index]), CROWD.get_boxes(index)[:3], index / 25)
    copy = pickle.loads(pickle.dumps(tracker))
    for index in range(6, 12):
        arguments = FRAMES[index], None if index % 2 else CROWD.get_boxes(index - 2), index / 25
        assert dict(copy.update(*arguments, delay=2)) == dict(tracker.update(*arguments, delay=2))


def test_the_state_does_not_grow_while_objects_come_and_go():
    tracker, sizes = DetectionTracker("mosse", "cpu", timeout=5), []
    for index in range(200):
        results = tracker.update(FRAMES[0], [[*CROWD.get_boxes(0)[index // 2 % 4], 1, index // 2]])
        sizes.append(len(pickle.dumps(tracker)))
    assert (results.ids[-1], max(sizes[100:])) == (99, pytest.approx(max(sizes[:50]), abs=16))


def test_the_host_code_for_a_gpu_gives_the_same_tracks(simulate_gpu):
    def track_crowd():
        tracker = create_tracker()
        return [tracker.update(FRAMES[i], None if i % 3 else CROWD.get_boxes(i)[: 1 + i // 2]) for i in range(8)][-1]

    expected = track_crowd()
    simulate_gpu()
    assert track_crowd().boxes == pytest.approx(expected.boxes, abs=0.1)
