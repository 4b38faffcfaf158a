"""Helpers of the reference operations."""

import numpy as np
import torch
from torch import Tensor

from tracker.ops.signals import get_constant


def get_table(values: tuple[object, ...], like: Tensor) -> Tensor:
    """Nested tuples as a constant tensor on the device of `like`."""
    return get_constant(like.device, np.array, values)


def multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    return (left.double() @ right.double()).float()


def repeat_rows(tensor: Tensor, item_count: int) -> Tensor:
    """Repeat each row of `tensor` (B, ...) for its items: (M, ...)."""
    return tensor[:, None].expand(-1, item_count // len(tensor), *tensor.shape[1:]).flatten(0, 1)


def blend(old: Tensor, new: Tensor, rates: Tensor) -> Tensor:
    """Interpolate real or complex rows (B, ...) at `rates` (B,)."""
    return torch.addcmul(old, new - old, rates.view(-1, *[1] * (old.dim() - 1)))
