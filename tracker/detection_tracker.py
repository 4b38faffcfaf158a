"""The public tracker that turns detections into ids."""

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch

from tracker.association.delay import MAX_DELAY, Snapshot, advance_detections
from tracker.association.detections import BOX_FORMATS, read_detections
from tracker.association.filters import FilterBank
from tracker.association.results import TRACK_RESULT, TrackResults
from tracker.association.state import TRACK, Thresholds
from tracker.association.tracks import CameraTracks
from tracker.boxes import convert_to_xywh
from tracker.config import Config, adapt_preset
from tracker.core.motion import get_velocity_unit
from tracker.core.state import FRAME_METADATA
from tracker.inputs import check_metadata
from tracker.ops.frames import Frame
from tracker.result import Array
from tracker.trackers import get_frame_size

_FORMAT = 1


class DetectionTracker:
    """Gives every detected object an id, and a box in every frame. A refused call leaves the tracker as it was."""

    def __init__(
        self,
        config: str | Config = "default",
        device: str | torch.device = "auto",
        *,
        box_format: str = "xywh",
        min_score: float = 0.1,
        start_score: float = 0.5,
        confirm_score: float = 0.8,
        timeout: float = 300,
        max_delay: int = 0,
        color: str = "bgr",
        value_range: tuple[float, float] | None = None,
    ) -> None:
        """Create a tracker without tracks. `config`, `device`, `color` and `value_range` are as for `Tracker`.

        Args:
            box_format: That of the detections: "xywh", "xyxy" or "cxcywh". Results are always x, y, w, h.
            min_score: A detection with a lower score is ignored.
            start_score: One with a lower score can only continue a track.
            confirm_score: A track that starts with a lower score is not visible until its second detection.
                Where the detector runs on every third frame or less often, three quarters of this suffices.
            timeout: A hidden track expires this many frames after its last detection.
            max_delay: The largest `delay` that `update` accepts. This many frames are copied and kept.
        """
        if box_format not in BOX_FORMATS:
            raise ValueError(f"box_format is {box_format!r}; expected one of {', '.join(map(repr, BOX_FORMATS))}")
        self._box_format, self._max_delay = box_format, _check_delay(max_delay, "max_delay", MAX_DELAY)
        self._thresholds = Thresholds(min_score, start_score, confirm_score, timeout)
        # The detector finds lost objects, so the filters do not search for them.
        config = replace(config if isinstance(config, Config) else adapt_preset(config), recover=False)
        if config.mask_size:
            raise ValueError(f"mask_size is {config.mask_size}, but DetectionTracker has no masks; use another preset")
        self._filters = FilterBank(config, device, color=color, value_range=value_range)
        self._cameras: dict[Hashable, CameraTracks] = {}
        self._histories: dict[Hashable, deque[Snapshot]] = {}
        self._scratch: FilterBank | None = None
        self._next_id = 0

    @property
    def config(self) -> Config:
        return self._filters.config

    @property
    def device(self) -> torch.device:
        return self._filters.device

    def to(self, device: str | torch.device) -> Self:
        """Move to another device, with all tracks. Returns this tracker."""
        self._filters.to(device)
        self._scratch = None
        return self

    def clear(self) -> None:
        """Drop all tracks, as after a cut or before frames of another size. Their ids are not used again."""
        for key in self._filters.ids:
            self._filters.remove(key)
        self._cameras, self._histories = {}, {}

    def warm_up(self, frame: Any, targets: int = 16) -> None:
        """As `MultiTracker.warm_up`."""
        self._filters.warm_up(frame, targets)
        first = self._filters.check_frame(next(iter(frame.values())) if isinstance(frame, Mapping) else frame, None)
        tracker, (width, height) = DetectionTracker(self.config, self.device), get_frame_size(first)
        for motion in (None, (0, 0)):
            tracker.update(first, [[0, 0, width, height]], motion=motion)
        tracker._filters.move_targets(np.zeros(0, int), np.zeros((0, 4)))

    def update(
        self, frame: Any, detections: Any = None, timestamp: Any = None, motion: Any = None, *, delay: Any = 0
    ) -> TrackResults:
        """Follow every track into the next frame, and apply the detector's output if it ran.

        Args:
            frame: An image, or a mapping from each camera to its image. Then the other arguments may be mappings too.
            detections: (N, 4 to 6): a box, a score and a class id; or `supervision.Detections`. An empty array says
                that the detector saw nothing, and None that it did not run.
            timestamp, motion: As for `Tracker.update`.
            delay: How many updates ago the frame was that the detector ran on.
        """
        frames = self._check_frames(frame)
        if detections is not None and len(frames) > 1 and not isinstance(detections, Mapping):
            raise ValueError(f"there are frames of the cameras {list(frames)}; expected {{camera: detections}}")
        if isinstance(detections, Mapping) and (unknown := [camera for camera in detections if camera not in frames]):
            raise ValueError(
                f"detections has the key {unknown[0]!r}; expected an array, or one of the cameras {list(frames)}"
            )
        inputs = {
            camera: self._check_inputs(
                camera, image, *(_select(v, camera) for v in (detections, timestamp, motion, delay))
            )
            for camera, image in frames.items()
        }

        results = self._filters.update(frames, timestamp, motion)
        for camera, (found, metadata, camera_delay) in inputs.items():
            image, history = frames[camera], self._histories.setdefault(camera, deque(maxlen=self._max_delay))
            state = self._cameras.get(camera)
            if state is None or state.frame_size != get_frame_size(image):
                state = self._cameras[camera] = CameraTracks(camera, get_frame_size(image))
                history.clear()
            state.follow_filters(results, metadata[0])
            if found is not None:
                if camera_delay:
                    self._scratch = self._scratch or FilterBank(self.config, self.device)
                    found = advance_detections(found, camera_delay, history, image, state.tracks, self._scratch)
                self._next_id += state.apply_detections(found, image, self._filters, self._thresholds, self._next_id)
            state.finish_frame(self._filters, self._thresholds)
            if self._max_delay:
                history.append(Snapshot.create(image, state.tracks))
        for camera in self._cameras.keys() - frames.keys():
            del self._cameras[camera], self._histories[camera]
        return self._collect_results()

    def __getstate__(self) -> dict[str, Any]:
        def save_camera(state: CameraTracks) -> dict[str, Any]:
            tracks = {name: state.tracks[name].copy() for name in TRACK.names or ()}
            history = [snapshot.save() for snapshot in self._histories[state.camera]]
            return {
                "frame_size": state.frame_size,
                "clock": state.clock.item(),
                "frames_since_detector": state.frames_since_detector,
                "tracks": tracks,
                "history": history,
            }

        return {
            "format": _FORMAT,
            "options": asdict(self._thresholds) | {"box_format": self._box_format, "max_delay": self._max_delay},
            "filters": self._filters.__getstate__(),
            "cameras": {camera: save_camera(state) for camera, state in self._cameras.items()},
            "next_id": self._next_id,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] != _FORMAT:
            raise ValueError(f"the tracker was stored in format {saved['format']}; expected format {_FORMAT}")
        DetectionTracker.__init__(self, "mosse", "cpu", **saved["options"])
        self._filters.__setstate__(saved["filters"])
        self._next_id = saved["next_id"]
        for camera, stored in saved["cameras"].items():
            state = CameraTracks(camera, stored["frame_size"], np.zeros(len(stored["tracks"]["id"]), TRACK))
            for name, values in stored["tracks"].items():
                state.tracks[name] = values
            state.frames_since_detector = stored["frames_since_detector"]
            state.clock[0], self._cameras[camera] = stored["clock"], state
            self._histories[camera] = deque(map(Snapshot.load, stored["history"]), self._max_delay)

    def _check_frames(self, frame: Any) -> dict[Hashable, Frame]:
        """A camera needs a frame, of an unchanged size, while it has tracks."""
        sizes = {camera: state.frame_size for camera, state in self._cameras.items() if len(state.tracks)}
        frames = frame if isinstance(frame, Mapping) else {None: frame}
        if missing := [camera for camera in sizes if camera not in frames]:
            raise ValueError(
                f"there is no frame for the camera {missing[0]!r}; expected a frame for each of {list(sizes)}"
            )
        return {camera: self._filters.check_frame(image, sizes.get(camera)) for camera, image in frames.items()}

    def _check_inputs(
        self, camera: Hashable, frame: Frame, detections: Any, timestamp: Any, motion: Any, delay: Any
    ) -> tuple[Array | None, Array, int]:
        """Return one camera's `DETECTION` records, `FRAME_METADATA` and delay."""
        metadata, size = np.array([check_metadata(timestamp, motion)], FRAME_METADATA), get_frame_size(frame)
        delay = _check_delay(0 if delay is None else delay, "delay", self._max_delay)
        if detections is None:
            return None, metadata, 0
        history_length = len(self._histories[camera]) if self._cameras.get(camera, _NO_CAMERA).frame_size == size else 0
        if delay > history_length:
            raise ValueError(f"delay is {delay}, but there were only {history_length} earlier frames")
        return read_detections(detections, self._box_format, self._thresholds.min_score, size), metadata, delay

    def _collect_results(self) -> TrackResults:
        parts, cameras = [np.zeros(0, TRACK_RESULT)], []
        for camera, state in self._cameras.items():
            tracks, records = state.tracks, np.zeros(len(state.tracks), TRACK_RESULT)
            for name in ("id", "confidence", "class_id", "score", "detection_index"):
                records[name] = tracks[name]
            records["x"], records["y"], records["width"], records["height"] = convert_to_xywh(tracks["box"]).T
            unit = get_velocity_unit(state.clock[0]) * tracks["is_visible"]
            records["velocity_x"], records["velocity_y"] = tracks["velocity"].T * unit
            records["visible"] = tracks["is_visible"]
            parts.append(records)
            cameras += [camera] * len(records)
        order = (records := np.concatenate(parts))["id"].argsort()
        return TrackResults(records[order], [cameras[index] for index in order.tolist()])


_NO_CAMERA = CameraTracks(None, (0, 0))


def _select(value: Any, camera: Hashable) -> Any:
    return value.get(camera) if isinstance(value, Mapping) else value


def _check_delay(value: Any, name: str, maximum: int) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}; expected an integer number of frames")
    if not 0 <= int(value) <= maximum:
        raise ValueError(f"{name} is {value}; expected 0 to {maximum}{', which is max_delay' * (name == 'delay')}")
    return int(value)
