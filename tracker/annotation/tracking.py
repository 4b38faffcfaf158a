"""Tracking from keyframes in either direction, and merging the two directions between keyframes."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from tracker.annotation import Direction
from tracker.annotation.targets import Target
from tracker.boxes import compute_pair_iou
from tracker.formats.exports.base import TrackedObject
from tracker.formats.regions import Mask, encode_mask
from tracker.media.source import Source, SourceFrame, prefetch
from tracker.result import Box

if TYPE_CHECKING:
    from tracker import MultiTracker

# Two directions with a higher overlap follow the same object, and are interpolated.
_AGREEMENT_IOU = 0.4
# A frame adds at least the first and at most the second of these to a run's risk.
_MIN_FRAME_RISK, _MAX_FRAME_RISK = 0.01, 2.0


@dataclass(frozen=True)
class Job:
    """`direction` says whether targets are also tracked after their last keyframe, and before their first."""

    source: Source
    frames: range
    targets: dict[int, Target]
    direction: Direction
    create_tracker: Callable[[], "MultiTracker"]


@dataclass(frozen=True, slots=True)
class _Run:
    """One target from a keyframe, which is the first of `frames`."""

    target_id: int
    box: Box
    frames: range


@dataclass(frozen=True, slots=True)
class _Estimate:
    """`risk` sums minus the log confidence over the run so far, which is `age` frames long."""

    box: Box
    confidence: float = 1.0
    visible: bool = True
    risk: float = 0.0
    age: int = 0
    mask: Mask | None = None


def count_steps(job: Job) -> int:
    """Return how often `track_job` calls `on_progress`."""
    return len(job.frames) + sum(map(len, _merge_ranges(_plan_runs(job)[1])))


def track_job(job: Job, on_progress: Callable[[], object]) -> Generator[tuple[SourceFrame, list[TrackedObject]]]:
    """Yield every readable frame of `job`, in increasing order. Any backward runs are tracked first."""
    forward_runs, backward_runs = _plan_runs(job)
    backward: dict[int, dict[int, _Estimate]] = {}
    for frames in _merge_ranges(backward_runs):
        for frame, estimates in _track_runs(job, frames, backward_runs):
            backward[frame.index] = estimates
            on_progress()
    for frame, estimates in _track_runs(job, job.frames, forward_runs):
        others, objects = backward.pop(frame.index, {}), []
        for target_id in sorted(estimates.keys() | others.keys()):
            merged, label = (
                _merge_estimates(estimates.get(target_id), others.get(target_id)),
                job.targets[target_id].label,
            )
            objects.append(
                TrackedObject(
                    target_id, label, merged.box, merged.confidence, merged.visible, not merged.age, merged.mask
                )
            )
        yield frame, objects
        on_progress()


def _plan_runs(job: Job) -> tuple[list[_Run], list[_Run]]:
    forward, backward, (start, stop) = [], [], (job.frames.start, job.frames.stop)
    for target_id, target in job.targets.items():
        keyframes = target.keyframes
        for previous, following in pairwise([start - 1, *sorted(keyframes), stop]):
            first_box, last_box = keyframes.get(previous), keyframes.get(following)
            if first_box:
                end = previous + 1 if following == stop and job.direction is Direction.BACKWARD else following
                forward.append(_Run(target_id, first_box, range(previous, end)))
            if (
                last_box
                and following - previous > 1
                and (first_box or (previous < start and job.direction is not Direction.FORWARD))
            ):
                backward.append(_Run(target_id, last_box, range(following, previous, -1)))
    return forward, backward


def _merge_ranges(runs: list[_Run]) -> list[range]:
    """Return disjoint decreasing ranges that cover the frames of backward `runs`."""
    ranges: list[range] = []
    for frames in sorted((run.frames for run in runs), key=lambda frames: -frames.start):
        if ranges and frames.start >= ranges[-1].stop:
            ranges[-1] = range(ranges[-1].start, min(ranges[-1].stop, frames.stop), -1)
        else:
            ranges.append(frames)
    return ranges


def _track_runs(job: Job, frames: range, runs: list[_Run]) -> Iterator[tuple[SourceFrame, dict[int, _Estimate]]]:
    """Track those of `runs` that start in `frames`. Yield each frame with its estimates by target id."""
    tracker, active = job.create_tracker(), dict[int, tuple[_Run, _Estimate]]()
    waiting = sorted(
        (run for run in runs if run.frames.start in frames), key=lambda run: run.frames.start * frames.step
    )
    waiting.reverse()
    for frame in prefetch(job.source.read(frames)):
        for key in [key for key, (run, _) in active.items() if frame.index not in run.frames]:
            tracker.remove(key)
            del active[key]
        try:
            results = tracker.update(frame.image, frame.time * frames.step)
            for key, (run, last) in active.items():
                result = results[key]
                risk = last.risk + min(_MIN_FRAME_RISK - math.log(max(result.confidence, 1e-9)), _MAX_FRAME_RISK)
                active[key] = (
                    run,
                    _Estimate(
                        result.box, result.confidence, result.visible, risk, last.age + 1, encode_mask(result.mask)
                    ),
                )
            # A damaged keyframe's box applies to the next readable frame.
            while waiting and (frame.index - waiting[-1].frames.start) * frames.step >= 0:
                if frame.index in (run := waiting.pop()).frames:
                    key = tracker.add(frame.image, run.box)
                    active[key] = run, _Estimate(run.box, mask=encode_mask(tracker.get_mask(key)))
        except ValueError as error:
            raise ValueError(f"{job.source.describe_frame(frame.index)}: {error}") from None
        yield frame, {run.target_id: estimate for run, estimate in active.values()}


def _merge_estimates(forward: _Estimate | None, backward: _Estimate | None) -> _Estimate:
    if not (forward and backward):
        only = forward or backward
        assert only is not None
        return only
    best = min(forward, backward, key=lambda estimate: (not estimate.visible, estimate.risk))
    if not (best.age and forward.visible and backward.visible):
        return best
    if compute_pair_iou(forward.box, backward.box) < _AGREEMENT_IOU:
        return best
    weight = forward.age / (forward.age + backward.age)
    x, y, width, height = np.average([forward.box, backward.box], 0, [1 - weight, weight]).tolist()
    return _Estimate((x, y, width, height), max(forward.confidence, backward.confidence), age=best.age, mask=best.mask)
