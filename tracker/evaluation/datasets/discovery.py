"""Opening a benchmark, and choosing its sequences."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.directory import DirectoryIndex
from tracker.evaluation.datasets.layouts import EXPECTED_LAYOUTS, Selection, find_selection
from tracker.evaluation.datasets.readers import find_targets, read_standalone
from tracker.evaluation.datasets.sequence import Benchmark, Sequence
from tracker.evaluation.datasets.targets import Targets, match_case, select_targets
from tracker.formats.text import read_lines

# A download writes the benchmark's name to this file, since the directory may have any name.
NAME_FILE = ".benchmark"
_VOT_YEAR = re.compile(r"vot\W?(?:lt\W?)?(20\d\d)", re.IGNORECASE)
_LONG_TERM_NAME = re.compile(r"long\W?term|vot[\W\d_]*lt(?![a-z])|\bltb\d*\b", re.IGNORECASE)


def open_benchmark(
    root: Path,
    *,
    subset: str | None = None,
    names: Iterable[str] = (),
    truth: Path | None = None,
    allow_labels_only: bool = False,
) -> Benchmark:
    """Read the sequences under `root`: all, an official `subset`, or those in `names`.

    With `truth`, `root` is that file's video or images. With `allow_labels_only`, it may hold just NAME.txt files.
    """
    selection = _find_targets(root, subset and subset.lower(), truth, allow_labels_only)
    targets, subset = selection.targets, selection.subset
    subsets = {name: match_case(targets, catalog.list_otb_subset(name)) for name in catalog.OTB_SUBSETS}
    if not subset and (root / NAME_FILE).is_file():
        downloaded = subsets.get("".join(read_lines(root / NAME_FILE)), [])
        targets = select_targets(targets, [*targets, *downloaded], "is missing; run the download again")
    elif subset in subsets:
        targets = select_targets(targets, subsets[subset], f"is part of {subset}, but is not in {root}")
    elif subset and subset not in selection.subsets:
        raise ValueError(f"{root} has no subset {subset!r}; `tracker datasets` lists each benchmark's subsets")
    if not selection.targets:
        raise ValueError(f"{root} holds no sequences; {EXPECTED_LAYOUTS}")
    if names := match_case(targets, map(catalog.get_otb_name, names)):
        if unknown := [name for name in names if name not in targets]:
            raise ValueError(f"{root} has no sequence {unknown[0]!r}; it has {', '.join(targets)}")
        targets = {name: targets[name] for name in names}

    sequences, errors = _read_sequences(targets)
    if not sequences:
        raise ValueError("\n".join(f"{name}: {reason}" for name, reason in errors.items()))
    root = root.resolve()
    year = _VOT_YEAR.search(" ".join([*_read_challenge_names(root), root.parent.name]))
    return Benchmark(
        root,
        root.name + (f" ({subset})" if subset else ""),
        sequences,
        errors,
        subsets={name: members for name, members in subsets.items() if targets.keys() >= set(members)},
        year=int(year[1]) if year else None,
        is_long_term=_is_long_term(sequences),
    )


def convert_to_got10k_otb(benchmark: Benchmark) -> Benchmark:
    """Use the got10k toolkit's names for OTB's targets, and start Tiger1 on the first frame as it does."""

    def convert_name(name: str) -> str:
        return catalog.list_otb_spellings(name)[-1]

    sequences = [replace(sequence, name=convert_name(sequence.name), first_frame=0) for sequence in benchmark.sequences]
    subsets = {subset: list(map(convert_name, names)) for subset, names in benchmark.subsets.items()}
    return replace(benchmark, sequences=sequences, subsets=subsets)


def _find_targets(root: Path, subset: str | None, truth: Path | None, allow_labels_only: bool) -> Selection:
    if not root.exists():
        raise FileNotFoundError(f"{root} does not exist; {EXPECTED_LAYOUTS}")
    if truth:
        name = root.resolve().name if root.is_dir() else root.stem
        return Selection({name: partial(read_standalone, name, truth, root)}, subset)
    if not root.is_dir():
        raise ValueError(f"{root} is a file; give a video's ground truth with --truth FILE")
    return find_selection(DirectoryIndex(root), subset, allow_labels_only)


def _read_sequences(targets: Targets) -> tuple[list[Sequence], dict[str, str]]:
    sequences, errors = [], {}
    for name, read in targets.items():
        try:
            sequences.append(read())
        except (ValueError, OSError) as error:
            errors[name] = str(error)
    return sequences, errors


def _read_challenge_names(root: Path) -> list[str]:
    """Return what may name a VOT challenge: a download's note, a vot-toolkit workspace's stack, and the directory."""
    note, config = root / NAME_FILE, root.parent / "config.yaml"
    return [
        *(read_lines(note) if note.is_file() else []),
        *(line for line in (read_lines(config) if config.is_file() else []) if line.startswith("stack")),
        root.parent.name if root.name == "sequences" else root.name,
    ]


def _is_long_term(sequences: list[Sequence]) -> bool:
    """For VOT, the answer is that of the whole data set, so that a selection does not change the protocol."""
    # A sequence with anchors has its own protocol, and masks that are slow to read.
    selected_paths = {s.truth_path.absolute().parent for s in sequences if s.layout == "VOT" and s.anchors is None}
    roots = {path.parent for path in selected_paths}
    if any(_LONG_TERM_NAME.search(name) for root in roots for name in _read_challenge_names(root.resolve())):
        return True
    unselected = (sequence for root in roots for sequence in _read_vot_sequences(root, selected_paths))
    return any(
        sequence.truth.is_coded.any() and not sequence.scores_absent_frames and not sequence.is_withheld
        for sequence in chain(sequences, unselected)
    )


def _read_vot_sequences(root: Path, excluded_paths: set[Path]) -> Iterator[Sequence]:
    for path in sorted({path.parent for path in root.glob("*/groundtruth.txt")} - excluded_paths):
        with suppress(ValueError, OSError):
            sequences = (read() for _, read in find_targets(DirectoryIndex(path), path.name))
            yield from (sequence for sequence in sequences if sequence.layout == "VOT")
