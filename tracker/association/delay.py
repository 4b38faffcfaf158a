"""Carrying detections that arrive late from the frame that they were made on to the current one."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor, bfloat16

from tracker.association.assignment import assign_pairs, find_neighbors
from tracker.association.detections import is_trackable
from tracker.boxes import apply_margins, compute_center_iou, compute_margins, convert_to_cxcywh, convert_to_xywh
from tracker.ops.frames import Frame
from tracker.result import Array
from tracker.trackers import MultiTracker, get_frame_size

MAX_DELAY = 64
# A detection that overlaps a track by this much has moved as the track has.
_MIN_IOU = 0.5


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A copy of one frame, and the ids, in increasing order, and cxcywh boxes of the tracks followed in it."""

    frame: Frame
    ids: Array
    boxes: Array

    @staticmethod
    def create(frame: Frame, tracks: Array) -> "Snapshot":
        pixels = frame.pixels.clone() if isinstance(frame.pixels, Tensor) else frame.pixels.copy()
        is_followed = tracks["is_followed"]
        return Snapshot(
            Frame(pixels, frame.is_rgb, frame.value_range), tracks["id"][is_followed], tracks["box"][is_followed]
        )

    @staticmethod
    def load(saved: dict[str, Any]) -> "Snapshot":
        return Snapshot(Frame(saved["pixels"], saved["is_rgb"], saved["value_range"]), saved["ids"], saved["boxes"])

    def save(self) -> dict[str, Any]:
        if isinstance(pixels := self.frame.pixels, Tensor):
            # NumPy has no bfloat16.
            pixels = (pixels.float() if pixels.dtype == bfloat16 else pixels).cpu().numpy()
        frame = {"pixels": pixels, "is_rgb": self.frame.is_rgb, "value_range": self.frame.value_range}
        return frame | {"ids": self.ids, "boxes": self.boxes}


def advance_detections(
    detections: Array, delay: int, history: deque[Snapshot], frame: Frame, tracks: Array, scratch: MultiTracker
) -> Array:
    """Move `detections` from the frame `history[-delay]` to `frame`, in which the tracks are `tracks`.

    Those that were on no track are followed through the frames between by `scratch`, which has no targets, and are
    dropped if it loses them.
    """
    past, detections, is_followed = history[-delay], detections.copy(), tracks["is_followed"]
    _, before, after = np.intersect1d(past.ids, tracks["id"][is_followed], return_indices=True)
    old, new, boxes = past.boxes[before], tracks["box"][is_followed][after], detections["box"]
    rows, columns = find_neighbors(boxes, np.zeros(len(boxes)), old, np.zeros(len(old)))
    chosen = assign_pairs(rows, columns, compute_center_iou(boxes[rows], old[columns]) - _MIN_IOU)
    rows, old, new = rows[chosen], old[columns[chosen]], new[columns[chosen]]
    boxes[rows] = apply_margins(new, compute_margins(old, boxes[rows]))

    is_kept, others = np.ones(len(boxes), bool), np.setdiff1d(np.arange(len(boxes)), rows)
    if len(others):
        ids = scratch.add_targets(past.frame, convert_to_xywh(boxes[others]))
        for snapshot in islice(history, len(history) - delay + 1, None):
            scratch.update(snapshot.frame)
        results = scratch.update(frame)
        boxes[others], is_kept[others] = convert_to_cxcywh(results.boxes), results.visible
        for key in ids.tolist():
            scratch.remove(key)
    return detections[is_kept & is_trackable(boxes, get_frame_size(frame))]
