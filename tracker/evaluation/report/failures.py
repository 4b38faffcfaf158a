"""Images of the moments when a tracker lost its target."""

from dataclasses import dataclass

import cv2
import numpy as np

from tracker.boxes import compute_iou
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.metrics import has_area
from tracker.evaluation.protocols.otb import get_scored_boxes
from tracker.evaluation.protocols.vot import GRACE_FRAMES, find_first_failure
from tracker.evaluation.scoring import ProtocolScores
from tracker.media.drawing import convert_to_bytes
from tracker.result import Array

_MAX_FAILURES = 12
_WIDTH, _HEIGHT, _CONTEXT_FACTOR = 224, 168, 2.5
_TRUTH_COLOR, _TRACKER_COLOR = (80, 230, 60), (255, 60, 255)


@dataclass(frozen=True)
class Failure:
    """JPEG images by frame number, counted from 1: the start, the last frame before the loss, and one after it."""

    sequence_name: str
    frame: int
    auc: float
    images: dict[int, bytes]


def find_failures(sequences: list[Sequence], scores: ProtocolScores) -> tuple[list[Failure], int]:
    """Return the first sustained loss in the sequences that scored worst, and the number of sequences with one."""
    losses = []
    for sequence in (sequence for sequence in sequences if sequence.name in scores.sequences):
        trajectory = scores.trajectories[sequence.name]
        boxes, frames = get_scored_boxes(sequence, trajectory), trajectory.frames
        row = find_first_failure(compute_iou(boxes, sequence.truth.boxes[frames]), sequence.visible[frames])
        if row < len(frames):
            losses.append((scores.sequences[sequence.name]["auc"], sequence, boxes, frames, row))
    failures = []
    for auc, sequence, boxes, frames, row in sorted(losses, key=lambda loss: loss[0])[:_MAX_FAILURES]:
        rows = sorted({0, row - 1, row + GRACE_FRAMES - 1})
        try:
            images = _render_frames(sequence, frames[rows].tolist(), boxes[rows])
        except (ValueError, OSError):
            # Stored results are scored without the frames, which may be missing.
            images = {}
        failures.append(Failure(sequence.name, int(frames[row]) + 1, auc, images))
    return failures, len(losses)


def _render_frames(sequence: Sequence, frames: list[int], boxes: Array) -> dict[int, bytes]:
    pairs = np.stack([sequence.truth.boxes[frames], boxes], 1) - sequence.origin_offset
    images = map(_render_crop, sequence.frames.read(frames), pairs)
    return {frame + 1: cv2.imencode(".jpg", image)[1].tobytes() for frame, image in zip(frames, images, strict=True)}


def _render_crop(frame: Array, pair: Array) -> Array:
    """Crop around the true and the tracked box (2, 4), and draw both."""
    frame_size, view_size = np.array(frame.shape[1::-1]), np.array([_WIDTH, _HEIGHT])
    boxes = pair[has_area(pair)] if has_area(pair).any() else np.array([[0, 0, *frame_size]])
    low, high = boxes[:, :2].min(0).clip(0, frame_size), (boxes[:, :2] + boxes[:, 2:]).max(0).clip(0, frame_size)
    min_extent = np.maximum((high - low) * 1.2, np.maximum(boxes[0, 2:] * _CONTEXT_FACTOR, 64))
    extent = np.minimum(view_size * (min_extent / view_size).max(), frame_size)
    corner = ((low + high - extent) / 2).clip(0, frame_size - extent).astype(int)
    crop = convert_to_bytes(frame[corner[1] : corner[1] + int(extent[1]), corner[0] : corner[0] + int(extent[0])])
    scale = (view_size / extent).min()
    output_size = np.maximum(extent * scale, 1).round().astype(int).tolist()
    image = cv2.resize(crop, output_size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    for box, color, thickness, is_drawn in zip(
        pair, (_TRUTH_COLOR, _TRACKER_COLOR), (3, 2), has_area(pair), strict=True
    ):
        if is_drawn:
            corners = ((np.array([box[:2], box[:2] + box[2:]]) - corner) * scale).clip(-9, 9999)
            top_left, bottom_right = corners.round().astype(int).tolist()
            cv2.rectangle(image, top_left, bottom_right, color, thickness)
    return image
