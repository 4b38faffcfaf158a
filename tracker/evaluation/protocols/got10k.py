"""GOT-10k's average overlap and success rates, pooled over frames."""

import numpy as np

from tracker.boxes import compute_iou
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.protocols.base import Aggregate, Protocol
from tracker.evaluation.rasters import Size
from tracker.evaluation.runs import ONE_PASS, Trajectory
from tracker.result import Array

_THRESHOLDS = np.linspace(0, 1, 101)


class Got10kProtocol(Protocol):
    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> Array:
        """Return the number of frames, the sum of their overlaps, and how many pass each threshold."""
        overlaps = []
        for trajectory in trajectories:
            boxes, truth = trajectory.regions.boxes[1:], sequence.truth.boxes[trajectory.frames[1:]]
            ious = compute_iou(_clip_to_frame(boxes, sequence.frame_size), _clip_to_frame(truth, sequence.frame_size))
            overlaps.append(ious[sequence.visible[trajectory.frames[1:]]])
        pooled = np.concatenate(overlaps)
        return np.array([len(pooled), pooled.sum(), *(pooled[:, None] > _THRESHOLDS).sum(0)])

    def aggregate_statistics(self, statistics: list[Array]) -> Aggregate:
        total = np.sum(statistics, 0)
        average, *success = total[1:] / (total[0] or np.nan)
        scores = {"ao": average, "sr50": success[50], "sr75": success[75]}
        return Aggregate(scores, {"pooled-success": np.stack([_THRESHOLDS, success])})


def _clip_to_frame(boxes: Array, size: Size) -> Array:
    """As in the toolkit, a box over the top or left edge is moved in rather than cut."""
    corners = boxes[:, :2].clip(0, size)
    return np.hstack([corners, boxes[:, 2:].clip(0, size - corners)])


GOT10K = Got10kProtocol(
    "got10k",
    "GOT-10k",
    ONE_PASS,
    FileLayout("{name}/{name}_{key}", "{name}/{name}_time.txt"),
    {"ao": "AO", "sr50": "SR 0.5", "sr75": "SR 0.75"},
)
