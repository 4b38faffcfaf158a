"""What a ground-truth or result file holds: a box, polygon, mask or code for each frame."""

from dataclasses import dataclass, field

import numpy as np

from tracker.boxes import compute_mask_bounds
from tracker.result import Array, Box

# VOT's codes for a frame without a region.
UNKNOWN, STARTED, FAILED = 0, 1, 2
_MAX_MASK_AREA = 1 << 26


@dataclass(frozen=True)
class Mask:
    """Run lengths in a window, row by row, alternating from background."""

    left: int
    top: int
    width: int
    height: int
    runs: Array

    def __post_init__(self) -> None:
        area = self.width * self.height
        if area > _MAX_MASK_AREA:
            raise ValueError(f"is a mask of more than {_MAX_MASK_AREA:,} pixels")
        if min(self.width, self.height, self.runs.min(initial=0)) < 0 or self.runs.sum(dtype=float) > area:
            raise ValueError("is a mask whose runs do not fit its size")

    @staticmethod
    def encode(pixels: Array) -> "Mask":
        """From a frame's booleans, in the smallest window."""
        left, top, width, height = map(int, compute_mask_bounds(pixels))
        return Mask(left, top, width, height, compute_runs(pixels[top : top + height, left : left + width].ravel()))

    def paint(self, image: Array, value: object) -> None:
        """Set the mask's pixels in `image`, which contains its window."""
        image[self.top : self.top + self.height, self.left : self.left + self.width][self.decode()] = value

    def __str__(self) -> str:
        return "m" + ",".join(map(str, [self.left, self.top, self.width, self.height, *self.runs.tolist()]))

    def decode(self) -> Array:
        """Return (height, width) booleans."""
        values = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs)
        return np.pad(values, (0, self.width * self.height - len(values))).reshape(self.height, self.width)


def encode_mask(pixels: Array | None) -> Mask | None:
    """None for no mask, and for an empty one."""
    return Mask.encode(pixels) if pixels is not None and pixels.any() else None


def compute_runs(values: Array) -> Array:
    """The lengths of the alternating runs of booleans (N,), beginning with false."""
    return np.diff(np.flatnonzero(np.diff(values, prepend=False)), prepend=0, append=len(values)).astype(np.int32)


# A polygon is its corners (K, 2).
Shape = Mask | Array
Row = int | Box | Shape


@dataclass(frozen=True)
class Regions:
    """Pixels are counted as in the file.

    `boxes` (N, 4) are upright bounds, and NaN where `codes` (N,) applies. `shapes` has the frames that are not boxes.
    `confidences` and `visible` (N,) are columns that a file with a header may have. `is_zero_based` is set if the
    file's format says that the first pixel is 0.
    """

    boxes: Array
    codes: Array
    shapes: dict[int, Shape] = field(default_factory=dict)
    confidences: Array | None = None
    visible: Array | None = None
    is_zero_based: bool = False

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def is_coded(self) -> Array:
        return np.isnan(self.boxes[:, 0])

    @staticmethod
    def from_rows(rows: list[Row]) -> "Regions":
        regions = Regions(np.full((len(rows), 4), np.nan), np.zeros(len(rows), np.int8))
        for index, row in enumerate(rows):
            if isinstance(row, int):
                regions.codes[index] = row
            elif isinstance(row, tuple):
                regions.boxes[index] = row
            else:
                regions.boxes[index], regions.shapes[index] = _compute_bounds(row), row
        return regions

    def slice_rows(self, start: int, stop: int) -> "Regions":
        shapes = {index - start: shape for index, shape in self.shapes.items() if start <= index < stop}
        confidences, visible = (None if c is None else c[start:stop] for c in (self.confidences, self.visible))
        return Regions(self.boxes[start:stop], self.codes[start:stop], shapes, confidences, visible, self.is_zero_based)


def _compute_bounds(shape: Shape) -> Array:
    if not isinstance(shape, Mask):
        return np.concatenate([shape.min(0), np.ptp(shape, axis=0)])
    x, y, width, height = compute_mask_bounds(shape.decode())
    return np.array([shape.left + x, shape.top + y, width, height]) if width else np.zeros(4)
