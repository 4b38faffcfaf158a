"""Hiding targets, with a margin that errs toward covering too much."""

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from tracker.formats.exports.base import TrackedObject
from tracker.result import Array

# Each side moves out by a fraction of the box's length along that axis, and one of its longer side.
_MARGIN, _LONG_SIDE_MARGIN = 0.25, 0.3
# In the same units: more at a confidence of 0, and for each second that the target is lost.
_DOUBT_MARGIN, _LOST_MARGIN = 0.5, 1.0
# In seconds: how long a size and a position are remembered, and how long a lost target stays covered.
_SIZE_MEMORY, _POSITION_MEMORY, LOST_COVER_SECONDS = 3.0, 0.2, 3.0
# A mask with this confidence narrows the cover to its own pixels, and this fraction of the longer side around them.
_MIN_MASK_CONFIDENCE, _MASK_MARGIN = 0.8, 0.3
# The longer side of the target's box keeps about this many independent colors.
_CELL_COUNT = 3


@dataclass
class _History:
    """The times and the corners (left, top, right, bottom) of a target's recent visible boxes."""

    times: deque[float] = field(default_factory=deque)
    corners: deque[Array] = field(default_factory=deque)


class Blur:
    def __init__(self) -> None:
        self._histories: dict[int, _History] = {}

    def find_regions(self, time: float, objects: list[TrackedObject]) -> list[tuple[Array, float]]:
        """Return the corners of each region to hide in the next frame, with the longer side of its target."""
        confidences = {item.id: item.confidence for item in objects}
        for item in (item for item in objects if item.visible):
            history, (x, y, width, height) = self._histories.setdefault(item.id, _History()), item.box
            history.times.append(time)
            history.corners.append(np.array([x, y, x + width, y + height]))
            while time - history.times[0] > _SIZE_MEMORY:
                history.times.popleft()
                history.corners.popleft()
        self._histories = {key: h for key, h in self._histories.items() if time - h.times[-1] <= LOST_COVER_SECONDS}
        regions = []
        for key, history in self._histories.items():
            corners, lost_seconds = np.array(history.corners), time - history.times[-1]
            recent = corners[history.times[-1] - np.array(history.times) <= _POSITION_MEMORY]
            # A box that has shrunk may be on only a part of its target.
            size = (corners[:, 2:] - corners[:, :2]).max(0)
            extra = _DOUBT_MARGIN * (1 - confidences.get(key, 0)) + _LOST_MARGIN * lost_seconds
            radius = size * (0.5 + _MARGIN) + size.max() * (_LONG_SIDE_MARGIN + extra)
            centers = (recent[:, :2] + recent[:, 2:]) / 2
            regions.append((np.concatenate([centers.min(0) - radius, centers.max(0) + radius]), float(size.max())))
        return regions

    def hide_objects(self, image: Array, time: float, objects: list[TrackedObject]) -> None:
        """Change `image` in place."""
        masks = {item.id: item.mask for item in objects if item.visible and item.confidence > _MIN_MASK_CONFIDENCE}
        regions = self.find_regions(time, objects)
        for key, (corners, target_size) in zip(self._histories, regions, strict=True):
            (left, top), (right, bottom) = (
                np.floor(corners[:2]).clip(0).astype(int),
                np.ceil(corners[2:]).clip(0).astype(int),
            )
            if (region := image[top:bottom, left:right]).size:
                size = np.array(region.shape[1::-1])
                cell_counts = (size * _CELL_COUNT / target_size).round().clip(1, (size // 4).clip(1)).astype(int)
                cells = cv2.resize(region, cell_counts.tolist(), interpolation=cv2.INTER_AREA)
                is_covered: Array | bool = True
                if mask := masks.get(key):
                    mask.paint(outside := np.ones(image.shape[:2], np.uint8), 0)
                    distances = cv2.distanceTransform(outside[top:bottom, left:right], cv2.DIST_L2, 3)
                    is_covered = distances[..., None] <= _MASK_MARGIN * target_size
                np.copyto(region, cv2.resize(cells, size.tolist()), where=is_covered)
