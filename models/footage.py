"""The real images that training scenes are made of: objects cut from photographs, and windows of annotated clips."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.result import Array

SPRITE_SIZE = 96
_MIN_OBJECT_PIXELS, _MIN_OBJECT_FILL = 500, 0.2
# A window spans this many boxes, and is downscaled until the box has at most this many pixels along its mean side.
_WINDOW_CONTEXT, _WINDOW_TARGET_SIZE = 7, 48
_MAX_WINDOWS = 200


@dataclass(frozen=True)
class Sprite:
    """An object, centered on a square that holds it at any rotation.

    Attributes:
        colors: (SPRITE_SIZE, SPRITE_SIZE, 3), continued beyond the `alpha` mask.
        background: Its photograph with all objects inpainted, if it is small enough there to have surroundings.
        box: cxcywh in that photograph.
        collection: The name of its photograph's directory.
    """

    colors: Array
    alpha: Array
    background: Array | None
    box: Array
    collection: str


@dataclass(frozen=True)
class Window:
    """The surroundings of a target in the frame `index`, with its cxcywh `box` in `image`."""

    index: int
    image: Array
    box: Array


def load_stills(root: Path) -> tuple[list[Array], list[Sprite]]:
    """Read each `NAME.jpg` under `root` with `NAME.png`, in which every object has its own nonzero value."""
    photographs, sprites = [], []
    for path in sorted(root.rglob("*.png")):
        image, labels = cv2.imread(str(path.with_suffix(".jpg"))), cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        photographs.append(image)
        background = None
        for label in np.unique(labels[labels > 0]):
            count, components, statistics, _ = cv2.connectedComponentsWithStats((labels == label).astype(np.uint8))
            for component in range(1, count):
                x, y, width, height, area = statistics[component]
                if area < max(_MIN_OBJECT_PIXELS, _MIN_OBJECT_FILL * width * height) or min(width, height) < 14:
                    continue
                has_surroundings = width * height < 0.16 * labels.size
                if has_surroundings and background is None:
                    background = _remove_objects(image, labels > 0)
                box = np.array([x + width / 2, y + height / 2, width, height])
                layers = _cut_object(image, components == component, box)
                sprites.append(Sprite(*layers, background if has_surroundings else None, box, path.parent.name))
    if not sprites:
        raise ValueError(f"{root} has no NAME.jpg with a mask NAME.png")
    return photographs, sprites


def _remove_objects(image: Array, mask: Array) -> Array:
    holes = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5), np.uint8))
    small = cv2.inpaint(image[::2, ::2].copy(), holes[::2, ::2].copy(), 2, cv2.INPAINT_TELEA)
    return np.where(holes[..., None] > 0, cv2.resize(small, image.shape[1::-1]), image)


def _cut_object(image: Array, mask: Array, box: Array) -> tuple[Array, Array]:
    side = round(np.hypot(*box[2:]) * 1.1)
    matrix = np.array([[1, 0, round(side / 2 - box[0])], [0, 1, round(side / 2 - box[1])]], float)
    layers = cv2.warpAffine(np.dstack([image, mask]) * np.float32(mask)[..., None], matrix, (side, side))
    layers = cv2.resize(layers, (SPRITE_SIZE, SPRITE_SIZE), interpolation=cv2.INTER_AREA)
    alpha = layers[..., 3].copy()
    layers += 0.02 * cv2.GaussianBlur(layers, (0, 0), 3) + 1e-5 * layers.mean((0, 1))
    return (layers[..., :3] / layers[..., 3:]).clip(0, 255).astype(np.uint8), (alpha * 255).astype(np.uint8)


def load_windows(sequence: Sequence) -> list[Window]:
    """Return evenly spaced frames that show the target."""
    indices = np.flatnonzero(sequence.visible)
    indices, windows = indices[:: -(-len(indices) // _MAX_WINDOWS)].tolist(), []
    for index, frame in zip(indices, sequence.frames.read(indices), strict=True):
        corner, size = np.split(sequence.truth.boxes[index] - sequence.origin_offset, 2)
        center, mean_side = corner + size / 2, np.sqrt(size.prod())
        radius = np.maximum(size, mean_side) * _WINDOW_CONTEXT / 2
        low, high = (center - radius).clip(0).astype(int), (center + radius).astype(int)
        crop = frame[low[1] : high[1], low[0] : high[0]]
        crop_size = np.array(crop.shape[1::-1])
        new_size = (crop_size * min(_WINDOW_TARGET_SIZE / mean_side, 1)).round().astype(int)
        box = np.concatenate([center - low, size]) * np.tile(new_size / crop_size, 2)
        windows.append(Window(index, cv2.resize(crop, new_size), box))
    return windows
