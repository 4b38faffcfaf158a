"""All that the ROS node does with its messages, apart from sending and receiving them."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracker import MultiTracker, Result
from tracker.inputs import MAX_TARGETS
from tracker.integrations.ros.detection_relay import MAX_DELAY, DetectionRelay
from tracker.integrations.ros.messages import (
    DETECTION_ARRAY,
    MessageTypes,
    create_detection,
    get_best_hypothesis,
    get_box,
)
from tracker.media.ros_images import seconds, to_frame
from tracker.result import Array, Box


@dataclass(frozen=True)
class _Snapshot:
    time: float
    frame: Array
    results: Mapping[int, Result]


class Relay:
    """Named targets go to `tracker`, and a plain detector's boxes to `detections`. Problems go to `warn`."""

    def __init__(
        self,
        tracker: MultiTracker,
        detections: DetectionRelay,
        message_types: MessageTypes,
        warn: Callable[[str], object],
    ) -> None:
        self._tracker, self._detections, self._types, self._warn = tracker, detections, message_types, warn
        self._targets: dict[str, tuple[int, str]] = {}  # each id's key and class
        self._history: deque[_Snapshot] = deque(maxlen=MAX_DELAY)
        self._pending: dict[str, tuple[Any, float]] = {}
        self._has_new_image = False

    def on_image(self, message: Any) -> Any | None:
        """The Detection2DArray of the targets that are visible in an image message, unless that is unusable."""
        self._has_new_image = True
        try:
            frame, time = to_frame(message), seconds(message.header)
            if self._history and frame.shape[:2] != self._history[-1].frame.shape[:2]:
                self._warn("the images changed size, so all targets are dropped")
                self._history.clear()
                self._detections.clear()
                for name in list(self._targets):
                    self._remove_target(name)
            if not self._history:
                self._tracker.warm_up(frame)
            results = self._tracker.update(frame, time)
        except ValueError as error:
            self._warn(str(error))
            return None
        self._history.append(_Snapshot(time, frame, results))
        named = [(name, label, results[key]) for name, (key, label) in self._targets.items() if results[key].visible]
        found = [
            create_detection(self._types, message.header, name, label, result.box, result.confidence)
            for name, label, result in named + self._detections.track_frame(frame, time)
        ]
        self._apply_targets()
        return self._types(DETECTION_ARRAY)(header=message.header, detections=found)

    def on_targets(self, message: Any) -> None:
        """Apply a Detection2DArray: a new id starts a target, a known one corrects it, and a size of zero drops it."""
        for detection in message.detections:
            if not detection.id:
                self._warn(
                    "a target has no id, so it is ignored; a plain detector's boxes go to the topic `detections`"
                )
            elif detection.id in self._pending or len(self._pending) < MAX_TARGETS:
                self._pending[detection.id] = detection, seconds(message.header)
        if self._history:
            self._apply_targets()

    def check_images(self, topic: str) -> None:
        """Warn if no image has arrived since the last call."""
        if not self._has_new_image:
            self._warn(f"no image is arriving on {topic}; check the topic, and the parameter `compressed`")
        self._has_new_image = False

    def _apply_targets(self) -> None:
        pending, self._pending = self._pending, {}
        for name, (detection, time) in pending.items():
            box, (label, _) = get_box(detection), get_best_hypothesis(detection)
            try:
                if any(box[2:]):
                    self._set_target(name, label, box, time)
                else:
                    self._remove_target(name)
            except ValueError as error:
                self._warn(f"target {name!r}: {error}")

    def _set_target(self, name: str, label: str, box: Box, time: float) -> None:
        now = self._history[-1]
        then = next((snapshot for snapshot in reversed(self._history) if snapshot.time == time), now)
        if name not in self._targets:
            self._targets[name] = self._tracker.add(then.frame, box), label
            return
        key = self._targets[name][0]
        before, after = then.results.get(key), now.results.get(key)
        if before and after and before.visible and after.visible and _contains_center(box, before.box):
            # The tracker was on the target in the detector's image, and knows how far it has moved since.
            move = np.subtract(after.box, before.box)
            then, box = now, (box[0] + move[0] + move[2] / 2, box[1] + move[1] + move[3] / 2, box[2], box[3])
        self._tracker.correct(key, then.frame, box)

    def _remove_target(self, name: str) -> None:
        if name in self._targets:
            self._tracker.remove(self._targets.pop(name)[0])


def _contains_center(box: Box, other: Box) -> bool:
    """Whether the other box's center is in this one."""
    return all(0 <= other[axis] + other[axis + 2] / 2 - box[axis] <= box[axis + 2] for axis in (0, 1))
