"""CSV and MOTChallenge files, which are written as tracking goes."""

import csv
import sys
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path

from tracker.formats.exports.base import Exporter, Recording, TrackedFrame
from tracker.formats.named_columns import MULTI_TRACK_COLUMNS, TRACK_COLUMNS
from tracker.formats.text import escape_formula


class _RowExporter(Exporter):
    """A `path` of None is standard output."""

    def __init__(self, path: Path | None, recording: Recording) -> None:
        super().__init__(recording)
        self._path, self._file = path, path.open("w", encoding="utf-8", newline="") if path else sys.stdout
        self._writer = csv.writer(self._file, lineterminator="\n")

    def write_frame(self, frame: TrackedFrame) -> None:
        self._writer.writerows(self._format_rows(frame))
        self._file.flush()

    def close(self) -> None:
        if self._path:
            self._file.close()

    @abstractmethod
    def _format_rows(self, frame: TrackedFrame) -> Iterable[Iterable[object]]: ...


class CsvExporter(_RowExporter):
    def __init__(self, path: Path | None, recording: Recording) -> None:
        super().__init__(path, recording)
        self._writer.writerow(TRACK_COLUMNS if recording.is_single_object else MULTI_TRACK_COLUMNS)

    def _format_rows(self, frame: TrackedFrame) -> Iterable[Iterable[object]]:
        for item in frame.objects:
            names = (
                [] if self.recording.is_single_object else [f"{frame.time:.3f}", item.id, escape_formula(item.label)]
            )
            yield [frame.index, *names, *(f"{v:.2f}" for v in item.box), f"{item.confidence:.3f}", int(item.visible)]


class MotExporter(_RowExporter):
    """Frames and pixels count from 1."""

    def _format_rows(self, frame: TrackedFrame) -> Iterable[Iterable[object]]:
        for item in (item for item in frame.objects if item.visible):
            yield format_mot_row(frame.index, item.id, item.box, item.confidence)


def format_mot_row(frame_index: int, track_id: int, box: Iterable[float], confidence: float) -> list[str]:
    x, y, width, height = box
    coordinates = (f"{value:.2f}" for value in (x + 1, y + 1, width, height))
    return [str(frame_index + 1), str(track_id), *coordinates, f"{confidence:.3f}", "-1", "-1", "-1"]
