"""The COCO and YOLO formats of detection data sets."""

import json
from pathlib import Path

import numpy as np

from tracker.formats.atomic import write_atomically
from tracker.formats.exports.base import Exporter, Recording, TrackedFrame
from tracker.formats.regions import compute_runs


class CocoExporter(Exporter):
    """An image's id is its frame's index plus 1. An annotation also has `track_id`, `score` and any mask."""

    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(recording)
        self._path = path
        self._images: list[dict[str, object]] = []
        self._annotations: list[dict[str, object]] = []

    def write_frame(self, frame: TrackedFrame) -> None:
        width, height = self.recording.frame_size
        self._images.append({"id": frame.index + 1, "file_name": frame.image_name, "width": width, "height": height})
        for item, box in self.clip_visible_boxes(frame):
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": frame.index + 1,
                    "category_id": self.get_class_index(item.label) + 1,
                    "bbox": [round(value, 2) for value in box],
                    "area": round(box[2] * box[3], 2),
                    "iscrowd": 0,
                    "track_id": item.id,
                    "score": round(item.confidence, 3),
                }
            )
            if item.mask:
                item.mask.paint(pixels := np.zeros((height, width), bool), True)
                # COCO's runs go down the columns.
                segmentation = {"size": [height, width], "counts": compute_runs(pixels.ravel("F")).tolist()}
                self._annotations[-1] |= {"segmentation": segmentation, "area": int(pixels.sum())}

    def close(self) -> None:
        categories = [{"id": i + 1, "name": name, "supercategory": ""} for name, i in self.class_indices.items()]
        content = {"images": self._images, "annotations": self._annotations, "categories": categories}
        write_atomically(
            self._path, json.dumps({"info": {"description": self.recording.name}, "licenses": []} | content)
        )


class YoloExporter(Exporter):
    """A directory with `images/`, `labels/` and `data.yaml`."""

    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(recording)
        self._path = path

    def write_frame(self, frame: TrackedFrame) -> None:
        (frame_width, frame_height), stem, lines = self.recording.frame_size, f"frame_{frame.index:06}", []
        for item, (x, y, width, height) in self.clip_visible_boxes(frame):
            values = (
                (x + width / 2) / frame_width,
                (y + height / 2) / frame_height,
                width / frame_width,
                height / frame_height,
            )
            lines.append(
                " ".join([str(self.get_class_index(item.label)), *(f"{value:.6f}" for value in values)]) + "\n"
            )
        frame.save_image(self._path / f"images/{stem}.jpg")
        write_atomically(self._path / f"labels/{stem}.txt", "".join(lines))

    def close(self) -> None:
        # A JSON list is also YAML.
        names = json.dumps(list(self.class_indices), ensure_ascii=False)
        text = f"train: images\nval: images\nnc: {len(self.class_indices)}\nnames: {names}\n"
        write_atomically(self._path / "data.yaml", text)


class ImageExporter(Exporter):
    """The frames alone, under the names that a COCO file gives them."""

    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(recording)
        self._path = path

    def write_frame(self, frame: TrackedFrame) -> None:
        frame.save_image(self._path / frame.image_name)

    def close(self) -> None:
        pass
