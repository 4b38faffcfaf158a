"""Layers of a convolutional network, on square images (pixels, channels)."""

import numpy as np

from tracker.ops.jit import jit
from tracker.ops.numba.matmul import multiply_matrices
from tracker.ops.numba.memory import copy_bytes
from tracker.result import Array

# About this many output pixels are unfolded at a time, which keeps their windows in the L1 cache.
_BAND_PIXELS = 16


@jit
def apply_layer(inputs: Array, weight: Array, bias: Array, floor: float, out: Array) -> None:
    """A `floor` of 0 is a ReLU."""
    multiply_matrices(inputs, weight, out)
    for pixel in range(len(out)):
        for i in range(len(bias)):
            out[pixel, i] = max(out[pixel, i] + bias[i], floor)


@jit
def convolve(pixels: Array, weight: Array, bias: Array, kernel: int, stride: int, padding: int, floor: float) -> Array:
    """A zero-padded convolution, by im2col."""
    input_size, pixel_bytes = round(np.sqrt(len(pixels))), pixels.strides[0]
    size, channel_count = (input_size + 2 * padding - kernel) // stride + 1, pixels.shape[1]
    out = np.empty((size * size, len(bias)), np.float32)
    windows = np.empty((min(_BAND_PIXELS, len(out)), len(weight)), np.float32)
    for band in range(0, len(out), len(windows)):
        # The last band overlaps its neighbor.
        first = min(band, len(out) - len(windows))
        for index in range(len(windows)):
            top, left = (first + index) // size * stride - padding, (first + index) % size * stride - padding
            start, stop = max(left, 0), min(left + kernel, input_size)
            if min(top, left) < 0 or max(top, left) + kernel > input_size:
                for i in range(len(weight)):
                    windows[index, i] = 0
            for y in range(max(top, 0), min(top + kernel, input_size)):
                destination = index * len(weight) + ((y - top) * kernel + start - left) * channel_count
                source = pixels.ctypes.data + (y * input_size + start) * pixel_bytes
                copy_bytes(windows.ctypes.data + 4 * destination, source, (stop - start) * pixel_bytes)
        apply_layer(windows, weight, bias, floor, out[first : first + len(windows)])
    return out
