"""The correlation filters that follow the tracks between detections."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from tracker.association.appearance import DESCRIPTOR_SIZE, describe_patches
from tracker.core.executor import create_crop_rows
from tracker.core.motion import move_targets
from tracker.ops.frames import Frame
from tracker.result import Array
from tracker.trackers import MultiTracker, Size


class FilterBank(MultiTracker):
    """A `MultiTracker` with the further operations that association needs. Their boxes are cxcywh."""

    def check_frame(self, frame: Any, size: Size | None) -> Frame:
        """Return a `Frame`, which all methods take without another check. Without a `size`, it is a camera's first."""
        return self._check_frame(frame, size, may_synchronize=size is None)

    def move_targets(self, ids: Array, boxes: Array) -> None:
        """Search around `boxes` in the next frame, and learn nothing."""
        move_targets(self._engine.targets, self._get_indices(ids), boxes)

    def describe_boxes(self, frame: Frame, boxes: Array, camera: Hashable) -> Array:
        if not len(boxes):
            return np.zeros((0, DESCRIPTOR_SIZE), np.float32)
        index = [*self._frame_sizes, camera].index(camera)
        rows, frames = create_crop_rows(index, boxes), [*[None] * index, frame]
        return describe_patches(self._engine.run(partial(self._engine.runner.crop_boxes, rows), frames))

    def sample_responses(self, ids: Array, points: Array) -> Array:
        """Each target's latest response at one of `points` (N, 2), from 0 to 1 at its peak."""
        return self._engine.sample_responses(self._get_indices(ids), points)

    def _check_frame(self, frame: Any, size: Size | None, *, may_synchronize: bool = False) -> Frame:
        return frame if isinstance(frame, Frame) else super()._check_frame(frame, size, may_synchronize=may_synchronize)

    def _get_indices(self, ids: Array) -> Array:
        return np.fromiter(map(self._engine.indices.__getitem__, ids.tolist()), np.int64, len(ids))
