"""`tracker trax`."""

import shlex
import sys
from importlib.resources import files
from importlib.util import find_spec
from typing import Annotated

import typer

from tracker.cli.shared import Device, Preset, Settings, ValueRange, make_config, parse_value_range
from tracker.startup import prepare_process


def trax(
    preset: Preset = "default",
    device: Device = "auto",
    settings: Settings = None,
    value_range: ValueRange = None,
    ini: Annotated[bool, typer.Option("--ini", help="Print a trackers.ini that runs this command.")] = False,
) -> None:
    """Serve vot-toolkit over TraX. The toolkit starts this command itself, as its trackers.ini says."""
    config, limits = make_config(preset, settings), parse_value_range(value_range)
    if not find_spec("trax"):
        raise ValueError("this needs vot-trax: install the package with its `vot` extra")
    if ini:
        changes = [word for setting in settings or [] for word in ("--set", setting)]
        changes += [f"--value-range={value_range}"] * bool(limits)
        command = [sys.executable, "-m", "tracker", "trax", "--preset", preset, "--device", device, *changes]
        for line in files("tracker.integrations").joinpath("trackers.ini").read_text("utf-8").splitlines()[1:]:
            # The toolkit's reader expands percent signs.
            print(f"command = {shlex.join(command).replace('%', '%%')}" if line.startswith("command") else line)
        return

    prepare_process()
    from tracker import Tracker
    from tracker.integrations.trax import serve

    serve(Tracker(config, device, value_range=limits))
