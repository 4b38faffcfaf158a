"""One interface for stepping many independent runs of a tracker."""

import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tracker.result import Array, Box

if TYPE_CHECKING:
    from tracker import MultiTracker


class Observation(NamedTuple):
    """A tracker's output for one frame, and the time that it took. Unknown values are NaN."""

    box: Box
    confidence: float
    visible: bool
    seconds: float
    mask: Array | None = None


class RunBatch(Protocol):
    def start_run(self, run: Hashable, frame: Array, box: Array, mask: Array | None) -> float:
        """Return the seconds taken. A preset with masks starts from `mask`. Raise `ValueError` on a failure."""

    def stop_run(self, run: Hashable) -> None: ...

    def update_runs(self, frames: dict[Hashable, Array]) -> dict[Hashable, Observation | ValueError]:
        """`frames` has an entry for every started run."""


class SingleTargetTracker(Protocol):
    """Both methods raise `ValueError` if the tracker fails."""

    def initialize(self, frame: Array, box: Array) -> float: ...
    def update(self, frame: Array) -> Observation: ...


class MultiTrackerBatch:
    """Each run is its own camera, so that it is independent of the others."""

    def __init__(self, tracker: "MultiTracker") -> None:
        self._tracker = tracker
        self._target_ids: dict[Hashable, int] = {}

    def start_run(self, run: Hashable, frame: Array, box: Array, mask: Array | None) -> float:
        start_time = time.perf_counter()
        self._target_ids[run] = self._tracker.add(
            frame, mask if mask is not None and self._tracker.config.mask_size else box, run
        )
        return time.perf_counter() - start_time

    def stop_run(self, run: Hashable) -> None:
        self._tracker.remove(self._target_ids.pop(run))

    def update_runs(self, frames: dict[Hashable, Array]) -> dict[Hashable, Observation | ValueError]:
        start_time = time.perf_counter()
        try:
            results = self._tracker.update(frames if len(frames) > 1 else next(iter(frames.values())))
        except ValueError as error:
            return dict.fromkeys(frames, error)
        seconds = (time.perf_counter() - start_time) / len(frames)
        pairs = ((run, results[target_id]) for run, target_id in self._target_ids.items())
        return {
            run: Observation(result.box, result.confidence, result.visible, seconds, result.mask)
            for run, result in pairs
        }


class InstanceBatch:
    """A new tracker instance for each run."""

    def __init__(self, create_tracker: Callable[[], SingleTargetTracker]) -> None:
        self._create_tracker = create_tracker
        self._trackers: dict[Hashable, SingleTargetTracker] = {}

    def start_run(self, run: Hashable, frame: Array, box: Array, mask: Array | None) -> float:
        tracker = self._create_tracker()
        seconds = tracker.initialize(frame, box)
        self._trackers[run] = tracker
        return seconds

    def stop_run(self, run: Hashable) -> None:
        del self._trackers[run]

    def update_runs(self, frames: dict[Hashable, Array]) -> dict[Hashable, Observation | ValueError]:
        observations: dict[Hashable, Observation | ValueError] = {}
        for run, frame in frames.items():
            try:
                observations[run] = self._trackers[run].update(frame)
            except ValueError as error:
                observations[run] = error
        return observations
