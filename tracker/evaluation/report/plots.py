"""The report's plots. They use no pyplot, so no display and no global state."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from tracker.evaluation.datasets.catalog import describe_attribute
from tracker.evaluation.leaderboard import Leaderboard
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.protocols.otb import OPE
from tracker.evaluation.scoring import ProtocolScores
from tracker.result import Array

# Okabe and Ito's colors, which color-blind readers can tell apart; dashes and markers serve gray print.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "osD^vP*X"
_STYLE: Any = {
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    # Dollar signs in a tracker's name stay text.
    "text.parse_math": False,
    "text.usetex": False,
}
_WIDTH, _HEIGHT = 4.4, 3.3
_MARGINS = {"left": 0.62, "right": 0.15, "top": 0.3, "bottom": 0.5}
# For each curve: its title, its axes' labels, the score in its legend, and a corner that is usually empty.
_CURVES = {
    "success": ("Success", "Overlap threshold", "Success rate", "auc", "lower left"),
    "precision": ("Precision", "Center error threshold (pixels)", "Precision", "precision", "lower right"),
    "normalised-precision": (
        "Normalised precision",
        "Center error threshold (box sizes)",
        "Precision",
        "normalised_precision",
        "lower right",
    ),
    "pooled-success": ("Success", "Overlap threshold", "Success rate", "ao", "lower left"),
    "expected-overlap": ("Expected overlap", "Run length (frames)", "Expected overlap", "eao", "upper right"),
    "accuracy-reliability": ("Accuracy and robustness", "Reliability over 30 frames", "Accuracy", "eao", "lower left"),
    "accuracy-robustness": ("Accuracy and robustness", "Robustness", "Accuracy", "eao", "lower left"),
    "quality": ("Tracking quality", "Overlap threshold", "Success rate", "quality", "lower left"),
    "precision-recall": ("Tracking precision and recall", "Recall", "Precision", "f_score", "best"),
}


@dataclass(frozen=True)
class Plot:
    """`name` is the stem of its file."""

    name: str
    title: str
    svg: bytes
    pdf: bytes


class Plotter:
    """A tracker has the same style in every plot."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        self._leaderboard = leaderboard
        self._indices = {tracker.name: index for index, tracker in enumerate(leaderboard.trackers)}

    def get_color(self, name: str) -> str:
        return _COLORS[self._indices[name] % len(_COLORS)]

    def create_plots(self, protocol: Protocol) -> list[Plot]:
        with mpl.rc_context(_STYLE):
            return [_render_plot(f"{protocol.name}-{name}", axes) for name, axes in self._draw_plots(protocol)]

    def _draw_plots(self, protocol: Protocol) -> Iterator[tuple[str, Axes]]:
        ranking = self._leaderboard.rank_trackers(protocol)
        for curve in next(iter(ranking.values())).curves:
            yield curve, self._draw_curves(protocol, curve, ranking)
        if protocol is OPE and (timed := {name: scores for name, scores in ranking.items() if scores.get_fps()}):
            yield "speed", self._draw_speed(timed)
        if any(scores.attributes for scores in ranking.values()):
            yield "attributes", self._draw_attributes(ranking)

    def _draw_curves(self, protocol: Protocol, curve: str, ranking: dict[str, ProtocolScores]) -> Axes:
        title, x_label, y_label, score, corner = _CURVES[curve]
        axes = _create_axes(
            f"{title}: {protocol.name.upper() if len(protocol.name) == 3 else protocol.name}", x_label, y_label
        )
        for name, scores in sorted(ranking.items(), key=lambda pair: -pair[1].get_estimate(score).value):
            x, y = scores.curves[curve]
            style = self._get_style(name, is_line=len(x) > 1)
            axes.plot(
                x, y, label=f"{scores.format_label(name)} [{scores.get_estimate(score)}]", clip_on=len(x) > 1, **style
            )
        axes.set(xlim=(0, max(x.max(), 1) if "recall" in curve or len(x) == 1 else x.max()), ylim=(0, 1))
        if curve == "expected-overlap":
            axes.axvspan(vars(protocol)["low"], vars(protocol)["high"], color="#000000", alpha=0.06, linewidth=0)
        _add_legend(axes, corner, protocol.labels[score])
        return axes

    def _draw_speed(self, ranking: dict[str, ProtocolScores]) -> Axes:
        axes, speeds = _create_axes("Accuracy against speed", "Target updates a second", "Success AUC"), []
        for name, scores in ranking.items():
            auc, fps, style = scores.get_estimate("auc"), scores.get_fps() or 0.0, self._get_style(name, is_line=False)
            axes.plot(fps, auc.value, label=scores.format_label(name), **style)
            axes.vlines(fps, *auc.interval or (auc.value, auc.value), color=style["color"])
            speeds.append(fps)
        axes.set(xscale="log", xlim=(min(speeds) / 3, max(speeds) * 3), ylim=(0, 1))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        _add_legend(axes, "best")
        return axes

    def _draw_attributes(self, ranking: dict[str, ProtocolScores]) -> Axes:
        groups = {name: group for scores in reversed(ranking.values()) for name, group in scores.attributes.items()}
        names = sorted(groups, key=lambda name: groups[name]["auc"])
        axes = _create_axes("Success by attribute (sequences)", "Success AUC", "", left=1.85)
        for tracker, scores in ranking.items():
            values = [scores.attributes[name]["auc"] if name in scores.attributes else np.nan for name in names]
            axes.plot(
                values, range(len(names)), label=scores.format_label(tracker), **self._get_style(tracker, is_line=False)
            )
        ticks = [f"{describe_attribute(name)} ({groups[name]['sequences']})" for name in names]
        axes.set(xlim=(0, 1), ylim=(-0.7, len(names) - 0.3), yticks=range(len(names)), yticklabels=ticks)
        _add_legend(axes, None)
        return axes

    def _get_style(self, name: str, *, is_line: bool) -> dict[str, Any]:
        return _get_style(self._indices[name], is_line=is_line)


def create_hota_plot(curves: dict[str, Array]) -> Plot:
    """`curves` has each label's overlap thresholds and HOTA (2, K)."""
    with mpl.rc_context(_STYLE):
        axes = _create_axes("HOTA", "Overlap threshold", "HOTA")
        for index, (label, curve) in enumerate(curves.items()):
            axes.plot(*curve, label=label, **_get_style(index, is_line=True))
        axes.set(xlim=(0, 1), ylim=(0, 1))
        _add_legend(axes, "lower left")
        return _render_plot("mot-hota", axes)


def _get_style(index: int, *, is_line: bool) -> dict[str, Any]:
    color = _COLORS[index % len(_COLORS)]
    if is_line:
        return {"color": color, "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.8}
    return {"color": color, "linestyle": "none", "marker": _MARKERS[index % len(_MARKERS)], "markersize": 6}


def _render_plot(name: str, axes: Axes) -> Plot:
    svg, pdf, figure = io.BytesIO(), io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    # Finding the tight bounds costs a drawing, so only a plot that may overflow its margins does it.
    bounds = "tight" if axes.get_label() == "overflows" else None
    figure.savefig(pdf, format="pdf", bbox_inches=bounds)
    figure.savefig(svg, format="svg", bbox_inches=bounds)
    return Plot(name, axes.get_title(), svg.getvalue(), pdf.getvalue())


def _create_axes(title: str, x_label: str, y_label: str, left: float = _MARGINS["left"]) -> Axes:
    width, height = _WIDTH - left - _MARGINS["right"], _HEIGHT - _MARGINS["top"] - _MARGINS["bottom"]
    rectangle = left / _WIDTH, _MARGINS["bottom"] / _HEIGHT, width / _WIDTH, height / _HEIGHT
    return Figure((_WIDTH, _HEIGHT)).add_axes(rectangle, title=title, xlabel=x_label, ylabel=y_label)


def _add_legend(axes: Axes, corner: Any, title: str | None = None) -> None:
    """Put it in a `corner` if one is given and the legend is small, and otherwise under the plot."""
    lines = list(axes.get_lines())
    # A leading underscore would hide an entry, and a space before it does no harm.
    texts = [f" {line.get_label()}" for line in lines]
    if corner and len(lines) <= 5 and max(map(len, texts)) <= 40:
        axes.legend(lines, texts, loc=corner, title=title, title_fontsize=8, framealpha=0.85)
    else:
        axes.legend(lines, texts, loc="upper center", bbox_to_anchor=(0.5, -0.18), title=title, frameon=False)
        axes.set_label("overflows")
