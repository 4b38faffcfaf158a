"""Box arithmetic. A box is x, y, w, h unless its name ends in `cxcywh`: center x, center y, w, h."""

import numpy as np

from tracker.result import Array, Box


def convert_to_cxcywh(boxes: Array) -> Array:
    """Convert (..., 4) boxes."""
    return np.concatenate([boxes[..., :2] + boxes[..., 2:] / 2, boxes[..., 2:]], -1)


def convert_to_xywh(boxes_cxcywh: Array) -> Array:
    """Convert (..., 4) boxes."""
    return np.concatenate([boxes_cxcywh[..., :2] - boxes_cxcywh[..., 2:] / 2, boxes_cxcywh[..., 2:]], -1)


def compute_pair_iou(first: Box | Array, second: Box | Array) -> Array:
    """Intersection over union of two boxes whose four components are scalars or arrays. Numba can compile it."""
    width = np.minimum(first[0] + first[2], second[0] + second[2]) - np.maximum(first[0], second[0])
    height = np.minimum(first[1] + first[3], second[1] + second[3]) - np.maximum(first[1], second[1])
    intersection = np.maximum(width, 0.0) * np.maximum(height, 0.0)
    return intersection / np.maximum(first[2] * first[3] + second[2] * second[3] - intersection, 1e-300)


def compute_iou(first: Array, second: Array) -> Array:
    """Intersection over union (N,) of boxes (N, 4). It is 0 where either has no area or is NaN."""
    # Rounding can carry identical boxes past 1, the last threshold of a success curve.
    return np.nan_to_num(compute_pair_iou(first.T.astype(float), second.T.astype(float))).clip(0, 1)


def compute_center_iou(first_cxcywh: Array, second_cxcywh: Array) -> Array:
    """As `compute_iou`, for one box (4,) or several (N, 4)."""
    return compute_iou(convert_to_xywh(first_cxcywh), convert_to_xywh(second_cxcywh))


def compute_margins(inner_cxcywh: Array, outer_cxcywh: Array) -> Array:
    """The boxes `outer_cxcywh` (..., 4) in units of `inner_cxcywh`, about its center."""
    offsets = outer_cxcywh[..., :2] - inner_cxcywh[..., :2]
    return np.concatenate([offsets, outer_cxcywh[..., 2:]], -1) / np.tile(inner_cxcywh[..., 2:], 2)


def apply_margins(inner_cxcywh: Array, margins: Array) -> Array:
    """The outer boxes of `compute_margins`."""
    sizes = inner_cxcywh[..., 2:]
    return np.concatenate([inner_cxcywh[..., :2] + margins[..., :2] * sizes, margins[..., 2:] * sizes], -1)


def remove_margins(outer_cxcywh: Array, margins: Array) -> Array:
    """The inner boxes of `compute_margins`."""
    sizes = outer_cxcywh[..., 2:] / margins[..., 2:]
    return np.concatenate([outer_cxcywh[..., :2] - margins[..., :2] * sizes, sizes], -1)


def compute_mask_bounds(mask: Array) -> Box:
    """The box around the true pixels of `mask` (H, W), or zeros if there are none."""
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return (
        (float(xs[0]), float(ys[0]), float(xs[-1] - xs[0] + 1), float(ys[-1] - ys[0] + 1)) if xs.size else (0, 0, 0, 0)
    )
