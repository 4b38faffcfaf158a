"""Losing the target, saying so, and finding it again."""

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from tests.helpers import create_texture
from tracker import MultiTracker, Tracker
from tracker.boxes import compute_iou

BACKGROUND = cv2.resize(load_sample_image("china.jpg")[..., ::-1], (480, 320), interpolation=cv2.INTER_AREA)
FLOWER = cv2.resize(load_sample_image("flower.jpg")[110:340, 200:430, ::-1], (40, 40), interpolation=cv2.INTER_AREA)
ELSEWHERE = cv2.resize(load_sample_image("flower.jpg")[:, 470:, ::-1], (480, 320))


def render_frame(*objects, background=BACKGROUND):
    """The background with each (picture, x, y) on it."""
    canvas = np.pad(background, ((200, 200), (200, 200), (0, 0)))
    for picture, x, y in objects:
        canvas[200 + y : 200 + y + len(picture), 200 + x : 200 + x + picture.shape[1]] = picture
    return canvas[200:-200, 200:-200]


def start_tracker(*others):
    """A tracker that has followed the flower to (100, 100)."""
    tracker = Tracker(device="cpu")
    tracker.init(render_frame((FLOWER, 60, 100), *others), (60, 100, 40, 40))
    assert all(tracker.update(render_frame((FLOWER, x, 100), *others)).visible for x in range(62, 101, 2))
    return tracker


def is_on_target(result, x, y):
    return result.visible and result.box == pytest.approx((x, y, 40, 40), abs=8)


GONE = {
    "covered": render_frame((create_texture(70, 70) // 2, 85, 85)),
    "vanished": BACKGROUND,
    "black": BACKGROUND * 0,
    "cut": ELSEWHERE,
    "noise": np.random.default_rng(0).integers(0, 256, BACKGROUND.shape, np.uint8),
}


@pytest.mark.parametrize("how", GONE)
def test_a_target_that_goes_is_lost_and_is_found_far_away(how):
    tracker = start_tracker()
    results = [tracker.update(GONE[how]) for _ in range(25)][2:]
    assert not any(result.visible or result.confidence > 0.5 for result in results)
    assert len({result.box for result in results}) == 1
    assert is_on_target([tracker.update(render_frame((FLOWER, 390, 230))) for _ in range(30)][-1], 390, 230)


def test_a_target_that_leaves_the_frame_is_lost():
    tracker = start_tracker()
    results = {x: tracker.update(render_frame((FLOWER, x, 100))) for x in range(95, -120, -5)}
    assert all(result.visible for x, result in results.items() if x > -10)
    assert not any(result.visible for x, result in results.items() if x < -50)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: cv2.blur(frame, (11, 3)),
        lambda frame: frame // 2,
        lambda frame: cv2.add(frame, (50, 60, 70, 0)),
        lambda frame: render_frame((np.full((90, 14, 3), 90), 100, 70), background=frame),
    ],
    ids=["blur", "dark", "bright", "partly covered"],
)
def test_a_target_that_only_looks_different_stays_visible(change):
    tracker = start_tracker()
    results = [tracker.update(change(render_frame((FLOWER, 100, y)))) for y in range(100, 112)]
    assert all(result.visible for result in results)
    assert compute_iou(np.array([results[-1].box]), np.array([[100, 111, 40, 40]])) > 0.55


def test_nothing_is_learned_while_lost():
    def get_learned_state():
        arrays = tracker.__getstate__()["arrays"]
        measured = "response", "dcf/foreground", "target/frame_count", "target/searched_box", "motion/unseen_duration"
        measured += (
            "motion/timestamp",
            "geometry/center",
            "rotation/correlation",
            "confidence/missed_frames",
            "confidence/box_delta",
            "confidence/refiner_features",
        )
        return {name: array.tolist() for name, array in arrays.items() if not name.startswith(("search/", *measured))}

    tracker = start_tracker()
    before = get_learned_state()
    assert not any(tracker.update(ELSEWHERE).visible for _ in range(9))
    assert get_learned_state() == before


@pytest.mark.parametrize("position", [(330, 60), (160, 110)], ids=["far", "near"])
@pytest.mark.parametrize("distractor", [FLOWER, FLOWER[..., ::-1]], ids=["twin", "recoloured"])
def test_a_look_alike_is_not_taken(distractor, position):
    tracker, other = start_tracker((distractor, *position)), (distractor, *position)
    assert not any(tracker.update(render_frame(other)).visible for _ in range(50))
    assert is_on_target([tracker.update(render_frame((FLOWER, 200, 240), other)) for _ in range(40)][-1], 200, 240)


def test_another_tracked_target_is_not_taken():
    many = MultiTracker(device="cpu")
    first = many.add(render_frame((FLOWER, 60, 100)), (60, 100, 40, 40))
    for _ in range(12):
        many.update(render_frame((FLOWER, 60, 100)))
    many.update(BACKGROUND)
    second = many.add(render_frame((FLOWER, 300, 200)), (300, 200, 40, 40))
    for x in range(300, 150, -3):
        results = many.update(render_frame((FLOWER, x, 200)))
        assert is_on_target(results[second], x, 200)
        assert not results[first].visible


@pytest.mark.parametrize("front", [0, 1])
def test_ids_survive_a_crossing(front):
    def objects(step):
        return [(FLOWER, 140 + 3 * step, 150), (cv2.multiply(FLOWER, (1.6, 1.2, 0.8, 1)), 320 - 3 * step, 154)]

    many = MultiTracker(device="cpu")
    keys = [many.add(render_frame(*objects(0)), (x, y, 40, 40)) for _, x, y in objects(0)]
    for step in range(1, 70):
        results = many.update(render_frame(objects(step)[1 - front], objects(step)[front]))
    assert all(is_on_target(results[key], x, y) for key, (_, x, y) in zip(keys, objects(step), strict=True))


def test_two_boxes_on_one_object_go_to_its_owner():
    many, frame = MultiTracker(device="cpu"), render_frame((FLOWER, 60, 100), (FLOWER[::-1, :, [0, 2, 2]], 300, 100))
    intruder, owner = many.add(frame, (300, 100, 40, 40)), many.add(frame, (60, 100, 40, 40))
    for _ in range(12):
        many.update(frame)
    many.correct(intruder, frame, (60, 100, 40, 40))
    results = many.update(frame)
    assert is_on_target(results[owner], 60, 100)
    assert not is_on_target(results[intruder], 60, 100)
