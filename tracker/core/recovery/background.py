"""Recognizing a distractor by its having been in the frame while the target was elsewhere."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracker.ops.constants import BACKGROUND_GRID, BACKGROUND_TILE_SIZE
from tracker.ops.frames import Frame, crop_and_resize
from tracker.result import Array

# Boxes are compared at this many points along each axis, over a square of this many boxes.
_POINT_COUNT, _SPAN = 8, 6
# A box must cover this many background pixels along each axis for a match to mean anything.
_MIN_PIXELS = 2.5
# The largest mean squared error of a match, as a fraction of the patch's variance.
_MAX_ERROR = 0.25
# Each position that is compared, in box sizes from the middle.
_STEPS = np.arange(_POINT_COUNT * (_SPAN - 1) + 1) / _POINT_COUNT - (_SPAN - 1) / 2
_OFFSETS = np.stack(np.meshgrid(_STEPS, _STEPS), 2).reshape(-1, 2)
_DISTANCES = np.hypot(*_OFFSETS.T)


def _downsample(image: Array, factor: int) -> Array:
    size = image.shape[1] // factor
    return image.reshape(3, size, factor, size, factor).mean((2, 4))


class BackgroundModel:
    """A coarse image of one target's frame, from `tiles` that were stored while the target was in `target_boxes`."""

    def __init__(self, tiles: Array, target_boxes: Array, frame_size: Array) -> None:
        size = BACKGROUND_GRID * BACKGROUND_TILE_SIZE
        grid = tiles.reshape(BACKGROUND_GRID, BACKGROUND_GRID, *tiles.shape[1:])
        self._image = Frame(grid.transpose(0, 3, 1, 4, 2).reshape(size, size, 3))
        self._target_boxes, self._scale = target_boxes, size / frame_size

    def contains(self, patch: Array, box: Array, last_center: Array) -> bool:
        """Whether something like `patch` (3, 32, 32) lay nearer to its cxcywh `box` than to `last_center`."""
        center, size = box[:2], box[2:]
        if (size * self._scale).min() < _MIN_PIXELS:
            return False
        # The target is in the image too, wherever it was when each tile was stored.
        near = np.flatnonzero(np.hypot(*(center - last_center) / size) / 2 > _DISTANCES)
        gaps = np.abs((center + _OFFSETS[near] * size)[:, None] - self._target_boxes[:, :2])
        positions = near[(gaps > 0.35 * (size + self._target_boxes[:, 2:])).any(2).all(1)]
        if not len(positions):
            return False
        region = np.concatenate([center * self._scale, size * self._scale * _SPAN])
        surroundings = _downsample(crop_and_resize(self._image, region[None], 2 * _POINT_COUNT * _SPAN)[0], 2)
        windows = sliding_window_view(surroundings, (3, _POINT_COUNT, _POINT_COUNT))[0]
        template = _downsample(patch, patch.shape[1] // _POINT_COUNT)
        errors = np.square(windows[np.divmod(positions, len(_STEPS))] - template).mean((1, 2, 3))
        return bool(errors.min() < _MAX_ERROR * template.var((1, 2), ddof=1).mean())
