"""Making frames readable on a device. Of a host frame, only the pixels that may be sampled are uploaded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from numba import carray, float32
from torch import Tensor

from tracker.ops.constants import BACKGROUND_TILE_SIZE
from tracker.ops.frames import Frame
from tracker.ops.jit import jit
from tracker.ops.numba.memory import copy_bytes, get_pointer
from tracker.ops.numba.sampling import allocate_scratch, convert_to_pixels, sample_box
from tracker.ops.tables import FRAME, PIXEL_BYTES, STORE, PixelType
from tracker.result import Array, Record
from tracker.runtime.queue import CommandQueue

# One camera's part of the staging buffer. `capacity` is 0 if its frame is read in place.
_SEGMENT = np.dtype([(name, "i8") for name in ("start", "capacity", "used_bytes", "window_bytes")])
_ALIGNMENT = 64
_TILE_BYTES = 4 * 3 * BACKGROUND_TILE_SIZE**2


class FrameBinder(Protocol):
    """`pixels` is for `Batch.pixels`. Graphs must be captured again when it is replaced."""

    pixels: Tensor | None

    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        """Take one frame for each camera that has a task."""

    def describe_rows(self, rows: Array, frames: Array, overviews: Array) -> None:
        """Write the `FRAME` records of `rows`, and queue their uploads. The previous uploads must have finished."""

    def release_frames(self) -> None:
        """Drop all references to the caller's frames."""


class AddressBinder:
    """For a backend that reads addresses. With `keeps_copies`, Learn may read a frame that the caller has reused."""

    pixels: Tensor | None = None

    def __init__(self, queue: CommandQueue, *, keeps_copies: bool) -> None:
        self._queue, self._keeps_copies = queue, keeps_copies
        self._host_bytes = self._device_bytes = torch.empty(0, dtype=torch.uint8, device="cpu")
        self._addresses = 0, 0
        self._cameras, self._segments = np.zeros(1, FRAME), np.zeros(1, _SEGMENT)
        self._held_frames: list[Frame] = []
        self._has_host_frames = False

    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        if len(frames) != len(self._cameras):
            self._cameras, self._segments = np.zeros(len(frames), FRAME), np.zeros(len(frames), _SEGMENT)
        total_bytes = 0
        for camera, frame in enumerate(frames):
            capacity = 0
            if frame is not None:
                if frame.is_on_host:
                    height, width, _ = frame.pixels.shape
                    capacity = -(-height * width * 4 * frame.pixels.itemsize // _ALIGNMENT) * _ALIGNMENT
                elif isinstance(frame.pixels, Tensor) and (
                    self._keeps_copies or frame.pixels.device != self._queue.device
                ):
                    # The allocator reuses this memory only for work that is queued later.
                    frame = replace(frame, pixels=frame.pixels.to(self._queue.device, copy=True))
                self._held_frames.append(frame)
                self._cameras[camera] = frame.describe()
            self._segments[camera] = total_bytes, capacity, 0, 0
            total_bytes += capacity
        self._has_host_frames = total_bytes > 0
        if total_bytes > self._host_bytes.shape[0]:
            self._host_bytes = self._queue.allocate_host(total_bytes)
            self._device_bytes = torch.empty_like(self._host_bytes, device=self._queue.device)
            self._addresses = self._host_bytes.data_ptr(), self._device_bytes.data_ptr()

    def describe_rows(self, rows: Array, frames: Array, overviews: Array) -> None:
        _stage_rows(rows, self._cameras, self._segments, *self._addresses, frames, overviews)
        if self._has_host_frames:
            for start, _, used_bytes, _ in self._segments.tolist():
                if used_bytes:
                    span = slice(start, start + used_bytes)
                    self._queue.copy(self._device_bytes[span], self._host_bytes[span])

    def release_frames(self) -> None:
        self._held_frames.clear()


@jit
def _is_interleaved(frame: Record) -> bool:
    """Whether a row's pixels can be copied as one span, of at most four values a pixel."""
    item_size = PIXEL_BYTES[frame["pixel_type"]]
    is_compact = 2 * abs(frame["channel_stride"]) + item_size <= frame["pixel_stride"] <= 4 * item_size
    return bool(is_compact and frame["pixel_stride"] % item_size == 0 and frame["channel_stride"] % item_size == 0)


@jit
def _count_bytes(frame: Record) -> int:
    """The size of the copy of a frame's window."""
    channel_count = 3 if frame["channel_stride"] else 1
    pixel_bytes = frame["pixel_stride"] if _is_interleaved(frame) else channel_count * PIXEL_BYTES[frame["pixel_type"]]
    byte_count = (frame["right"] - frame["left"] + 1) * (frame["bottom"] - frame["top"] + 1) * pixel_bytes
    return int(-(-byte_count // _ALIGNMENT) * _ALIGNMENT)


@jit
def _narrow_window(frame: Record, footprint: Array) -> None:
    """Keep the pixels that sampling within `footprint` can read, and at least two along each axis."""
    x, y, x_radius, y_radius = footprint[0], footprint[1], footprint[2] / 2 + 2, footprint[3] / 2 + 2
    right, bottom = frame["right"], frame["bottom"]
    frame["left"], frame["top"] = max(min(x - x_radius, right - 1), 0), max(min(y - y_radius, bottom - 1), 0)
    frame["right"], frame["bottom"] = min(max(x + x_radius, 1), right), min(max(y + y_radius, 1), bottom)


@jit
def _copy_window(frame: Record, host_address: int, device_address: int) -> None:
    """Copy the window of a host `frame` to `host_address`, and make `frame` describe its upload at `device_address`."""
    item_size, width = PIXEL_BYTES[frame["pixel_type"]], frame["right"] - frame["left"] + 1
    pixel_stride, channel_stride, first_channel = frame["pixel_stride"], frame["channel_stride"], 0
    is_interleaved, corner = _is_interleaved(frame), frame["address"] + frame["left"] * frame["pixel_stride"]
    if is_interleaved:
        first_channel = min(2 * channel_stride, 0)
    else:
        pixel_stride, channel_stride = (3 * item_size, item_size) if channel_stride else (item_size, 0)
    for y in range(frame["top"], frame["bottom"] + 1):
        source, destination = corner + y * frame["row_stride"], host_address + (y - frame["top"]) * width * pixel_stride
        if is_interleaved:
            copy_bytes(
                destination, source + first_channel, (width - 1) * pixel_stride + 2 * abs(channel_stride) + item_size
            )
        else:
            for channel in range(pixel_stride // item_size):
                start = source + channel * frame["channel_stride"]
                _copy_strided(
                    destination + channel * item_size, pixel_stride, start, frame["pixel_stride"], width, item_size
                )
    frame["row_stride"], frame["pixel_stride"], frame["channel_stride"] = (
        width * pixel_stride,
        pixel_stride,
        channel_stride,
    )
    frame["address"] = device_address - first_channel - (frame["top"] * width + frame["left"]) * pixel_stride


@jit
def _copy_strided(
    destination: int, destination_step: int, source: int, source_step: int, count: int, size: int
) -> None:
    """Copy `count` values of `size` bytes. A constant size makes each copy one instruction."""
    for index in range(count):
        to_address, from_address = destination + index * destination_step, source + index * source_step
        if size == 1:
            copy_bytes(to_address, from_address, 1)
        elif size == 2:
            copy_bytes(to_address, from_address, 2)
        elif size == 4:
            copy_bytes(to_address, from_address, 4)
        else:
            copy_bytes(to_address, from_address, 8)


@jit
def _copy_background_tile(row: Record, frame: Record, host_address: int, device_address: int) -> None:
    """Sample the row's background tile on the host, and make `frame` describe its upload as the row's overview."""
    size = BACKGROUND_TILE_SIZE
    tile, one = carray(get_pointer(host_address), (3, size, size), np.float32), float32(1)
    sample_box(frame, convert_to_pixels(frame, row["background_box"][:]), one, one, allocate_scratch(size), tile)
    for i in range(4):
        row["background_box"][i] = 0.5 if i < 2 else 1
    frame["address"], frame["pixel_type"], frame["low"], frame["gain"] = device_address, PixelType.FLOAT32.value, 0, 1
    frame["channel_stride"], frame["row_stride"], frame["pixel_stride"] = tile.strides
    frame["right"], frame["bottom"] = size - 1, size - 1


@jit
def _stage_rows(
    rows: Array,
    cameras: Array,
    segments: Array,
    host_address: int,
    device_address: int,
    frames: Array,
    overviews: Array,
) -> None:
    """Upload each row's window, or its camera's whole frame if that is less. A whole frame then serves later calls."""
    for segment in segments:
        segment["used_bytes"], segment["window_bytes"] = 0, 0
    for index, row in enumerate(rows):
        if row["tasks"] and segments[row["camera"]]["capacity"]:
            frames[index] = cameras[row["camera"]]
            _narrow_window(frames[index], row["footprint"])
            segments[row["camera"]]["window_bytes"] += _count_bytes(frames[index]) + _TILE_BYTES * bool(
                row["tasks"] & STORE
            )
    for camera, segment in enumerate(segments):
        if segment["capacity"] and segment["window_bytes"] >= _count_bytes(cameras[camera]):
            segment["used_bytes"], segment["capacity"] = _count_bytes(cameras[camera]), 0
            _copy_window(cameras[camera], host_address + segment["start"], device_address + segment["start"])
    for index, row in enumerate(rows):
        if not row["tasks"]:
            continue
        segment, overviews[index] = segments[row["camera"]], cameras[row["camera"]]
        if not segment["capacity"]:
            frames[index] = cameras[row["camera"]]
            continue
        offset = segment["start"] + segment["used_bytes"]
        segment["used_bytes"] += _count_bytes(frames[index])
        _copy_window(frames[index], host_address + offset, device_address + offset)
        if row["tasks"] & STORE:
            offset = segment["start"] + segment["used_bytes"]
            segment["used_bytes"] += _TILE_BYTES
            _copy_background_tile(row, overviews[index], host_address + offset, device_address + offset)
