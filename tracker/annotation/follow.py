"""A crop that follows a target smoothly."""

import math

import cv2
import numpy as np

from tracker.formats.exports.base import TrackedObject
from tracker.result import Array, Box

# The time constant of each of two low-pass filters, in seconds.
_SMOOTHING_SECONDS = 0.2


class FollowingCrop:
    """It follows the visible object with the lowest id, and waits at `first_box` until there is one."""

    def __init__(self, size: tuple[int, int], frame_size: tuple[int, int], first_box: Box | None) -> None:
        if size[0] > frame_size[0] or size[1] > frame_size[1]:
            raise ValueError(f"--follow is {size[0]}x{size[1]}, but the frames are {frame_size[0]}x{frame_size[1]}")
        self._size, self._frame_size = np.array(size), np.array(frame_size)
        self._box, self._time = np.array(first_box or (0, 0, *frame_size), float), -math.inf
        self._centers = np.zeros((2, 2))

    def crop_frame(self, image: Array, time: float, objects: list[TrackedObject]) -> Array:
        # A target that is lost for a moment must not send the crop to another.
        if objects and (target := min(objects, key=lambda item: item.id)).visible:
            self._box = np.array(target.box)
        goal, rate = self._box[:2] + self._box[2:] / 2, 1 - math.exp((self._time - time) / _SMOOTHING_SECONDS)
        self._centers[0] += rate * (goal - self._centers[0])
        self._centers[1] += rate * (self._centers[0] - self._centers[1])
        # The lag may not push the target out of the crop.
        max_lag, self._time = np.maximum(self._size - self._box[2:], self._size / 4) / 2, time
        self._centers = self._centers.clip(goal - max_lag, goal + max_lag)
        center = self._centers[1].clip(self._size / 2, self._frame_size - self._size / 2)
        return cv2.getRectSubPix(image, self._size.tolist(), (center - 0.5).tolist())
