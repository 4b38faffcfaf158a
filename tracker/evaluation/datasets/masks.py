"""True masks that are stored as PNG files."""

from pathlib import Path

import numpy as np
from PIL import Image

from tracker.formats.regions import Mask, Regions, Row
from tracker.media.images import list_image_names
from tracker.result import Array

# In a palette image, this index marks pixels that belong to no object.
_VOID_INDEX = 255


def read_labels(path: Path) -> Array:
    """Return object ids (H, W). An image without a palette holds one object, wherever it is not black."""
    with Image.open(path) as image:
        if image.mode != "P":
            return np.asarray(image.convert("RGB")).any(2).astype(np.uint8)
        labels = np.asarray(image)
    return labels * (labels != _VOID_INDEX)


def list_object_ids(directory: Path) -> list[int]:
    """The objects of the first image in `directory`."""
    names = list_image_names(directory)
    return [key for key in np.unique(read_labels(directory / names[0])).tolist() if key] if names else []


def read_masks(directory: Path, object_id: int | None = None) -> Regions:
    """One object's mask in each image of `directory`. Without an `object_id`, all objects count as one."""
    labels = (read_labels(directory / name) for name in list_image_names(directory))
    rows: list[Row] = [Mask.encode(image == object_id if object_id else image > 0) for image in labels]
    return Regions.from_rows(rows)
