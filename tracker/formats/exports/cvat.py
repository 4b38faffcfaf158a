"""CVAT for video 1.1."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracker.formats.atomic import write_atomically
from tracker.formats.exports.base import DEFAULT_LABEL, Exporter, Recording, TrackedFrame
from tracker.result import Box


class CvatExporter(Exporter):
    """CVAT extends a track's last box to the end of the video, unless a box marked `outside` follows it."""

    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(recording)
        self._path, self._last_index = path, -1
        self._tracks: dict[int, Element] = {}
        self._open_boxes: dict[int, Box] = {}

    def write_frame(self, frame: TrackedFrame) -> None:
        pairs, self._last_index = self.clip_visible_boxes(frame), frame.index
        self._end_tracks(self._open_boxes.keys() - {item.id for item, _ in pairs}, frame.index)
        for item, box in pairs:
            if item.id not in self._tracks:
                self.get_class_index(item.label)
                self._tracks[item.id] = Element(
                    "track", id=str(item.id), label=item.label or DEFAULT_LABEL, source="auto"
                )
            self._open_boxes[item.id] = box
            self._add_box(item.id, frame.index, box, is_outside=False)

    def close(self) -> None:
        if self._last_index + 1 < self.recording.frame_count:
            self._end_tracks(set(self._open_boxes), self._last_index + 1)
        root, (width, height), count = Element("annotations"), self.recording.frame_size, self.recording.frame_count
        _add_fields(root, version="1.1")
        task = SubElement(SubElement(root, "meta"), "task")
        name = "".join(filter(str.isprintable, self.recording.name))
        _add_fields(task, name=name, size=count, mode="interpolation", start_frame=0, stop_frame=count - 1)
        labels = SubElement(task, "labels")
        for label in self.class_indices:
            _add_fields(SubElement(labels, "label"), name=label, attributes="")
        _add_fields(SubElement(task, "original_size"), width=width, height=height)
        root.extend(self._tracks.values())
        indent(root)
        write_atomically(self._path, tostring(root, "utf-8", xml_declaration=True))

    def _end_tracks(self, ids: set[int], index: int) -> None:
        for track_id in ids:
            self._add_box(track_id, index, self._open_boxes.pop(track_id), is_outside=True)

    def _add_box(self, track_id: int, index: int, box: Box, *, is_outside: bool) -> None:
        x, y, width, height = box
        corners = {"xtl": x, "ytl": y, "xbr": x + width, "ybr": y + height}
        flags = {"frame": index, "outside": int(is_outside), "occluded": 0, "keyframe": 1, "z_order": 0}
        attributes = {name: str(value) for name, value in flags.items()} | {n: f"{v:.2f}" for n, v in corners.items()}
        SubElement(self._tracks[track_id], "box", attributes)


def _add_fields(parent: Element, **fields: object) -> None:
    for name, value in fields.items():
        SubElement(parent, name).text = str(value)
