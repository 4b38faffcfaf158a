"""Manifests, which tie result files to the data that produced them."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.hashing import hash_bytes, hash_values
from tracker.formats.atomic import write_atomically
from tracker.formats.regions import Mask


class Status(Enum):
    COMPLETE = auto()
    # Writing would replace nothing but the files of an interrupted write.
    INCOMPLETE = auto()
    # Files exist that are from other data, or were edited.
    CONFLICT = auto()


def hash_sequence(sequence: Sequence) -> str:
    """Hash the labels, and each frame file's name, size and modification time."""
    anchors = None if sequence.anchors is None else sequence.anchors.tobytes()
    shapes = [(shape.runs if isinstance(shape, Mask) else shape).tobytes() for shape in sequence.truth.shapes.values()]
    labels = hash_bytes(b"".join([sequence.truth.boxes.tobytes(), *shapes])), anchors
    return hash_values(labels, sequence.origin, sequence.first_frame, sequence.frames.get_fingerprint())


@dataclass(frozen=True)
class Manifest:
    """The files of one sequence under one protocol, from one start. `paths` are relative to the start's directory."""

    protocol_name: str
    sequence_name: str
    sequence_hash: str
    paths: list[str]

    def get_status(self, directory: Path) -> Status:
        hashes = {path: hash_bytes(file.read_bytes()) for path in self.paths if (file := directory / path).exists()}
        try:
            stored = json.loads(self._get_path(directory).read_bytes())
        except (FileNotFoundError, ValueError):
            stored = {"sequence": None, "files": {}}
        if hashes and (stored["sequence"] != self.sequence_hash or not hashes.items() <= stored["files"].items()):
            return Status.CONFLICT
        return Status.COMPLETE if len(hashes) == len(self.paths) else Status.INCOMPLETE

    def read_files(self, directory: Path) -> dict[str, bytes]:
        return {path: (directory / path).read_bytes() for path in self.paths}

    def write_files(self, directory: Path, contents: dict[str, bytes]) -> None:
        """Write the manifest before the files, so that the status is `INCOMPLETE` after an interruption."""
        for path in self.paths:
            (directory / path).unlink(missing_ok=True)
        record = {"sequence": self.sequence_hash, "files": {path: hash_bytes(data) for path, data in contents.items()}}
        write_atomically(self._get_path(directory), json.dumps(record))
        for path, data in contents.items():
            write_atomically(directory / path, data)

    def _get_path(self, directory: Path) -> Path:
        return directory / ".manifests" / self.protocol_name / self.sequence_name
