"""Timing updates."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tracker import MultiTracker, Tracker
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.running.outputs import round_box
from tracker.evaluation.running.peers import PEERS, create_peer
from tracker.evaluation.runs import create_shifted_boxes
from tracker.media.crowd import PERIOD, Crowd
from tracker.media.scene import Scene
from tracker.result import Array, Box

# The first updates fill caches and add targets, and are not timed.
_WARM_UP = 3
_HELD_PIXELS = 200_000_000


@dataclass(frozen=True)
class Clip:
    """Both functions take the number of targets, and give the same result at each call.

    Attributes:
        read_frames: Yields the frames.
        get_boxes: For each of the first frames, the boxes (N, 4) to add there.
    """

    read_frames: Callable[[int], Iterable[Array]]
    get_boxes: Callable[[int], list[Array]]


@dataclass(frozen=True)
class Case:
    """A preset or peer and its number of targets. `resident` frames are on the device before the clock starts."""

    name: str
    targets: int = 1
    resident: bool = False


@dataclass(frozen=True)
class Timing:
    """Milliseconds for one update of all targets. The mean weighs clips equally; the percentiles pool their frames."""

    mean: float
    median: float
    p99: float


def _create_single_clip(read_frames: Callable[[], Iterable[Array]], box: Box | Array) -> Clip:
    """Several targets start on slightly shifted copies of `box`."""
    return Clip(lambda _: read_frames(), lambda count: [create_shifted_boxes(np.array(box), count)])


def create_scene_clip(width: int, height: int, updates: int, side: float | None = None) -> Clip:
    """The flower for one target, and a crowd for more. Frames are made ahead, since making one evicts the caches."""
    scene, crowd = Scene(width, height, side), create_crowd_clip(width, height, updates)

    def read_frames(count: int) -> Iterator[Array]:
        if count > 1:
            yield from crowd.read_frames(count)
            return
        for frames in batched(scene.frames(1 + _WARM_UP + updates), max(_HELD_PIXELS // (width * height), 1)):
            yield from frames

    return Clip(read_frames, lambda count: crowd.get_boxes(count) if count > 1 else [np.array([scene.box(0)])])


def create_crowd_clip(width: int, height: int, updates: int, lost_fraction: float = 0.0) -> Clip:
    """Distinct objects, added on different frames. Then `lost_fraction` of them disappear."""
    get_crowd = lru_cache(1)(partial(Crowd, width, height))

    def read_frames(count: int) -> Iterator[Array]:
        yield from map(get_crowd(count).render_frame, range(1 + _WARM_UP))
        render_frame = cache(partial(get_crowd(count).render_frame, hidden_count=round(count * lost_fraction)))
        yield from [render_frame((1 + _WARM_UP + index) % PERIOD) for index in range(updates)]

    return Clip(
        read_frames, lambda count: [get_crowd(count).get_boxes(i)[i :: 1 + _WARM_UP] for i in range(1 + _WARM_UP)]
    )


def create_cold_clip(width: int, height: int, updates: int) -> Clip:
    """Before each frame, other work evicts the caches, as decoding 4K video does."""
    scene, other = Scene(width, height), Scene(3840, 2160)

    def read_frames() -> Iterator[Array]:
        for index in range(1 + _WARM_UP + updates):
            other.frame(index)
            yield scene.frame(index)

    return _create_single_clip(read_frames, scene.box(0))


def create_lost_clip(width: int, height: int, updates: int) -> Clip:
    """After its first frame, the target is gone and the rest is upside down."""
    scene = Scene(width, height)

    def read_frames() -> Iterator[Array]:
        yield scene.frame(0)
        yield from (scene.ground(index)[::-1].copy() for index in range(_WARM_UP + updates))

    return _create_single_clip(read_frames, scene.box(0))


def load_benchmark_clips(root: Path, updates: int | None) -> list[Clip]:
    """The sequences under `root`, cut to `updates` timed frames if that is given."""
    stop = 1 + _WARM_UP + updates if updates else None
    benchmark, clips = open_benchmark(root), []
    if benchmark.errors:
        raise ValueError("\n".join(benchmark.errors.values()))
    for sequence in benchmark.sequences:
        frames = range(sequence.first_frame, len(sequence))[:stop]
        box = sequence.truth.boxes[sequence.first_frame] - sequence.origin_offset
        if len(frames) > 1 + _WARM_UP:
            clips.append(_create_single_clip(partial(sequence.frames.read, frames), box))
    if not clips:
        raise ValueError(f"{root} has no sequence of more than {1 + _WARM_UP} frames to time")
    return clips


def plan_cases(presets: list[str], counts: list[int], device: torch.device, peers: list[str]) -> list[Case]:
    residencies = [True, False] if device.type == "cuda" else [False]
    ours = [Case(name, count, resident) for name in presets for count in counts for resident in residencies]
    return ours + [Case(name) for name in peers]


def plan_survey(
    presets: list[str], device: torch.device, peers: list[str], updates: int
) -> dict[str, tuple[list[Clip], list[Case]]]:
    """Small and large inputs, and the cases to time on each. The first preset meets the extremes."""
    every, first, few = plan_cases(presets, [1], device, peers), presets[:1], max(updates // 4, 1)
    inputs = {
        "240p, 10 px": (create_scene_clip(320, 240, updates, 10), every),
        "480p, 82 px": (create_scene_clip(640, 480, updates), every),
        "1080p, 184 px": (create_scene_clip(1920, 1080, updates), plan_cases(first, [1], device, peers)),
        "4K, 82 px": (create_scene_clip(3840, 2160, 2 * few, 82), plan_cases(first, [1], device, [])),
        "4K, 600 px": (create_scene_clip(3840, 2160, 2 * few, 600), plan_cases(first, [1], device, peers)),
        "480p, tensors": (create_scene_clip(640, 480, updates), [Case(presets[0], resident=True)]),
        "480p, cold": (create_cold_clip(640, 480, 2 * few), plan_cases(first, [1], device, [])),
        "480p, lost": (create_lost_clip(640, 480, updates), plan_cases(first, [1], device, [])),
        "1080p, a tenth lost": (create_crowd_clip(1920, 1080, few, 0.1), plan_cases(first, [256], device, [])),
        "1080p, batches": (
            create_scene_clip(1920, 1080, few),
            plan_cases(presets, [32], device, []) + plan_cases(first, [256], device, []),
        ),
    }
    return {label: ([clip], cases) for label, (clip, cases) in inputs.items()}


def time_cases(
    cases: list[Case], clips: list[Clip], device: torch.device, on_run: Callable[[], object], *, warm_up: bool = True
) -> dict[Case, Timing]:
    """Time every case on every clip. Cases alternate, so that a machine's changing speed affects all alike."""
    runs: dict[Case, list[Array]] = {case: [] for case in cases}
    for clip in clips:
        for case, times in runs.items():
            times.append(_time_updates(case, clip, device, warm_up))
            on_run()
    return {
        case: Timing(float(np.mean([run.mean() for run in times])), *np.percentile(np.concatenate(times), [50, 99]))
        for case, times in runs.items()
    }


def _time_updates(case: Case, clip: Clip, device: torch.device, warm_up: bool) -> Array:
    """Milliseconds for each update. Updates follow each other directly, so each waits for the previous one's Learn."""
    frames: Iterator[Any] = iter(clip.read_frames(case.targets))
    frames = _upload_frames(frames, device) if case.resident else frames
    update, milliseconds = _start_case(case, device, frames, clip.get_boxes(case.targets), warm_up), []
    for frame in frames:
        start = time.perf_counter()
        update(frame)
        milliseconds.append(1000 * (time.perf_counter() - start))
    return np.array(milliseconds)


def _upload_frames(frames: Iterator[Array], device: torch.device) -> Iterator[torch.Tensor]:
    first = next(frames)
    for group in batched(chain([first], frames), max(3 * _HELD_PIXELS // first.size, 1)):
        yield from [torch.from_numpy(frame).to(device) for frame in group]


def _start_case(
    case: Case, device: torch.device, frames: Iterator[Any], boxes: list[Array], warm_up: bool
) -> Callable[[Any], object]:
    """Consume the frames that are not timed, and return the function that updates the tracker."""
    frame = next(frames)
    tracker: Tracker | MultiTracker | None = None
    if case.name in PEERS:
        peer = create_peer(case.name, {})
        peer.init(frame, round_box(boxes[0][0]))
        update = peer.update
    elif case.targets == 1:
        tracker = Tracker(case.name, device)
        if warm_up:
            tracker.warm_up(frame)
        tracker.init(frame, boxes[0][0])
        update = tracker.update
    else:
        tracker = MultiTracker(case.name, device)
        if warm_up:
            tracker.warm_up(frame, case.targets)
        tracker.add_targets(frame, boxes[0])
        update = tracker.update
    for index, frame in enumerate(islice(frames, _WARM_UP), 1):
        update(frame)
        if isinstance(tracker, MultiTracker) and index < len(boxes):
            tracker.add_targets(frame, boxes[index])
    return update
