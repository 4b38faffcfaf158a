"""A visual object tracker: correlation filters with decision-tree attention, on the CPU and CUDA."""

from typing import TYPE_CHECKING, Any

from tracker.config import PRESETS, Config
from tracker.result import Map, Result, Results

if TYPE_CHECKING:
    from tracker.detection_tracker import DetectionTracker
    from tracker.trackers import MultiTracker, Tracker

__all__ = ["PRESETS", "Config", "DetectionTracker", "Map", "MultiTracker", "Result", "Results", "Tracker"]
__version__ = "0.4.0"


def __getattr__(name: str) -> Any:
    # Importing torch takes a second or more, which `tracker --help` should not pay.
    if name in ("MultiTracker", "Tracker"):
        from tracker import trackers

        return getattr(trackers, name)
    if name == "DetectionTracker":
        from tracker.detection_tracker import DetectionTracker

        return DetectionTracker
    raise AttributeError(f"module 'tracker' has no attribute {name!r}")
