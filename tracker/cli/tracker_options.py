"""The options of `tracker eval` that name trackers."""

import re
from pathlib import Path

from tracker.cli.shared import make_config, parse_settings
from tracker.evaluation.running.peers import PEERS, find_peer_weights
from tracker.evaluation.running.specs import ExternalSpec, PeerSpec, PresetSpec

_CLASS_OPTION = re.compile(r"(?:(?P<name>[^=:,]+)=)?(?P<module>[^=,]+):(?P<attribute>[\w.]+)(?:,(?P<arguments>.*))?")


def split_option(text: str) -> list[str]:
    """A tracker's name, and then each NAME=VALUE."""
    return [re.sub(r"\s*=\s*", "=", part.strip()) for part in text.split(",")]


def parse_preset(
    text: str, settings: list[str], device: str, value_range: tuple[float, float] | None
) -> tuple[str, PresetSpec]:
    preset, *own_settings = parts = split_option(text)
    return ",".join(parts), PresetSpec(make_config(preset, settings + own_settings), device, value_range)


def parse_peer(text: str, weights_directory: Path | None) -> tuple[str, PeerSpec]:
    if (name := f"opencv-{text.lower().removeprefix('opencv-')}") not in PEERS:
        raise ValueError(f"--peer is {text!r}; expected one of {', '.join(PEERS)}")
    return name, PeerSpec(name, find_peer_weights(name, weights_directory))


def parse_class(text: str) -> tuple[str, ExternalSpec]:
    if not (match := _CLASS_OPTION.fullmatch(text.strip())):
        raise ValueError(f"--tracker is {text!r}; expected module:Class or file.py:Class, then any ,argument=value")
    module_name, search_path = match["module"], Path.cwd()
    if module_name.endswith(".py"):
        if not (path := Path(module_name).expanduser().absolute()).is_file():
            raise FileNotFoundError(f"--tracker is {text!r}, but {path} does not exist")
        module_name, search_path = path.stem, path.parent
    if module_name == "tracker":
        raise ValueError(f"--tracker is {text!r}, but this package is the module `tracker`; rename your file")
    parts = [part.strip() for part in (match["arguments"] or "").split(",") if part.strip()]
    name = match["name"] or ",".join([match["attribute"].rpartition(".")[2], *parts])
    return name, ExternalSpec(module_name, match["attribute"], search_path, parse_settings(parts, "an argument"))


def check_unique_names(names: list[str]) -> None:
    """Names that differ only in case would share a directory on some systems."""
    lower_case_names = [name.lower() for name in names]
    if duplicates := [name for name in names if lower_case_names.count(name.lower()) > 1]:
        raise ValueError(
            f"two trackers are called {duplicates[0]!r}; stored results are named after their directory, "
            "and a class can be named as in NAME=module:Class"
        )
