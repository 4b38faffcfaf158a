"""Crops, and masks on their grids. All boxes here are cxcywh in the frame's pixels."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from tracker.boxes import compute_margins
from tracker.result import Array, MaskWindow

# A crop is this many mean sides of its object's box, and at least the second times each side, and the third in pixels.
_CROP_CONTEXT, _MIN_CONTEXT, _MIN_CROP_SIDE = 2.0, 1.4, 64.0
# A part of a mask with less than this fraction of the largest part's area does not count toward its bounds.
_MIN_PART_FRACTION = 0.15


def compute_crop(box: Array, frame_size: Array) -> Array:
    """The crop around an object. It stays inside the frame, which leaves more of its pixels for a large object."""
    size = np.maximum(max(_CROP_CONTEXT * np.sqrt(box[2:].prod()), _MIN_CROP_SIDE), _MIN_CONTEXT * box[2:])
    size = np.minimum(size, frame_size)
    return np.concatenate([box[:2].clip(size / 2, frame_size - size / 2), size])


def resample_grid(values: Tensor, source: Array, destination: Array, shape: tuple[int, int], fill: float) -> Tensor:
    """Take `values` (H, W), which cover the box `source`, to a grid of `shape` that covers `destination`."""
    x, y, width, height = compute_margins(source, destination).tolist()
    matrix = values.new_tensor([[[width, 0, 2 * x], [0, height, 2 * y]]])
    points = functional.affine_grid(matrix, [1, 1, *shape], align_corners=False)
    samples = functional.grid_sample(values[None, None], points, padding_mode="border", align_corners=False)[0, 0]
    return samples.masked_fill(points[0].abs().amax(2) > 1, fill)


def render_window(logits: Tensor, crop: Array, frame_size: Array) -> MaskWindow:
    """The frame's pixels where `logits` (G, G), which cover `crop`, are positive."""
    first = np.floor(crop[:2] - crop[2:] / 2).clip(0, frame_size - 1)
    size = np.ceil(crop[:2] + crop[2:] / 2).clip(first + 1, frame_size) - first
    (left, top), (width, height) = first.astype(int).tolist(), size.astype(int).tolist()
    values = resample_grid(logits, crop, np.concatenate([first + size / 2, size]), (height, width), -1.0)
    return MaskWindow(left, top, (values > 0).cpu().numpy(), (int(frame_size[0]), int(frame_size[1])))


def find_bounds(window: MaskWindow) -> Array | None:
    """The box around a mask, without its smallest parts. None if it is empty."""
    labels, count = ndimage.label(window.pixels, np.ones((3, 3)))
    if not count:
        return None
    areas = np.bincount(labels.ravel())[1:]
    parts = [[x.start, y.start, x.stop, y.stop] for y, x in ndimage.find_objects(labels)]
    corners = np.array(parts)[areas >= _MIN_PART_FRACTION * areas.max()]
    first, last = corners[:, :2].min(0), corners[:, 2:].max(0)
    return np.concatenate([(first + last) / 2 + (window.left, window.top), last - first])


def resample_mask(mask: Array, crop: Array, size: int, device: torch.device) -> Tensor:
    """Take a bool mask of the whole frame to (size, size) in 0..1."""
    frame_size = np.array(mask.shape[::-1], float)
    values = torch.from_numpy(mask.astype(np.float32)).to(device)
    return resample_grid(values, np.concatenate([frame_size / 2, frame_size]), crop, (size, size), 0.0)
