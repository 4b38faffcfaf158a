"""Reading ground-truth and result files."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from tracker.formats.polygons import check_polygons
from tracker.formats.regions import FAILED, STARTED, UNKNOWN, Mask, Regions, Row
from tracker.formats.tables import MASK_START, parse_lines, parse_numbers, split_table
from tracker.formats.text import split_cells
from tracker.formats.vot_binary import read_binary_regions

_EXPECTED_ROW = "expected x,y,w,h, a polygon's corners, a mask, or a header that names the columns"


def read_regions(path: Path, *, is_result: bool = False) -> Regions:
    """Return a region for each row. A result may have codes for starts and failures, or be in VOT's binary format."""
    if is_result and path.suffix.lower() == ".bin":
        return read_binary_regions(path)
    header, body = split_table(path, _EXPECTED_ROW)
    if not body:
        raise ValueError(f"{path} holds no boxes; {_EXPECTED_ROW}")
    if header:
        table = parse_lines(path, body, header.parse_row)
    else:
        rows = parse_lines(path, body, partial(_parse_region, is_result=is_result))
    try:
        if header:
            return header.create_regions(table)
        check_polygons([row for row in rows if isinstance(row, np.ndarray)])
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    return Regions.from_rows(rows)


def _parse_region(line: str, is_result: bool) -> Row:
    cells = split_cells(line)
    if MASK_START.fullmatch(cells[0]):
        return _parse_mask(cells)
    values = parse_numbers(line, _EXPECTED_ROW)
    if not math.isfinite(sum(values)):
        if any(map(math.isnan, values)):
            return UNKNOWN
        raise ValueError("holds an infinite number")
    if len(values) == 4:
        return values[0], values[1], values[2], values[3]
    if values == [UNKNOWN] or (is_result and values in ([STARTED], [FAILED])):
        return int(values[0])
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"has {len(values)} numbers; {_EXPECTED_ROW}")
    return np.reshape(values, (-1, 2))


def _parse_mask(cells: list[str]) -> Mask:
    try:
        left, top, width, height, *runs = map(int, [cells[0][1:], *cells[1:]])
        run_lengths = np.array(runs, np.int32)
    except (ValueError, OverflowError):
        raise ValueError("is not a mask; expected mX,Y,W,H and then run lengths, all integers") from None
    return Mask(left, top, width, height, run_lengths)
