"""The objects to track, and how options and files describe them."""

import csv
import io
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tracker.formats.named_columns import parse_header
from tracker.formats.text import escape_formula, is_comment, read_lines, split_cells, unescape_formula
from tracker.media.source import Source
from tracker.result import Box

_TIME = re.compile(r"(\d+(?:\.\d*)?|\.\d+)s|(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")
_LABEL_COLUMNS = ("label", "class", "name", "category")
# In seconds. A time that was rounded to milliseconds still means its own frame.
_TIME_TOLERANCE = 6e-4


@dataclass
class Target:
    """`keyframes` holds the given boxes by frame index. From one that is None, the object is absent until the next."""

    label: str = ""
    keyframes: dict[int, Box | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.label.isprintable():
            raise ValueError(f"the label {self.label!r} has a control character")


def parse_position(text: str, option: str, source: Source) -> int:
    """Return the index of a frame number, or of the frame on screen at a time such as 2.5s or 1:02.5."""
    text = text.strip().lower()
    if text.isdecimal():
        index = int(text)
    elif match := _TIME.fullmatch(text):
        time = float(match[1] or 3600 * int(match[2] or 0) + 60 * int(match[3]) + float(match[4]))
        index = int(np.append(source.times, source.times[-1] + 1 / source.fps).searchsorted(time + _TIME_TOLERANCE)) - 1
    else:
        raise ValueError(f"{option} is {text!r}; expected a frame number, or a time such as 2.5s or 1:02.5")
    if index >= len(source):
        raise ValueError(
            f"{option} is {text}, but {source.path} ends at frame {len(source) - 1}, {source.times[-1]:.2f}s"
        )
    return index


def read_keyframes(path: Path, targets: dict[int, Target]) -> None:
    """Add the rows of a CSV file to `targets`, by id. A row whose box is empty or not `visible` marks an absence."""
    lines = [(n, line) for n, line in enumerate(read_lines(path), 1) if split_cells(line) and not is_comment(line)]
    start = next((index for index, (_, line) in enumerate(lines) if parse_header(line)), None)
    if start is None or not (header := parse_header(lines[start][1])) or "frame" not in header.indices:
        raise ValueError(f"{path} has no header with a frame and a box; expected one such as frame,id,label,x,y,w,h")
    if "id" not in header.indices and len(targets) > 1:
        raise ValueError(f"{path} has no column id, which must say which of the {len(targets)} targets a row is for")
    label_index = next((header.names.index(name) for name in _LABEL_COLUMNS if name in header.names), None)
    seen, ids_by_label = set(), dict[str, int]()
    for number, line in lines[start + 1 :]:
        try:
            values = dict(zip(header.indices, header.parse_row(line), strict=True))
            label = "" if label_index is None else unescape_formula(header.split_row(line)[label_index])
            # Without ids, each label is one object.
            target_id = values.get("id", ids_by_label.setdefault(label, len(ids_by_label) + 1))
            if not all(value >= 0 and value % 1 == 0 for value in (values["frame"], target_id)):
                raise ValueError("has a frame or id that is not a whole number from 0")
            if (key := (int(target_id), int(values["frame"]))) in seen:
                raise ValueError(f"is the second row for target {key[0]} in frame {key[1]}")
            seen.add(key)
            is_missing = np.isnan([values[name] for name in header.geometry])
            if is_missing.any() != is_missing.all():
                raise ValueError("has only part of a box")
            x, y, width, height = header.create_regions([list(values.values())]).boxes[0].tolist()
            target = targets.setdefault(key[0], Target())
            target.label = Target(label).label or target.label
            target.keyframes[key[1]] = None if is_missing.all() or values.get("visible") == 0 else (x, y, width, height)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {line.strip()[:80]!r} {error}") from None


def format_keyframes(targets: dict[int, Target]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["frame", "id", "label", "x", "y", "w", "h"])
    for target_id, target in targets.items():
        for index, box in sorted(target.keyframes.items()):
            writer.writerow([index, target_id, escape_formula(target.label), *(box or [""] * 4)])
    return output.getvalue()
