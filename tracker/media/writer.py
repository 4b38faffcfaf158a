"""Writing a video that browsers play, and that stays playable however the program ends."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from tracker.media.audio import AudioTrack
from tracker.media.decoding import get_file_url
from tracker.media.source import VideoProperties
from tracker.result import Array


@dataclass(frozen=True)
class _Format:
    """Audio in one of `audio_codecs` is copied, and any other is encoded with `audio_encoder`."""

    container: str
    container_options: dict[str, str]
    encoder: str
    audio_codecs: tuple[str, ...]
    audio_encoder: str


# Each fragment or cluster is complete in itself, so a killed program loses only the last second.
_FRAGMENTS = {"movflags": "delay_moov+default_base_moof+frag_keyframe", "frag_duration": "500000"}
_CLUSTERS = {"cluster_time_limit": "500"}
_FORMATS = {
    ".avi": _Format("avi", {}, "mjpeg", ("mp3",), "libmp3lame"),
    ".m4v": _Format("mp4", _FRAGMENTS, "libx264", ("aac",), "aac"),
    ".mkv": _Format("matroska", _CLUSTERS, "libx264", ("aac", "flac", "mp3", "opus", "vorbis"), "aac"),
    ".mov": _Format("mov", _FRAGMENTS, "libx264", ("aac",), "aac"),
    ".mp4": _Format("mp4", _FRAGMENTS, "libx264", ("aac",), "aac"),
    ".webm": _Format("webm", _CLUSTERS, "libvpx-vp9", ("opus", "vorbis"), "libopus"),
}
_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "19", "bf": "0", "rc-lookahead": "4"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "7", "row-mt": "1", "crf": "24", "b": "0", "lag-in-frames": "0"},
    "mjpeg": {"qmin": "2", "qmax": "3"},
}
_TIME_BASE, _KEYFRAME_SECONDS, _QUEUE_LENGTH = Fraction(1, 90_000), 2, 4


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"cannot write the video {path}; expected a name ending in {', '.join(_FORMATS)}")


class VideoWriter:
    """Encodes in another thread, from the first frame on. An error is raised by a later `write`, or by `close`."""

    def __init__(self, path: Path, properties: VideoProperties) -> None:
        check_video_name(path)
        self._path, self._properties, self._format = path, properties, _FORMATS[path.suffix.lower()]
        self._thread, self._pending = ThreadPoolExecutor(1), deque[Future[None]]()
        self._encoder: _Encoder | None = None
        self._frame_count, self._has_failed = 0, False

    def write(self, image: Array, time: float | None = None) -> None:
        """Append a BGR uint8 `image`, which must not change afterwards. By default, frames are evenly spaced."""
        time = self._frame_count / self._properties.fps if time is None else time
        self._pending.append(self._thread.submit(self._encode_frame, image, time))
        self._frame_count += 1
        while len(self._pending) > _QUEUE_LENGTH or (self._pending and self._pending[0].done()):
            self._pending.popleft().result()

    def close(self) -> None:
        self._pending.append(self._thread.submit(self._finish))
        self._thread.shutdown()
        while self._pending:
            self._pending.popleft().result()

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            has_reported, self._has_failed = self._has_failed, True
            if not has_reported:
                raise OSError(f"cannot write the video {self._path}: {error.strerror}") from None

    def _encode_frame(self, image: Array, time: float) -> None:
        if not self._has_failed:
            with self._report_errors():
                self._encoder = self._encoder or _Encoder(self._path, self._format, self._properties, image, time)
                self._encoder.encode_frame(image, time)

    def _finish(self) -> None:
        if self._encoder:
            try:
                with self._report_errors():
                    self._encoder.close(is_complete=not self._has_failed)
            finally:
                if self._has_failed and self._format.container_options is _FRAGMENTS and self._path.is_file():
                    _drop_partial_fragment(self._path)


def _drop_partial_fragment(path: Path) -> None:
    """Truncate an MP4 file after its last complete `mdat` box, since a player reports an error at a partial one."""
    file_size, position, end = path.stat().st_size, 0, 0
    with path.open("r+b") as file:
        while (size := int.from_bytes((header := file.read(8))[:4])) >= 8 and position + size <= file_size:
            position = file.seek(position + size)
            end = position if header[4:] == b"mdat" else end
        file.truncate(end)


class _Encoder:
    def __init__(self, path: Path, kind: _Format, properties: VideoProperties, image: Array, start_time: float) -> None:
        options = kind.container_options | {"flush_packets": "1"}
        self._container = av.open(get_file_url(path), "w", kind.container, container_options=options)
        rate, is_jpeg = Fraction(properties.fps).limit_denominator(1001), kind.encoder == "mjpeg"
        self._stream = cast(
            av.VideoStream, self._container.add_stream(kind.encoder, rate, _ENCODER_OPTIONS[kind.encoder])
        )
        # AVI has no timestamps but the frames' positions.
        self._time_base = 1 / rate if kind.container == "avi" else _TIME_BASE
        self._start_time, self._period, self._last_pts = start_time, round(1 / rate / self._time_base), -1
        # H.264 in 4:2:0, which is all that most players take, has an even width and height.
        self._padding = [side % 2 * (kind.encoder == "libx264") for side in image.shape[:2]]
        context = self._stream.cctx
        context.height, context.width = (side + pad for side, pad in zip(image.shape, self._padding, strict=False))
        context.pix_fmt, context.time_base = "yuv420p", self._time_base
        context.gop_size, context.thread_type = max(round(_KEYFRAME_SECONDS * rate), 1), "AUTO"
        context.color_range = ColorRange.JPEG if is_jpeg else ColorRange.MPEG
        self._colorspace = context.colorspace = Colorspace.ITU601 if is_jpeg else Colorspace.ITU709
        context.color_primaries, context.color_trc = properties.color_primaries, properties.color_transfer
        context.sample_aspect_ratio = properties.pixel_aspect_ratio
        self._reformatter, self._audio = VideoReformatter(), None
        if properties.audio_path:
            arguments = (
                properties.audio_path,
                properties.audio_offset + start_time,
                kind.audio_codecs,
                kind.audio_encoder,
            )
            self._audio = AudioTrack(self._container, *arguments)

    def encode_frame(self, image: Array, time: float) -> None:
        if any(self._padding):
            image = cv2.copyMakeBorder(image, 0, self._padding[0], 0, self._padding[1], cv2.BORDER_REPLICATE)
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(image if image.flags.c_contiguous else image.copy(), "bgr24"),
            format="yuv420p",
            dst_colorspace=self._colorspace,
            dst_color_range=self._stream.cctx.color_range,
        )
        self._last_pts = max(round((time - self._start_time) / self._time_base), self._last_pts + 1)
        frame.pts, frame.time_base = self._last_pts, self._time_base
        self._write_packets(frame)

    def close(self, *, is_complete: bool) -> None:
        with ExitStack() as stack:
            stack.callback(self._container.close)
            if self._audio:
                stack.callback(self._audio.close)
            if is_complete:
                self._write_packets(None)

    def _write_packets(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._period
            end_time = float(((packet.pts or 0) + self._period) * self._time_base)
            self._container.mux_one(packet)
            if self._audio:
                self._audio.write_until(end_time)
