"""`report.html`, and the files beside it."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tracker.evaluation.intervals import CONFIDENCE_LEVEL, Estimate
from tracker.evaluation.leaderboard import Leaderboard
from tracker.evaluation.multi_object.leaderboard import MotLeaderboard
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.protocols.otb import OPE
from tracker.evaluation.report.failures import find_failures
from tracker.evaluation.report.plots import Plot, Plotter, create_hota_plot
from tracker.evaluation.report.timelines import create_timelines
from tracker.evaluation.store.result_store import PLOT_DIRECTORY, REPORT_FILE, TABLE_DIRECTORY
from tracker.evaluation.tables import Cell, Table
from tracker.formats.atomic import write_atomically

_ASSETS = Path(__file__).parent


@dataclass(frozen=True)
class _Section:
    protocol: Protocol
    scores: Table
    plots: list[Plot]
    tables: list[Table]
    sequences: Table


def write_report(leaderboard: Leaderboard, directory: Path) -> None:
    plotter = Plotter(leaderboard)
    protocols = [protocol for protocol in leaderboard.protocols if leaderboard.rank_trackers(protocol)]
    sections = [_create_section(leaderboard, protocol, plotter) for protocol in protocols]
    ranking, sequences = leaderboard.rank_trackers(OPE), leaderboard.benchmark.sequences
    _write_page(
        directory,
        "page.html",
        [plot for section in sections for plot in section.plots],
        [table for section in sections for table in (section.scores, *section.tables, section.sequences)],
        title=leaderboard.benchmark.name,
        details_by_tracker={tracker.name: tracker.details for tracker in leaderboard.trackers},
        leaderboard=leaderboard,
        sections=sections,
        failures={name: find_failures(sequences, scores) for name, scores in ranking.items()},
        timelines=create_timelines(sequences, ranking),
        colors={name: plotter.get_color(name) for name in ranking},
        level=f"{CONFIDENCE_LEVEL:.0%}",
    )


def write_mot_report(leaderboard: MotLeaderboard, directory: Path) -> None:
    ranking = leaderboard.rank_trackers().items()
    curves = {f"{name} [{s.combined['hota']:.3f}]": s.curve for name, s in ranking if s.curve is not None}
    _write_page(
        directory,
        "multi_object.html",
        [create_hota_plot(curves)] if curves else [],
        [table for table in leaderboard.create_tables() if table.rows],
        title=leaderboard.root.name,
        details_by_tracker={name: scores.results.details for name, scores in leaderboard.trackers.items()},
        leaderboard=leaderboard,
    )


def _write_page(directory: Path, template: str, plots: list[Plot], tables: list[Table], **values: object) -> None:
    script = (_ASSETS / "sorting.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"base64": _encode_base64, "sort_key": _get_sort_key}
    values |= {"script": script, "script_hash": _encode_base64(hashlib.sha256(script.encode()).digest())}
    page = environment.get_template(template).render(values, plots=plots, tables=tables)
    write_atomically(directory / REPORT_FILE, page, sync=True)
    for plot in plots:
        write_atomically(directory / PLOT_DIRECTORY / f"{plot.name}.pdf", plot.pdf)
    for table in tables:
        write_atomically(directory / TABLE_DIRECTORY / f"{table.name}.csv", table.format_csv())
        write_atomically(directory / TABLE_DIRECTORY / f"{table.name}.tex", table.format_latex())


def _create_section(leaderboard: Leaderboard, protocol: Protocol, plotter: Plotter) -> _Section:
    tables = [
        leaderboard.create_difference_table(protocol),
        leaderboard.create_subset_table(protocol),
        leaderboard.create_attribute_table(protocol),
    ]
    # One sequence's EAO depends mostly on its length.
    score_names = [name for name in protocol.labels if name != "eao"][:2] + ["off_target"] * (protocol is OPE)
    return _Section(
        protocol,
        leaderboard.create_score_table(protocol),
        plotter.create_plots(protocol),
        [table for table in tables if table.rows],
        leaderboard.create_sequence_table(protocol, score_names),
    )


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _get_sort_key(cell: Cell) -> str | float:
    return cell.value if isinstance(cell, Estimate) else cell
