"""Where a run starts, and what it records."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.formats.regions import Regions
from tracker.result import Array

_SHIFT_FRACTION = 0.02
# The toolkits' name for the first repetition of a run that is the sequence's only one.
FIRST_REPETITION = "001"


@dataclass(frozen=True)
class Start:
    """`key` distinguishes its file from those of the sequence's other runs. `box` is `scale` times the true size."""

    key: str
    frame: int
    box: Array
    is_backward: bool = False
    scale: float = 1.0

    def get_frames(self, frame_count: int) -> range:
        return range(self.frame, -1, -1) if self.is_backward else range(self.frame, frame_count)


@dataclass(frozen=True)
class Trajectory:
    """A row for each frame of a run, in the run's order. Unknown confidences and times are NaN.

    `visible` is false where the tracker reported that the target is absent.
    """

    start: Start
    regions: Regions
    confidences: Array
    seconds: Array
    visible: Array

    @property
    def frames(self) -> Array:
        """The sequence's frame index (N,) for each row."""
        return self.start.frame + np.arange(len(self.regions)) * (-1 if self.start.is_backward else 1)


@dataclass(frozen=True)
class RunPlan:
    """How a tracker is run. With `resets`, it is initialized again after each failure."""

    name: str
    get_starts: Callable[[Sequence], list[Start]]
    resets: bool = False


def get_first_frame_starts(sequence: Sequence) -> list[Start]:
    return [Start(FIRST_REPETITION, sequence.first_frame, sequence.truth.boxes[sequence.first_frame])]


ONE_PASS = RunPlan("one-pass", get_first_frame_starts)


def create_shifted_boxes(box: Array, count: int) -> Array:
    """Return (count, 4): the box itself, then copies moved by 2% of its size in evenly spread directions."""
    angles = np.linspace(0, 2 * np.pi, count - 1, endpoint=False) + np.pi / 4
    boxes = np.tile(box, (count, 1))
    boxes[1:, :2] += _SHIFT_FRACTION * box[2:] * np.stack([np.cos(angles), np.sin(angles)], 1)
    return boxes
