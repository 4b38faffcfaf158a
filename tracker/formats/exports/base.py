"""What every export format is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2

from tracker.formats.atomic import write_atomically
from tracker.formats.regions import Mask
from tracker.result import Array, Box

DEFAULT_LABEL = "object"
_JPEG_QUALITY = 95


@dataclass(frozen=True, slots=True)
class TrackedObject:
    """One object in one frame. `label` may be empty. A keyframe's box was given, not tracked."""

    id: int
    label: str
    box: Box
    confidence: float
    visible: bool
    is_keyframe: bool = False
    mask: Mask | None = None


@dataclass(frozen=True, slots=True)
class TrackedFrame:
    """`file_name` is that of the frame's own image file, if it has one. `get_image` returns it as BGR uint8."""

    index: int
    time: float
    objects: list[TrackedObject]
    file_name: str | None
    get_image: Callable[[], Array]

    @property
    def image_name(self) -> str:
        return self.file_name or f"frame_{self.index:06}.jpg"

    def save_image(self, path: Path) -> None:
        quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] * (path.suffix.lower() not in (".png", ".bmp"))
        suffix = path.suffix if cv2.haveImageWriter(path.suffix.encode(errors="replace").decode()) else ".jpg"
        write_atomically(path, cv2.imencode(suffix, self.get_image(), quality)[1].tobytes())


@dataclass(frozen=True, slots=True)
class Recording:
    """`is_single_object` selects the CSV without ids. `labels` are those known before tracking, in order."""

    name: str
    frame_size: tuple[int, int]
    frame_count: int
    labels: list[str]
    is_single_object: bool = False


class Exporter(ABC):
    """It gets frames in increasing order. `close` is called however tracking ends."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.class_indices: dict[str, int] = {}
        for label in recording.labels:
            self.get_class_index(label)

    @abstractmethod
    def write_frame(self, frame: TrackedFrame) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def get_class_index(self, label: str) -> int:
        return self.class_indices.setdefault(label or DEFAULT_LABEL, len(self.class_indices))

    def clip_visible_boxes(self, frame: TrackedFrame) -> list[tuple[TrackedObject, Box]]:
        """Return the visible objects that are at least partly in the frame, each with that part of its box."""
        pairs, (frame_width, frame_height) = [], self.recording.frame_size
        for item in frame.objects:
            x, y, width, height = item.box
            left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, frame_width), min(y + height, frame_height)
            if item.visible and right > left and bottom > top:
                pairs.append((item, (left, top, right - left, bottom - top)))
        return pairs
