"""Timing `DetectionTracker`, and its matching alone."""

import time
from functools import partial
from timeit import repeat

import numpy as np
import torch

from tracker import DetectionTracker
from tracker.association.appearance import DESCRIPTOR_SIZE
from tracker.association.detections import read_detections
from tracker.association.matching import match_detections
from tracker.association.state import TRACK
from tracker.boxes import convert_to_cxcywh
from tracker.media.crowd import PERIOD, Crowd
from tracker.result import Array

_SIZE, _OBJECT_COUNT, _INTERVAL = (1920, 1080), 30, 5
# As a fraction of a box's size.
_JITTER = 0.04


def _add_jitter(boxes: Array, random: np.random.Generator) -> Array:
    return boxes + random.normal(0, _JITTER, boxes.shape) * np.tile(boxes[:, 2:], 2)


def time_detections(preset: str, device: torch.device, frame_count: int) -> dict[str, float]:
    """Mean milliseconds. The first frame, which starts every track, is left out."""
    crowd, tracker, random = Crowd(*_SIZE, _OBJECT_COUNT), DetectionTracker(preset, device), np.random.default_rng(0)
    frames, seconds = [crowd.render_frame(index) for index in range(PERIOD)], []
    tracker.warm_up(frames[0], _OBJECT_COUNT)
    for index in range(max(frame_count, _INTERVAL) + 1):
        detections = None if index % _INTERVAL else _add_jitter(crowd.get_boxes(index), random)
        start = time.perf_counter()
        tracker.update(frames[index % PERIOD], detections)
        seconds.append(time.perf_counter() - start)
    times, has_detections = 1000 * np.array(seconds[1:]), np.arange(1, len(seconds)) % _INTERVAL == 0
    return {
        f"A frame of {_OBJECT_COUNT} objects": times.mean(),
        "With detections": times[has_detections].mean(),
        "Without": times[~has_detections].mean(),
        **{f"Matching {count:,}": _time_matching(count, random) for count in (100, 1000)},
    }


def _time_matching(count: int, random: np.random.Generator) -> float:
    boxes, tracks = Crowd(*_SIZE, count).get_boxes(0), np.zeros(count, TRACK)
    tracks["box"] = tracks["detected_box"] = convert_to_cxcywh(boxes)
    tracks["descriptor"] = descriptors = np.full((count, DESCRIPTOR_SIZE), DESCRIPTOR_SIZE**-0.5, np.float32)
    tracks["is_confirmed"] = tracks["is_visible"] = True
    detections = read_detections(_add_jitter(boxes, random), "xywh", 0, _SIZE)
    match = partial(match_detections, tracks, detections, descriptors, np.ones(count, bool), lambda ids, _: 0.0 * ids)
    return 1000 * float(np.median(repeat(match, number=1, repeat=9)))
