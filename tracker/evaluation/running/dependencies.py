"""The files that external trackers import and read in this process. A change to any of them invalidates results."""

import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import tracker
from tracker.evaluation.hashing import hash_file

_IGNORED_ROOTS = (sysconfig.get_path("stdlib"), *tracker.__path__, "/dev", "/etc", "/proc", "/sys", "/usr/share")
_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}

_recording_threads: set[int] = set()
_read_paths: set[str] = set()
_written_paths: set[str] = set()
# A module keeps running the source that it had when it was imported.
_module_hashes: dict[str, str | None] = {}


@contextmanager
def record_opened_files() -> Iterator[None]:
    _install_audit_hook()
    _recording_threads.add(thread_id := threading.get_ident())
    try:
        yield
    finally:
        _recording_threads.discard(thread_id)


def hash_dependencies(module_name: str) -> dict[str, str]:
    """Hash the imported modules and read files, except those of libraries other than the one with `module_name`."""
    package = sys.modules[module_name.partition(".")[0]]
    package_roots = tuple(getattr(package, "__path__", None) or [getattr(package, "__file__", "")])
    # `getattr` would make a lazy module import what it stands for.
    modules = [module for name, module in list(sys.modules.items()) if name != "__main__"]
    sources = [path for module in modules if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str)]
    hashes = {}
    for path in (path for path in sources if _is_tracked(path, package_roots)):
        if path not in _module_hashes:
            _module_hashes[path] = hash_file(Path(path))
        hashes[path] = _module_hashes[path]
    for path in _read_paths - _written_paths - hashes.keys():
        if _is_tracked(path, package_roots) and (file := Path(path)).is_file():
            hashes[path] = _hash_file_version(file, file.stat().st_mtime_ns)
    return {path: value for path, value in hashes.items() if value}


def check_modules_are_current() -> None:
    """A cluster's worker outlives a command, and does not import a module again."""
    for path, value in _module_hashes.items():
        if hash_file(Path(path)) != value:
            raise ValueError(f"{path} changed after a worker imported it; restart the workers")


@cache
def _hash_file_version(path: Path, modification_time: int) -> str | None:
    return hash_file(path)


@cache
def _is_tracked(name: str, package_roots: tuple[str, ...]) -> bool:
    path = Path(name)
    if not path.is_absolute() or "__pycache__" in path.parts:
        return False
    is_library = not _LIBRARY_DIRECTORIES.isdisjoint(path.parts) or any(map(path.is_relative_to, _IGNORED_ROOTS))
    return not is_library or any(map(path.is_relative_to, package_roots))


@cache
def _install_audit_hook() -> None:
    def record_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and threading.get_ident() in _recording_threads and not isinstance(arguments[0], int):
            path, _, flags = arguments
            paths = _written_paths if flags & (os.O_WRONLY | os.O_RDWR) else _read_paths
            paths.add(str(Path(os.fsdecode(path)).absolute()))

    sys.addaudithook(record_event)
