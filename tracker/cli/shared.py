"""Options and output that the commands share."""

import math
import re
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from tracker.config import DETECTION_SETTINGS, PRESETS, Config, adapt_preset
from tracker.result import Box

Preset = Annotated[str, typer.Option(help=f"One of {', '.join(PRESETS)}.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting; repeatable.")
]
ValueRange = Annotated[
    str | None, typer.Option(metavar="LOW,HIGH", help="The pixel values of black and white, as for thermal frames.")
]
Exports = Annotated[
    list[str] | None,
    typer.Option(
        "--out",
        metavar="[FORMAT:]PATH",
        help="Where to write the boxes: a .csv, COCO .json, CVAT .xml, mot.txt or YOLO directory/. Repeatable.",
        rich_help_panel="Output",
    ),
]
Root = Annotated[Path, typer.Argument(help="A benchmark's directory, one sequence, or a video with --truth.")]
Subset = Annotated[
    str | None, typer.Option(help="An official subset, such as otb2013 or val.", rich_help_panel="Sequences")
]
Truth = Annotated[
    Path | None, typer.Option(help="The ground truth of a video or directory of images.", rich_help_panel="Sequences")
]

# Without markup, brackets and colons in file names stay text.
output = Console(markup=False, emoji=False, highlight=False)
messages = Console(markup=False, emoji=False, highlight=False, stderr=True)


def parse_settings(texts: list[str], option: str) -> dict[str, Any]:
    settings = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{option} is {text!r}; expected NAME=VALUE")
        settings[name.strip()] = _parse_value(value.strip())
    return settings


def make_config(preset: str, settings: list[str] | None) -> Config:
    changes = parse_settings(settings or [], "--set")
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            config = Config.preset(preset, **changes)
    except TypeError as error:
        raise ValueError(str(error)) from None
    for warning in caught:
        messages.print(f"warning: {warning.message}", soft_wrap=True)
    return config


def make_detection_config(preset: str, texts: list[str]) -> tuple[Config, dict[str, Any]]:
    """Return the `Config` and the keyword arguments of a `DetectionTracker`, from NAME=VALUE `texts`."""
    own = [text for text in texts if text.partition("=")[0].strip() in DETECTION_SETTINGS]
    options = parse_settings(own, "--set")
    for name, value in options.items():
        if isinstance(value, str | bool):
            raise ValueError(f"{name} is {value!r}; expected a number")
    adaptations = vars(adapt_preset(preset)).items() - vars(PRESETS[preset]).items()
    changes = [*(f"{name}={value}" for name, value in adaptations), *(text for text in texts if text not in own)]
    return make_config(preset, changes), options


def _parse_value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def interruptible[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Exit between two items on Ctrl-C, SIGTERM or SIGHUP, or at once on a second signal.

    An exception that a handler raises inside a compiled library can be lost, or come out as another.
    """
    received: list[int] = []

    def record_signal(number: int, _: object) -> None:
        if received:
            sys.exit(128 + number)
        received.append(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, SIGHUP stays ignored.
    earlier = {n: signal.signal(n, record_signal) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        for item in items:
            yield item
            if received:
                sys.exit(128 + received[0])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def progress_bar(*, shown: bool = True, background: bool = True) -> Progress:
    """A bar on standard error, when that is a terminal. Without `background` it draws only when refreshed."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=messages,
        auto_refresh=background,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and messages.is_terminal),
    )


def table(labels: list[str], figures: list[str]) -> Table:
    columns = [Column(name, overflow="fold") for name in labels] + [
        Column(name, justify="right", overflow="fold") for name in figures
    ]
    return Table(*columns, box=SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)


def parse_box(text: str) -> Box:
    try:
        x, y, w, h = _parse_numbers(text)
    except ValueError:
        raise ValueError(f"--box is {text!r}; expected four numbers: x,y,w,h") from None
    return x, y, w, h


def parse_value_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    with suppress(ValueError):
        low, high = _parse_numbers(text)
        if 0 < high - low < math.inf:
            return low, high
    raise ValueError(f"--value-range is {text!r}; expected two finite numbers: LOW,HIGH, with LOW < HIGH")


def _parse_numbers(text: str) -> list[float]:
    return [float(part) for part in text.strip("()[] ").replace(",", " ").split()]


def parse_size(text: str, option: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text.strip())):
        raise ValueError(f"{option} is {text!r}; expected WIDTHxHEIGHT, such as 640x480")
    return int(match[1]), int(match[2])
