"""Printing an evaluation's tables and its outcome."""

from pathlib import Path
from typing import TYPE_CHECKING

from tracker.cli.shared import output, table

if TYPE_CHECKING:
    from tracker.evaluation.tables import Table


def print_table(source: "Table") -> None:
    """Columns that do not fit the terminal continue in another table."""
    if not source.rows:
        return
    rows = [[source.format_cell(cell) for cell in row] for row in source.rows]
    widths = [max(map(len, column)) + 2 for column in zip(source.columns, *rows, strict=True)]
    groups: list[list[int]] = []
    for index in range(1, len(widths)):
        if not groups or sum(widths[i] for i in (0, *groups[-1], index)) > output.width:
            groups.append([])
        groups[-1].append(index)
    output.print(source.title, style="bold")
    for indices in groups:
        part = table(source.columns[:1], [source.columns[index] for index in indices])
        for row in rows:
            part.add_row(*(row[index] for index in (0, *indices)))
        output.print(part, "")


def finish_evaluation(written_paths: list[Path], errors: list[str]) -> None:
    """Name the files, and raise `ValueError` if any sequence could not be scored."""
    output.print(f"Wrote {' and '.join(map(str, written_paths))}", soft_wrap=True)
    if errors:
        raise ValueError("\n  ".join(["some sequences could not be scored:", *errors]))
