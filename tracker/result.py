"""What a tracker returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
# One element of a structured array.
Record = np.void
Box = tuple[float, float, float, float]

_BOX_FIELDS, _VELOCITY_FIELDS = ("x", "y", "width", "height"), ("velocity_x", "velocity_y")
RESULT = np.dtype(
    [
        ("id", "i8"),
        *[(name, "f8") for name in (*_BOX_FIELDS, *_VELOCITY_FIELDS, "confidence", "angle")],
        ("visible", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, slots=True, eq=False)
class MaskWindow:
    """A mask that is false outside `pixels`, whose first element is at `left`, `top` of a frame of `frame_size`."""

    left: int
    top: int
    pixels: Array
    frame_size: tuple[int, int]

    def expand(self) -> Array:
        mask, (height, width) = np.zeros(self.frame_size[::-1], bool), self.pixels.shape
        mask[self.top : self.top + height, self.left : self.left + width] = self.pixels
        return mask


@dataclass(frozen=True, slots=True)
class Result:
    """One target in one frame.

    `box` is x, y, w, h in pixels, counted from 0. `confidence` estimates the chance that it is on the target. While
    `visible` is false the box stays where it was and nothing is learned. `velocity` is that of the box's center, in
    pixels a second if frames have timestamps, else in pixels a frame. `angle` estimates how far the target has rotated
    clockwise in the image since its first frame, in degrees. `mask` is bool (H, W), all false while the target is not
    visible, and None in a preset without masks.
    """

    box: Box
    confidence: float
    visible: bool
    velocity: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0
    mask: Array | None = field(default=None, compare=False, repr=False)


def create_result(records: Array, index: int, mask: MaskWindow | None = None) -> Result:
    """Convert one of the `RESULT` records."""
    _, x, y, width, height, velocity_x, velocity_y, confidence, angle, visible = records.item(index)
    return Result(
        (x, y, width, height), confidence, visible, (velocity_x, velocity_y), angle, mask.expand() if mask else None
    )


class Results(Mapping[int, Result]):
    """All targets in one frame, oldest first: a read-only mapping from id to `Result`, and the same as arrays."""

    def __init__(self, records: Array, masks: Mapping[int, MaskWindow | None] | None = None) -> None:
        self._records, self._masks = records, masks or {}

    @cached_property
    def ids(self) -> Array:
        """int64 (N,)."""
        return self._records["id"].copy()

    @cached_property
    def boxes(self) -> Array:
        """float64 (N, 4): x, y, w, h."""
        return np.stack([self._records[name] for name in _BOX_FIELDS], 1)

    @cached_property
    def confidences(self) -> Array:
        """float64 (N,)."""
        return self._records["confidence"].copy()

    @cached_property
    def visible(self) -> Array:
        """bool (N,)."""
        return self._records["visible"].copy()

    @cached_property
    def velocities(self) -> Array:
        """float64 (N, 2)."""
        return np.stack([self._records[name] for name in _VELOCITY_FIELDS], 1)

    @cached_property
    def angles(self) -> Array:
        """float64 (N,)."""
        return self._records["angle"].copy()

    @cached_property
    def _indices(self) -> dict[int, int]:
        return dict(zip(self._records["id"].tolist(), range(len(self)), strict=True))

    def __getitem__(self, key: int) -> Result:
        return create_result(self._records, self._indices[key], self._masks.get(key))

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self._records, self._masks)


@dataclass(frozen=True, slots=True, eq=False)
class Map:
    """A grid of `values` (rows, columns) that covers `region`, a box in the frame."""

    values: Array
    region: Box
