"""A target's velocity, and its expected position after dropped frames or camera motion."""

import math

import numpy as np

from tracker.core.state import clamp_center, place_target
from tracker.ops.jit import jit_inline, jit_strict
from tracker.result import Array, Record

_VELOCITY_RATE, _PERIOD_RATE = 0.5, 0.2
# In frames. A shorter gap is jitter, and a velocity is extrapolated over no longer a gap.
_MIN_GAP, _MAX_GAP = 1.5, 10.0


# The fields of `TARGET` that keep time: the latest timestamp or NaN, and the frame period or 0, in seconds.
CLOCK = np.dtype([("timestamp", "f8"), ("frame_period", "f8")])


@jit_strict
def advance_clock(clock: Record, timestamp: float) -> tuple[float, float]:
    """Return the gap since the previous timestamp in frames, and the factor by which the frame period changed."""
    gap, period_gain, elapsed = 1.0, 1.0, timestamp - clock["timestamp"]
    if elapsed > 0:
        period = clock["frame_period"] or elapsed
        gap = elapsed / period
        # One long gap must not be taken for the camera's rate.
        period_gain = 1 + _PERIOD_RATE * (min(gap, 2) - 1)
        clock["frame_period"] = period * period_gain
    clock["timestamp"] = timestamp
    return gap, period_gain


@jit_inline
def predict_position(target: Record, metadata: Record, lead: float) -> None:
    """Advance to a frame with this `FRAME_METADATA`, and move the target to where it is expected.

    If it was visible one frame ago, its search region also moves by `lead` times its velocity.
    """
    gap, period_gain = advance_clock(target, metadata["timestamp"])
    target["frame_gap"] = gap
    for axis in range(2):
        target["velocity"][axis] *= period_gain
    target["unseen_duration"] += gap
    if gap >= _MIN_GAP or metadata["has_motion"]:
        _move_box(target, metadata, gap)
    if target["unseen_duration"] < _MIN_GAP:
        for axis in range(2):
            target["center"][axis] = clamp_center(
                target, axis, target["center"][axis] + lead * target["velocity"][axis]
            )


@jit_inline
def _move_box(target: Record, metadata: Record, gap: float) -> None:
    """Follow the camera's motion, and the target's own over a `gap` of dropped frames."""
    box, zoom = target["box"], 1.0
    if metadata["has_motion"]:
        _warp_point(metadata["homography"], target["last_center"])
        zoom = _warp_point(metadata["homography"], box)
    # A target that was not visible in the previous frame is searched for instead.
    skipped_frames = min(gap, _MAX_GAP) if _MIN_GAP <= gap == target["unseen_duration"] else 0
    for axis in range(2):
        box[axis] += target["velocity"][axis] * skipped_frames
        box[2 + axis] *= zoom
    place_target(target, box)
    for axis in range(2):
        box[axis], box[2 + axis] = target["center"][axis], target["search_size"][axis] * target["box_fraction"][axis]


@jit_strict
def _warp_point(h: Array, point: Array) -> float:
    """Apply the homography `h` to `point` in place, and return its zoom there. Past the horizon, do nothing."""
    x, y = point[0], point[1]
    depth, determinant = h[2, 0] * x + h[2, 1] * y + h[2, 2], 0.0
    for i in range(3):
        determinant += h[0, i] * (h[1, i - 2] * h[2, i - 1] - h[1, i - 1] * h[2, i - 2])
    if determinant * depth <= 0:
        return 1.0
    for axis in range(2):
        point[axis] = (h[axis, 0] * x + h[axis, 1] * y + h[axis, 2]) / depth
    return math.sqrt(determinant / depth**3)


@jit_strict
def warp_boxes(homography: Array, boxes: Array) -> Array:
    """Apply `homography` to contiguous cxcywh `boxes` (N, 4) in place, and return them."""
    for box in boxes:
        zoom = _warp_point(homography, box)
        box[2], box[3] = box[2] * zoom, box[3] * zoom
    return boxes


@jit_strict
def move_targets(targets: Array, indices: Array, boxes: Array) -> None:
    """Put the targets `indices` and their search regions at the cxcywh `boxes`."""
    for number, index in enumerate(indices):
        target, box = targets[index], boxes[number]
        place_target(target, box)
        for i in range(4):
            target["box"][i] = box[i]


@jit_inline
def update_velocity(target: Record) -> None:
    """Learn from the target's being visible in `box`."""
    duration = target["unseen_duration"]
    rate = _VELOCITY_RATE if duration == 1 else 1 - (1 - _VELOCITY_RATE) ** duration
    for axis in range(2):
        step = (target["box"][axis] - target["last_center"][axis]) / duration
        target["velocity"][axis] += rate * (step - target["velocity"][axis])
        target["last_center"][axis] = target["box"][axis]
    target["unseen_duration"] = 0


@jit_inline
def get_relative_speed(target: Record) -> float:
    """In box sizes a frame."""
    return math.hypot(target["velocity"][0] / target["box"][2], target["velocity"][1] / target["box"][3])


@jit_strict
def get_velocity_unit(clock: Record) -> float:
    """The factor from pixels a frame to the reported unit: pixels a second where frames have timestamps."""
    if math.isnan(clock["timestamp"]):
        return 1.0
    return 1 / clock["frame_period"] if clock["frame_period"] else 0.0
