"""Reading a directory of result files that any toolkit wrote."""

from contextlib import suppress
from dataclasses import replace
from itertools import count, product
from pathlib import Path, PurePosixPath

import numpy as np

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.runs import FIRST_REPETITION, ONE_PASS, RunPlan, Start, Trajectory
from tracker.formats.region_files import read_regions
from tracker.formats.regions import FAILED, STARTED, Regions
from tracker.formats.text import read_values
from tracker.result import Array

_SUFFIXES = (".txt", ".csv", ".bin")


class ResultReader:
    """`read_repetitions` also reads a stochastic tracker's later repetitions. `notes` collects any adjustments."""

    def __init__(self, directory: Path, *, read_repetitions: bool) -> None:
        self._directory, self._read_repetitions = directory, read_repetitions
        self._listings: dict[Path, dict[str, Path]] = {}
        self.notes: set[str] = set()

    def find_layout(self, layouts: list[FileLayout], plan: RunPlan, sequences: list[Sequence]) -> FileLayout | None:
        """Return the first of `layouts` in which the directory has any run of these sequences."""
        for layout, sequence in product(layouts, sequences):
            with suppress(ValueError, OSError):
                if any(self._find_boxes(layout, sequence, start.key) for start in plan.get_starts(sequence)):
                    return layout
        return None

    def read_trajectories(self, layout: FileLayout, plan: RunPlan, sequence: Sequence) -> list[Trajectory]:
        trajectories = []
        for start in plan.get_starts(sequence):
            keys = [start.key]
            if self._read_repetitions and start.key == FIRST_REPETITION and "{key}" in layout.boxes:
                stop = next(number for number in count(2) if not self._find_boxes(layout, sequence, f"{number:03}"))
                keys += [f"{number:03}" for number in range(2, stop)]
            trajectories += [self._read_run(layout, plan, sequence, replace(start, key=key), keys) for key in keys]
        return trajectories

    def _read_run(
        self, layout: FileLayout, plan: RunPlan, sequence: Sequence, start: Start, repetition_keys: list[str]
    ) -> Trajectory:
        if not (match := self._find_boxes(layout, sequence, start.key)):
            raise ValueError(f"{self._directory / layout.list_paths(sequence, start.key)[0]} is missing")
        spelling, path = match
        file_regions = read_regions(path, is_result=True)
        start, rows = self._align_rows(path, len(file_regions), plan, sequence, start)
        regions = file_regions.slice_rows(rows.start, rows.stop)
        _check_codes(path, regions, plan)
        # The user gave the first box, and may have copied it from a truth file that counts from 1.
        if regions.is_zero_based and not np.allclose(regions.boxes[0], start.box, rtol=0, atol=0.25):
            regions.boxes[:] += sequence.origin_offset

        def read_column(pattern: str | None) -> Array:
            file = pattern and self._find_path(layout.format_path(pattern, sequence, start.key, spelling))
            if not (pattern and file):
                return np.full(len(regions), np.nan)
            # GOT-10k keeps all repetitions' times in one file, a column each.
            keys = [start.key] if "{key}" in pattern else repetition_keys
            return read_values(file, len(file_regions) * len(keys))[keys.index(start.key) :: len(keys)][rows]

        confidences = read_column(layout.confidences) if regions.confidences is None else regions.confidences
        visible = ~regions.is_coded if regions.visible is None else regions.visible
        return Trajectory(start, regions, confidences, read_column(layout.seconds), visible)

    def _align_rows(
        self, path: Path, row_count: int, plan: RunPlan, sequence: Sequence, start: Start
    ) -> tuple[Start, slice]:
        """Return the run's start and its rows in the file, which differ from the plan's in a few known cases."""
        expected_count, name = len(start.get_frames(len(sequence))), sequence.name.lower()
        if row_count == expected_count:
            return start, slice(0, row_count)
        if plan == ONE_PASS:
            skipped_count = len(sequence) - row_count
            if sequence.layout == "VOTS" and not skipped_count:
                return start, slice(start.frame, row_count)
            if skipped_count < 0 and (sequence.layout == "LaSOT" or name in catalog.load_lasot_test_set()):
                self.notes.add(f"{sequence.name} is scored on the first {expected_count} of its {row_count} rows")
                return start, slice(0, expected_count)
            is_tiger1 = (sequence.layout, name, len(sequence)) == ("OTB", "tiger1", catalog.TIGER1_ROW_COUNT)
            if is_tiger1 and skipped_count in (0, catalog.TIGER1_FIRST_FRAME):
                self.notes.add(f"Tiger1 is scored from frame {skipped_count + 1}, where this tracker started")
                return replace(start, frame=skipped_count, box=sequence.truth.boxes[skipped_count]), slice(0, row_count)
            is_clifbar = (sequence.layout, name) == ("OTB", "clifbar")
            if is_clifbar and row_count == catalog.CLIFBAR_TRUNCATED_ROW_COUNT < expected_count:
                self.notes.add(f"ClifBar is scored on the first {row_count} of its {expected_count} frames")
                return start, slice(0, row_count)
        raise ValueError(f"{path} has {row_count} rows, but this run of {sequence.name} has {expected_count} frames")

    def _find_boxes(self, layout: FileLayout, sequence: Sequence, key: str) -> tuple[str, Path] | None:
        """Return the spelling of the sequence's name under which a run's file exists, and that file."""
        for spelling in [sequence.name, *catalog.list_otb_spellings(catalog.get_otb_name(sequence.name))]:
            stem = layout.format_path(layout.boxes, sequence, key, spelling)
            # Papers' archives often append the tracker's name.
            for suffix in (*_SUFFIXES, f"_{self._directory.name}.txt"):
                if path := self._find_path(stem + suffix):
                    return spelling, path
        return None

    def _find_path(self, relative_path: str) -> Path | None:
        """Return the path under the directory, in any letter case."""
        path = self._directory
        for part in PurePosixPath(relative_path).parts:
            if path not in self._listings:
                entries = sorted(path.iterdir()) if path.is_dir() else []
                self._listings[path] = {p.name.lower(): p for p in entries} | {p.name: p for p in entries}
            listing = self._listings[path]
            if (entry := listing.get(part) or listing.get(part.lower())) is None:
                return None
            path = entry
        return path


def _check_codes(path: Path, regions: Regions, plan: RunPlan) -> None:
    events = regions.codes[np.isin(regions.codes, (STARTED, FAILED))].tolist()
    if not plan.resets:
        if FAILED in events or STARTED in regions.codes[1:]:
            raise ValueError(f"{path} has restarts, so it is from the reset protocol, not from one run to the end")
    elif not events or events != ([STARTED, FAILED] * len(events))[: len(events)]:
        raise ValueError(f"{path} is not from the reset protocol: its starts (1) and failures (2) do not alternate")
