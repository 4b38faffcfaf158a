"""Deciding which detection continues which track."""

from collections.abc import Callable

import numpy as np

from tracker.association.assignment import assign_pairs, find_neighbors
from tracker.association.state import NO_FILTER
from tracker.boxes import compute_center_iou
from tracker.result import Array

# Boxes are enlarged by this factor before they are overlapped, and by the second more for each frame without evidence.
_MARGIN, _MARGIN_GROWTH, _MAX_MARGIN = 1.3, 0.1, 5.0
# A pair's gain is its overlap, plus these weights times its similarity above the usual and its filter's response.
_APPEARANCE_WEIGHT, _USUAL_SIMILARITY, _RESPONSE_WEIGHT = 1.5, 0.7, 0.1
# The gain that a pair needs: in the first pass, in the second, and more for each unit of log margin.
_MIN_GAIN, _MIN_WEAK_GAIN, _MARGIN_COST = 0.1, 0.5, 0.2
# The weight of the overlap with where the last detection's motion leads, relative to that with the filter's box.
_MOTION_WEIGHT = 0.9
# That motion is the better evidence for about this many frames, since a filter can slip onto a neighbor.
_MOTION_DURATION = 10
# An object that returns anywhere is recognized at this similarity.
_RETURN_SIMILARITY = 0.85

# From filter ids (N,) and points (N, 2) to responses (N,).
type ResponseSampler = Callable[[Array, Array], Array]


def match_detections(
    tracks: Array, detections: Array, descriptors: Array, is_strong: Array, sample_responses: ResponseSampler
) -> Array:
    """Return each detection's track index, or -1. Those that are not strong get only the tracks that remain."""
    rows, columns = _list_pairs(tracks, detections)
    gains = _compute_gains(tracks, detections["box"][columns], descriptors[columns], rows, sample_responses)
    matches, is_free = np.full(len(detections), -1), np.ones(len(tracks), bool)
    for is_eligible, minimum in ((is_strong, _MIN_GAIN), (~is_strong, _MIN_WEAK_GAIN)):
        chosen = assign_pairs(rows, columns, (gains - minimum) * is_eligible[columns] * is_free[rows])
        matches[columns[chosen]], is_free[rows[chosen]] = rows[chosen], False

    hidden = np.flatnonzero(is_free & tracks["is_confirmed"] & ~tracks["is_visible"])
    new = np.flatnonzero(is_strong & (matches < 0))
    is_same_class = tracks["class_id"][hidden, None] == detections["class_id"][new]
    gains = (tracks["descriptor"][hidden] @ descriptors[new].T - _RETURN_SIMILARITY) * is_same_class
    rows, columns = np.nonzero(gains > 0)
    chosen = assign_pairs(rows, columns, gains[rows, columns])
    matches[new[columns[chosen]]] = hidden[rows[chosen]]
    return matches


def _list_pairs(tracks: Array, detections: Array) -> tuple[Array, Array]:
    """The distinct pairs of a track and a detection of its class that are among each other's nearest."""
    own, others = (tracks["box"], tracks["class_id"]), (detections["box"], detections["class_id"])
    pairs = np.hstack([find_neighbors(*own, *others), find_neighbors(*others, *own)[::-1]])
    rows, columns = np.divmod(np.unique(pairs[0] * len(detections) + pairs[1]), max(len(detections), 1))
    return rows, columns


def _compute_gains(
    tracks: Array, boxes: Array, descriptors: Array, rows: Array, sample_responses: ResponseSampler
) -> Array:
    """For each pair of the track in `rows` and a detection's box and descriptor."""
    margins = (_MARGIN + _MARGIN_GROWTH * tracks["unfollowed_duration"][rows]).clip(max=_MAX_MARGIN)
    followed, extrapolated = (_compute_overlaps(tracks[name][rows], boxes, margins) for name in ("box", "detected_box"))
    recency = np.exp(-tracks["undetected_duration"][rows] / _MOTION_DURATION)
    overlaps = recency * extrapolated + (1 - recency) * np.maximum(followed, extrapolated * _MOTION_WEIGHT)
    gains = overlaps - _MARGIN_COST * np.log(margins / _MARGIN)
    near = np.flatnonzero(overlaps > 0)
    similarities = np.einsum("ij,ij->i", tracks["descriptor"][rows[near]], descriptors[near])
    gains[near] += _APPEARANCE_WEIGHT * (similarities - _USUAL_SIMILARITY)
    near = near[(tracks["filter_id"] != NO_FILTER)[rows[near]]]
    gains[near] += _RESPONSE_WEIGHT * sample_responses(tracks["filter_id"][rows[near]], boxes[near, :2])
    return np.where(overlaps > 0, gains, 0)


def _compute_overlaps(first: Array, second: Array, margins: Array) -> Array:
    scales = np.where([False, False, True, True], margins[:, None], 1)
    return compute_center_iou(first * scales, second * scales)
