"""Numbering a video file's frames by their timestamps, without decoding any."""

import re
from array import array
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer

from tracker.media.decoding import read_packets
from tracker.media.source import DEFAULT_FPS
from tracker.result import Array

# More bytes than this between two Matroska blocks were skipped as damage.
_MAX_BLOCK_OVERHEAD = 64


@dataclass(frozen=True)
class VideoIndex:
    """`timestamps` (N,) increase, in units of `time_base` seconds. They include those of frames that are lost.

    Attributes:
        is_reliable: Decoded frames carry these timestamps. If not, they can only be counted from the start.
        chunk_timestamps: For AVI, by a packet's position. The demuxer counts packets, and so miscounts after damage.
    """

    timestamps: Array
    time_base: float
    is_reliable: bool
    is_truncated: bool
    chunk_timestamps: dict[int, int]

    def find_frame(self, timestamp: int) -> int | None:
        index = int(self.timestamps.searchsorted(timestamp))
        return index if index < len(self.timestamps) and self.timestamps[index] == timestamp else None


def build_index(container: InputContainer, stream: av.VideoStream) -> VideoIndex:
    """This reads `container` to its end."""
    format_name, time_base = container.format.name, float(stream.time_base)
    period = 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
    is_avi, is_matroska, file_size = format_name == "avi", "matroska" in format_name, container.size or 0
    entries = [(e.pos, e.size, e.timestamp) for e in stream.index_entries] if is_avi or "mp4" in format_name else []
    # An entry of an AVI index points at the chunk's header.
    chunk_timestamps = {position + 8: timestamp for position, _, timestamp in entries} if is_avi else {}
    timestamps, after_damage, packet_count, end, has_skipped = array("q"), [], 0, None, False
    for packet in read_packets(container):
        has_skipped |= is_matroska and end is not None and (packet.pos or 0) - end > _MAX_BLOCK_OVERHEAD
        end = (packet.pos or 0) + packet.size
        if packet.stream_index == stream.index and not packet.is_discard:
            packet_count += 1
            if packet.pts is not None:
                timestamps.append(packet.pts)
                after_damage += [packet.pts] * has_skipped
            has_skipped = False

    values = np.unique(timestamps)
    is_truncated = any(position + size > file_size for position, size, _ in entries)
    if is_avi:
        is_truncated |= (
            len(entries) < stream.frames and packet_count + 1 < stream.frames and len(entries) <= packet_count
        )
    elif (duration := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", ""))) and len(values) > 1:
        seconds = np.dot([3600, 60, 1], [float(part) for part in duration.groups()])
        is_truncated = bool(seconds > (values[-1] + 3 * np.diff(values).max()) * time_base)
    # AVI stores frames in decoding order, without presentation times.
    if len(values) < packet_count or (is_avi and stream.cctx.has_b_frames):
        return VideoIndex(np.arange(packet_count), period, False, is_truncated, {})
    if is_avi:
        values = np.union1d(values, list(chunk_timestamps.values())).astype(np.int64)
    for timestamp in after_damage:
        previous = values[max(int(values.searchsorted(timestamp)) - 1, 0)]
        lost = np.linspace(previous, timestamp, round((timestamp - previous) * time_base / period) + 1)
        values = np.union1d(values, lost.round().astype(np.int64))
    return VideoIndex(values, time_base, True, is_truncated, chunk_timestamps)
