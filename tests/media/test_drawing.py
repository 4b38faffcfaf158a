import cv2
import numpy as np
import pytest

from tracker import Map, Result
from tracker.media.drawing import convert_to_bytes, draw_box, draw_with_maps


@pytest.mark.parametrize(("visible", "channel"), [(True, 1), (False, 2)])
def test_the_box_is_drawn_in_place_on_a_copy(visible, channel):
    frame = np.full((100, 120, 3), 257 * 50, np.uint16)
    draw_box(image := convert_to_bytes(frame), Result((30, 40, 50, 20), 0.5, visible))
    assert image[50, 30].argmax() == image[59, 55].argmax() == channel
    assert image[50, 55].tolist() == [50, 50, 50]
    assert (frame == 257 * 50).all()


def test_maps_are_drawn_beside_the_frame():
    values = np.zeros((10, 10), np.float32)
    values[7, 2] = 1
    grid = Map(values, (0, 0, 50, 50))
    image = draw_with_maps(np.zeros((200, 300, 3), np.uint8), Result((5, 5, 9, 9), 1, True), grid, grid)
    assert image.shape == (200, 400, 3)
    assert image[75, 325].sum() > 300 > image[75, 375].sum()


def test_the_scenes_truth_frames_the_flower(scene):
    for index in (0, 70, 220):
        x, y, w, h = scene.box(index)
        blue, _, red = cv2.split(scene.frame(index)[round(y) : round(y + h), round(x) : round(x + w)])
        assert (red.astype(int) - blue > 60).mean() > 0.55
