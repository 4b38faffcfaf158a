"""Each sequence's overlap over time, as SVG paths."""

from dataclasses import dataclass

import numpy as np

from tracker.boxes import compute_iou
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.metrics import compute_finite_mean
from tracker.evaluation.protocols.otb import get_scored_boxes
from tracker.evaluation.scoring import ProtocolScores
from tracker.result import Array

# The size of the SVG view box. A longer sequence is averaged into `_WIDTH` bins.
_WIDTH, _HEIGHT = 300, 100


@dataclass(frozen=True)
class Timeline:
    """`paths` has each tracker's curve, and `absences` the outline of the frames without a target."""

    sequence_name: str
    frame_count: int
    paths: dict[str, str]
    absences: str


def create_timelines(sequences: list[Sequence], ranking: dict[str, ProtocolScores]) -> list[Timeline]:
    timelines = []
    for sequence in sequences:
        paths = {}
        for name, scores in ranking.items():
            if sequence.name in scores.sequences:
                trajectory, ious = scores.trajectories[sequence.name], np.full(len(sequence), np.nan)
                frames = trajectory.frames
                ious[frames] = compute_iou(get_scored_boxes(sequence, trajectory), sequence.truth.boxes[frames])
                paths[name] = _format_curve(np.where(sequence.visible, ious, np.nan))
        if paths:
            timelines.append(Timeline(sequence.name, len(sequence), paths, _format_ranges(~sequence.visible)))
    return timelines


def _format_curve(values: Array) -> str:
    """The curve has a gap where `values` are NaN."""
    bins = np.array_split(np.arange(len(values)), min(len(values), _WIDTH))
    commands, command = [], "M"
    for indices in bins:
        if np.isnan(value := compute_finite_mean(values[indices])):
            command = "M"
        else:
            commands.append(f"{command}{(indices.mean() + 0.5) * _WIDTH / len(values):.1f} {(1 - value) * _HEIGHT:.0f}")
            command = "L"
    return "".join(commands)


def _format_ranges(mask: Array) -> str:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2) * _WIDTH / len(mask)
    return "".join(f"M{left:.1f} 0H{right:.1f}V{_HEIGHT}H{left:.1f}Z" for left, right in edges)
