"""Producing every result file that does not exist yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import batched, chain

from loky import cpu_count

from tracker import __version__
from tracker.evaluation.datasets.frame_sources import FrameSource
from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import list_start_directories
from tracker.evaluation.hashing import hash_package, hash_values
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.running.pools import Pool, WorkerCrash
from tracker.evaluation.running.specs import PresetSpec, TrackerSpec
from tracker.evaluation.running.stepping import Job, JobResult
from tracker.evaluation.running.worker import Environment, Inspectable, Task, inspect_environment, run_task
from tracker.evaluation.store.manifest import Manifest, hash_sequence
from tracker.evaluation.store.result_store import ResultStore, TrackerDirectory

# The CPU gains little from a batch of sequences.
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 1, 16
# Fewer updates than this take less time than starting workers, each of which also needs about 0.5 GB.
_MIN_PARALLEL_UPDATES, _MAX_DEFAULT_WORKERS = 5000, 8


@dataclass(frozen=True)
class RunOptions:
    """A `worker_count` or `batch_size` of None is chosen from the device and the amount of work."""

    start_count: int = 1
    worker_count: int | None = None
    batch_size: int | None = None
    rerun: bool = False


def inspect_workers(specs: Mapping[str, Inspectable], pool: Pool, worker_count: int | None) -> Environment:
    """Start the workers, and load the trackers in each."""
    worker_count = worker_count or 1
    (_, environment), *_ = pool.map_unordered(inspect_environment, [specs] * worker_count, worker_count)
    if isinstance(environment, WorkerCrash):
        raise ValueError(f"a worker crashed while loading {', '.join(specs)}. {environment.description}")
    if environment.package_hash != hash_package():
        raise ValueError("the workers have another version of the package; install the same one everywhere")
    return environment


def select_worker_count(update_count: int, environment: Environment) -> int:
    """Copies of a tracker that may use a GPU could exhaust its memory."""
    is_on_cpu = all(info.device == "cpu" for info in environment.trackers.values())
    return min(cpu_count(), _MAX_DEFAULT_WORKERS) if update_count >= _MIN_PARALLEL_UPDATES and is_on_cpu else 1


class EvaluationRunner:
    """Constructing it starts the workers, and claims a directory in `store` for each tracker.

    Attributes:
        errors: The reason for each failure, by tracker, plan and sequence name.
        reused_count: The number of jobs whose results already exist.
    """

    def __init__(
        self,
        specs: dict[str, TrackerSpec],
        protocols: list[Protocol],
        sequences: list[Sequence],
        store: ResultStore,
        pool: Pool,
        options: RunOptions,
    ) -> None:
        self.specs, self.options, self._pool = specs, options, pool
        self._protocols = {protocol.name: protocol for protocol in protocols}
        self.environment = inspect_workers(specs, pool, options.worker_count)
        has_gpu = any(info.gpu for info in self.environment.trackers.values())
        self._batch_size = options.batch_size or (_GPU_BATCH_SIZE if has_gpu else _CPU_BATCH_SIZE)
        self.errors: dict[tuple[str, str, str], str] = {}
        manifests = self._create_manifests(sequences)
        self.directories: dict[str, TrackerDirectory] = {
            name: store.claim_directory(name, self._get_key(name), options.start_count, manifests, rerun=options.rerun)
            for name in specs
        }
        self._missing: dict[tuple[str, str, str], list[tuple[int, Manifest]]] = {}
        for name, directory in self.directories.items():
            for index, manifest in directory.missing:
                self._missing.setdefault((name, *self._get_plan_and_sequence(manifest)), []).append((index, manifest))
        self.reused_count = len(specs) * len(set(map(self._get_plan_and_sequence, manifests))) - len(self._missing)
        plans = {protocol.plan.name: protocol.plan for protocol in protocols}
        sequences_by_name = {sequence.name: sequence for sequence in sequences}
        self._jobs = [Job(name, plans[plan], sequences_by_name[sequence]) for name, plan, sequence in self._missing]

    @property
    def frame_count(self) -> int:
        """The total of what `run` reports."""
        return sum(len(job.sequence) for job in self._jobs)

    def run(self, on_progress: Callable[[int], object]) -> None:
        worker_count = self.options.worker_count or self._select_worker_count()
        template = Task([], self.specs, self.environment, self.options.start_count, worker_count)
        groups = self._group_jobs()
        while groups:
            tasks = [replace(template, jobs=jobs, worker_count=min(worker_count, len(groups))) for jobs in groups]
            groups = []
            for index, outcome in self._pool.map_unordered(run_task, tasks, tasks[0].worker_count):
                jobs = tasks[index].jobs
                if not isinstance(outcome, WorkerCrash):
                    self._record_dependencies(outcome.dependencies)
                    results = outcome.results
                elif len(jobs) == 1:
                    results = [JobResult(error=f"the worker process crashed. {outcome.description}")]
                else:
                    # Only the job that causes the crash must fail.
                    groups += [[job] for job in jobs]
                    continue
                for job, result in zip(jobs, results, strict=True):
                    self._record_result(job, result)
                    on_progress(len(job.sequence))

    def _get_key(self, name: str) -> str:
        """The numbers of starts and of sequences in a batch affect the times."""
        spec, environment = self.specs[name], self.environment
        batch_size = self._batch_size if isinstance(spec, PresetSpec) else None
        machine = environment.cpu, environment.package_hash, __version__
        return hash_values(spec, environment.trackers[name], machine, self.options.start_count, batch_size)

    def _create_manifests(self, sequences: list[Sequence]) -> list[Manifest]:
        manifests = []
        for sequence in sequences:
            sequence_hash = None
            for protocol in self._protocols.values():
                try:
                    sequence_hash = sequence_hash or hash_sequence(sequence)
                    keys = [start.key for start in protocol.plan.get_starts(sequence)]
                except (ValueError, OSError) as error:
                    self.errors |= {(name, protocol.plan.name, sequence.name): str(error) for name in self.specs}
                    continue
                paths = [path for key in keys for path in protocol.layout.list_paths(sequence, key)]
                manifests.append(Manifest(protocol.name, sequence.name, sequence_hash, paths))
        return manifests

    def _get_plan_and_sequence(self, manifest: Manifest) -> tuple[str, str]:
        return self._protocols[manifest.protocol_name].plan.name, manifest.sequence_name

    def _select_worker_count(self) -> int:
        run_frame_counts = (len(job.sequence) * len(job.plan.get_starts(job.sequence)) for job in self._jobs)
        return select_worker_count(sum(run_frame_counts) * self.options.start_count, self.environment)

    def _group_jobs(self) -> list[list[Job]]:
        """Jobs on the same frames share a task, unless that leaves a requested worker idle."""
        by_source: dict[FrameSource, list[Job]] = {}
        # Longest first: workers finish together, and a batch's sequences have similar lengths.
        for job in sorted(self._jobs, key=lambda job: -len(job.sequence)):
            by_source.setdefault(job.sequence.frames, []).append(job)
        groups = [list(chain(*batch)) for batch in batched(by_source.values(), self._batch_size)]
        if len(groups) < (self.options.worker_count or 1):
            groups = [[job for job in jobs if job.tracker_name == name] for jobs in groups for name in self.specs]
        return [jobs for jobs in groups if jobs]

    def _record_dependencies(self, dependencies: dict[str, dict[str, str]]) -> None:
        for name, hashes in dependencies.items():
            directory = self.directories[name]
            if directory.configuration.add_dependencies(hashes):
                directory.configuration.write(directory.path)

    def _record_result(self, job: Job, result: JobResult) -> None:
        key = job.tracker_name, job.plan.name, job.sequence.name
        if result.frame_size:
            job.sequence.frame_size = result.frame_size
        if result.error:
            self.errors[key] = result.error
            return
        directories = list_start_directories(self.directories[job.tracker_name].path, self.options.start_count)
        for index, manifest in self._missing[key]:
            layout = self._protocols[manifest.protocol_name].layout
            files = (layout.format_files(job.sequence, trajectory) for trajectory in result.trajectories[index])
            manifest.write_files(directories[index], {p: text.encode() for texts in files for p, text in texts.items()})
