"""Stepping the runs of several trackers and protocols through their frames, each of which is decoded once."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from tracker.evaluation.datasets.frame_sources import FrameSource
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.rasters import Size, compute_pixel_iou, expand_raster, rasterize_box, rasterize_region
from tracker.evaluation.running.batches import Observation, RunBatch
from tracker.evaluation.runs import RunPlan, Start, Trajectory, create_shifted_boxes
from tracker.formats.regions import FAILED, STARTED, UNKNOWN, Mask, Regions
from tracker.result import Array

# The reset protocol initializes again this many frames after a failure.
_RESET_DELAY = 5
# Frames are decoded, and then given to each tracker in turn, this many at a time, which keeps the CPU's caches warm.
_CHUNK_SIZE = 4

# Frame indices, each with its frame.
type _Chunk = list[tuple[int, Array]]


@dataclass(frozen=True)
class Job:
    tracker_name: str
    plan: RunPlan
    sequence: Sequence


@dataclass
class JobResult:
    """`trajectories` has a list for each shifted start. It is incomplete if there is an `error`."""

    trajectories: list[list[Trajectory]] = field(default_factory=list)
    error: str | None = None
    frame_size: Size | None = None


class _Run:
    """One trajectory in progress. It is active, or waits for the frame `next_start`."""

    def __init__(self, job: Job, result: JobResult, start: Start, shift_index: int, batch: RunBatch) -> None:
        self.job, self.result, self.batch, self._shift_index = job, result, batch, shift_index
        self.frames = start.get_frames(len(job.sequence))
        self.next_start: int | None = start.frame
        self.is_active = False
        self._offset = job.sequence.origin_offset
        row_count = len(self.frames)
        regions = Regions.from_rows([UNKNOWN] * row_count)
        confidences, seconds = np.full((2, row_count), np.nan)
        self.trajectory = Trajectory(start, regions, confidences, seconds, np.ones(row_count, bool))

    def start(self, index: int, frame: Array) -> None:
        sequence, row = self.job.sequence, self.frames.index(index)
        self.result.frame_size = frame.shape[1], frame.shape[0]
        box = sequence.truth.boxes[index] if row else self.trajectory.start.box
        if row and not (sequence.visible[index] and self._overlaps_truth(box, index)):
            self.next_start = index + 1
            return
        box = np.maximum(box - self._offset, (-np.inf, -np.inf, 1, 1))
        box = create_shifted_boxes(box, len(self.result.trajectories))[self._shift_index]
        try:
            self.trajectory.seconds[row] = self.batch.start_run(self, frame, box, self._get_start_mask(index))
        except ValueError as error:
            self.fail(index, error)
        else:
            self.trajectory.regions.codes[row], self.is_active, self.next_start = STARTED, True, None

    def record(self, index: int, observation: Observation) -> None:
        trajectory, row = self.trajectory, self.frames.index(index)
        _, trajectory.confidences[row], trajectory.visible[row], trajectory.seconds[row], mask = observation
        box = self._offset + observation.box
        if self.job.plan.resets and not self._overlaps_truth(box, index):
            trajectory.regions.codes[row], self.next_start = FAILED, index + _RESET_DELAY
            self.stop()
        elif not np.isnan(box.sum()):
            trajectory.regions.boxes[row] = box
            # Against true boxes, a mask would only lose overlap.
            if mask is not None and self.job.sequence.true_masks is not None:
                trajectory.regions.shapes[row] = Mask.encode(mask)

    def stop(self) -> None:
        if self.is_active:
            self.batch.stop_run(self)
        self.is_active = False

    def fail(self, index: int, error: ValueError) -> None:
        self.result.error = self.result.error or f"{self.job.sequence.frames.describe_frame(index)}: {error}"

    def _get_start_mask(self, index: int) -> Array | None:
        """The true mask, where that is what the benchmark gives and the start is not shifted."""
        truth, size = self.job.sequence.truth, self.result.frame_size
        is_exact = not self._shift_index and np.array_equal(self.trajectory.start.box, truth.boxes[self.frames[0]])
        if not (size and is_exact and isinstance(truth.shapes.get(index), Mask)):
            return None
        return expand_raster(rasterize_region(truth, index, size), size)

    def _overlaps_truth(self, box: Array, index: int) -> bool:
        size = self.result.frame_size
        assert size is not None
        raster = None if np.isnan(box.sum()) else rasterize_box(box.round(3), size)
        return compute_pixel_iou(raster, rasterize_region(self.job.sequence.truth, index, size)) > 0


def run_jobs(
    jobs: list[Job],
    create_batch: Callable[[str], RunBatch],
    start_count: int,
    exclusive_trackers: set[str],
    decoder: Executor | None,
) -> list[JobResult]:
    """Run `jobs` together, with a batch for each tracker and plan.

    Args:
        exclusive_trackers: The names of trackers whose runs must not overlap, and so decode their frames again.
        decoder: Decodes ahead of the trackers.
    """
    batches = {key: create_batch(key[0]) for key in dict.fromkeys((job.tracker_name, job.plan.name) for job in jobs)}
    results, runs = [], []
    for job in jobs:
        result = JobResult([[] for _ in range(start_count)])
        results.append(result)
        for start in job.plan.get_starts(job.sequence):
            for shift_index, trajectories in enumerate(result.trajectories):
                runs.append(_Run(job, result, start, shift_index, batches[job.tracker_name, job.plan.name]))
                trajectories.append(runs[-1].trajectory)
    _run_together([run for run in runs if run.job.tracker_name not in exclusive_trackers], decoder)
    for run in runs:
        if run.job.tracker_name in exclusive_trackers:
            _run_together([run], decoder)
    return results


def _run_together(runs: list[_Run], decoder: Executor | None) -> None:
    groups: dict[tuple[FrameSource, int], list[_Run]] = {}
    for run in runs:
        groups.setdefault((run.job.sequence.frames, run.frames.step), []).append(run)
    streams = [(group, _read_stream(source, group, decoder)) for (source, _), group in groups.items()]
    batches = list(dict.fromkeys(run.batch for run in runs))
    while chunks := [(group, chunk) for group, stream in streams if (chunk := next(stream, None))]:
        for batch in batches:
            own_chunks = [(run, chunk) for group, chunk in chunks for run in group if run.batch is batch]
            for offset in range(_CHUNK_SIZE):
                _step_runs(batch, {run: chunk[offset] if offset < len(chunk) else None for run, chunk in own_chunks})


def _step_runs(batch: RunBatch, inputs: dict[_Run, tuple[int, Array] | None]) -> None:
    """An input is a frame's index and the frame, or None after the last one."""
    current = {}
    for run, indexed_frame in inputs.items():
        if indexed_frame is None or run.result.error:
            run.stop()
        else:
            current[run] = indexed_frame
    frames: dict[Hashable, Array] = {run: frame for run, (_, frame) in current.items() if run.is_active}
    observations = batch.update_runs(frames) if frames else {}
    for run, (index, frame) in current.items():
        if isinstance(observation := observations.get(run), ValueError):
            run.fail(index, observation)
        elif observation:
            run.record(index, observation)
        elif run.next_start == index:
            run.start(index, frame)


def _read_stream(source: FrameSource, runs: list[_Run], decoder: Executor | None) -> Iterator[_Chunk]:
    """Yield the frames that `runs` need. At the end, or on an error, the runs leave their batches."""
    indices = max((run.frames for run in runs), key=len)
    read_chunk: Callable[[], _Chunk] = partial(_read_chunk, zip(indices, source.read(indices), strict=True))

    def request_chunk() -> Callable[[], _Chunk]:
        return decoder.submit(read_chunk).result if decoder else read_chunk

    try:
        get_chunk = request_chunk()
        while not all(run.result.error for run in runs) and (chunk := get_chunk()):
            get_chunk = request_chunk()
            yield chunk
    except (ValueError, OSError) as error:
        for run in runs:
            run.result.error = run.result.error or str(error)
    for run in runs:
        run.stop()


def _read_chunk(frames: Iterator[tuple[int, Array]]) -> _Chunk:
    return list(islice(frames, _CHUNK_SIZE))
