"""Tables of boxes whose header names the columns."""

import csv
import math
import re
from dataclasses import dataclass, replace

import numpy as np

from tracker.formats.regions import UNKNOWN, Regions, Row
from tracker.formats.text import split_cells
from tracker.result import Array

# The headers that `tracker track` writes, for one object and for several. Their pixels count from 0.
TRACK_COLUMNS = ("frame", "x", "y", "w", "h", "confidence", "visible")
MULTI_TRACK_COLUMNS = ("frame", "time", "id", "label", *TRACK_COLUMNS[1:])

# Names are compared in lower case, without punctuation, a "bbox" prefix or a unit.
_ALIASES = {
    "x": ("left", "xmin", "x1", "xtl"),
    "y": ("top", "ymin", "y1", "ytl"),
    "w": ("width",),
    "h": ("height",),
    "x2": ("right", "xmax", "xbr"),
    "y2": ("bottom", "ymax", "ybr"),
    "cx": ("xc", "xcenter", "centerx", "xcentre", "centrex"),
    "cy": ("yc", "ycenter", "centery", "ycentre", "centrey"),
    "frame": ("frameid", "frameidx", "frameindex", "framenumber", "frameno"),
    "id": ("trackid", "objectid", "targetid"),
    "confidence": ("conf", "score"),
}
_CANONICAL_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}
_BOX_COLUMNS = (("x", "y", "w", "h"), ("x", "y", "x2", "y2"), ("cx", "cy", "w", "h"))
_OPTIONAL_COLUMNS = ("frame", "id", "confidence", "visible")
# MOTChallenge's header has the box under this prefix, and also world coordinates named x and y.
_BOX_PREFIX = re.compile(r"^(bbox|box|bb)")
_BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Header:
    """`indices` locates the columns that are used: first those of `geometry`, in its order, and then optional ones."""

    names: tuple[str, ...]
    delimiter: str | None
    geometry: tuple[str, ...]
    indices: dict[str, int]

    @property
    def is_zero_based(self) -> bool:
        return self.names in (TRACK_COLUMNS, MULTI_TRACK_COLUMNS)

    def convert_coordinates(self, values: Array) -> Array:
        """From parsed rows to boxes as x, y, w, h, or to the corners of polygons."""
        coordinates = values[:, : len(self.geometry)].copy()
        if self.geometry == ("x", "y", "x2", "y2"):
            coordinates[:, 2:] -= coordinates[:, :2]
        elif self.geometry[0] == "cx":
            coordinates[:, :2] -= coordinates[:, 2:] / 2
        return coordinates

    def split_row(self, line: str) -> list[str]:
        return _split_line(line, self.delimiter)

    def parse_row(self, line: str) -> list[float]:
        """Return the values of the used columns. An empty cell is NaN."""
        cells = self.split_row(line)
        if any(cells[len(self.names) :]) or len(cells) < len(self.names):
            hint = "; write decimals with a point" * (len(cells) > len(self.names))
            raise ValueError(f"has {len(cells)} cells, but the header has {len(self.names)}{hint}")
        return [_parse_cell(name, cells[index]) for name, index in self.indices.items()]

    def create_regions(self, rows: list[list[float]]) -> Regions:
        values = np.array(rows)
        columns = dict(zip(self.indices, values.T, strict=True))
        if "id" in columns and len(ids := np.unique(columns["id"][~np.isnan(columns["id"])])) > 1:
            raise ValueError(f"has {len(ids)} ids; expected the rows of one target")
        if "frame" in columns:
            _check_consecutive(columns["frame"])
        return replace(
            Regions.from_rows([_convert_row(row) for row in self.convert_coordinates(values)]),
            confidences=columns.get("confidence"),
            visible=columns["visible"] != 0 if "visible" in columns else None,
            is_zero_based=self.is_zero_based,
        )


def parse_header(line: str) -> Header | None:
    """Return None unless `line` names the columns of a box, or the corners x1,y1,x2,y2,x3,y3,... of a polygon."""
    line = line.lstrip("#% ")
    for delimiter in [*(character for character in ",;\t" if character in line), None]:
        names = tuple(re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in _split_line(line, delimiter))
        while names and not names[-1]:
            names = names[:-1]
        if header := _match_columns(names, delimiter):
            return header
    return None


def _match_columns(names: tuple[str, ...], delimiter: str | None) -> Header | None:
    canonical_names = [_CANONICAL_NAMES.get(bare := _BOX_PREFIX.sub("", name), bare) for name in names]
    if sum(bool(_BOX_PREFIX.match(name)) for name in names) >= 4:
        canonical_names = ["" if name in ("x", "y") else c for name, c in zip(names, canonical_names, strict=True)]
    corner_count = sum(bool(re.fullmatch(r"x\d+", name)) for name in names)
    corners = ("x", "y", *(f"{axis}{number}" for number in range(2, corner_count + 1) for axis in "xy"))
    for geometry in [corners] if corner_count > 2 else _BOX_COLUMNS:
        if all(name in canonical_names for name in geometry):
            used = [name for name in (*geometry, *_OPTIONAL_COLUMNS) if name in canonical_names]
            if duplicates := [name for name in used if canonical_names.count(name) > 1]:
                raise ValueError(f"has more than one column for {duplicates[0]}")
            return Header(names, delimiter, geometry, {name: canonical_names.index(name) for name in used})
    return None


def _split_line(line: str, delimiter: str | None) -> list[str]:
    """A header's delimiter applies to the rows that have it. NumPy writes rows with spaces under any header."""
    if delimiter is None or delimiter not in line:
        return split_cells(line)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(f"is not a CSV row: {error}") from None


def _parse_cell(name: str, cell: str) -> float:
    if name == "visible" and cell.lower() in _BOOLEANS:
        return _BOOLEANS[cell.lower()]
    try:
        value = float(cell or "nan")
    except ValueError:
        hint = "; write decimals with a point" * ("," in cell)
        raise ValueError(f"has {cell!r} for {name}; expected a number{hint}") from None
    if math.isinf(value):
        raise ValueError("holds an infinite number")
    return value


def _check_consecutive(frames: Array) -> None:
    for index in np.flatnonzero(np.diff(frames) != 1):
        raise ValueError(
            f"has frame {frames[index + 1]:g} after frame {frames[index]:g}; expected one row for each frame, in order"
        )


def _convert_row(coordinates: Array) -> Row:
    if np.isnan(coordinates).any():
        return UNKNOWN
    return tuple(coordinates) if len(coordinates) == 4 else coordinates.reshape(-1, 2)
