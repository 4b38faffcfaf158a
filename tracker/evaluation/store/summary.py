"""`summary.json`. An entry is replaced only by one for the same results, data and protocols."""

import json
import math
from collections.abc import Container
from itertools import count
from pathlib import Path
from typing import Any

from tracker.formats.atomic import write_atomically

SUMMARY_FILE = "summary.json"
_FORMAT_VERSION = 1

Entry = dict[str, Any]


class Summary:
    """The latest entry of a tracker has its name, and an earlier one has `NAME@ID`."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / SUMMARY_FILE
        self._entries = self._read_entries() if self.path.exists() else {}

    def has_run(self, name: str) -> bool:
        return "settings" in self._entries.get(name, {})

    def get_start_count(self, directory_name: str) -> int | None:
        names = self._find_entries(directory_name, directory_name)
        return self._entries[names[0]].get("starts") if names else None

    def move_entries(self, name: str, source: str, destination: str | None) -> None:
        """Record that the tracker `name`'s directory `source` is renamed, or with None that it no longer exists."""
        if not (entry_names := self._find_entries(name, source)):
            return
        for entry_name in entry_names:
            self._entries[entry_name]["directory"] = destination
        if name in entry_names:
            self._archive_entry(name)
        self._write_entries()

    def add_entries(self, entries: dict[str, Entry]) -> None:
        entries = _replace_nan(entries)
        for name, entry in entries.items():
            previous_name = next((n for n, old in self._entries.items() if old.get("key") == entry["key"]), None)
            if name in self._entries and name != previous_name:
                self._archive_entry(name)
            if previous_name is not None:
                is_unchanged = self._entries.pop(previous_name).get("sequences") == entry.get("sequences")
                self._rename_comparisons(previous_name, name if is_unchanged else None)
        self._entries |= entries
        self._write_entries()

    def _find_entries(self, name: str, directory_name: str) -> list[str]:
        names = [n for n, entry in self._entries.items() if entry.get("directory") == directory_name]
        # Release 0.3.0 wrote no `directory`, and kept each tracker's files under its name.
        return names + [name] * (self.has_run(name) and "directory" not in self._entries[name])

    def _archive_entry(self, name: str) -> None:
        if self.has_run(name):
            self._entries[name].setdefault("directory", name)
        entry = self._entries.pop(name)
        directory_id = (entry.get("directory") or "").partition("@")[2]
        archive_name = find_unused_name(f"{name}@{directory_id or entry.get('key', 'v1')[:8]}", self._entries)
        self._entries[archive_name] = entry
        self._rename_comparisons(name, archive_name)

    def _rename_comparisons(self, old_name: str, new_name: str | None) -> None:
        for entry in self._entries.values():
            for block in (entry, *entry.get("protocols", {}).values()):
                if (difference := block.get("versus", {}).pop(old_name, None)) and new_name:
                    block["versus"][new_name] = difference

    def _read_entries(self) -> dict[str, Entry]:
        try:
            summary = json.loads(self.path.read_bytes())
            if summary["format_version"] == _FORMAT_VERSION:
                return {name: dict(entry) for name, entry in summary["trackers"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise ValueError(f"{self.path} is not a summary of format {_FORMAT_VERSION}; choose another --out")

    def _write_entries(self) -> None:
        text = json.dumps({"format_version": _FORMAT_VERSION, "trackers": self._entries}, indent=2)
        write_atomically(self.path, text + "\n", sync=True)


def find_unused_name(stem: str, used_names: Container[str]) -> str:
    candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in candidates if name not in used_names)


def _replace_nan(value: Any) -> Any:
    """JSON has null, but no NaN."""
    if isinstance(value, dict):
        return {key: _replace_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
