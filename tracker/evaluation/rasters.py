"""VOT's overlap, which counts whole pixels inside the frame."""

from typing import NamedTuple

import numpy as np

from tracker.formats.regions import Mask, Regions
from tracker.result import Array, Box

# A frame's width and height.
Size = tuple[int, int]


class Raster(NamedTuple):
    """A window of pixels, without its right and bottom edges. It is full unless it has a `mask`."""

    left: int
    top: int
    right: int
    bottom: int
    mask: Array | None = None

    def crop(self, left: int, top: int, right: int, bottom: int) -> "Raster":
        left, top = max(left, self.left), max(top, self.top)
        right, bottom = max(min(right, self.right), left), max(min(bottom, self.bottom), top)
        if self.mask is None:
            return Raster(left, top, right, bottom)
        window = self.mask[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return Raster(left, top, right, bottom, window)

    def count_pixels(self) -> int:
        if self.mask is None:
            return (self.right - self.left) * (self.bottom - self.top)
        return int(np.count_nonzero(self.mask))

    def intersect(self, other: "Raster") -> "Raster":
        first, second = self.crop(*other[:4]), other.crop(*self[:4])
        if first.mask is None or second.mask is None:
            return second if first.mask is None else first
        return first._replace(mask=first.mask & second.mask)


def rasterize_box(box: Box | Array, size: Size) -> Raster | None:
    """Return None if the box is empty. As in the toolkit, each number is rounded separately, from single precision."""
    if not (box[2] > 0 and box[3] > 0):
        return None
    x, y, w, h = map(round, np.clip(box, -1e9, 1e9).astype(np.float32).tolist())
    return Raster(x, y, x + w, y + h).crop(0, 0, *size)


def rasterize_region(regions: Regions, index: int, size: Size) -> Raster | None:
    """Return one frame's region, or None if it is empty or a code."""
    shape = regions.shapes.get(index)
    if shape is None or not regions.boxes[index, 2:].all():
        return rasterize_box(regions.boxes[index], size)
    if isinstance(shape, Mask):
        raster = Raster(shape.left, shape.top, shape.left + shape.width, shape.top + shape.height, shape.decode())
        return raster.crop(0, 0, *size)
    return _fill_polygon(shape.astype(np.float32).round().astype(float), size)


def compute_pixel_iou(a: Raster | None, b: Raster | None, ignored: Raster | None = None) -> float:
    """Intersection over union, outside `ignored`. Two empty regions agree fully."""
    if a is None or b is None:
        return float(a is b)
    first, second, common = (
        raster.count_pixels() - (raster.intersect(ignored).count_pixels() if ignored else 0)
        for raster in (a, b, a.intersect(b))
    )
    return common / (first + second - common) if common else 0.0


def _fill_polygon(corners: Array, size: Size) -> Raster:
    """A polygon with its outline. Each row runs between crossings of the edges, rounded down."""
    (left, top), (right, bottom) = map(int, corners.min(0)), map(int, corners.max(0) + 1)
    window = Raster(left, top, right, bottom).crop(0, 0, *size)
    rows, columns = np.arange(window.top, window.bottom)[:, None], np.arange(window.left, window.right)
    (x0, y0), (x1, y1) = corners.T, np.roll(corners, 1, 0).T
    crossings = np.floor(x0 + (rows - y0) / np.where(y1 == y0, 1, y1 - y0) * (x1 - x0))
    low, high = np.minimum(y0, y1), np.maximum(y0, y1)
    mask = np.zeros((len(rows), len(columns)), bool)
    # Counting each edge without its lower end, and then without its upper one, keeps crossings in pairs.
    for crossed in ((low <= rows) & (rows < high), (low < rows) & (rows <= high)):
        ends = np.sort(np.where(crossed, crossings, np.inf), 1)
        for pair in range(0, crossed.sum(1).max(initial=0), 2):
            mask |= (ends[:, pair, None] <= columns) & (columns <= ends[:, pair + 1, None])
    return window._replace(mask=mask)


def expand_raster(raster: Raster | None, size: Size) -> Array:
    """Return booleans (H, W) for a raster that is inside the frame."""
    pixels = np.zeros(size[::-1], bool)
    if raster:
        pixels[raster.top : raster.bottom, raster.left : raster.right] = True if raster.mask is None else raster.mask
    return pixels
