"""Scoring each kind of tracker in an evaluation: one that has just run, and a directory of stored results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker.evaluation.datasets.sequence import Benchmark
from tracker.evaluation.file_layout import list_start_directories
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.protocols.vots import VOTS
from tracker.evaluation.running.runner import EvaluationRunner
from tracker.evaluation.scoring import ProtocolScores, score_directories
from tracker.evaluation.store.reader import ResultReader
from tracker.evaluation.store.result_store import read_start_count


@dataclass(frozen=True)
class TrackerResults:
    """A tracker's scores by protocol. `details` says how its results were produced, and `source_id` identifies them."""

    name: str
    scores: dict[str, ProtocolScores]
    details: dict[str, Any]
    source_id: str


def score_run(name: str, runner: EvaluationRunner, benchmark: Benchmark, protocols: list[Protocol]) -> TrackerResults:
    directory, environment, scores = runner.directories[name], runner.environment, {}
    paths = list_start_directories(directory.path, runner.options.start_count)
    for protocol in protocols:
        errors = {key[2]: error for key, error in runner.errors.items() if key[:2] == (name, protocol.plan.name)}
        scores[protocol.name] = score_directories(
            benchmark, protocol, protocol.layout, paths, errors, read_repetitions=False
        )
    details = {"directory": directory.path.name, "starts": len(paths)}
    details |= environment.describe_tracker(name) | runner.specs[name].describe_settings()
    return TrackerResults(name, scores, details, directory.configuration.id)


def score_stored_results(
    directory: Path, benchmark: Benchmark, protocols: list[Protocol], all_protocols: list[Protocol], start_count: int
) -> TrackerResults:
    """Score `directory` under each of `protocols` that it has files for, in any layout of the same plan."""
    if not directory.is_dir():
        raise FileNotFoundError(f"{directory} is not a directory of result files")
    paths = list_start_directories(directory, start_count)
    if start_count > 1 and not (all(map(Path.is_dir, paths)) and read_start_count(directory) in (None, start_count)):
        paths = [directory]
    reader, scores = ResultReader(directory, read_repetitions=True), {}
    # On other benchmarks, the paths of VOTS's layout are those of the reset protocol.
    alternatives = [other for other in all_protocols if other is not VOTS or "VOTS" in benchmark.layouts]
    for protocol in protocols:
        layouts = [protocol.layout, *(other.layout for other in alternatives if other.plan == protocol.plan)]
        if layout := reader.find_layout(layouts, protocol.plan, benchmark.sequences):
            scores[protocol.name] = score_directories(benchmark, protocol, layout, paths, {}, read_repetitions=True)
    if not scores:
        examples = dict.fromkeys(protocol.layout.list_paths(benchmark.sequences[0], "*")[0] for protocol in protocols)
        raise ValueError(
            f"{directory} has no results for these sequences; expected files such as {' or '.join(examples)}"
        )
    return TrackerResults(directory.name, scores, {"source": str(directory), "starts": len(paths)}, str(directory))
