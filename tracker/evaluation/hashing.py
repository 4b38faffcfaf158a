"""Hashes that identify data, code and weights."""

import hashlib
from functools import cache
from pathlib import Path

import tracker

_DIGIT_COUNT = 16


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGIT_COUNT]


def hash_values(*values: object) -> str:
    """`repr` must show all of each value, which it does not for a large array."""
    return hash_bytes(repr(values).encode())


def hash_file(path: Path) -> str | None:
    """Return None if `path` cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGIT_COUNT]
    except OSError:
        return None


@cache
def hash_package() -> str:
    """Hash this package's code and weights, which change more often than its version."""
    paths = sorted(Path(tracker.__file__).parent.rglob("*"))
    return hash_values([hash_file(path) for path in paths if path.suffix in (".py", ".tsv", ".json", ".safetensors")])
