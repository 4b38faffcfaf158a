"""What every format of detections is read into."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from tracker.result import Array


@dataclass(frozen=True)
class FrameNames:
    """The recording that the detections are for. `image_names` has each frame's file name, or None in a video."""

    stem: str
    frame_size: tuple[int, int]
    image_names: list[str | None]

    @property
    def frame_count(self) -> int:
        return len(self.image_names)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {Path(name).stem.lower(): index for index, name in enumerate(self.image_names) if name}

    def find_frames(self, names: list[str], path: Path) -> list[int]:
        """The frame index of each of the file `names` that `path` mentions."""
        stems = [PureWindowsPath(name).stem.lower() for name in names]
        if all(stem in self._indices for stem in stems):
            return [self._indices[stem] for stem in stems]
        # CVAT and `tracker track` count from 0, and Ultralytics from 1.
        for prefix, first in (("frame_", 0), (f"{self.stem.lower()}_", 1)):
            matches = [re.fullmatch(rf"{re.escape(prefix)}(\d+)", stem) for stem in stems]
            if all(matches):
                return [int(match[1]) - first for match in matches if match]
        name = next(name for name, stem in zip(names, stems, strict=True) if stem not in self._indices)
        raise ValueError(
            f"{path}: cannot tell which frame {name!r} is; expected the source's own image names, "
            f"frame_N counted from 0, or {self.stem}_N counted from 1"
        )


@dataclass(frozen=True)
class DetectionFile:
    """`frames` has rows of x, y, w, h, score and class id for each frame index on which the detector ran."""

    frames: dict[int, Array]
    labels: dict[int, str] = field(default_factory=dict)
    has_ranked_scores: bool = False

    def get_label(self, class_id: int) -> str:
        return self.labels.get(class_id, str(class_id) if self.labels or class_id else "")


def create_detection_file(
    path: Path, rows: Array, frame_count: int, labels: dict[int, str], listed_frames: list[int] | None = None
) -> DetectionFile:
    """Group `rows` of a frame index, x, y, w, h, score and class id.

    Without `listed_frames`, the detector ran at the longest interval that explains the frames with rows.
    """
    if not len(rows):
        raise ValueError(f"{path} holds no detections")
    if not np.isfinite(rows).all():
        raise ValueError(f"{path} holds a number that is not finite")
    rows = rows[rows[:, 0].argsort(kind="stable")]
    indices, scores = rows[:, 0].astype(int), rows[:, 5]
    if indices[0] < 0 or indices[-1] >= frame_count:
        number = indices[0] if indices[0] < 0 else indices[-1]
        raise ValueError(f"{path} has detections for frame {number}, but the frames are 0 to {frame_count - 1}")
    # Older detectors give margins or percentages, and some files have one placeholder throughout.
    if has_ranked_scores := bool(scores.min() < 0 or scores.max() > 1):
        scores[:] = np.searchsorted(np.sort(scores), scores, "right") / len(scores)
    if listed_frames is None:
        interval = int(np.gcd.reduce(np.diff(indices))) or frame_count
        listed_frames = list(range(indices[0], frame_count, interval))
    frames = {
        index: rows[np.searchsorted(indices, index) : np.searchsorted(indices, index, "right"), 1:]
        for index in listed_frames
    }
    return DetectionFile(frames, labels, has_ranked_scores)
