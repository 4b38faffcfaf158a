"""Reading what a detector gives."""

import sys
from typing import Any

import numpy as np
from torch import Tensor

from tracker.boxes import convert_to_cxcywh
from tracker.inputs import MAX_BOX_SCALE, MAX_TARGETS
from tracker.result import Array

BOX_FORMATS = "xywh", "xyxy", "cxcywh"
# A larger class id would not be exact as a coordinate of the matching's index.
_MAX_CLASS_ID = 2**24

# `box` is cxcywh, and `index` is the detection's row in what the caller gave.
DETECTION = np.dtype([("box", "f8", 4), ("score", "f8"), ("class_id", "i8"), ("index", "i8")])


def read_detections(detections: Any, box_format: str, min_score: float, frame_size: tuple[int, int]) -> Array:
    """Return `DETECTION` records, without those that have a low score or no usable area in the frame."""
    rows = _convert_to_rows(detections)
    if _is_supervision(detections):
        box_format = "xyxy"
    records = np.zeros(len(rows), DETECTION)
    records["index"], records["score"] = np.arange(len(rows)), rows[:, 4] if rows.shape[1] > 4 else 1
    if rows.shape[1] > 5:
        records["class_id"] = _check_class_ids(rows[:, 5])
    boxes = rows[:, :4].copy()
    if box_format == "xyxy":
        boxes[:, 2:] -= boxes[:, :2]
    records["box"] = boxes if box_format == "cxcywh" else convert_to_cxcywh(boxes)
    records = records[is_trackable(records["box"], frame_size) & (records["score"] >= min_score)]
    if len(records) > MAX_TARGETS:
        raise ValueError(f"detections has {len(records)} usable boxes; expected at most {MAX_TARGETS}")
    return records


def is_trackable(boxes_cxcywh: Array, frame_size: tuple[int, int]) -> Array:
    """Which of the boxes (N, 4) `check_box` would accept, with at least half a pixel inside the frame."""
    centers, sizes, frame = boxes_cxcywh[:, :2], boxes_cxcywh[:, 2:], np.array(frame_size)
    is_inside = np.abs(centers - frame / 2) < (frame + sizes - 1) / 2
    return (is_inside & (sizes >= 1) & (sizes <= MAX_BOX_SCALE * frame.max())).all(1)


def _is_supervision(detections: Any) -> bool:
    # No such object can exist unless its module is loaded.
    return (module := sys.modules.get("supervision")) is not None and isinstance(detections, module.Detections)


def _convert_to_rows(detections: Any) -> Array:
    expected = "expected shape (N, 4), (N, 5) or (N, 6): a box, then a score, then a class id"
    values = detections
    if _is_supervision(detections):
        scores = np.ones(len(detections)) if detections.confidence is None else detections.confidence
        class_ids = np.zeros(len(detections)) if detections.class_id is None else detections.class_id
        values = np.column_stack([detections.xyxy, scores, class_ids])
    elif isinstance(detections, Tensor):
        values = detections.detach().cpu().double().numpy()
    elif not isinstance(detections, np.ndarray | list | tuple):
        raise TypeError(
            f"detections is a {type(detections).__name__}; expected an array, a tensor, a list or sv.Detections"
        )
    elif isinstance(detections, list | tuple):
        values = [row.tolist() if isinstance(row, Tensor) else row for row in detections]
    try:
        rows = np.asarray(values)
    except ValueError:
        raise ValueError(f"detections has rows of different lengths; {expected}") from None
    if rows.dtype.kind not in "fiu":
        raise TypeError(f"detections holds {rows.dtype}; expected numbers")
    if rows.ndim and not len(rows):
        return np.zeros((0, 4))
    if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
        raise ValueError(f"detections has shape {rows.shape}; {expected}")
    for index in np.flatnonzero(~np.isfinite(rows).all(1)):
        raise ValueError(f"detections[{index}] is {rows[index].tolist()}; expected finite numbers")
    return rows.astype(float)


def _check_class_ids(values: Array) -> Array:
    for index in np.flatnonzero((values % 1 != 0) | (np.abs(values) > _MAX_CLASS_ID)):
        raise ValueError(
            f"detections[{index}] has the class id {values[index]:g}; expected an integer up to {_MAX_CLASS_ID}, "
            "in the column after the score"
        )
    return values
