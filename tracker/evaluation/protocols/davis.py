"""DAVIS's scores for masks: the region similarity J, and the boundary accuracy F."""

import math
from dataclasses import replace

import cv2
import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import create_vot_layout
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.rasters import expand_raster, rasterize_region
from tracker.evaluation.runs import ONE_PASS, Trajectory
from tracker.result import Array

# Boundaries match within this fraction of the frame's diagonal.
_TOLERANCE = 0.008


def compute_region_similarity(mask: Array, truth: Array) -> float:
    union = np.count_nonzero(mask | truth)
    return np.count_nonzero(mask & truth) / union if union else 1.0


def compute_boundary_accuracy(mask: Array, truth: Array) -> float:
    """The F-measure of the boundary pixels that lie within the tolerance of the other mask's."""
    boundaries, radius = (_find_boundary(mask), _find_boundary(truth)), math.ceil(_TOLERANCE * math.hypot(*mask.shape))
    if not all(boundary.any() for boundary in boundaries):
        return float(not any(boundary.any() for boundary in boundaries))
    steps = np.arange(-radius, radius + 1)
    disk = (steps[:, None] ** 2 + steps**2 <= radius**2).astype(np.uint8)
    precision, recall = (
        cv2.dilate(other.view(np.uint8), disk)[own].mean() for own, other in (boundaries, boundaries[::-1])
    )
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def _find_boundary(mask: Array) -> Array:
    """The pixels that differ from their neighbor to the right, below, or both."""
    padded = np.pad(mask, (0, 1), "edge")
    return (mask ^ padded[:-1, 1:]) | (mask ^ padded[1:, :-1]) | (mask ^ padded[1:, 1:])


class DavisProtocol(Protocol):
    """As in the toolkit, the first and last frames are left out, and every object counts the same. A box is filled."""

    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> Array:
        masks, size, rows = sequence.true_masks, sequence.frame_size, []
        if masks is None:
            raise ValueError(f"the davis protocol needs true masks, and {sequence.name} has none")
        for trajectory in trajectories:
            for row, frame in list(enumerate(trajectory.frames))[1:-1]:
                raster = rasterize_region(trajectory.regions, row, size) if trajectory.visible[row] else None
                pair = expand_raster(raster, size), expand_raster(rasterize_region(masks, frame, size), size)
                rows.append([compute_region_similarity(*pair), compute_boundary_accuracy(*pair)])
        if not rows:
            raise ValueError(f"the davis protocol needs at least 3 frames, and {sequence.name} has fewer")
        return np.mean(rows, 0)

    def aggregate_statistics(self, statistics: list[Array]) -> Aggregate:
        region, boundary = np.mean(statistics, 0).tolist()
        return Aggregate({"j_and_f": (region + boundary) / 2, "j": region, "f": boundary})


_LAYOUT = replace(create_vot_layout("davis"), seconds=None, confidences=None)
DAVIS = DavisProtocol("davis", "DAVIS", ONE_PASS, _LAYOUT, {"j_and_f": "J&F", "j": "J", "f": "F"})
