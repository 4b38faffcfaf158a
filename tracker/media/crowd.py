"""A generated scene with many distinct objects and known truth."""

import math

import cv2
import numpy as np

from tracker.result import Array

# In frames.
PERIOD = 24
_MAX_SIDE = 80


def _create_texture(random: np.random.Generator, width: int, height: int, grain: float) -> Array:
    """Smooth BGR noise with features of about `grain` pixels."""
    noise = random.integers(0, 256, (round(height / grain) + 2, round(width / grain) + 2, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


class Crowd:
    """`count` discs on a grid. Each has its own texture, and circles within its cell."""

    def __init__(self, width: int, height: int, count: int) -> None:
        random = np.random.default_rng(0)
        column_count = math.ceil(math.sqrt(count * width / height))
        cell = np.array([width / column_count, height / math.ceil(count / column_count)])
        self._side = side = max(int(min(0.7 * cell.min(), _MAX_SIDE)), 1)
        self._centers = (np.stack(np.divmod(np.arange(count), column_count)[::-1], 1) + 0.5) * cell
        self._phases = random.uniform(0, 2 * np.pi, count)
        self._background = _create_texture(random, width, height, side / 3) // 4 + 96
        self._sprites = [_create_texture(random, side, side, side / 4) for _ in range(count)]
        axis = np.linspace(-1, 1, side + 2)[1:-1]
        self._mask = (np.hypot(axis[:, None], axis) <= 1)[..., None]

    def get_boxes(self, index: int) -> Array:
        """The true boxes (count, 4) in a frame."""
        angles = self._phases + 2 * np.pi * index / PERIOD
        corners = self._centers + self._side * (0.15 * np.stack([np.cos(angles), np.sin(angles)], 1) - 0.5)
        return np.hstack([corners.astype(int), np.full_like(corners, self._side)])

    def render_frame(self, index: int, hidden_count: int = 0) -> Array:
        """(height, width, 3) BGR uint8, without `hidden_count` evenly spaced objects."""
        frame, side = self._background.copy(), self._side
        hidden = set(np.linspace(0, len(self._sprites), hidden_count, endpoint=False).astype(int).tolist())
        for number, (x, y, _, _) in enumerate(self.get_boxes(index).astype(int).tolist()):
            if number not in hidden:
                np.copyto(frame[y : y + side, x : x + side], self._sprites[number], where=self._mask)
        return frame
