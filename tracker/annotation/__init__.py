"""Tracking objects through a recording, for `tracker track`: keyframes, both directions, effects and the editor."""

from enum import StrEnum, auto


class Direction(StrEnum):
    FORWARD = auto()
    BACKWARD = auto()
    BOTH = auto()
