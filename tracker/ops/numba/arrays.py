"""Tensors as the NumPy arrays that Numba takes."""

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from tracker.result import Array


def get_array(tensor: Tensor) -> Array:
    """A view of `tensor`. It is cached on the tensor, because converting costs as much as a small kernel."""
    attributes = tensor.__dict__
    if "host_array" not in attributes:
        attributes["host_array"] = tensor.numpy()
    return attributes["host_array"]


def get_scratch(owner: Tensor) -> Tensor:
    """A tensor like `owner`, which every call with that tensor returns again."""
    attributes = owner.__dict__
    if "scratch" not in attributes:
        attributes["scratch"] = allocate(owner.shape, get_array(owner).dtype)[0]
    return attributes["scratch"]


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> tuple[Tensor, Array]:
    """An uninitialized tensor and its view."""
    tensor = torch.from_numpy(array := np.empty(shape, dtype))
    tensor.__dict__["host_array"] = array
    return tensor, array
