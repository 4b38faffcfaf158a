"""The functions that a worker runs."""

import platform
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
from loky import cpu_count

from tracker import __version__
from tracker.evaluation.hashing import hash_package
from tracker.evaluation.running.specs import TrackerInfo, TrackerSpec
from tracker.evaluation.running.stepping import Job, JobResult, run_jobs


class Inspectable(Protocol):
    def inspect_tracker(self) -> TrackerInfo: ...


@dataclass(frozen=True)
class Environment:
    """Where results are produced."""

    cpu: str
    package_hash: str
    trackers: dict[str, TrackerInfo]

    def describe_tracker(self, name: str) -> dict[str, Any]:
        """Return its keys in the summary."""
        info = self.trackers[name]
        hardware = {"cpu": self.cpu, "gpu": info.gpu}
        versions = {"libraries": info.libraries, "version": __version__, "code": self.package_hash}
        return {"device": info.device, "hardware": hardware, **versions}


@dataclass(frozen=True)
class Task:
    """Jobs that share decoded frames or a batch. `worker_count` workers share the machine's cores."""

    jobs: list[Job]
    specs: dict[str, TrackerSpec]
    environment: Environment
    start_count: int
    worker_count: int


@dataclass(frozen=True)
class TaskResult:
    """`dependencies` are by tracker name."""

    results: list[JobResult]
    dependencies: dict[str, dict[str, str]]


def inspect_environment(specs: Mapping[str, Inspectable]) -> Environment:
    cv2.setNumThreads(1)
    trackers = {}
    for name, spec in specs.items():
        try:
            trackers[name] = spec.inspect_tracker()
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text(encoding="utf-8")) if cpu_info.exists() else None
    return Environment(model[1] if model else platform.processor(), hash_package(), trackers)


def run_task(task: Task) -> TaskResult:
    if task.environment.package_hash != hash_package():
        raise ValueError(f"the worker on {platform.node()} has another version of the package; install the same one")
    cv2.setNumThreads(1)
    exclusive_trackers = {name for name, info in task.environment.trackers.items() if not info.is_concurrent}
    # Without a spare core, a decoding thread would slow the tracker and distort its timing.
    spare_core_count = cpu_count() // task.worker_count - 1
    with ThreadPoolExecutor(spare_core_count) if spare_core_count > 0 else nullcontext() as decoder:
        results = run_jobs(
            task.jobs, lambda name: task.specs[name].create_batch(), task.start_count, exclusive_trackers, decoder
        )
    names = {job.tracker_name for job in task.jobs}
    return TaskResult(results, {name: task.specs[name].hash_dependencies() for name in names})
