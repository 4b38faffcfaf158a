"""What the webcam window does and shows, apart from the window itself."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from tracker import PRESETS, Config, MultiTracker, Result
from tracker.boxes import compute_mask_bounds
from tracker.formats.exports.base import Exporter, TrackedFrame, TrackedObject
from tracker.formats.regions import encode_mask
from tracker.media.drawing import convert_to_bytes, draw_box, draw_lines, draw_map_column, draw_mask
from tracker.media.source import SourceFrame, VideoProperties
from tracker.media.writer import VideoWriter
from tracker.result import Array, Box
from tracker.window.viewport import Point, Viewport

_KEYS = "drag: add   right click: remove   c: clear   space: pause   p: preset   r: record   q: quit"
_WARM_UP_TARGETS = 8
_NOTICE_SECONDS, _MAX_RECORDED_GAP = 4.0, 1.0


class Session:
    """A `Controller` for live frames. Each frame's boxes go to `exporters`, once the next frame arrives."""

    def __init__(
        self,
        preset: str,
        config: Config,
        device: str,
        image: Array,
        fps: float,
        notify: Callable[[str], object],
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self._preset, self._device, self._fps, self._notify = preset, device, fps, notify
        self._configs, self._value_range = PRESETS | {preset: config}, value_range
        self._frame, self._viewport = SourceFrame(0, 0.0, image), Viewport((image.shape[1], image.shape[0]))
        self._tracker = self._create_tracker(preset)
        # The tracker's id and the latest result, by the number on the screen, which outlasts a change of preset.
        self._targets: dict[int, tuple[int, Result]] = {}
        self._numbers, self._selected_number = count(1), 0
        self._period, self._tracking_seconds = 1 / fps, 0.0
        self._notice = "", 0.0
        self._recording: tuple[Path, VideoWriter] | None = None
        self._recorded_index, self._playback_time = -1, 0.0
        self.exporters: list[Exporter] = []
        self.is_open, self.is_paused = True, False

    def track_frame(self, frame: SourceFrame) -> None:
        if self.is_paused:
            return
        self._export_frame()
        if frame.image.shape != (shape := self._frame.image.shape):
            frame = SourceFrame(frame.index, frame.time, cv2.resize(frame.image, shape[1::-1]))
        start_time, gap = time.perf_counter(), min(frame.time - self._frame.time, _MAX_RECORDED_GAP)
        results = self._tracker.update(frame.image, frame.time)
        self._tracking_seconds += 0.1 * (time.perf_counter() - start_time - self._tracking_seconds)
        self._period += 0.1 * (gap - self._period)
        self._frame, self._playback_time = frame, self._playback_time + gap
        self._targets = {number: (key, results[key]) for number, (key, _) in self._targets.items()}

    def add_target(self, box: Box) -> None:
        self._selected_number = next(self._numbers)
        self._targets[self._selected_number] = self._tracker.add(self._frame.image, box), Result(box, 1.0, True)

    def handle_press(self, point: Point) -> None:
        self._viewport.begin_drag(point)

    def handle_move(self, point: Point) -> None:
        self._viewport.continue_drag(point)

    def handle_release(self, point: Point) -> None:
        if box := self._viewport.end_drag(point):
            self.add_target(box)
        elif self._tracker.config.mask_size and not self._find_target(point):
            self._add_clicked_object(point)

    def handle_right_click(self, point: Point) -> None:
        if number := self._find_target(point):
            self._remove_target(number)

    def handle_key(self, name: str, character: str = "") -> None:
        numbers = list(self._targets)
        if name in ("q", "escape"):
            self.is_open = False
        elif name == "space":
            self.is_paused = not self.is_paused
        elif name in ("c", "backspace", "delete"):
            for number in numbers if name == "c" else {self._selected_number} & set(numbers):
                self._remove_target(number)
        elif name == "tab" and numbers:
            self._selected_number = numbers[(numbers.index(self._selected_number) + 1) % len(numbers)]
        elif name == "p":
            self._select_next_preset()
        elif name == "r" and self._recording:
            self._stop_recording()
        elif name == "r":
            stem = time.strftime("tracker-%Y%m%d-%H%M%S")
            self.start_recording(next(path for n in count(1) if not (path := Path(f"{stem}-{n}.mp4")).exists()))

    def start_recording(self, path: Path) -> None:
        self._recording, self._recorded_index = (path, VideoWriter(path, VideoProperties(self._fps))), -1

    def render_view(self) -> Array:
        """Return the BGR view, which is also recorded."""
        image = self._frame.image
        if image.dtype != np.uint8 or self._value_range:
            image = convert_to_bytes(image, self._value_range)
        view, maps = cv2.resize(image, self._viewport.size), None
        for number, (_, result) in self._targets.items():
            draw_mask(view, encode_mask(result.mask), self._viewport.zoom)
            draw_box(view, result, f"#{number} ", self._viewport.zoom)
        self._viewport.draw_drag(view)
        if self._targets:
            key, _ = self._targets[self._selected_number]
            maps = self._tracker.attention_map(key), self._tracker.response_map(key)
        view = np.hstack([view, draw_map_column(image, maps, len(view), f" #{self._selected_number}" if maps else "")])
        speed = f"{1 / self._period:.0f} fps   tracking {self._tracking_seconds * 1000:.1f} ms"
        status = f"{self._preset} on {self._tracker.device}   {speed}"
        status += "   PAUSED" * self.is_paused + "   RECORDING" * bool(self._recording)
        notice, expiry = self._notice
        view = np.vstack([view, draw_lines([status, notice if time.monotonic() < expiry else _KEYS], view.shape[1])])
        if self._recording and not self.is_paused and self._recorded_index != self._frame.index:
            self._recorded_index = self._frame.index
            try:
                self._recording[1].write(view, self._playback_time)
            except OSError as error:
                self._stop_recording(error)
        return view

    def close(self) -> None:
        self._stop_recording()
        self._export_frame()

    def _find_target(self, point: Point) -> int | None:
        return self._viewport.find_box(point, {number: result.box for number, (_, result) in self._targets.items()})

    def _add_clicked_object(self, point: Point) -> None:
        try:
            key = self._tracker.add(self._frame.image, self._viewport.convert_point(point))
        except ValueError as error:
            self._show_notice(str(error))
            return
        mask, self._selected_number = self._tracker.get_mask(key), next(self._numbers)
        assert mask is not None
        self._targets[self._selected_number] = key, Result(compute_mask_bounds(mask), 1.0, True, mask=mask)

    def _export_frame(self) -> None:
        objects = [
            TrackedObject(n, "", r.box, r.confidence, r.visible, mask=encode_mask(r.mask))
            for n, (_, r) in self._targets.items()
        ]
        frame = self._frame
        for exporter in self.exporters:
            exporter.write_frame(
                TrackedFrame(
                    frame.index, frame.time, objects, None, lambda: convert_to_bytes(frame.image, self._value_range)
                )
            )

    def _stop_recording(self, failure: OSError | None = None) -> None:
        if self._recording:
            (path, writer), self._recording = self._recording, None
            try:
                writer.close()
            except OSError as error:
                failure = error
            if failure or path.exists():
                self._show_notice(str(failure or f"Saved {path}"))

    def _create_tracker(self, preset: str) -> MultiTracker:
        tracker = MultiTracker(self._configs[preset], self._device, value_range=self._value_range)
        tracker.warm_up(self._frame.image, _WARM_UP_TARGETS)
        return tracker

    def _remove_target(self, number: int) -> None:
        self._tracker.remove(self._targets.pop(number)[0])
        if self._selected_number not in self._targets:
            self._selected_number = max(self._targets, default=0)

    def _select_next_preset(self) -> None:
        """Start the visible targets afresh. A lost one has no box to start from."""
        names = list(self._configs)
        start = names.index(self._preset) + 1
        for preset in names[start:] + names[:start]:
            try:
                tracker = self._create_tracker(preset)
                break
            except ValueError as error:
                self._show_notice(f"{preset} is left out: {error}")
        for number in [number for number, (_, result) in self._targets.items() if not result.visible]:
            self._remove_target(number)
        self._preset, self._tracker = preset, tracker
        self._targets = {
            n: (tracker.add(self._frame.image, result.box), result) for n, (_, result) in self._targets.items()
        }

    def _show_notice(self, text: str) -> None:
        self._notice = text, time.monotonic() + _NOTICE_SECONDS
        self._notify(text)
