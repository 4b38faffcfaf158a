"""Opening and decoding video with PyAV, for files and streams."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from tracker.media.images import expand_channels
from tracker.result import Array


def get_file_url(path: Path) -> str:
    """FFmpeg would take a name such as `clip:1.mp4` for a protocol."""
    return f"file:{path.absolute()}"


def open_video(url: str, timeout: float | None = None) -> tuple[InputContainer, av.VideoStream]:
    """Raise `ValueError` or `OSError` unless there is a video stream that can be decoded."""
    try:
        container = av.open(url, "r", timeout=timeout)
    except av.FFmpegError as error:
        raise (OSError if isinstance(error, OSError) else ValueError)(error.strerror) from None
    for stream in container.streams.video:
        # FFmpeg would render a text file as a video.
        if stream.cctx and not stream.disposition & Disposition.attached_pic and container.format.name != "tty":
            stream.cctx.thread_type = "AUTO" if url.startswith("file:") else "SLICE"
            return container, stream
    container.close()
    raise ValueError("it has no video stream")


def read_packets(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """Yield the packets of all streams, up to the end or to damage that the demuxer cannot pass."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux() if packet.size)


def decode_packet(stream: av.VideoStream, packet: av.Packet[Any] | None) -> list[av.VideoFrame] | None:
    """Return None for a damaged packet. A `packet` of None drains the decoder."""
    try:
        return stream.cctx.decode(packet)
    except av.FFmpegError:
        return None


class FrameConverter:
    """Converts one stream's frames to BGR arrays, rotated and mirrored as a player would show them."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._matrix: Array | None = None

    @property
    def is_transposed(self) -> bool:
        return self._matrix is not None and abs(self._matrix[0, 1]) > abs(self._matrix[0, 0])

    def convert_frame(self, frame: av.VideoFrame) -> Array:
        if self._matrix is None:
            data = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.frombuffer(bytes(data), np.int32).reshape(3, 3) if data else np.eye(3)
        components = frame.format.components
        # Thermal and scientific data may use a small part of a deep format's range.
        is_deep_gray = len(components) == 1 and components[0].bits > 8
        image: Array = self._reformatter.reformat(
            frame, format="gray16le" if is_deep_gray else "bgr24", threads=1
        ).to_ndarray()
        if self.is_transposed:
            image, (x_sign, y_sign) = cv2.transpose(image), (self._matrix[1, 0], self._matrix[0, 1])
        else:
            x_sign, y_sign = self._matrix[0, 0], self._matrix[1, 1]
        if min(x_sign, y_sign) < 0:
            image = cv2.flip(image, -1 if max(x_sign, y_sign) < 0 else int(x_sign < 0))
        return expand_channels(image)
