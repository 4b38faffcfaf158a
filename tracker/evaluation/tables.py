"""Tables of scores, as text, CSV and LaTeX."""

import csv
import io
import math
from dataclasses import dataclass

from tracker.evaluation.intervals import Estimate
from tracker.formats.text import escape_formula

# A name, a score, or a count or rate that is shown without decimals. A missing number is NaN.
type Cell = str | Estimate | float

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " "}
    # After a row's line break, these would be parsed as its options.
    | {"[": "{[}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others numbers. `name` is the stem of its files."""

    name: str
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    is_signed: bool = False

    def format_cell(self, cell: Cell) -> str:
        if isinstance(cell, str):
            return cell
        if isinstance(cell, Estimate):
            return format(cell, "+" * self.is_signed)
        return "-" if math.isnan(cell) else f"{cell:,.0f}"

    def format_csv(self) -> str:
        """Numbers have full precision, and a column with intervals is followed by one of their half-widths."""
        columns = []
        for title, cells in zip(self.columns, zip(*self.rows, strict=True), strict=True):
            columns.append([title, *(cell.value if isinstance(cell, Estimate) else cell for cell in cells)])
            margins = [cell.margin if isinstance(cell, Estimate) else None for cell in cells]
            if any(margin is not None for margin in margins):
                columns.append([f"{title} margin", *margins])
        output = io.StringIO()
        csv.writer(output).writerows(map(_format_csv_cell, row) for row in zip(*columns, strict=True))
        return output.getvalue()

    def format_latex(self) -> str:
        """Return a `tabular` environment that needs no package."""

        def format_row(cells: list[Cell]) -> str:
            return " & ".join(map(self._format_latex_cell, cells)) + r" \\"

        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}"
        header, body = format_row([*self.columns]), map(format_row, self.rows)
        return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])

    def _format_latex_cell(self, cell: Cell) -> str:
        if isinstance(cell, str):
            return cell.translate(_LATEX_ESCAPES).replace("--", "-{}-")
        text = self.format_cell(cell)
        return "--" if text == "-" else "$" + text.replace("±", r"\pm ").replace(",", "{,}") + "$"


def _format_csv_cell(value: str | float | None) -> str | float | None:
    if isinstance(value, str):
        return escape_formula(value)
    return None if value is None or math.isnan(value) else value
