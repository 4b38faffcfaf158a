"""A live source, of which only the newest frame is kept."""

import re
import threading
import time
from collections.abc import Generator
from contextlib import closing
from itertools import count
from pathlib import Path

import cv2

from tracker.media.decoding import FrameConverter, decode_packet, open_video, read_packets
from tracker.media.source import DEFAULT_FPS, SourceFrame
from tracker.media.sources import open_source

# In seconds: for a stream to open, and for any source's next frame.
_TIMEOUT = 8.0


class Camera:
    """`source` is a camera's number, a stream's address, or a video file, which plays at its own rate.

    A file stops while `is_paused` is set. A live source goes on.
    """

    def __init__(self, source: str, *, loop: bool = False) -> None:
        # An address may hold a password or a token.
        self.name = f"camera {source}" if source.isdecimal() else re.sub(r"(?<=://).*@|(?<=\?).*", "", source)
        self._is_file, self.fps = not source.isdecimal() and "://" not in source, DEFAULT_FPS
        if self._is_file:
            self._frames = self._read_file(Path(source), loop)
        else:
            self._frames = self._read_device(int(source)) if source.isdecimal() else self._read_stream(source)
        try:
            self.first_frame = next(self._frames)
        except (StopIteration, ValueError, OSError):
            expected = "expected a camera's number, a video or a stream's address"
            advice = "check that it is plugged in and not in use" if source.isdecimal() else expected
            raise OSError(f"cannot read from {self.name}; {advice}") from None
        self.has_ended = self.is_paused = False
        self._newest: SourceFrame | None = None
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._has_stopped, self._arrival_time = False, time.monotonic()
        self._thread = threading.Thread(target=self._receive_frames, daemon=True)

    def close(self) -> None:
        self._closing.set()
        if self._thread.ident is None:
            self._frames.close()
        else:
            self._thread.join(1)

    def take_frame(self, timeout: float) -> SourceFrame | None:
        """Return the newest frame not yet taken, or None after `timeout` seconds. The first call starts reading."""
        if self._thread.ident is None:
            self._arrival_time = time.monotonic()
            self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._has_stopped, timeout)
            frame, self._newest = self._newest, None
            is_silent = not self._is_file and time.monotonic() - self._arrival_time > _TIMEOUT
            if frame is None and (self._has_stopped or is_silent):
                if not self._is_file:
                    raise OSError(f"{self.name} stopped sending frames; it may have been unplugged or disconnected")
                self.has_ended = not self.is_paused
        return frame

    def _receive_frames(self) -> None:
        origin = time.monotonic() - self.first_frame.time
        try:
            for frame in self._frames:
                if self._closing.wait(origin + frame.time - time.monotonic() if self._is_file else 0):
                    break
                while self._is_file and self.is_paused and not self._closing.wait(0.01):
                    origin = time.monotonic() - frame.time
                with self._changed:
                    self._newest, self._arrival_time = frame, time.monotonic()
                    self._changed.notify()
        finally:
            self._frames.close()
            with self._changed:
                self._has_stopped = True
                self._changed.notify()

    def _set_rate(self, fps: float) -> None:
        self.fps = fps if 1 <= fps <= 240 else DEFAULT_FPS

    def _read_file(self, path: Path, loop: bool) -> Generator[SourceFrame]:
        source = open_source(path)
        self._set_rate(source.fps)
        duration = float(source.times[-1]) + 1 / source.fps
        for lap in count() if loop and source.first_frame else [0]:
            for frame in source.read(range(len(source))):
                yield SourceFrame(lap * len(source) + frame.index, lap * duration + frame.time, frame.image)

    def _read_device(self, number: int) -> Generator[SourceFrame]:
        capture, start_time = cv2.VideoCapture(min(number, 99)), None
        try:
            self._set_rate(capture.get(cv2.CAP_PROP_FPS))
            for index in count():
                is_read, image = capture.read()
                if not is_read:
                    return
                start_time = start_time or time.monotonic()
                yield SourceFrame(index, time.monotonic() - start_time, image)
        finally:
            capture.release()

    def _read_stream(self, url: str) -> Generator[SourceFrame]:
        (container, stream), converter, indices = open_video(url, _TIMEOUT), FrameConverter(), count()
        with closing(container):
            self._set_rate(float(stream.guessed_rate or 0))
            start_time = None
            for packet in (packet for packet in read_packets(container) if packet.stream_index == stream.index):
                for frame in decode_packet(stream, packet) or []:
                    start_time = start_time or time.monotonic()
                    yield SourceFrame(next(indices), time.monotonic() - start_time, converter.convert_frame(frame))
