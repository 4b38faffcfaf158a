"""The record of how a tracker's directory of results was produced."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tracker.evaluation.hashing import hash_file
from tracker.formats.atomic import write_atomically

FILE_NAME = ".configuration.json"


@dataclass
class Configuration:
    """Every result in a directory has its one configuration.

    Attributes:
        key: A hash of the tracker, its settings and weights, the code, the libraries and the hardware.
        dependencies: The hash of each file that an external tracker imported or read, by path.
        id: Distinguishes the directory from all others, whatever its name.
    """

    key: str
    start_count: int
    dependencies: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: secrets.token_hex(4))

    @staticmethod
    def read(directory: Path) -> "Configuration | None":
        try:
            return Configuration(**json.loads((directory / FILE_NAME).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError) as error:
            raise ValueError(f"{directory / FILE_NAME} is damaged: {error}") from None

    def write(self, directory: Path) -> None:
        write_atomically(directory / FILE_NAME, json.dumps(asdict(self), indent=2), sync=True)

    def is_current(self, key: str) -> bool:
        return key == self.key and all(hash_file(Path(path)) == value for path, value in self.dependencies.items())

    def add_dependencies(self, hashes: dict[str, str]) -> bool:
        """Return whether anything changed. A file seen in two versions matches neither from then on."""
        merged = {path: value if self.dependencies.get(path, value) == value else "" for path, value in hashes.items()}
        has_changed = not merged.items() <= self.dependencies.items()
        self.dependencies |= merged
        return has_changed
