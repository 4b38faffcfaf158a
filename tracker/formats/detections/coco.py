"""COCO: a data set with `images` and `annotations`, or a list of results."""

import json
from pathlib import Path

import numpy as np

from tracker.formats.detections.base import DetectionFile, FrameNames, create_detection_file


def read_coco(path: Path, frames: FrameNames) -> DetectionFile:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    content = {"annotations": content} if isinstance(content, list) else content
    try:
        annotations = [item for item in content["annotations"] if not item.get("iscrowd")]
        names = {image["id"]: str(image["file_name"]) for image in content.get("images", [])}
        labels = {int(category["id"]): str(category["name"]) for category in content.get("categories", [])}
        image_ids = [item["image_id"] for item in annotations]
        values = [[*item["bbox"], item.get("score", 1), item.get("category_id", 0)] for item in annotations]
        rows = np.array(values, float).reshape(len(values), 6)
        # Without images, ids count from 1 unless one is 0.
        first_id = int(0 not in image_ids)
        indices = {} if names else {key: int(key) - first_id for key in image_ids}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"lacks the key {error}" if isinstance(error, KeyError) else "is not in COCO's format"
        raise ValueError(f"{path} {cause}; expected annotations with an image_id and a bbox of 4 numbers") from None
    if names:
        indices = dict(zip(names, frames.find_frames(list(names.values()), path), strict=True))
    if unknown := [key for key in image_ids if key not in indices]:
        raise ValueError(f"{path} has an annotation for image {unknown[0]!r}, which is not among its images")
    rows = np.column_stack([[indices[key] for key in image_ids], rows])
    return create_detection_file(path, rows, frames.frame_count, labels, list(indices.values()) if names else None)
