"""A replacement for OpenCV's trackers: `create()` in place of `cv2.TrackerCSRT_create()`. It needs no OpenCV."""

from typing import Any

import torch

from tracker import Config, Tracker


class OpenCVTracker:
    def __init__(
        self,
        config: str | Config = "default",
        device: str | torch.device = "auto",
        *,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.tracker = Tracker(config, device, value_range=value_range)
        self._score = 0.0

    def init(self, image: Any, boundingBox: Any) -> bool:
        """Return True, as `cv2.legacy` trackers do. Bad input raises an error."""
        self.tracker.init(image, boundingBox)
        self._score = 1.0
        return True

    def update(self, image: Any) -> tuple[bool, tuple[int, int, int, int]]:
        """Whether the target is visible, and its last box, cut to the image so that it can index one."""
        result = self.tracker.update(image)
        self._score = result.confidence
        x, y, w, h = result.box
        width, height = self.tracker.frame_size
        (left, across), (top, down) = _span(x, w, width), _span(y, h, height)
        return result.visible, (left, top, across, down)

    def getTrackingScore(self) -> float:
        """The last update's confidence."""
        return self._score


def create(
    config: str | Config = "default",
    device: str | torch.device = "auto",
    *,
    value_range: tuple[float, float] | None = None,
) -> OpenCVTracker:
    return OpenCVTracker(config, device, value_range=value_range)


def _span(start: float, length: float, limit: int) -> tuple[int, int]:
    first = min(max(round(start), 0), limit - 1)
    return first, max(min(round(start + length), limit) - first, 1)
