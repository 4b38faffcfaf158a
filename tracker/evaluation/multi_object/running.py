"""Producing each tracker's file for each sequence, in MOTChallenge's format."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from tracker.evaluation.hashing import hash_file, hash_values
from tracker.evaluation.multi_object.sequences import MotSequence
from tracker.evaluation.multi_object.specs import MotSpec
from tracker.evaluation.running.pools import Pool, WorkerCrash
from tracker.evaluation.running.runner import RunOptions, inspect_workers, select_worker_count
from tracker.evaluation.store.manifest import Manifest
from tracker.evaluation.store.result_store import ResultStore
from tracker.formats.detections.mot import read_mot_detections
from tracker.formats.exports.rows import format_mot_row

PROTOCOL_NAME = "mot"
TIME_DIRECTORY = "times"
_TYPICAL_OBJECT_COUNT = 10


@dataclass(frozen=True)
class ResultDirectory:
    """A tracker's NAME.txt files, how they were made, and the reason for each sequence that has none."""

    path: Path
    details: dict[str, Any]
    source_id: str
    errors: dict[str, str]


def run_trackers(
    specs: dict[str, MotSpec],
    sequences: list[MotSequence],
    interval: int,
    store: ResultStore,
    pool: Pool,
    options: RunOptions,
    on_progress: Callable[[int, int], object],
) -> dict[str, ResultDirectory]:
    """Results that exist are kept. `on_progress` gets the number of frames that are done, and the total."""
    environment, results, jobs = inspect_workers(specs, pool, options.worker_count), {}, []
    manifests = {sequence.name: _create_manifest(sequence) for sequence in sequences}
    for name, spec in specs.items():
        key = hash_values(spec, environment.trackers[name], environment.cpu, environment.package_hash, interval)
        directory = store.claim_directory(name, key, 1, list(manifests.values()), rerun=options.rerun)
        details = environment.describe_tracker(name) | {"directory": directory.path.name, "starts": 1}
        details |= {"interval": interval, **spec.describe_settings()}
        results[name] = ResultDirectory(directory.path, details, directory.configuration.id, {})
        missing = {manifest.sequence_name for _, manifest in directory.missing}
        jobs += [(name, sequence) for sequence in sequences if sequence.name in missing]

    jobs.sort(key=lambda job: -len(job[1].frames))
    done_count, total_count = 0, sum(len(sequence.frames) for _, sequence in jobs)
    worker_count = min(
        options.worker_count or select_worker_count(_TYPICAL_OBJECT_COUNT * total_count, environment), len(jobs) or 1
    )
    items = [(specs[name], sequence) for name, sequence in jobs]
    for index, outcome in pool.map_unordered(partial(_run_sequence, interval=interval), items, worker_count):
        name, sequence = jobs[index]
        if isinstance(outcome, WorkerCrash):
            outcome = f"the worker process crashed. {outcome.description}"
        if isinstance(outcome, str):
            results[name].errors[sequence.name] = outcome
        else:
            manifest = manifests[sequence.name]
            manifest.write_files(results[name].path, dict(zip(manifest.paths, outcome, strict=True)))
        on_progress(done_count := done_count + len(sequence.frames), total_count)
    return results


def _create_manifest(sequence: MotSequence) -> Manifest:
    data_hash = hash_values(sequence.frames.get_fingerprint(), sequence.frame_rate, hash_file(sequence.detection_path))
    paths = [f"{sequence.name}.txt", f"{TIME_DIRECTORY}/{sequence.name}.value"]
    return Manifest(PROTOCOL_NAME, sequence.name, data_hash, paths)


def _run_sequence(item: tuple[MotSpec, MotSequence], interval: int) -> tuple[bytes, bytes] | str:
    """Return the rows and the total seconds, or the reason for a failure."""
    cv2.setNumThreads(1)
    (spec, sequence), lines, seconds = item, [], 0.0
    spec.inspect_tracker()
    try:
        detections = read_mot_detections(sequence.detection_path, len(sequence.frames)).frames
        track_frame = spec.create_step(sequence.frame_rate, interval)
        for index, frame in enumerate(sequence.frames.read(range(len(sequence.frames)))):
            start_time = time.perf_counter()
            rows = track_frame(frame, None if index % interval else detections.get(index))
            seconds += time.perf_counter() - start_time
            lines += [
                ",".join(format_mot_row(index, int(key) + 1, box, score)) + "\n" for key, *box, score in rows.tolist()
            ]
    except (ValueError, OSError) as error:
        return str(error)
    return "".join(lines).encode(), f"{seconds:.6g}\n".encode()
