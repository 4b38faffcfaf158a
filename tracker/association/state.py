"""What is known about each track, and the settings of its life cycle."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from tracker.association.appearance import DESCRIPTOR_SIZE

NO_FILTER = -1

# Boxes are cxcywh in pixels, and durations are in frames. The field names are stored in pickles.
TRACK = np.dtype(
    [
        ("id", "i8"),
        ("class_id", "i8"),
        ("score", "f8"),  # of the latest detection
        ("detection_index", "i8"),  # in this frame, or -1
        ("box", "f8", 4),
        ("velocity", "f8", 2),
        ("variance", "f8"),  # of `box`, in units of a detection's
        ("confidence", "f8"),
        ("is_confirmed", "?"),
        ("is_visible", "?"),
        ("is_followed", "?"),  # whether `box` is from this frame's filter or detection, rather than extrapolated
        ("miss_count", "i8"),  # the detector's runs since the latest detection
        ("undetected_duration", "f8"),
        ("unfollowed_duration", "f8"),
        ("detected_box", "f8", 4),  # `box` at the latest detection, extrapolated at the velocity that it had then
        ("detected_velocity", "f8", 2),
        ("filter_id", "i8"),
        ("filter_box", "f8", 4),
        ("filter_margins", "f8", 4),  # `box` in units of `filter_box`
        ("descriptor", "f4", DESCRIPTOR_SIZE),
    ]
)


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The arguments of `DetectionTracker` that have these names."""

    min_score: float
    start_score: float
    confirm_score: float
    timeout: float

    def __post_init__(self) -> None:
        for name in self.__slots__:
            if not isinstance(value := getattr(self, name), Real) or isinstance(value, bool):
                raise TypeError(f"{name} is {value!r}; expected a number")
            if not math.isfinite(value):
                raise ValueError(f"{name} is {value}; expected a finite number")
            object.__setattr__(self, name, float(value))
        if self.timeout <= 0:
            raise ValueError(f"timeout is {self.timeout:g}; expected a positive number of frames")
