"""Picklable descriptions of the trackers that take detections."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np

import tracker
from tracker.evaluation.running.specs import PresetSpec, TrackerInfo
from tracker.result import Array

PEER_CLASSES = {
    "bytetrack": "ByteTrackTracker",
    "ocsort": "OCSORTTracker",
    "botsort": "BoTSORTTracker",
    "cbiou": "CBIoUTracker",
    "sort": "SORTTracker",
}

# From a frame and its detections, or None, to rows of id, x, y, w, h and confidence.
type Step = Callable[[Array, Array | None], Array]


@dataclass(frozen=True)
class DetectionSpec:
    """`options` are keyword arguments of `DetectionTracker`."""

    preset: PresetSpec
    options: dict[str, Any] = field(default_factory=dict)

    def inspect_tracker(self) -> TrackerInfo:
        info = self.preset.inspect_tracker()
        self._create_tracker().warm_up(np.zeros((64, 64, 3), np.uint8), 1)
        return info

    def describe_settings(self) -> dict[str, Any]:
        return {"settings": asdict(self.preset.config) | self.options, "value_range": self.preset.value_range}

    def create_step(self, frame_rate: float, interval: int) -> Step:
        objects = self._create_tracker()

        def track_frame(frame: Array, detections: Array | None) -> Array:
            results = objects.update(frame, detections)
            return np.column_stack([results.ids, results.boxes, results.confidences])[results.visible]

        return track_frame

    def _create_tracker(self) -> "tracker.DetectionTracker":
        preset = self.preset
        return tracker.DetectionTracker(preset.config, preset.device, value_range=preset.value_range, **self.options)


@dataclass(frozen=True)
class RoboflowSpec:
    """A tracker of the `trackers` package. Between detections, each box goes on at its latest velocity."""

    name: str
    arguments: dict[str, Any]

    def inspect_tracker(self) -> TrackerInfo:
        self.create_step(30, 1)
        return TrackerInfo({name: version(name) for name in ("trackers", "supervision", "numpy")}, "")

    def describe_settings(self) -> dict[str, Any]:
        return {"class": f"trackers:{PEER_CLASSES[self.name]}", "settings": self.arguments}

    def create_step(self, frame_rate: float, interval: int) -> Step:
        try:
            import trackers
            from supervision import Detections
        except ImportError:
            raise ValueError("this peer needs roboflow's package: pip install trackers") from None
        peer_class = getattr(trackers, PEER_CLASSES[self.name])
        if unknown := self.arguments.keys() - (known := inspect.signature(peer_class).parameters.keys()):
            raise ValueError(f"there is no argument {unknown.pop()!r}; expected one of {', '.join(known)}")
        peer = peer_class(**{"frame_rate": frame_rate / interval} | self.arguments)
        rows, velocities, elapsed = np.zeros((0, 6)), np.zeros((0, 2)), 0

        def track_frame(frame: Array, detections: Array | None) -> Array:
            nonlocal rows, velocities, elapsed
            elapsed += 1
            if detections is not None:
                corners = np.hstack([detections[:, :2], detections[:, :2] + detections[:, 2:4]])
                given = Detections(corners, confidence=detections[:, 4], class_id=detections[:, 5].astype(int))
                found = peer.update(given, frame) if self.name == "botsort" else peer.update(given)
                found, previous = found[found.tracker_id >= 0] if len(found) else found, rows
                ids, boxes = found.tracker_id if len(found) else [], found.xyxy
                rows = np.column_stack([ids, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], np.ones(len(boxes))])
                _, old, new = np.intersect1d(previous[:, 0], rows[:, 0], return_indices=True)
                velocities, shifts = np.zeros((len(rows), 2)), rows[new] - previous[old]
                velocities[new], elapsed = (shifts[:, 1:3] + shifts[:, 3:5] / 2) / elapsed, 0
            return rows + np.pad(velocities * elapsed, ((0, 0), (1, 3)))

        return track_frame


type MotSpec = DetectionSpec | RoboflowSpec
