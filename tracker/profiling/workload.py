"""What a step asks of a GPU and of its host, measured without one."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tracker.config import Config
from tracker.core.model import Model
from tracker.core.schedule import build_schedule, list_tasks
from tracker.core.state import FRAME_METADATA
from tracker.inputs import check_metadata
from tracker.media.crowd import Crowd
from tracker.ops import numba as numba_backend
from tracker.ops.frames import Frame
from tracker.ops.signals import CPU
from tracker.ops.state import allocate_state, list_tensors
from tracker.ops.tables import FRAME, ROW, Batch, Table
from tracker.profiling.simulation import SimulatedQueue
from tracker.result import Array
from tracker.runtime.engine import Engine
from tracker.runtime.graphs import GraphRunner

# A step uploads its rows for Measure and for Learn, and downloads them once.
_COPY_COUNT = 3
_HOST_TARGET_COUNT, _UPDATE_COUNT = 1024, 8


@dataclass(slots=True)
class DeviceWork:
    """`byte_count` sums the sizes of the tensors that each launch is given."""

    launch_count: int = _COPY_COUNT
    byte_count: int = 0

    def add_launch(self, arguments: Sequence[object]) -> None:
        self.launch_count += 1
        for tensor in arguments:
            if isinstance(tensor, Tensor):
                lengths = (length for length, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
                self.byte_count += math.prod(lengths) * tensor.itemsize


class _TorchCounter(TorchDispatchMode):
    """Counts each torch operation that computes as one launch."""

    def __init__(self, work: DeviceWork) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._work = work

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if not (function.is_view or "empty" in function.__name__ or "_unsafe_view" in function.__name__):
            self._work.add_launch(tree_leaves([args, result]))
        return result


def count_device_work(config: Config, target_count: int, tasks: int) -> DeviceWork:
    """Count one step of the Triton backend, whose kernels are not run."""
    from tracker.ops import triton as triton_backend
    from tracker.ops.triton.common import intercept_launches

    model, work = allocate_state(Model.create(config, triton_backend, CPU), target_count), DeviceWork()
    frames = Table.from_records(np.zeros(target_count, FRAME), CPU)
    batch = Batch(Table.from_records(np.zeros(target_count, ROW), CPU), frames, frames)
    with intercept_launches(lambda launch: None):  # The first step creates the constants.
        model.learn(batch, tasks, model.measure(batch, tasks))
    with intercept_launches(lambda launch: work.add_launch(launch.arguments)), _TorchCounter(work):
        model.learn(batch, tasks, model.measure(batch, tasks))
    return work


def _start_crowd(config: Config, count: int) -> tuple[Engine, SimulatedQueue, Crowd]:
    """Start on 80 px objects in a 1080p frame, with the GPU's host code."""
    crowd, queue = Crowd(1920, 1080, count), SimulatedQueue()
    engine = Engine(GraphRunner(config, numba_backend, queue))
    engine.add_targets(Frame(crowd.render_frame(0)), 0, crowd.get_boxes(0), 0)
    return engine, queue, crowd


def count_transfers(config: Config, count: int, hidden_count: int = 0, motion: Any = None) -> tuple[float, float]:
    """The mean synchronizations and uploaded bytes of an update with a NumPy frame."""
    engine, queue, crowd = _start_crowd(config, count)
    queue.synchronization_count = queue.uploaded_bytes = 0
    metadata = np.array([check_metadata(None, motion)], FRAME_METADATA)
    for index in range(1, 1 + _UPDATE_COUNT):
        engine.track_frame([Frame(crowd.render_frame(index, hidden_count))], metadata)
    return queue.synchronization_count / _UPDATE_COUNT, queue.uploaded_bytes / _UPDATE_COUNT


def time_host(config: Config, count: int = _HOST_TARGET_COUNT) -> float:
    """The median seconds of an update for each target, while the device repeats its last reply and does no work."""
    engine, queue, crowd = _start_crowd(config, count)
    frame, metadata = Frame(crowd.render_frame(0)), np.array([check_metadata(None, None)], FRAME_METADATA)
    engine.track_frame([frame], metadata)
    queue.is_paused, targets, seconds = True, engine.targets.copy(), []
    # The frame is never read, so one pixel stands for a frame that is already on the device.
    update: Callable[[], Array] = partial(engine.track_frame, [Frame(frame.pixels[:1, :1])], metadata)
    for _ in range(_UPDATE_COUNT):
        engine.targets[:] = targets
        for _ in range(config.interval):
            start = time.perf_counter()
            update()
            seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)) / count


def measure_workload(config: Config) -> dict[str, float]:
    figures, schedule = {}, build_schedule(config)
    if find_spec("triton"):
        one, two = ([count_device_work(config, count, tasks) for tasks in schedule] for count in (1, 2))
        figures["Launches, one target"] = float(np.mean([work.launch_count for work in one]))
        figures["Launches, targets in any phases"] = count_device_work(config, 2, list_tasks(config)).launch_count
        # The difference leaves out the weights, which all targets share.
        figures["Device MB for each target"] = sum(
            b.byte_count - a.byte_count for a, b in zip(one, two, strict=True)
        ) / (1e6 * len(schedule))
    state = allocate_state(Model.create(config, numba_backend, CPU), 1)
    return figures | {
        "State MB for each target": sum(tensor.nbytes for tensor in list_tensors(state)) / 1e6,
        "Synchronizations, with motion hints": count_transfers(config, 8, motion=(1, 0))[0],
        "Synchronizations, with lost targets": count_transfers(config, 8, hidden_count=4)[0],
        "Uploaded MB, 80 px in 1080p": count_transfers(config, 1)[1] / 1e6,
        f"Host microseconds for each of {_HOST_TARGET_COUNT}": time_host(config) * 1e6,
    }
