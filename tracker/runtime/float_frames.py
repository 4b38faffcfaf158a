"""Frames for the reference backend, which cannot follow addresses: converted to float32 in one buffer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracker.ops.frames import Frame
from tracker.ops.tables import FRAME, PixelType
from tracker.result import Array
from tracker.runtime.runner import gather_frames


class FloatBinder:
    """A `FrameBinder`. The buffer only grows, so the records of rows without a task stay within it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.pixels: Tensor | None = None
        self._cameras = np.zeros(0, FRAME)

    def bind_frames(self, frames: Sequence[Frame | None]) -> None:
        value_count = max(sum(3 * frame.pixels.shape[0] * frame.pixels.shape[1] for frame in frames if frame), 1)
        if self.pixels is None or value_count > len(self.pixels):
            self.pixels = torch.zeros(value_count, device=self._device)
        self._cameras, start = np.zeros(len(frames), FRAME), 0
        for camera, frame in enumerate(frames):
            if frame is None:
                continue
            self._cameras[camera], (height, width, _) = frame.describe(), frame.pixels.shape
            source, record = frame.pixels[..., :3], self._cameras[camera]
            source = (
                (source if isinstance(source, Tensor) else torch.from_numpy(source.copy())).to(self._device).float()
            )
            intensities = ((source - float(record["low"])) * float(record["gain"])).nan_to_num_(0).clamp_(0, 1)
            self.pixels[start : start + 3 * height * width].view(height, width, 3).copy_(
                intensities.flip(2) if frame.is_rgb else intensities
            )
            self._cameras[camera] = start, 3 * width, 3, 1, 0, 0, width - 1, height - 1, PixelType.FLOAT32, 0, 1
            start += 3 * height * width

    def describe_rows(self, rows: Array, frames: Array, overviews: Array) -> None:
        gather_frames(rows, self._cameras, frames)
        gather_frames(rows, self._cameras, overviews)

    def release_frames(self) -> None:
        """The buffer holds copies."""
