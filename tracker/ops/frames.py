"""A frame, and its description as a `FRAME` record."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import float32
from torch import Tensor

from tracker.ops.jit import jit
from tracker.ops.numba.sampling import allocate_scratch, sample_box
from tracker.ops.tables import FRAME, PixelType
from tracker.result import Array

type ValueRange = tuple[float, float]

PIXEL_TYPES: dict[object, PixelType] = {getattr(torch, member.name.lower()): member for member in PixelType} | {
    np.dtype(member.name.lower()): member for member in PixelType if member != PixelType.BFLOAT16
}
# The value of white where no range is given. Black is 0.
_WHITE_VALUES = {PixelType.UINT8: 255.0, PixelType.UINT16: 65535.0}


@dataclass(slots=True)
class Frame:
    """An image that is read in place.

    Attributes:
        pixels: (H, W, 1, 3 or 4) with any strides. Host frames may be NumPy arrays, because a tensor can have neither
            negative strides nor read-only memory.
        value_range: The values of black and white, if they are not those of the type.
    """

    pixels: Tensor | Array
    is_rgb: bool = False
    value_range: ValueRange | None = None

    @property
    def is_on_host(self) -> bool:
        return isinstance(self.pixels, np.ndarray) or self.pixels.is_cpu

    def describe(self) -> tuple[float, ...]:
        """The values of a `FRAME` record, which is valid while `pixels` is alive."""
        pixels, pixel_type = self.pixels, PIXEL_TYPES[self.pixels.dtype]
        if isinstance(pixels, np.ndarray):
            address, (row_stride, pixel_stride, channel_stride) = pixels.ctypes.data, pixels.strides
        else:
            address, item_size = pixels.data_ptr(), pixels.itemsize
            row_stride, pixel_stride, channel_stride = [stride * item_size for stride in pixels.stride()]
        height, width, channel_count = pixels.shape
        if channel_count == 1:
            channel_stride = 0
        elif self.is_rgb:
            address, channel_stride = address + 2 * channel_stride, -channel_stride
        low, high = self.value_range or (0.0, _WHITE_VALUES.get(pixel_type, 1.0))
        return (
            address,
            row_stride,
            pixel_stride,
            channel_stride,
            0,
            0,
            width - 1,
            height - 1,
            pixel_type,
            low,
            1 / (high - low),
        )


def crop_and_resize(frame: Frame, boxes_cxcywh: Array, size: int) -> Array:
    """Resample boxes (N, 4) of a host frame to BGR patches (N, 3, size, size) in [0, 1]."""
    patches = np.empty((len(boxes_cxcywh), 3, size, size), np.float32)
    _crop_and_resize(np.array([frame.describe()], FRAME), np.ascontiguousarray(boxes_cxcywh, np.float32), patches)
    return patches


@jit
def _crop_and_resize(frames: Array, boxes: Array, patches: Array) -> None:
    scratch = allocate_scratch(patches.shape[2])
    for index in range(len(boxes)):
        sample_box(frames[0], boxes[index], float32(1), float32(1), scratch, patches[index])
