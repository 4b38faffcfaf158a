"""Selecting targets by name, before any is read."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NoReturn

from tracker.evaluation.datasets.readers import SequenceReader
from tracker.formats.text import is_comment, read_lines

Targets = dict[str, SequenceReader]


def create_failing_reader(reason: str) -> SequenceReader:
    return partial(_raise_error, reason)


def index_targets(readers: Iterable[tuple[str, SequenceReader]]) -> Targets:
    """Names that differ only in case would share a result file on some systems, so they conflict too."""
    targets: Targets = {}
    lower_case_names = set()
    for name, reader in readers:
        is_duplicate = name.lower() in lower_case_names
        targets[name] = (
            create_failing_reader(f"{name} has two ground-truth files; keep one") if is_duplicate else reader
        )
        lower_case_names.add(name.lower())
    return targets


def match_case(targets: Targets, names: Iterable[str]) -> list[str]:
    """Return `names` in the letter case that `targets` has."""
    spellings = {name.lower(): name for name in targets}
    return [spellings.get(name.lower(), name) for name in names]


def select_targets(targets: Targets, names: Iterable[str], missing_reason: str) -> Targets:
    return {name: targets.get(name) or create_failing_reader(f"{name} {missing_reason}") for name in names}


def read_name_list(path: Path) -> list[str]:
    names = [line.strip() for line in read_lines(path) if line.strip() and not is_comment(line)]
    if not names:
        raise ValueError(f"{path} lists no sequences")
    return names


def _raise_error(reason: str) -> NoReturn:
    raise ValueError(reason)
