"""The interface of a recording that can be read from any frame, in either direction."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np

from tracker.result import Array

DEFAULT_FPS = 30.0
# Reading backward holds at most this many bytes of frames, or one frame.
_BACKWARD_BYTES = 400_000_000
_PREFETCH_COUNT = 4


@dataclass(frozen=True, slots=True)
class SourceFrame:
    """`time` is in seconds from frame 0. `image` is BGR (H, W, 3), at the source's bit depth where that is gray."""

    index: int
    time: float
    image: Array


@dataclass(frozen=True, slots=True)
class VideoProperties:
    """What a video made from a source keeps of it. The color codes are FFmpeg's, and default to BT.709.

    Attributes:
        audio_path: A file with an audio stream, in which frame 0 is at `audio_offset` seconds.
    """

    fps: float = DEFAULT_FPS
    pixel_aspect_ratio: Fraction = Fraction(1)
    color_primaries: int = 1
    color_transfer: int = 1
    audio_path: Path | None = None
    audio_offset: float = 0.0


class Source(ABC):
    """A recording with at least one frame.

    Attributes:
        files: All that it reads.
        times: Each frame's `SourceFrame.time`, increasing.
        damaged_frames: The indices that reading has skipped so far.
        is_truncated: The file ends before the last frame that its header declares.
    """

    def __init__(self, path: Path, files: list[Path], times: Array) -> None:
        self.path, self.files, self.times = path, files, times
        self.damaged_frames: set[int] = set()
        self.is_truncated = False

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def fps(self) -> float:
        """The typical rate. Timestamps may be rounded, so it is a mean over the intervals near the median."""
        intervals = np.diff(self.times)
        if not len(intervals) or (median := np.sort(intervals)[len(intervals) // 2]) <= 0:
            return DEFAULT_FPS
        return float(1 / intervals[np.abs(intervals - median) < 0.25 * median].mean())

    @cached_property
    def first_frame(self) -> SourceFrame:
        if (frame := next(self.read(range(len(self))), None)) is None:
            raise ValueError(f"{self.path} has no readable frame")
        return frame

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.first_frame.image.shape[1], self.first_frame.image.shape[0]

    def get_properties(self) -> VideoProperties:
        return VideoProperties(self.fps)

    def describe_frame(self, index: int) -> str:
        """Say where a frame is, for a message."""
        return f"{self.path}, frame {index}"

    def get_file_name(self, index: int) -> str | None:
        """Return the name of the image file that holds this frame alone, if there is one."""
        return None

    def read(self, indices: range) -> Iterator[SourceFrame]:
        """Yield the frames `indices`, whose step is 1 or -1, except for damaged ones."""
        if indices.step < 0:
            count = max(_BACKWARD_BYTES // self.first_frame.image.nbytes, 1)
            for first in range(0, len(indices), count):
                frames = list(self.read(indices[first : first + count][::-1]))
                while frames:
                    yield frames.pop()
        elif indices:
            expected = indices.start
            for index, image in self._decode(indices):
                self.damaged_frames.update(range(expected, index))
                expected = index + 1
                yield SourceFrame(index, float(self.times[index]), image)
            self.damaged_frames.update(range(expected, indices.stop))

    @abstractmethod
    def _decode(self, indices: range) -> Iterator[tuple[int, Array]]:
        """Yield the index and the image of each readable frame in the nonempty range `indices`, in order."""


def prefetch[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Produce the next few `items` in another thread. An error is raised in its item's position."""
    with ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(next, items, None) for _ in range(_PREFETCH_COUNT))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, items, None))
            yield item
