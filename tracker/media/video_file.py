"""Reading a video file."""

from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from tracker.media.decoding import FrameConverter, decode_packet, get_file_url, open_video, read_packets
from tracker.media.source import Source, VideoProperties
from tracker.media.video_index import build_index
from tracker.result import Array

_UNSPECIFIED_COLOR = 0, 2


class VideoFile(Source):
    def __init__(self, path: Path) -> None:
        try:
            container, stream = open_video(get_file_url(path))
        except (ValueError, OSError) as error:
            raise ValueError(f"{path} is not a readable video: {error}") from None
        with container:
            self._index, self._converter = build_index(container, stream), FrameConverter()
            self._has_audio = any(audio.cctx for audio in container.streams.audio)
            self._pixel_aspect_ratio = Fraction(*_split_ratio(stream.sample_aspect_ratio))
            self._color_codes = stream.cctx.color_primaries, stream.cctx.color_trc
        if not len(timestamps := self._index.timestamps):
            raise ValueError(f"{path} is not a readable video: it has no frames")
        super().__init__(path, [path], (timestamps - timestamps[0]) * self._index.time_base)
        self.is_truncated = self._index.is_truncated

    def get_properties(self) -> VideoProperties:
        _ = self.first_frame  # It reveals the orientation.
        primaries, transfer = (1 if code in _UNSPECIFIED_COLOR else code for code in self._color_codes)
        return VideoProperties(
            self.fps,
            self._pixel_aspect_ratio ** (-1 if self._converter.is_transposed else 1),
            primaries,
            transfer,
            audio_path=self.path if self._has_audio else None,
            audio_offset=float(self._index.timestamps[0] * self._index.time_base),
        )

    def _decode(self, indices: range) -> Iterator[tuple[int, Array]]:
        # In some containers a seek may land after its target, and is then repeated from further back.
        seek_index, converter = indices.start * self._index.is_reliable, FrameConverter()
        while True:
            with closing(self._decode_from(seek_index)) as frames:
                first = next(frames, None)
                if seek_index and (first is None or first[0] > indices.start):
                    seek_index = max(4 * seek_index - 3 * indices.start - 16, 0)
                    continue
                expected = indices.start
                for index, frame in chain([first] if first else [], frames):
                    if expected <= index < indices.stop:
                        image, expected, self._converter = converter.convert_frame(frame), index + 1, converter
                        yield index, image
                    if index + 1 >= indices.stop:
                        break
                return

    def _decode_from(self, seek_index: int) -> Generator[tuple[int, av.VideoFrame]]:
        """Yield frames with their indices, from the keyframe at or before `seek_index`."""
        index, (container, stream), count = self._index, open_video(get_file_url(self.path)), 0
        with container:
            if seek_index:
                try:
                    container.seek(int(index.timestamps[seek_index]), stream=stream)
                except av.FFmpegError:
                    return
            packets = (packet for packet in read_packets(container) if packet.stream_index == stream.index)
            # A decoder with several threads may report an error, and still hold frames.
            for packet in chain(packets, [None] * 2):
                if packet is not None and packet.pos in index.chunk_timestamps:
                    packet.pts = packet.dts = index.chunk_timestamps[packet.pos]
                frames = decode_packet(stream, packet)
                count += frames is None
                for frame in frames or []:
                    number = index.find_frame(frame.pts) if index.is_reliable and frame.pts is not None else count
                    count += 1
                    if number is not None:
                        yield number, frame


def _split_ratio(ratio: av.AVRational | None) -> tuple[int, int]:
    return (ratio.numerator, ratio.denominator) if ratio else (1, 1)
