"""Timing all that a user calls besides `update`: starting targets, starting a process, and the commands."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import torch

from tracker import Config, MultiTracker, Tracker
from tracker.media.crowd import Crowd
from tracker.media.scene import Scene
from tracker.media.source import VideoProperties
from tracker.media.sources import open_source

_REPEATS, _BATCH_SIZE = 9, 64
_FIRST_BOX = """
import sys, time, numpy, torch
start = time.perf_counter()
from tracker import Tracker
tracker, frame = Tracker(*sys.argv[1:]), numpy.random.default_rng(0).integers(0, 256, (480, 640, 3), numpy.uint8)
tracker.init(frame, (200, 200, 80, 80))
tracker.update(frame)
print(time.perf_counter() - start)
"""

# What was timed, and its milliseconds.
Row = tuple[str, float]


def time_calls(preset: str, device: torch.device) -> dict[str, float]:
    """Milliseconds for each call, and from an imported torch to the first box in a new process."""
    scene, one, many = Scene(), Tracker(preset, device), MultiTracker(preset, device)
    frame, box = scene.frame(0), scene.box(0)
    one.warm_up(frame)
    many.warm_up(frame, _REPEATS)
    calls: dict[str, Callable[[], object]] = {
        "init": partial(one.init, frame, box),
        "add": partial(many.add, frame, box),
        "correct": partial(one.correct, frame, box),
    }
    seconds = {name: float(np.median(repeat(call, number=1, repeat=_REPEATS))) for name, call in calls.items()}
    seconds |= _time_batch_calls(preset, device)
    seconds["First box"] = float(_run_python("-c", _FIRST_BOX, preset, str(device)))
    return {name: 1000 * value for name, value in seconds.items()}


def _time_batch_calls(preset: str, device: torch.device) -> dict[str, float]:
    """Seconds to add and to correct many boxes in a 1080p frame that is on `device`, until the device is idle."""
    crowd, tracker = Crowd(1920, 1080, _BATCH_SIZE), MultiTracker(preset, device)
    frame, boxes, runs = torch.from_numpy(crowd.render_frame(0)).to(device), crowd.get_boxes(0), []
    tracker.warm_up(frame, _BATCH_SIZE)
    for _ in range(3):
        start = time.perf_counter()
        ids = tracker.add_targets(frame, boxes)
        middle = time.perf_counter()
        tracker.correct_targets(ids, frame, boxes)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        runs.append((middle - start, time.perf_counter() - middle))
        for key in ids:
            tracker.remove(key)
    return dict(zip((f"add {_BATCH_SIZE}", f"correct {_BATCH_SIZE}"), np.median(runs, 0).tolist(), strict=True))


def time_commands(width: int, height: int, count: int, device: torch.device) -> Iterator[Row]:
    """Milliseconds a frame with `default`, on a video of `count` frames, from the first frame to the last."""
    # The other benchmarks run without PyAV.
    from tracker.media.writer import VideoWriter
    from tracker.webcam.session import Session

    scene = Scene(width, height)
    box = scene.box(0)
    with TemporaryDirectory() as name:
        video, truth = Path(name, "clip.mp4"), Path(name, "truth.txt")
        np.savetxt(truth, [scene.box(index) for index in range(count)], "%.2f", ",")
        with closing(VideoWriter(video, VideoProperties())) as writer:
            for frame in scene.frames(count):
                writer.write(frame)
        read_frames = partial(open_source(video).read, range(count))
        yield "decoding alone", _measure_pace(read_frames())

        tracker, frames, seconds = Tracker(device=device), (frame.image for frame in read_frames()), []
        tracker.warm_up(first := next(frames))
        tracker.init(first, box)
        for frame in frames:
            seconds += repeat(partial(tracker.update, frame), number=1, repeat=1)
        yield "tracking alone", 1000 * float(np.mean(seconds))

        command = [sys.executable, "-m", "tracker", "track", str(video), "--box", str(box), "--device", str(device)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout is not None
            pace = _measure_pace(process.stdout, count + 1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        yield "track", pace

        session = Session("default", Config(), str(device), first, 30, print)
        session.add_target(box)

        def render_views() -> Iterator[object]:
            for frame in read_frames():
                session.track_frame(frame)
                yield session.render_view()

        yield "webcam, without its window", _measure_pace(render_views())

        start = time.perf_counter()
        options = "--truth", str(truth), "--out", f"{name}/results", "--device", str(device), "--no-report"
        _run_python("-m", "tracker", "eval", str(video), *options)
        yield "eval, with its start-up", 1000 * (time.perf_counter() - start) / count


def _measure_pace(items: Iterator[object], max_count: int | None = None) -> float:
    """Milliseconds from one item to the next, once the first few have filled caches and queues."""
    times = [time.perf_counter() for _ in items][:max_count]
    return 1000 * float(np.diff(times[len(times) // 10 :]).mean())


def _run_python(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout
