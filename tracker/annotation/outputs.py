"""Writing each tracked frame to all of a run's outputs."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tracker.annotation.blur import Blur
from tracker.annotation.follow import FollowingCrop
from tracker.formats.exports import Export
from tracker.formats.exports.base import Exporter, Recording, TrackedFrame, TrackedObject
from tracker.formats.exports.rows import CsvExporter
from tracker.media.drawing import convert_to_bytes, draw_box, draw_mask
from tracker.media.source import Source, SourceFrame
from tracker.result import Array


@dataclass(frozen=True)
class OutputOptions:
    """Without `exports`, CSV goes to standard output. With `blur` or `follow`, no boxes are drawn."""

    exports: list[Export]
    video: Path | None
    blur: bool
    follow: FollowingCrop | None
    value_range: tuple[float, float] | None


class Outputs:
    """Leaving `stack` completes the files. `lost_frames` has the frames in which each target id was not visible."""

    def __init__(self, options: OutputOptions, source: Source, recording: Recording, stack: ExitStack) -> None:
        self._options, self._source, self._recording = options, source, recording
        self._blur, self._writer = Blur() if options.blur else None, None
        if options.video:
            from tracker.media.writer import VideoWriter

            self._writer = stack.enter_context(closing(VideoWriter(options.video, source.get_properties())))
        exporters: list[Exporter] = [stack.enter_context(closing(e.open(recording))) for e in options.exports]
        self._exporters = exporters or [CsvExporter(None, recording)]
        self.frame_count = 0
        self.lost_frames: dict[int, list[int]] = {}

    def write_frame(self, frame: SourceFrame, objects: list[TrackedObject]) -> None:
        @cache
        def get_image() -> Array:
            image = convert_to_bytes(frame.image, self._options.value_range)
            if self._blur:
                self._blur.hide_objects(image, frame.time, objects)
            return image

        tracked = TrackedFrame(frame.index, frame.time, objects, self._source.get_file_name(frame.index), get_image)
        for exporter in self._exporters:
            exporter.write_frame(tracked)
        self.frame_count += 1
        for item in (item for item in objects if not item.visible):
            self.lost_frames.setdefault(item.id, []).append(frame.index)
        if self._writer:
            self._writer.write(self._render_frame(get_image(), frame.time, objects), frame.time)

    def _render_frame(self, image: Array, time: float, objects: list[TrackedObject]) -> Array:
        if self._options.follow:
            return self._options.follow.crop_frame(image, time, objects)
        for item in [] if self._blur else objects:
            draw_mask(image, item.mask)
            draw_box(
                image,
                item,
                "" if self._recording.is_single_object else f"{item.label or '#'}{' ' * bool(item.label)}{item.id} ",
            )
        return image
