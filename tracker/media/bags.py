"""Reading the images of a ROS bag."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tracker.media.images import expand_channels
from tracker.media.ros_images import seconds, to_frame
from tracker.media.source import DEFAULT_FPS, Source
from tracker.result import Array

_IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".db3", ".mcap") or (path / "metadata.yaml").is_file()


@contextmanager
def _open_reader(path: Path) -> Iterator[Any]:
    try:
        from rosbags.highlevel import AnyReader, AnyReaderError
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise ValueError("reading a bag needs rosbags: install the package with its `ros` extra") from None
    try:
        # Bags from before ROS 2 Iron hold no definitions of their messages.
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
            yield reader
    except AnyReaderError as error:
        raise ValueError(f"{path} is not a readable bag: {error}") from None


class Bag(Source):
    """The images on `topic`, which may be None if only one topic has any.

    Times are the messages' stamps or, unless those increase, the times at which they were recorded.
    """

    def __init__(self, path: Path, topic: str | None) -> None:
        with _open_reader(path) as reader:
            topics = sorted({c.topic for c in reader.connections if c.msgtype in _IMAGE_TYPES and c.msgcount})
        matches = [name for name in topics if topic is None or name.lstrip("/") == topic.lstrip("/")]
        if len(matches) != 1:
            choice = f"has images on {', '.join(topics)}; choose one with --topic"
            raise ValueError(f"{path} {choice if topics else 'has no images'}")
        self.path, self._topic = path, matches[0]
        record_times, stamps = zip(*((time, seconds(m.header)) for time, m in self._read_messages(None)), strict=True)
        self._record_times = np.array(record_times)
        options = np.subtract(stamps, stamps[0]), (self._record_times - record_times[0]) / 1e9
        times = next((t for t in options if (np.diff(t) > 0).all()), np.arange(len(stamps)) / DEFAULT_FPS)
        super().__init__(path, [path, *(sorted(path.iterdir()) if path.is_dir() else [])], times)

    def _read_messages(self, start_time: int | None) -> Generator[tuple[int, Any]]:
        with _open_reader(self.path) as reader:
            connections = [c for c in reader.connections if c.topic == self._topic and c.msgtype in _IMAGE_TYPES]
            for connection, time, data in reader.messages(connections, start=start_time):
                yield time, reader.deserialize(data, connection.msgtype)

    def _decode(self, indices: range) -> Iterator[tuple[int, Array]]:
        start_time = int(self._record_times[indices.start])
        skipped_count = indices.start - int(self._record_times.searchsorted(start_time))
        with closing(self._read_messages(start_time)) as messages:
            for index, (_, message) in zip(indices, islice(messages, skipped_count, None), strict=False):
                yield index, expand_channels(to_frame(message))[..., :3]
