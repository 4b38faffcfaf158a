"""OTB's protocols: one pass (OPE), and robustness to the start's time (TRE) and position (SRE)."""

import numpy as np

from tracker.evaluation import metrics
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.runs import ONE_PASS, RunPlan, Start, Trajectory
from tracker.result import Array

_SEGMENT_COUNT, _MIN_RUN_LENGTH = 20, 20
_SHIFT_FRACTION = 0.1
_SHIFTS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_CORNERS = {"top-left": (0, 1), "top-right": (2, 1), "bottom-left": (0, 3), "bottom-right": (2, 3)}
_SCALES = (0.8, 0.9, 1.1, 1.2)
_LABELS = {
    "auc": "AUC",
    "precision": "Precision",
    "normalised_precision": "Norm. precision",
    "normalised_precision_auc": "Norm. AUC",
    "off_target": "Off target",
    "on_target_iou": "On-target IoU",
}


class OtbProtocol(Protocol):
    def compute_statistics(
        self, sequence: Sequence, trajectories: list[Trajectory], frame_mask: Array | None = None
    ) -> metrics.BoxMetrics | None:
        """Pool a target's runs by frame. `frame_mask` (N,) selects frames; the result is None if none remains."""
        frames = np.concatenate([trajectory.frames for trajectory in trajectories])
        boxes = np.concatenate([get_scored_boxes(sequence, trajectory) for trajectory in trajectories])
        is_scored = (sequence.scored_frames if frame_mask is None else sequence.scored_frames & frame_mask)[frames]
        if not is_scored.any():
            return None
        return metrics.compute_metrics(boxes[is_scored], sequence.truth.boxes[frames[is_scored]])

    def aggregate_statistics(self, statistics: list[metrics.BoxMetrics]) -> Aggregate:
        success = np.mean([item.success_curve for item in statistics], 0)
        precision = np.mean([item.precision_curve for item in statistics], 0)
        normalized_precision = np.mean([item.normalized_precision_curve for item in statistics], 0)
        scores = {
            "auc": success.mean(),
            "precision": precision[metrics.REPORTED_INDEX],
            "normalised_precision": normalized_precision[metrics.REPORTED_INDEX],
            "normalised_precision_auc": normalized_precision.mean(),
            "off_target": metrics.compute_finite_mean([item.off_target_fraction for item in statistics]),
            "on_target_iou": metrics.compute_finite_mean([item.on_target_iou for item in statistics]),
        }
        curves = {
            "success": np.stack([metrics.IOU_THRESHOLDS, success]),
            "precision": np.stack([metrics.DISTANCE_THRESHOLDS, precision]),
            "normalised-precision": np.stack([metrics.NORMALIZED_DISTANCE_THRESHOLDS, normalized_precision]),
        }
        return Aggregate(scores, curves)


def get_scored_boxes(sequence: Sequence, trajectory: Trajectory) -> Array:
    """Return a run's boxes (N, 4), with the truth on its first frame and the scale of its start divided out."""
    boxes = trajectory.regions.boxes.copy()
    sizes = boxes[:, 2:] / trajectory.start.scale
    boxes[:, :2] += (boxes[:, 2:] - sizes) / 2
    boxes[:, 2:] = sizes
    boxes[0] = sequence.truth.boxes[trajectory.start.frame]
    return boxes


def get_temporal_starts(sequence: Sequence) -> list[Start]:
    """Return twenty starts, spread as OTB's own code spreads them; fewer where they would coincide."""
    boxes = sequence.truth.boxes
    usable = sequence.visible & (boxes[:, :2] >= sequence.origin).all(1)
    if sequence.excluded_starts is not None:
        usable &= ~sequence.excluded_starts
    frames = [
        f for f in np.flatnonzero(usable).tolist() if sequence.first_frame <= f <= len(sequence) - _MIN_RUN_LENGTH
    ]
    if not frames:
        raise ValueError(
            f"TRE needs a box inside the frame with {_MIN_RUN_LENGTH} frames left, and {sequence.name} has none"
        )
    spread = [frames[index * len(frames) // (_SEGMENT_COUNT - 1)] for index in range(_SEGMENT_COUNT - 1)] + frames[-1:]
    return [Start(f"{frame:08}", frame, boxes[frame]) for frame in dict.fromkeys(spread)]


def get_spatial_starts(sequence: Sequence) -> list[Start]:
    """Return twelve perturbed first boxes, in integer pixels and clipped to the frame as OTB's own code does."""
    box = sequence.truth.boxes[sequence.first_frame]
    corner, size = box[:2], box[2:]
    perturbed = {
        name: (corner + np.ceil(_SHIFT_FRACTION * size - 1e-9) * direction, size, 1.0)
        for name, direction in _SHIFTS.items()
    }
    for name, sides in _CORNERS.items():
        edges = np.concatenate([corner, corner + size])
        edges[list(sides)] = _round_half_up(edges + _SHIFT_FRACTION * np.concatenate([-size, size]))[list(sides)]
        perturbed[name] = edges[:2], edges[2:] - edges[:2], 1.0
    for scale in _SCALES:
        perturbed[f"scale-{scale}"] = (
            _round_half_up(corner + size * (1 - scale) / 2),
            _round_half_up(size * scale),
            scale,
        )
    starts = []
    for name, (corner, size, scale) in perturbed.items():
        corner = np.maximum(corner, sequence.origin)
        size = np.minimum(size, np.add(sequence.frame_size, sequence.origin) - corner)
        starts.append(Start(name, sequence.first_frame, np.concatenate([corner, size]), scale=scale))
    return starts


def _round_half_up(values: Array) -> Array:
    """Halves go up, as in MATLAB, even when floating point leaves them just short."""
    return np.floor(values + 0.5 + 1e-9)


OPE = OtbProtocol(
    "ope", "One pass (OPE)", ONE_PASS, FileLayout("{name}", "times/{name}_time.txt", "confidence/{name}.txt"), _LABELS
)
TRE = OtbProtocol(
    "tre",
    "Temporal robustness (TRE)",
    RunPlan("tre", get_temporal_starts),
    FileLayout("tre/{name}/{name}_{key}"),
    _LABELS,
)
SRE = OtbProtocol(
    "sre",
    "Spatial robustness (SRE)",
    RunPlan("sre", get_spatial_starts),
    FileLayout("sre/{name}/{name}_{key}"),
    _LABELS,
)
