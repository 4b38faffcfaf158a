"""Giving ids to the boxes of a plain detector."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from tracker import DetectionTracker
from tracker.integrations.ros.messages import get_best_hypothesis, get_box
from tracker.media.ros_images import seconds
from tracker.result import Array, Result

# A detector's answer may be this many images late.
MAX_DELAY = 16


class DetectionRelay:
    """A message is applied with the next image. `tracker` must accept `MAX_DELAY`."""

    def __init__(self, tracker: DetectionTracker, warn: Callable[[str], object]) -> None:
        self._tracker, self._warn = tracker, warn
        self._times: deque[float] = deque(maxlen=MAX_DELAY + 1)
        self._class_ids: dict[str, int] = {}
        self._pending: Any = None

    def on_detections(self, message: Any) -> None:
        self._pending = message

    def clear(self) -> None:
        """Drop all tracks, and do not use their ids again."""
        self._tracker.clear()
        self._times.clear()

    def track_frame(self, frame: Array, time: float) -> list[tuple[str, str, Result]]:
        """Return the id, the class and the result of each visible track."""
        if not self._times:
            # Until there is a detector, no image is copied.
            if self._pending is None:
                return []
            self._tracker.warm_up(frame)
        self._times.append(time)
        detections, delay = self._take_detections()
        try:
            results = self._tracker.update(frame, detections, time, delay=delay)
        except ValueError as error:
            self._warn(f"the detections are ignored: {error}")
            results = self._tracker.update(frame, None, time)
        labels = list(self._class_ids)
        pairs = zip(results.ids[results.visible].tolist(), results.class_ids[results.visible].tolist(), strict=True)
        return [(str(key), labels[class_id], results[key]) for key, class_id in pairs]

    def _take_detections(self) -> tuple[list[list[float]] | None, int]:
        """The pending rows, and the age of the image whose stamp is nearest to theirs. An unstamped one is current."""
        message, self._pending = self._pending, None
        if message is None:
            return None, 0
        time = seconds(message.header) or self._times[-1]
        if len(self._times) == self._times.maxlen and time < self._times[0]:
            self._warn(f"detections are more than {MAX_DELAY} images late, and are ignored; check their stamps")
            return None, 0
        rows = []
        for detection in message.detections:
            label, score = get_best_hypothesis(detection)
            rows.append([*get_box(detection), score, self._class_ids.setdefault(label, len(self._class_ids))])
        return rows, int(np.abs(np.array(self._times)[::-1] - time).argmin())
