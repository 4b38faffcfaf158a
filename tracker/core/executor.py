"""What the method needs of the code that runs a `Model` on a device."""

from typing import Protocol

import numpy as np

from tracker.ops.tables import LOCATE, ROW
from tracker.result import Array


def create_crop_rows(cameras: Array | int, boxes_cxcywh: Array) -> Array:
    """The `ROW` records that sample the boxes (N, 4) as `auxiliary_box`."""
    rows = np.zeros(len(boxes_cxcywh), ROW)
    rows["tasks"], rows["camera"] = LOCATE, cameras
    rows["auxiliary_box"] = rows["footprint"] = boxes_cxcywh
    return rows


class Executor(Protocol):
    """It holds the targets' `Model` and the current frames. Rows are `ROW` records in host memory."""

    def initialize(self, rows: Array, start: int) -> Array:
        """Learn new targets into the model's rows from `start`. Return the measured rows."""

    def get_requests(self, count: int) -> Array:
        """The rows of the first `count` targets, to fill in before `measure`."""

    def measure(self, tasks: int) -> Array:
        """Run Measure on the requests, whose tasks are among `tasks`. Return the rows, to amend before `learn`."""

    def learn(self) -> None:
        """Start Learn on the measured rows. It may finish later, and does not read the caller's frames then."""

    def scan_tiles(self, indices: Array, search_ids: Array, rows: Array) -> tuple[Array, Array]:
        """Run `TileScanner.scan` for the targets `indices`. A target's model is constant while its search id is.

        Returns the measured rows and the patches, both valid until the next call.
        """

    def read_appearance(self, indices: Array) -> tuple[Array, Array]:
        """Start copying `AppearanceState.patches` and `background`.

        They arrive by the end of the next call that returns data, and must be kept until then.
        """

    def crop_boxes(self, rows: Array) -> Array:
        """Return each row's `auxiliary_box` as a patch (3, PATCH_SIZE, PATCH_SIZE)."""
