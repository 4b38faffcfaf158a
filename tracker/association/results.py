"""What `DetectionTracker` returns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tracker.result import RESULT, Array, Results

TRACK_RESULT = np.dtype(
    [
        *((name, RESULT[name]) for name in RESULT.names or ()),
        ("class_id", "i8"),
        ("score", "f8"),
        ("detection_index", "i8"),
    ]
)


class TrackResults(Results):
    """All live tracks in one frame, oldest first. `cameras` has the camera of each."""

    def __init__(self, records: Array, cameras: list[Hashable]) -> None:
        super().__init__(records[list(RESULT.names or ())])
        self._all_records, self.cameras = records, cameras

    @property
    def class_ids(self) -> Array:
        """int64 (N,)."""
        return self._all_records["class_id"].copy()

    @property
    def scores(self) -> Array:
        """float64 (N,): the score of each track's latest detection."""
        return self._all_records["score"].copy()

    @property
    def detection_indices(self) -> Array:
        """int64 (N,): each track's row in the detections of this update, or -1."""
        return self._all_records["detection_index"].copy()

    def to_supervision(self, camera: Hashable = None) -> Any:
        """The visible tracks of one camera, as `supervision.Detections` with `tracker_id`."""
        from supervision import Detections

        if camera is None and any(other is not None for other in self.cameras):
            raise ValueError(f"camera is None; expected one of {list(dict.fromkeys(self.cameras))}")
        is_used = self.visible & np.array([other == camera for other in self.cameras], bool)
        boxes = self.boxes[is_used]
        return Detections(
            xyxy=np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
            confidence=self.confidences[is_used],
            class_id=self.class_ids[is_used],
            tracker_id=self.ids[is_used],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return TrackResults, (self._all_records, self.cameras)
