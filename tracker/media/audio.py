"""Carrying a source's audio into a video that is being written."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import cast

import av
from av.container import OutputContainer

from tracker.media.decoding import get_file_url, read_packets

_SAMPLE_RATE = 48_000


class AudioTrack:
    """Copies the first audio stream of `path` if its codec is in `codecs`, and otherwise encodes it with `encoder`.

    The source's time `offset`, in seconds, becomes the output's time 0.
    """

    def __init__(
        self, output: OutputContainer, path: Path, offset: float, codecs: tuple[str, ...], encoder: str
    ) -> None:
        self._output, self._offset, self._input = output, offset, av.open(get_file_url(path), "r")
        self._source = next(stream for stream in self._input.streams.audio if stream.cctx)
        # An MPEG transport stream's AAC has no global header, which the other containers need.
        self._is_copied = self._source.cctx.codec.canonical_name in codecs and self._input.format.name != "mpegts"
        if self._is_copied:
            self._stream = output.add_stream_from_template(self._source)
        else:
            layout = "mono" if self._source.cctx.layout.nb_channels == 1 else "stereo"
            self._stream = cast(av.AudioStream, output.add_stream(encoder, _SAMPLE_RATE, layout=layout))
        self._packets = self._read_packets()
        self._next_packet = next(self._packets, None)

    def write_until(self, time: float) -> None:
        while (packet := self._next_packet) is not None and float((packet.pts or 0) * packet.time_base) < time:
            self._output.mux_one(packet)
            self._next_packet = next(self._packets, None)

    def close(self) -> None:
        self._input.close()

    def _read_packets(self) -> Iterator[av.Packet[av.AudioStream]]:
        """Yield the output's packets."""
        time_base, last_pts = self._source.time_base, -1
        shift = round(self._offset / float(time_base))
        packets = (p for p in read_packets(self._input) if p.stream_index == self._source.index and p.pts is not None)
        for packet in packets:
            if (pts := (packet.pts or 0) - shift) <= last_pts:
                continue
            packet.pts = packet.dts = last_pts = pts
            if self._is_copied:
                packet.stream = self._stream
                yield packet
            else:
                yield from chain.from_iterable(map(self._encode_frame, self._decode_packet(packet)))
        if not self._is_copied:
            yield from self._stream.encode(None)

    def _decode_packet(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
        try:
            return packet.decode()
        except av.InvalidDataError:
            return []

    def _encode_frame(self, frame: av.AudioFrame) -> list[av.Packet[av.AudioStream]]:
        frame.pts, frame.time_base = round((frame.time or 0) * frame.sample_rate), Fraction(1, frame.sample_rate)
        return self._stream.encode(frame)
