"""Archives for the evaluation servers of GOT-10k and TrackingNet."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tracker.evaluation.datasets.sequence import Benchmark, Layout
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.protocols.got10k import GOT10K
from tracker.evaluation.runs import Trajectory
from tracker.evaluation.scoring import ProtocolScores
from tracker.formats.atomic import write_atomically

_SERVER_LAYOUTS: dict[Layout, FileLayout] = {"GOT-10k": GOT10K.layout, "TrackingNet": FileLayout("{name}")}


def write_submission(benchmark: Benchmark, one_pass: ProtocolScores, directory: Path) -> Path | None:
    """Write an archive if `benchmark` is a server's test split and every sequence has a result. Return its path."""
    (layout_name, *other_layouts), sequences = benchmark.layouts, benchmark.sequences
    layout = _SERVER_LAYOUTS.get(layout_name)
    if not layout or other_layouts or one_pass.errors or not all(sequence.is_withheld for sequence in sequences):
        return None
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for sequence in sequences:
            for name, text in layout.format_files(sequence, _fill_gaps(one_pass.trajectories[sequence.name])).items():
                archive.writestr(name, text)
    path = directory / f"{layout_name.lower().replace('-', '')}-submission.zip"
    write_atomically(path, data.getvalue())
    return path


def _fill_gaps(trajectory: Trajectory) -> Trajectory:
    """A server needs a box in every row, so a missing one repeats the previous box."""
    regions = trajectory.regions
    indices = np.maximum.accumulate(np.where(regions.is_coded, 0, np.arange(len(regions))))
    return replace(trajectory, regions=replace(regions, boxes=regions.boxes[indices]))
