"""An output directory, in which no run replaces another's results.

`OUT/NAME` holds the latest configuration of the tracker `NAME`. Before a run with another configuration, or one that
would replace files made from other data, that directory is archived: it is renamed to `OUT/NAME@ID`. A later run that
matches an archive renames it back.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from tracker.evaluation.file_layout import list_start_directories
from tracker.evaluation.store.configuration import Configuration
from tracker.evaluation.store.manifest import Manifest, Status
from tracker.evaluation.store.summary import SUMMARY_FILE, Summary, find_unused_name

REPORT_FILE, PLOT_DIRECTORY, TABLE_DIRECTORY = "report.html", "plots", "tables"
_LOCK_FILE = ".lock"
# Releases up to 0.3.0 wrote this directory instead of a configuration file.
_LEGACY_MARKER = ".done"


@dataclass(frozen=True)
class TrackerDirectory:
    """`missing` has the start index and the manifest of each result that is still to be produced."""

    path: Path
    configuration: Configuration
    missing: list[tuple[int, Manifest]]
    archive: Path | None = None


class ResultStore:
    def __init__(self, directory: Path, input_paths: list[Path]) -> None:
        self.directory, self._input_paths = directory, input_paths
        self.summary = Summary(directory)

    def get_tracker_path(self, name: str) -> Path:
        """A name may have a path in a setting, which must not become a subdirectory."""
        return self.directory / quote(name, safe=",=+ ")

    def check_outputs(self, tracker_names: Iterable[str]) -> None:
        """Refuse to write or rename an input, or a directory that this program did not create."""
        reserved = [self.directory / name for name in (SUMMARY_FILE, REPORT_FILE, PLOT_DIRECTORY, TABLE_DIRECTORY)]
        tracker_paths = {name: self.get_tracker_path(name) for name in tracker_names}
        for output in [*reserved, *tracker_paths.values()]:
            if input_path := self._find_input(output):
                raise ValueError(f"{input_path} is an input, but {output} would be written; choose another --out")
        for name, path in tracker_paths.items():
            if path in reserved or name.startswith("."):
                raise ValueError(f"a tracker cannot be named {name!r}; give it another name, as in NAME=module:Class")
            is_own = Configuration.read(path) or (path / _LEGACY_MARKER).exists() or self.summary.has_run(name)
            if not is_own and path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
                raise ValueError(f"{path} holds files that `tracker eval` did not write; choose another --out")

    def claim_directory(
        self, name: str, key: str, start_count: int, manifests: list[Manifest], *, rerun: bool = False
    ) -> TrackerDirectory:
        """Make `OUT/NAME` a directory of the configuration `key` in which all `manifests` can be written."""
        path, donors = self.get_tracker_path(name), []
        archives = sorted(p for p in self.directory.iterdir() if p.name.startswith(f"{path.name}@"))
        for candidate in [] if rerun else [path, *(p for p in archives if not self._find_input(p))]:
            configuration = Configuration.read(candidate)
            if not configuration or not configuration.is_current(key):
                continue
            statuses = [
                (index, manifest, manifest.get_status(directory))
                for index, directory in enumerate(list_start_directories(candidate, start_count))
                for manifest in manifests
            ]
            if any(status is Status.CONFLICT for _, _, status in statuses):
                donors.append((candidate, configuration, statuses))
                continue
            archive = None
            if candidate != path:
                archive = self._archive_directory(name)
                self._rename_directory(name, candidate, path)
            missing = [(index, manifest) for index, manifest, status in statuses if status is Status.INCOMPLETE]
            return TrackerDirectory(path, configuration, missing, archive)

        archive = self._archive_directory(name)
        configuration = Configuration(key, start_count, dict(donors[0][1].dependencies) if donors else {})
        configuration.write(path)
        if not donors:
            missing = [(index, manifest) for index in range(start_count) for manifest in manifests]
            return TrackerDirectory(path, configuration, missing, archive)
        # Only some sequences changed, so the others need no new run.
        donor, _, statuses = donors[0]
        sources = list_start_directories(archive if archive and donor == path else donor, start_count)
        destinations = list_start_directories(path, start_count)
        for index, manifest, status in statuses:
            if status is Status.COMPLETE:
                manifest.write_files(destinations[index], manifest.read_files(sources[index]))
        missing = [(index, manifest) for index, manifest, status in statuses if status is not Status.COMPLETE]
        return TrackerDirectory(path, configuration, missing, archive)

    def _archive_directory(self, name: str) -> Path | None:
        path = self.get_tracker_path(name)
        if not path.exists() or not any(path.iterdir()):
            self.summary.move_entries(name, path.name, None)
            return None
        configuration = Configuration.read(path)
        stem = f"{path.name}@{configuration.id if configuration else 'v1'}"
        archive = path.with_name(find_unused_name(stem, {entry.name for entry in self.directory.iterdir()}))
        self._rename_directory(name, path, archive)
        return archive

    def _rename_directory(self, name: str, source: Path, destination: Path) -> None:
        # In this order, a full disk changes nothing, and the next run completes an interrupted rename.
        self.summary.move_entries(name, source.name, destination.name)
        source.rename(destination)

    def _find_input(self, output: Path) -> Path | None:
        """Return an input that is `output` or is inside it."""
        prefix = output.resolve().parts
        return next((path for path in self._input_paths if path.parts[: len(prefix)] == prefix), None)


@contextmanager
def open_store(directory: Path, input_paths: Iterable[Path]) -> Iterator[ResultStore]:
    """Lock `directory` against other evaluations. The operating system releases the lock if the process is killed."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"another evaluation is writing to {directory}; wait for it, or choose another --out"
        ) from None
    with lock:
        # A link is an input as well as its target.
        paths = [form for path in input_paths for form in (path.resolve(), path.parent.resolve() / path.name)]
        yield ResultStore(directory, paths)


def read_start_count(directory: Path) -> int | None:
    """Return the number of starts of the last run into `directory`, if that is recorded."""
    if configuration := Configuration.read(directory):
        return configuration.start_count
    # Those releases kept the shifted starts of earlier settings, which only the summary reveals.
    if (directory / _LEGACY_MARKER).exists():
        return Summary(directory.parent).get_start_count(directory.name)
    return None
