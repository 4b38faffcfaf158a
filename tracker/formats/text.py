"""Text files of words and numbers."""

import re
from pathlib import Path

import numpy as np

from tracker.result import Array

_CELL = re.compile(r'[^,;\s"]+')
# A spreadsheet evaluates a cell that begins with one of these.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(text: str) -> str:
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text and escape_formula(text[1:]) == text else text


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def split_cells(line: str) -> list[str]:
    """Split at commas, semicolons and whitespace, and drop quotes."""
    return _CELL.findall(line)


def is_comment(line: str) -> bool:
    return line.startswith("# ")


def read_words(path: Path) -> list[str]:
    """Return the cells of all lines that are not comments."""
    return [cell for line in read_lines(path) if not is_comment(line) for cell in split_cells(line)]


def read_values(path: Path, count: int, *, pad: bool = False) -> Array:
    """Return `count` numbers. An empty line that stands for a frame is NaN. With `pad`, a short file ends in 0."""
    rows = [split_cells(line) for line in read_lines(path) if not is_comment(line)]
    try:
        values = [float(cell) for row in rows for cell in row]
    except ValueError as error:
        raise ValueError(f"{path}: {error}; expected one number for each frame") from None
    if len(values) == count:
        return np.array(values)
    cell_counts = list(map(len, rows))
    is_column = max(cell_counts, default=0) <= 1
    if pad and is_column and len(values) < count and all(cell_counts[: len(values)]):
        return np.pad(np.array(values), (0, count - len(values)))
    if is_column and len(rows) == count:
        column = np.full(count, np.nan)
        column[np.flatnonzero(cell_counts)] = values
        return column
    raise ValueError(f"{path} has {len(values)} numbers on {len(rows)} lines; expected one for each of {count} frames")
