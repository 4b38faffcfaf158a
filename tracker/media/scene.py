"""A generated scene with known truth, made from scikit-learn's two sample photographs."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from sklearn.datasets import load_sample_image

from tracker.result import Array, Box

# Rows and columns of the flower in its photograph.
_FLOWER = slice(80, 370), slice(165, 465)
_PERIOD = 300


class Scene:
    """A flower that wanders, turns, grows and shrinks before a panning camera, under changing light, past a post."""

    def __init__(self, width: int = 640, height: int = 480, side: float | None = None) -> None:
        """`side` is the flower's mean size in pixels, up to 0.3 of the height."""
        self.width, self.height, self._zoom = width, height, side / (0.17 * height) if side else 1.0
        # A small flower moves less, so that its speed in its own sizes stays the same.
        self._reach = min(self._zoom, 1)
        landscape, flower = (load_sample_image(name)[:, :, ::-1].copy() for name in ("china.jpg", "flower.jpg"))
        self._background = cv2.resize(landscape, (width * 5 // 4, height * 5 // 4), interpolation=cv2.INTER_CUBIC)
        self._side = int(height * self._zoom / 4)
        self._flower = cv2.resize(flower[_FLOWER], (self._side, self._side), interpolation=cv2.INTER_AREA)
        axis = np.linspace(-1, 1, self._side, dtype=np.float32)
        self._opacity = np.clip((1 - np.hypot(axis[:, None], axis)) * 20, 0, 1)

    def box(self, index: int) -> Box:
        """The flower's true box in a frame."""
        phase = 2 * math.pi * index / _PERIOD
        side = self._zoom * self.height * (0.17 + 0.05 * math.sin(2 * phase))
        x = self.width * (0.5 - 0.33 * self._reach * math.cos(phase))
        y = self.height * (0.5 + 0.25 * self._reach * math.sin(2 * phase))
        return x - side / 2, y - side / 2, side, side

    def ground(self, index: int) -> Array:
        """A view of the landscape alone."""
        phase = 2 * math.pi * index / _PERIOD
        left, top = int(self.width / 8 * (1 + math.sin(phase))), int(self.height / 8 * (1 + math.cos(phase)))
        return self._background[top : top + self.height, left : left + self.width]

    def frame(self, index: int) -> Array:
        """(height, width, 3) BGR uint8."""
        phase, picture = 2 * math.pi * index / _PERIOD, self.ground(index).copy()
        x, y, side, _ = self.box(index)
        column, row, span, middle = int(x), int(y), int(side) + 2, (self._side - 1) / 2
        pose = cv2.getRotationMatrix2D((middle, middle), 25 * math.sin(phase), side / self._side)
        pose[:, 2] += np.array([x - column, y - row]) + (side - 1) / 2 - middle
        area = picture[row : row + span, column : column + span]
        flower, opacity = (cv2.warpAffine(layer, pose, area.shape[1::-1]) for layer in (self._flower, self._opacity))
        area[:] = cv2.blendLinear(flower, area.copy(), opacity, 1 - opacity)

        post = self.width * 3 // 5
        picture[:, post : post + self.height // 30] = (55, 60, 65)
        return cv2.convertScaleAbs(picture, alpha=0.85 + 0.15 * math.cos(3 * phase))

    def frames(self, count: int) -> Iterator[Array]:
        return map(self.frame, range(count))
