"""Reading and storing pixels."""

import torch
from torch import Tensor

from tracker.ops.backend import Factors
from tracker.ops.constants import BYTE_GAIN, CROP_SIZE, LUMA_WEIGHTS, PATCH_SIZE
from tracker.ops.reference.common import get_table
from tracker.ops.signals import create_positions, get_constant
from tracker.ops.state import AppearanceState, copy_where_
from tracker.ops.tables import STORE, Batch


def sample_patches(
    batch: Batch, task: int, field: str, size: int, factors: Factors = ((1.0, 1.0),), gray: bool = False
) -> Tensor:
    assert batch.pixels is not None
    pixels, boxes, frames = batch.pixels, batch.rows[field], batch.frames
    first = torch.stack([frames["left"], frames["top"]], 1)[:, None, :, None]
    last = torch.stack([frames["right"], frames["bottom"]], 1)[:, None, :, None]
    centers, sizes = boxes[:, None, :2, None], (boxes[:, None, 2:] * get_table(factors, boxes))[..., None]
    if field == "background_box":
        centers, sizes = centers * (last + 1), sizes * (last + 1)
    points = centers - 0.5 + sizes * get_constant(boxes.device, create_positions, size)  # (B, S, 2, size)
    points = points.nan_to_num().clamp(first, last)
    before = points.long()
    x_weights, y_weights = (points - before)[:, :, :, None].unbind(2)
    strides = torch.stack([frames["pixel_stride"], frames["row_stride"]], 1)[:, None, :, None]
    (left, top), (right, bottom) = ((taps * strides).unbind(2) for taps in (before, (before + 1).minimum(last)))
    channels = frames["address"][:, None] + frames["channel_stride"][:, None] * get_table((0, 1, 2), boxes)

    def read_pixels(rows: Tensor, columns: Tensor) -> Tensor:
        return pixels[channels[:, None, :, None, None] + rows[:, :, None, :, None] + columns[:, :, None, None]]

    upper, lower = (read_pixels(y, left).lerp(read_pixels(y, right), x_weights[..., None, :]) for y in (top, bottom))
    patches = upper.lerp(lower, y_weights[..., None]).flatten(0, 1)
    return (patches * get_table(LUMA_WEIGHTS, boxes)[:, None, None]).sum(1, keepdim=True) if gray else patches


def store_appearance(
    batch: Batch, state: AppearanceState, crops: Tensor, distractors: Tensor, background: Tensor
) -> None:
    middle = slice((CROP_SIZE - PATCH_SIZE) // 2, (CROP_SIZE + PATCH_SIZE) // 2)
    rows, mask = torch.arange(len(batch), device=crops.device), batch.get_mask(STORE)
    for buffer, slots, pixels in (
        (state.patches, batch.rows["sample_slot"], torch.stack([crops[..., middle, middle], distractors], 1)),
        (state.background, batch.rows["background_tile"], background),
    ):
        stored = buffer[rows, slots]
        copy_where_(stored, (pixels * BYTE_GAIN).byte(), mask)
        buffer[rows, slots] = stored
