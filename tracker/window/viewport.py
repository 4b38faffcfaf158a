"""A frame on the screen: its scale, and the boxes that the mouse draws and points at."""

import cv2
import numpy as np

from tracker.result import Array, Box

Point = tuple[int, int]

# A shorter drag, in pixels on the screen, is a click.
_MIN_DRAG = 4
_MIN_WIDTH, _MAX_SIZE = 640, (1280, 720)


class Viewport:
    """Points are in pixels of the screen, and boxes in pixels of the frame."""

    def __init__(self, frame_size: tuple[int, int]) -> None:
        width, height = self._frame_size = frame_size
        self.zoom = min(max(_MIN_WIDTH / width, 1), _MAX_SIZE[0] / width, _MAX_SIZE[1] / height)
        self.size = max(round(width * self.zoom), 1), max(round(height * self.zoom), 1)
        self._drag: tuple[Point, Point] | None = None

    def begin_drag(self, point: Point) -> None:
        self._drag = point, point

    def continue_drag(self, point: Point) -> None:
        self._drag = (self._drag[0], point) if self._drag else None

    def end_drag(self, point: Point) -> Box | None:
        """Return the box that was drawn, unless this was a click."""
        if not self._drag:
            return None
        corners = (np.array([self._drag[0], point]) / self.zoom).clip(0, self._frame_size)
        (x, y), (width, height) = corners.min(0).round(1).tolist(), np.ptp(corners, axis=0).round(1).tolist()
        self._drag = None
        return (x, y, width, height) if min(width, height) >= max(_MIN_DRAG / self.zoom, 1) else None

    def draw_drag(self, view: Array) -> None:
        if self._drag:
            cv2.rectangle(view, *self._drag, (255, 255, 255), 1)

    def convert_point(self, point: Point) -> tuple[float, float]:
        return point[0] / self.zoom, point[1] / self.zoom

    def find_box(self, point: Point, boxes: dict[int, Box]) -> int | None:
        """Return the key of the smallest of `boxes` under `point`."""
        x, y = self.convert_point(point)
        keys = [key for key, b in boxes.items() if b[0] <= x <= b[0] + b[2] and b[1] <= y <= b[1] + b[3]]
        return min(keys, key=lambda key: boxes[key][2] * boxes[key][3], default=None)
