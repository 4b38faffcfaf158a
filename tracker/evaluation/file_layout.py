"""The names and contents of result files, in the toolkits' own formats."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.runs import Trajectory
from tracker.formats.regions import UNKNOWN
from tracker.result import Array


@dataclass(frozen=True)
class FileLayout:
    """A run's paths, as patterns of {name}, {key} and {video}. `boxes` has no suffix.

    Attributes:
        uses_codes: A start is written as 1, and a frame without a box as 0.
        is_multi_object: As in VOTS. A video's objects share a directory, each file has a row for every frame of the
            video, and a target that is reported absent has no box.
    """

    boxes: str
    seconds: str | None = None
    confidences: str | None = None
    uses_codes: bool = False
    is_multi_object: bool = False

    def format_path(self, pattern: str, sequence: Sequence, key: str, spelling: str | None = None) -> str:
        """`spelling` replaces the sequence's name."""
        name = video = spelling or sequence.name
        if self.is_multi_object and sequence.video_name:
            video = sequence.video_name
            name = name if sequence.object_count > 1 else video
        return pattern.format(name=name, key=key, video=video)

    def list_paths(self, sequence: Sequence, key: str) -> list[str]:
        patterns = f"{self.boxes}.txt", self.seconds, self.confidences
        return [self.format_path(pattern, sequence, key) for pattern in patterns if pattern]

    def format_files(self, sequence: Sequence, trajectory: Trajectory) -> dict[str, str]:
        """Return the text of each of a run's files, by relative path."""
        padding = trajectory.start.frame * self.is_multi_object
        columns = [[str(UNKNOWN)] * padding + self._format_regions(trajectory)]
        for pattern, values in ((self.seconds, trajectory.seconds), (self.confidences, trajectory.confidences)):
            if pattern:
                columns.append([""] * padding + ["" if value != value else f"{value:.8g}" for value in values.tolist()])
        paths = self.list_paths(sequence, trajectory.start.key)
        return {path: "\n".join([*lines, ""]) for path, lines in zip(paths, columns, strict=True)}

    def _format_regions(self, trajectory: Trajectory) -> list[str]:
        regions = trajectory.regions
        if not self.uses_codes:
            return format_boxes(np.vstack([trajectory.start.box, regions.boxes[1:]]))
        rows = format_boxes(regions.boxes)
        for row, mask in regions.shapes.items():
            rows[row] = str(mask)
        for index in np.flatnonzero(regions.is_coded | (~trajectory.visible & self.is_multi_object)):
            rows[index] = str(regions.codes[index])
        return rows


def create_vot_layout(experiment: str) -> FileLayout:
    stem = experiment + "/{video}/{name}_{key}"
    return FileLayout(stem, stem + "_time.value", stem + "_confidence.value", uses_codes=True)


def format_boxes(boxes: Array) -> list[str]:
    return ["{:.3f},{:.3f},{:.3f},{:.3f}".format(*box) for box in boxes.tolist()]


def list_start_directories(directory: Path, start_count: int) -> list[Path]:
    """The true start's files are where the toolkits look, and each shifted start has a copy of that layout."""
    return [directory, *(directory / "starts" / f"{n}-of-{start_count}" for n in range(2, start_count + 1))]
