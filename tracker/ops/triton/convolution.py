"""Layers of a convolutional network, on square images (B, pixels, channels)."""

import math

import triton.language as tl
from torch import Tensor

from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    PRECISION,
    ROW_WORDS,
    count_blocks,
    get_item,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    pad_size,
    store_matrix,
)


def convolve(
    batch: Batch,
    task: int,
    values: Tensor,
    layer: tuple[Tensor, Tensor],
    kernel_size: int,
    stride: int,
    padding: int = 0,
    *,
    has_relu: bool = True,
) -> Tensor:
    """`values` may be transposed."""
    (weight, bias), size = layer, math.isqrt(values.shape[1])
    pixel_count = ((size + 2 * padding - kernel_size) // stride + 1) ** 2
    out, block = values.new_empty(len(values), pixel_count, len(bias)), 32 if pixel_count > 64 else 16
    launch(
        _convolve,
        (len(values), count_blocks(pixel_count, block)),
        batch,
        task,
        values,
        weight,
        bias,
        out,
        SIZE=size,
        INPUTS=values.shape[2],
        PIXEL_STRIDE=values.stride(1),
        CHANNEL_STRIDE=values.stride(2),
        KERNEL=kernel_size,
        STRIDE=stride,
        PADDING=padding,
        HAS_RELU=has_relu,
        OUTPUTS=len(bias),
        OUTPUT_BLOCK=pad_size(len(bias)),
        BLOCK=block,
        DEPTH_BLOCK=32 if len(weight) < 128 else 64,
    )
    return out


@kernel
def _convolve(
    rows, task, values, weight, bias, out,
    SIZE: tl.constexpr, INPUTS: tl.constexpr, PIXEL_STRIDE: tl.constexpr, CHANNEL_STRIDE: tl.constexpr,
    KERNEL: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr, HAS_RELU: tl.constexpr,
    OUTPUTS: tl.constexpr, OUTPUT_BLOCK: tl.constexpr, BLOCK: tl.constexpr, DEPTH_BLOCK: tl.constexpr,
):  # fmt: skip
    """An implicit matrix product."""
    OUTPUT_SIZE: tl.constexpr = (SIZE + 2 * PADDING - KERNEL) // STRIDE + 1
    COUNT: tl.constexpr = OUTPUT_SIZE * OUTPUT_SIZE
    DEPTH: tl.constexpr = KERNEL * KERNEL * INPUTS
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, task):
        return
    pixel, channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, OUTPUT_BLOCK)
    top, left = pixel // OUTPUT_SIZE * STRIDE - PADDING, pixel % OUTPUT_SIZE * STRIDE - PADDING
    image, total = values + item * SIZE * SIZE * INPUTS, tl.zeros([BLOCK, OUTPUT_BLOCK], tl.float32)
    for first in range(0, DEPTH, DEPTH_BLOCK):
        k = first + tl.arange(0, DEPTH_BLOCK)
        y, x = top[:, None] + (k // (KERNEL * INPUTS))[None, :], left[:, None] + (k // INPUTS % KERNEL)[None, :]
        is_inside = (y >= 0) & (y < SIZE) & (x >= 0) & (x < SIZE) & (k[None, :] < DEPTH)
        inputs = tl.load(image + (y * SIZE + x) * PIXEL_STRIDE + (k % INPUTS * CHANNEL_STRIDE)[None, :], is_inside, 0.0)
        total = tl.dot(inputs, load_matrix(weight, k, channel, DEPTH, OUTPUTS), total, input_precision=PRECISION)
    total += tl.load(bias + channel, channel < OUTPUTS, 0.0)[None, :]
    if HAS_RELU:
        total = tl.maximum(total, 0.0)
    store_matrix(out + item * COUNT * OUTPUTS, total, pixel, channel, COUNT, OUTPUTS)
