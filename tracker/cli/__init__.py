"""The `tracker` command. Each command imports torch and OpenCV only when it runs, so that `--help` is quick."""

import os
import signal
import sys

import typer

from tracker.cli.bench import bench
from tracker.cli.datasets import datasets
from tracker.cli.demo import demo
from tracker.cli.evaluate import evaluate
from tracker.cli.shared import messages
from tracker.cli.track import track
from tracker.cli.trax import trax
from tracker.cli.webcam import webcam

app = typer.Typer(
    help="Follow objects through video with attentional correlation filters.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(track)
app.command()(webcam)
app.command("eval")(evaluate)
app.command()(bench)
app.command()(trax)
app.add_typer(datasets, name="datasets")


def main() -> None:
    # Our own messages name the cause; the decoders' logs only bury them.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    # Unwinding stops any workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tracker")
    except (ValueError, OSError) as error:
        messages.print(f"error: {error}", soft_wrap=True)
        sys.exit(1)
