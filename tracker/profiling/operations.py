"""The CPU time of each backend operation."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import cast

import numpy as np

from tracker.config import Config
from tracker.core.state import FRAME_METADATA
from tracker.media.scene import Scene
from tracker.ops import numba as numba_backend
from tracker.ops.backend import Backend
from tracker.ops.frames import Frame
from tracker.runtime.cpu import CpuRunner
from tracker.runtime.engine import Engine

_CLIP_LENGTH, _RUN_COUNT = 24, 7


class TimedBackend:
    """A `Backend` that adds the duration of each of another backend's operations to `seconds`."""

    def __init__(self, backend: Backend) -> None:
        self.seconds = defaultdict[str, float](float)
        for name in dir(Backend):
            if not name.startswith("_"):
                setattr(self, name, self._time_operation(name, getattr(backend, name)))

    def _time_operation[**P, T](self, name: str, operation: Callable[P, T]) -> Callable[P, T]:
        def run_timed(*arguments: P.args, **options: P.kwargs) -> T:
            start = time.perf_counter()
            result = operation(*arguments, **options)
            self.seconds[name] += time.perf_counter() - start
            return result

        return run_timed


def time_operations(config: Config) -> dict[str, float]:
    """Microseconds in an average frame with one target, slowest first. "other" is the rest of the step."""
    scene, backend, runs = Scene(), TimedBackend(numba_backend), []
    frames = [Frame(pixels) for pixels in scene.frames(_CLIP_LENGTH)]
    engine, metadata = Engine(CpuRunner(config, cast(Backend, backend))), np.zeros(1, FRAME_METADATA)
    engine.add_targets(frames[0], 0, np.array([scene.box(0)]), 0)
    for _ in range(_RUN_COUNT):
        backend.seconds.clear()
        start = time.perf_counter()
        for frame in frames + frames[::-1]:
            engine.track_frame([frame], metadata)
        runs.append(backend.seconds | {"other": time.perf_counter() - start - sum(backend.seconds.values())})
    medians = {name: float(np.median([run[name] for run in runs])) * 1e6 / (2 * _CLIP_LENGTH) for name in runs[-1]}
    return dict(sorted(medians.items(), key=lambda item: -item[1]))
