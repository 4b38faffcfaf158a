"""A sequence's frames, decoded on demand. Equal sources yield equal frames."""

from abc import ABC, abstractmethod
from collections import abc
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.media.images import list_image_names, read_image
from tracker.media.sources import open_source
from tracker.result import Array

VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")


@dataclass(frozen=True)
class FrameSource(ABC):
    path: Path

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def slice_frames(self, indices: range) -> "FrameSource": ...

    @abstractmethod
    def describe_frame(self, index: int) -> str:
        """Say where a frame is, for a message."""

    @abstractmethod
    def get_fingerprint(self) -> object:
        """Return a value that changes when a file does."""

    @abstractmethod
    def _decode(self, indices: abc.Sequence[int]) -> abc.Iterator[Array]: ...

    def read(self, indices: abc.Sequence[int]) -> abc.Iterator[Array]:
        """Yield BGR frames of one size."""
        size = None
        for index, frame in zip(indices, self._decode(indices), strict=True):
            previous_size, size = size, f"{frame.shape[1]}x{frame.shape[0]}"
            if previous_size not in (None, size):
                raise ValueError(f"{self.describe_frame(index)} is {size}, but earlier frames are {previous_size}")
            yield frame


@dataclass(frozen=True)
class ImageSource(FrameSource):
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    def slice_frames(self, indices: range) -> "ImageSource":
        return replace(self, names=self.names[indices.start : indices.stop])

    def describe_frame(self, index: int) -> str:
        return str(self.path / self.names[index])

    def get_fingerprint(self) -> object:
        return [(name, _get_size_and_time(self.path / name)) for name in self.names]

    def _decode(self, indices: abc.Sequence[int]) -> abc.Iterator[Array]:
        return (read_image(self.path / self.names[index]) for index in indices)


@dataclass(frozen=True)
class VideoSource(FrameSource):
    frame_numbers: range

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def slice_frames(self, indices: range) -> "VideoSource":
        return replace(self, frame_numbers=self.frame_numbers[indices.start : indices.stop])

    def describe_frame(self, index: int) -> str:
        return f"{self.path}, frame {self.frame_numbers[index]}"

    def get_fingerprint(self) -> object:
        return self.frame_numbers, _get_size_and_time(self.path)

    def _decode(self, indices: abc.Sequence[int]) -> abc.Iterator[Array]:
        source, numbers = open_source(self.path), [self.frame_numbers[index] for index in indices]
        step = -1 if len(numbers) > 1 and numbers[1] < numbers[0] else 1
        frames = source.read(range(numbers[0], numbers[-1] + step, step)) if numbers else iter(())
        for number in numbers:
            frame = next((frame for frame in frames if (frame.index - number) * step >= 0), None)
            if frame is None or frame.index != number:
                raise ValueError(f"{self.path} is damaged, and lacks frame {number}")
            yield frame.image


def open_video(path: Path) -> VideoSource:
    return VideoSource(path.absolute(), range(len(open_source(path))))


def open_images(directory: Path) -> ImageSource:
    return ImageSource(directory.absolute(), tuple(list_image_names(directory)))


def _get_size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
