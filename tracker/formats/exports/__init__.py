"""Writing tracked boxes in other tools' formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tracker.formats.exports.base import Exporter, Recording
from tracker.formats.exports.cvat import CvatExporter
from tracker.formats.exports.datasets import CocoExporter, ImageExporter, YoloExporter
from tracker.formats.exports.masks import MaskExporter
from tracker.formats.exports.rows import CsvExporter, MotExporter

_EXPORTERS: dict[str, Callable[[Path, Recording], Exporter]] = {
    "csv": CsvExporter,
    "mot": MotExporter,
    "cvat": CvatExporter,
    "coco": CocoExporter,
    "yolo": YoloExporter,
    "images": ImageExporter,
    "masks": MaskExporter,
}
_SUFFIX_FORMATS = {"": "csv", ".csv": "csv", ".txt": "csv", ".json": "coco", ".xml": "cvat"}
_MOT_NAME = re.compile(r"(gt|(.*[\W_])?mot([\W_\d].*)?)\.txt")


@dataclass(frozen=True)
class Export:
    format: str
    path: Path

    @staticmethod
    def parse(text: str) -> "Export":
        """`text` is FORMAT:PATH, or a path whose name says the format."""
        prefix, _, rest = text.partition(":")
        if prefix.lower() in _EXPORTERS and rest:
            return Export(prefix.lower(), Path(rest).expanduser())
        if text.endswith(("/", "\\")) or (path := Path(text)).is_dir():
            return Export("masks" if Path(text).name.lower() == "masks" else "yolo", Path(text))
        name = "mot" if _MOT_NAME.fullmatch(path.name.lower()) else _SUFFIX_FORMATS.get(path.suffix.lower())
        if name is None:
            raise ValueError(
                f"--out is {text}; expected a .csv, COCO .json, CVAT .xml, mot.txt or YOLO directory/, or FORMAT:PATH "
                f"with one of {', '.join(_EXPORTERS)}. A video goes to --video"
            )
        return Export(name, path)

    @property
    def is_directory(self) -> bool:
        return self.format in ("yolo", "images", "masks")

    def open(self, recording: Recording) -> Exporter:
        return _EXPORTERS[self.format](self.path, recording)
