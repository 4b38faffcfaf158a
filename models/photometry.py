"""What a camera does to the frames of one training episode."""

import cv2
import numpy as np

from tracker.ops.constants import LUMA_WEIGHTS
from tracker.result import Array

_TO_GRAY = np.tile(LUMA_WEIGHTS, (3, 1))
_NOISE = np.random.default_rng(0).standard_normal((384, 384, 1), np.float32).repeat(3, 2)


class Camera:
    """Its colors, exposure, focus and noise. It may be gray, inverted as a thermal one, or switch to gray and back."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random, kind = random, random.random()
        mixing = np.eye(3)[random.permutation(3)] if random.random() < 0.4 else np.eye(3)
        self._colors = _TO_GRAY + (mixing - _TO_GRAY) * random.uniform(0.4, 1.2)
        self._is_gray, self._is_inverted = kind < 0.15, kind < 0.04 or kind > 0.97
        self._switch_probability = 0.3 * (random.random() < 0.15)
        self._exposure, self._flicker = random.normal(-0.15, 0.3), 0.35 * random.random() ** 2
        self._tint = np.zeros(3)
        self._resolution = min(random.uniform(0.3, 1.8), 1.0)
        self._noise, self._blur_probability = 6 * random.random() ** 2, 0.6 * random.random() ** 2

    def capture(self, image: Array) -> Array:
        random, size = self._random, len(image)
        self._exposure = np.clip(self._exposure + random.normal(0, self._flicker), -1.5, 0.6)
        self._tint += random.normal(0, self._flicker / 4, 3)
        self._is_gray ^= random.random() < self._switch_probability
        if random.random() < self._blur_probability:
            radius, angle = random.integers(1, 5), random.uniform(0, np.pi)
            kernel, step = (
                np.zeros((2 * radius + 1,) * 2, np.float32),
                radius * np.array([np.cos(angle), np.sin(angle)]),
            )
            cv2.line(kernel, (radius - step).round().astype(int), (radius + step).round().astype(int), 1)
            image = cv2.filter2D(image, -1, kernel / kernel.sum())
        if (resolution := self._resolution * random.uniform(0.8, 1.25)) < 0.9:
            image = cv2.resize(cv2.resize(cv2.blur(image, (3, 3)), None, fx=resolution, fy=resolution), (size, size))
        colors = _TO_GRAY if self._is_gray else np.exp(self._tint)[:, None] * self._colors
        colors = np.column_stack([-colors, [255] * 3] if self._is_inverted else [colors, [0] * 3])
        x, y = random.integers(len(_NOISE) - size, size=2)
        image = cv2.transform(image, colors * np.exp(self._exposure))
        return cv2.addWeighted(image, 1, _NOISE[y : y + size, x : x + size], self._noise, 0, dtype=cv2.CV_8U)
