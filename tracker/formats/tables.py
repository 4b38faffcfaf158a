"""Text files with rows of numbers, which titles, comments and a header may precede."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tracker.formats.named_columns import Header, parse_header
from tracker.formats.text import is_comment, read_lines, split_cells

MASK_START = re.compile(r"[mM]-?\d+")
_DECIMAL_COMMA, _OTHER_SEPARATOR = re.compile(r"\d,\d"), re.compile(r'\d"?[;\s]+"?-?\d|\d","')
_EMPTY_CELL = re.compile(r"(^|[,;])\s*[,;].*\d")
_NUMBER = re.compile(r"[-+]?(\.?\d[\d.]*(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)

# A line's number, counted from 1, and its text.
type _Line = tuple[int, str]


def split_table(path: Path, expected: str) -> tuple[Header | None, list[_Line]]:
    """Return any header, and the lines of data. `expected` describes a row, for errors."""
    lines = [(number, line) for number, line in enumerate(read_lines(path), 1) if split_cells(line)]
    start = next((index for index, (_, line) in enumerate(lines) if _is_data(line)), len(lines))
    body = [(number, line) for number, line in lines[start:] if not is_comment(line)]
    return _find_header(path, lines[:start], len(split_cells(body[0][1])), expected) if body else None, body


def parse_numbers(line: str, expected: str) -> list[float]:
    cells = split_cells(line)
    # Four numbers with decimal commas would pass for eight.
    if len(cells) > 4 and _DECIMAL_COMMA.search(line) and _OTHER_SEPARATOR.search(line):
        raise ValueError("mixes commas with another separator; write decimals with a point")
    if _EMPTY_CELL.search(line):
        raise ValueError("has an empty cell before a number")
    try:
        return list(map(float, cells))
    except ValueError:
        raise ValueError(f"is not a row of numbers; {expected}") from None


def _is_data(line: str) -> bool:
    """A title may have numbers, such as a date, but a row has only numbers or at least four."""
    cells = split_cells(line)
    is_number = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    return not is_comment(line) and (all(is_number) or sum(is_number) >= 4 or bool(MASK_START.fullmatch(cells[0])))


def _find_header(path: Path, preamble: list[_Line], column_count: int, expected: str) -> Header | None:
    """Return the last header among the titles and comments of `preamble`."""
    headers = parse_lines(path, preamble, parse_header)
    if header := next(filter(None, reversed(headers)), None):
        return header
    parse_lines(path, preamble, partial(_check_title, column_count=column_count, expected=expected))
    return None


def _check_title(line: str, column_count: int, expected: str) -> None:
    """A line that could be a header of unknown columns, or a damaged row, must not be skipped."""
    cells = split_cells(line)
    number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    if not is_comment(line) and (len(cells) == column_count or 2 * number_count >= len(cells)):
        raise ValueError(f"is not a row of numbers or a known header; {expected}. Begin a title with '# '")


def parse_lines[T](path: Path, lines: list[_Line], parse: Callable[[str], T]) -> list[T]:
    parsed = []
    for number, line in lines:
        try:
            parsed.append(parse(line))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {line.strip()[:80]!r} {error}") from None
    return parsed
