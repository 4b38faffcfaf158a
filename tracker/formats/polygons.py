"""Distinguishing polygons from other rows of numbers, in a file without a header."""

import numpy as np

from tracker.result import Array

# Opposite sides of a rotated box may differ by this fraction of its shortest side.
_SIDE_TOLERANCE = 0.25
_HEADER_HINT = "keep only x,y,w,h, or add a header that names the columns (x1,y1,x2,y2,x3,y3,... for a polygon)"


def check_polygons(polygons: list[Array]) -> None:
    """Raise `ValueError` if `polygons`, each (K, 2), may be a table of boxes with extra columns or decimal commas."""
    if len({len(polygon) for polygon in polygons}) != 1:
        return
    corners = np.array(polygons)
    # Rows of zeros stand for an absent target.
    corners = corners[corners.any((1, 2))]
    if len(corners) and (cause := _find_ambiguity(corners)):
        raise ValueError(f"has rows of {corners[0].size} numbers, {cause}; {_HEADER_HINT}")


def _find_ambiguity(corners: Array) -> str | None:
    """`corners` is (N, K, 2)."""
    values, corner_count = corners.reshape(len(corners), -1), corners.shape[1]
    if corner_count == 4 and _is_rotated_box(corners).mean() >= 0.5:
        return None
    if len(values) > 2 and any(_is_counter(column) for column in values.T[:2]):
        return "which seem to begin with a frame number"
    if corner_count == 3:
        return "which may be a box and two more columns"
    if corner_count == 4 and (values % 1 == 0).all() and (values[:, 1::2] >= 0).all():
        return "which are not rotated boxes, and may be four numbers with decimal commas"
    if (np.abs(values[:, 4:]) <= 1).all(0).any() or _is_simple(corners).mean() < 0.9:
        return "which may be a box with extra columns, such as a score, rather than a polygon"
    return None


def _is_rotated_box(corners: Array) -> Array:
    sides = np.roll(corners, -1, 1) - corners
    lengths = np.linalg.norm(sides, axis=2)
    is_parallelogram = np.linalg.norm(sides[:, 0] + sides[:, 2], axis=1) < _SIDE_TOLERANCE * lengths.min(1)
    return is_parallelogram & (np.abs((sides[:, 0] * sides[:, 1]).sum(1)) < 0.5 * lengths[:, :2].prod(1))


def _is_counter(column: Array) -> bool:
    return bool(column[0] % 1 == 0 and (np.diff(column) == 1).mean() > 0.9)


def _is_simple(corners: Array) -> Array:
    """Whether each outline turns through exactly one revolution, as one that does not cross itself does."""
    sides = (np.roll(corners, -1, 1) - corners) @ np.array([1, 1j])
    turns = np.angle(np.roll(sides, -1, 1) * sides.conj())
    return np.abs(turns.sum(1) / (2 * np.pi)).round() == 1
