"""Gradient, color and intensity features."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from tracker.ops import constants
from tracker.ops.constants import CELL_SIZE
from tracker.ops.reference.common import get_table, multiply_matrices, repeat_rows
from tracker.ops.tables import Batch


def compute_features(
    batch: Batch, task: int, patches: Tensor, projections: Tensor | None, color: bool
) -> tuple[Tensor, Tensor]:
    features = compute_hog(patches)
    if projections is not None:
        projected = multiply_matrices(repeat_rows(projections, len(patches)), features.flatten(2))
        features = projected.unflatten(2, features.shape[2:])
    if not color:
        return features, features.new_empty(0, dtype=torch.uint8)
    lab = compute_lab(patches)
    values = torch.cat([lab, features[:, : constants.TREE_FEATURES - 3]], 1).flatten(2)
    gains, offsets = (get_table(table, lab)[:, None] for table in (constants.TREE_GAINS, constants.TREE_OFFSETS))
    samples = (values * gains + offsets).clamp(0, constants.TREE_LEVELS - 1).byte()
    contrast = torch.layer_norm(lab - lab.mean((2, 3), keepdim=True), lab.shape[1:], eps=constants.COLOR_EPSILON)
    return torch.cat([features, constants.COLOR_GAIN * contrast], 1), samples


def normalize_intensity(batch: Batch, task: int, patches: Tensor) -> Tensor:
    logarithms = (patches + constants.INTENSITY_OFFSET).log()
    return torch.layer_norm(logarithms, patches.shape[1:], eps=constants.INTENSITY_EPSILON)


def compute_hog(patches: Tensor) -> Tensor:
    """(M, channels, 4N, 4N) to (M, 31, N, N)."""
    count, _, size, _ = patches.shape
    grid = size // CELL_SIZE
    dy, dx = torch.gradient(patches, dim=(2, 3))
    magnitudes, strongest = torch.hypot(dx, dy).max(1, keepdim=True)
    angles = torch.atan2(dy, dx).gather(1, strongest) + constants.HOG_ROTATION
    orientations = (angles * (9 / math.pi)).round().nan_to_num().long() % 18
    votes = patches.new_zeros(count, 18, size, size).scatter_(1, orientations, magnitudes)
    # An antialiased reduction is the bilinear vote, including the gain of border cells.
    signed = functional.interpolate(votes, (grid, grid), mode="bilinear", antialias=True)
    unsigned = signed[:, :9] + signed[:, 9:]
    energies = functional.avg_pool2d(unsigned.square().sum(1, keepdim=True), 2, 1, divisor_override=1)
    gains = functional.pad((energies + constants.HOG_EPSILON).rsqrt(), (1, 1, 1, 1), "replicate")
    # Each cell is normalized by the four blocks that contain it.
    gains = torch.cat([gains[..., y : y + grid, x : x + grid] for y in (0, 1) for x in (0, 1)], 1)
    clipped = (torch.cat([signed, unsigned], 1)[:, :, None] * gains[:, None]).clamp(max=constants.HOG_CLIP)
    return torch.cat([clipped.sum(2) / 2, clipped[:, :18].sum(1) * constants.HOG_TEXTURE_GAIN], 1)


def compute_lab(patches: Tensor) -> Tensor:
    """(M, 3, 4N, 4N) to (M, 3, N, N)."""
    linear = functional.avg_pool2d(patches, CELL_SIZE).square()
    xyz = (get_table(constants.BGR_TO_XYZ, patches)[..., None, None] * linear[:, None]).sum(2)
    x, y, z = ((xyz + constants.XYZ_OFFSET) ** (1 / 3)).unbind(1)
    l_gain, a_gain, b_gain = constants.LAB_GAINS
    return torch.stack([l_gain * y - constants.LAB_BLACK, a_gain * (x - y), b_gain * (y - z)], 1)
