"""YOLO: a text file for each frame, with a class id, a center and a size as fractions of the frame, and any score."""

from pathlib import Path

import numpy as np
import yaml

from tracker.boxes import convert_to_xywh
from tracker.formats.detections.base import DetectionFile, FrameNames, create_detection_file
from tracker.formats.tables import parse_lines, parse_numbers, split_table
from tracker.formats.text import read_lines

_EXPECTED_ROW = "expected class cx cy w h and any score, with the box as fractions of the frame"
_CLASS_FILE, _DATA_FILE = "classes.txt", "data.yaml"
# A box may reach somewhat beyond the frame. One in pixels is far larger.
_MAX_FRACTION = 2


def read_yolo(directory: Path, frames: FrameNames) -> DetectionFile:
    """`directory` holds the files, or a directory `labels` that does."""
    label_directory = directory / "labels" if (directory / "labels").is_dir() else directory
    paths = [
        path
        for path in sorted(label_directory.iterdir())
        if path.suffix.lower() == ".txt" and path.name.lower() != _CLASS_FILE and not path.name.startswith(".")
    ]
    indices, rows = frames.find_frames([path.name for path in paths], directory), []
    for index, path in zip(indices, paths, strict=True):
        rows += [[index, *row] for row in parse_lines(path, split_table(path, _EXPECTED_ROW)[1], _parse_row)]
    table = np.reshape(rows, (-1, 7))
    table[:, 1:5] = convert_to_xywh(table[:, 1:5] * np.tile(frames.frame_size, 2))
    return create_detection_file(directory, table, frames.frame_count, _read_labels([label_directory, directory]))


def _parse_row(line: str) -> list[float]:
    class_id, *values = parse_numbers(line, _EXPECTED_ROW)
    if len(values) not in (4, 5) or class_id % 1 or max(values[:4]) > _MAX_FRACTION:
        raise ValueError(f"is not a YOLO box; {_EXPECTED_ROW}")
    return [*values[:4], values[4] if len(values) == 5 else 1.0, class_id]


def _read_labels(directories: list[Path]) -> dict[int, str]:
    for directory in directories:
        if (path := directory / _CLASS_FILE).is_file():
            return dict(enumerate(line.strip() for line in read_lines(path) if line.strip()))
        if (path := directory / _DATA_FILE).is_file():
            try:
                names = yaml.safe_load(path.read_bytes())["names"]
                return {int(k): str(v) for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
            except (yaml.YAMLError, KeyError, TypeError, ValueError):
                raise ValueError(f"{path} has no `names`; expected a list, or a mapping from class ids") from None
    return {}
