"""Tracking the objects of a file of detections."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

from tracker.formats.detections import DetectionFile
from tracker.formats.exports.base import TrackedObject
from tracker.media.source import Source, SourceFrame, prefetch

if TYPE_CHECKING:
    from tracker import DetectionTracker


def track_detections(
    source: Source,
    frames: range,
    detections: DetectionFile,
    tracker: "DetectionTracker",
    on_progress: Callable[[], object],
) -> Generator[tuple[SourceFrame, list[TrackedObject]]]:
    """Yield every readable one of `frames` with its visible objects. Their ids count from 1 as they first appear."""
    ids: dict[int, int] = {}
    last_id = 0
    for frame in prefetch(source.read(frames)):
        try:
            results = tracker.update(frame.image, detections.frames.get(frame.index), frame.time)
        except ValueError as error:
            raise ValueError(f"{source.describe_frame(frame.index)}: {error}") from None
        ids, objects = {key: ids[key] for key in results if key in ids}, []
        for key, class_id in zip(results, results.class_ids.tolist(), strict=True):
            if (result := results[key]).visible:
                if key not in ids:
                    ids[key] = last_id = last_id + 1
                label = detections.get_label(class_id)
                objects.append(TrackedObject(ids[key], label, result.box, result.confidence, visible=True))
        yield frame, sorted(objects, key=lambda item: item.id)
        on_progress()
