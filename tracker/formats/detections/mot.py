"""MOTChallenge's rows: a frame, an id, a box and a score, in which frames and pixels count from 1."""

from pathlib import Path

import numpy as np

from tracker.formats.detections.base import DetectionFile, create_detection_file
from tracker.formats.named_columns import Header
from tracker.formats.tables import parse_lines, parse_numbers, split_table
from tracker.result import Array

_EXPECTED_ROW = "expected frame,id,x,y,w,h,score, or a header that names the columns"
_MIN_COLUMN_COUNT = 6
_STANDARD_INDICES = {"frame": 0, "id": 1, "x": 2, "y": 3, "w": 4, "h": 5, "confidence": 6}


def read_mot_rows(path: Path) -> Array:
    """Return (N, 7 or more) in MOTChallenge's column order. A missing score is 1."""
    header, body = split_table(path, _EXPECTED_ROW)
    if not body:
        return np.zeros((0, _MIN_COLUMN_COUNT + 1))
    # A header of the standard order keeps its further columns, such as the class in ground truth.
    if header and not _STANDARD_INDICES.items() <= header.indices.items():
        rows = _convert_named_columns(path, header, np.array(parse_lines(path, body, header.parse_row)))
    else:
        column_count = len(parse_lines(path, body[:1], _parse_row)[0])
        rows = np.array(parse_lines(path, body, lambda line: _parse_row(line, column_count)))
    if rows.shape[1] == _MIN_COLUMN_COUNT:
        rows = np.column_stack([rows, np.ones(len(rows))])
    for row in rows[~np.isfinite(rows[:, :7]).all(1) | (rows[:, 0] < 1) | (rows[:, 0] % 1 != 0)][:1]:
        raise ValueError(f"{path} has the row {row[:7].tolist()}; expected finite numbers, and frames counted from 1")
    return rows


def read_mot_detections(path: Path, frame_count: int) -> DetectionFile:
    rows = read_mot_rows(path)
    rows = np.column_stack([rows[:, [0, 2, 3]] - 1, rows[:, 4:7], np.zeros(len(rows))])
    return create_detection_file(path, rows, frame_count, {})


def _parse_row(line: str, column_count: int = 0) -> list[float]:
    values = parse_numbers(line, _EXPECTED_ROW)
    if len(values) < _MIN_COLUMN_COUNT:
        raise ValueError(f"has {len(values)} numbers; {_EXPECTED_ROW}")
    if column_count not in (0, len(values)):
        raise ValueError(f"has {len(values)} numbers, but the first row has {column_count}")
    return values


def _convert_named_columns(path: Path, header: Header, values: Array) -> Array:
    columns = dict(zip(header.indices, values.T, strict=True))
    if "frame" not in columns or len(header.geometry) != 4:
        raise ValueError(f"{path} has a header without a frame or a box; {_EXPECTED_ROW}")
    ones, boxes = np.ones(len(values)), header.convert_coordinates(values)
    rows = np.column_stack([columns["frame"], columns.get("id", -ones), boxes, columns.get("confidence", ones)])
    rows[:, [0, 2, 3]] += header.is_zero_based
    return rows[columns.get("visible", ones) != 0]
