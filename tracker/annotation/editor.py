"""What the window of `tracker track` does and shows: choosing boxes, tracking, and correcting the result."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from tracker.annotation.targets import Target
from tracker.annotation.tracking import Job, count_steps, track_job
from tracker.formats.exports.base import TrackedObject
from tracker.formats.regions import Mask, encode_mask
from tracker.media.drawing import LOST_COLOR, VISIBLE_COLOR, convert_to_bytes, draw_box, draw_lines, draw_mask
from tracker.media.source import SourceFrame
from tracker.result import Array
from tracker.window.viewport import Point, Viewport

_HELP = (
    "drag: {drag}   click: select   right click: remove   n: new target   x: gone from here   l: label",
    "arrows, page keys, timeline: seek   space: play   enter: {enter}   q: quit",
)
_TIMELINE_HEIGHT, _MIN_WIDTH = 28, 860
# A seek decodes from a keyframe, so this many frames before its target are kept too.
_CACHED_FRAMES = 24
_PREVIEW_SECONDS = 0.1


class _CancelledError(Exception):
    pass


class Editor:
    """Edits `job.targets` in place. `refresh` shows the view and handles input while tracking is in progress."""

    def __init__(self, job: Job, value_range: tuple[float, float] | None, refresh: Callable[[], object]) -> None:
        self._job, self._value_range, self._refresh = job, value_range, refresh
        self._viewport = Viewport(job.source.frame_size)
        self._images: OrderedDict[int, Array] = OrderedDict()
        self._reader: Iterator[SourceFrame] = iter(())
        self._index, self._next_index = job.frames.start, -1
        self._results: dict[int, dict[int, TrackedObject]] = {}
        self._edited_ids, self._selected_id = set(job.targets), None if not job.targets else min(job.targets)
        self._is_scrubbing = self._is_typing = False
        self._tracker = job.create_tracker()
        # By target id and frame index.
        self._clicked_masks: dict[tuple[int, int], Mask | None] = {}
        self._play_origin: float | None = None
        self._progress: float | None = None
        self.is_open, self.is_accepted = True, False

    def handle_press(self, point: Point) -> None:
        self._is_scrubbing, self._play_origin = point[1] >= self._viewport.size[1], None
        if self._is_scrubbing:
            self.handle_move(point)
        else:
            self._viewport.begin_drag(point)

    def handle_move(self, point: Point) -> None:
        if self._is_scrubbing and self._progress is None:
            self._seek(self._job.frames.start + int(point[0] / self._get_width() * len(self._job.frames)))
        self._viewport.continue_drag(point)

    def handle_release(self, point: Point) -> None:
        box = self._viewport.end_drag(point)
        if self._is_scrubbing or self._progress is not None:
            return
        mask = None
        if box is None:
            self._selected_id = self._find_target(point)
            if self._selected_id is not None or (mask := self._find_object(point)) is None:
                return
            box = float(mask.left), float(mask.top), float(mask.width), float(mask.height)
        # A box corrects the selected target only once that has been tracked.
        if self._selected_id not in self._results:
            self._selected_id = max(self._job.targets, default=0) + 1
        self._job.targets.setdefault(self._selected_id, Target()).keyframes[self._index] = box
        self._clicked_masks[self._selected_id, self._index] = mask
        self._edited_ids.add(self._selected_id)

    def handle_right_click(self, point: Point) -> None:
        """Remove the keyframe under `point`. A target goes with its last box, or if it has no keyframe here."""
        if self._progress is None and (target_id := self._find_target(point)) is not None:
            keyframes = self._job.targets[target_id].keyframes
            self._edited_ids.add(target_id)
            if keyframes.pop(self._index, None) is None or not any(keyframes.values()):
                del self._job.targets[target_id]
                self._results.pop(target_id, None)
                self._edited_ids.discard(target_id)
                self._selected_id = None

    def handle_key(self, name: str, character: str) -> None:
        second, selected = round(self._job.source.fps), self._job.targets.get(self._selected_id or 0)
        steps = {"left": -1, "right": 1, "prior": -second, "next": second, "home": -(1 << 62), "end": 1 << 62}
        if self._is_typing and selected:
            self._is_typing = name not in ("return", "kp_enter", "escape")
            selected.label = (
                selected.label[:-1] if name == "backspace" else selected.label + character * character.isprintable()
            )
        elif name in ("q", "escape") and self._progress is not None:
            raise _CancelledError
        elif name == "q":
            self.is_open = False
        elif self._progress is not None:
            return
        elif name in steps:
            self._play_origin = None
            self._seek(self._index + steps[name])
        elif name == "space":
            self._play_origin = None if self._play_origin else time.monotonic() - self._job.source.times[self._index]
        elif name in ("return", "kp_enter") and self._job.targets:
            self._confirm()
        elif name == "tab" and (ids := sorted(self._job.targets)):
            self._selected_id = next((other for other in ids if other > (self._selected_id or 0)), ids[0])
        elif name in ("n", "escape"):
            self._selected_id = None
        elif name == "l":
            self._is_typing = selected is not None
        elif name == "x" and selected and any(box for i, box in selected.keyframes.items() if i != self._index):
            selected.keyframes[self._index] = None
            self._edited_ids.add(self._selected_id or 0)

    def advance_playback(self) -> bool:
        """Return whether the frame changed."""
        index = self._index
        if self._play_origin is not None:
            due_index = int(self._job.source.times.searchsorted(time.monotonic() - self._play_origin, "right")) - 1
            self._seek(min(due_index, index + _CACHED_FRAMES))
            self._play_origin = None if self._index == self._job.frames[-1] else self._play_origin
        return self._index != index

    def render_view(self) -> Array:
        view = self._get_image().copy()
        for item in self._list_objects():
            marks = "*" * (item.id == self._selected_id), self._job.targets[item.id].label, f"#{item.id}"
            draw_mask(view, item.mask, self._viewport.zoom)
            draw_box(view, item, " ".join(filter(None, marks)) + " ", self._viewport.zoom)
        self._viewport.draw_drag(view)
        width, frame_time = self._get_width(), self._job.source.times[self._index]
        status = f"frame {self._index} of {len(self._job.source)}   {frame_time:.2f} s"
        if self._progress is not None:
            status += f"   tracking: {self._progress:.0%}; escape cancels"
        elif self._is_typing:
            status += "   type the label, then press enter"
        drag = f"correct #{self._selected_id}" if self._selected_id in self._results else "add a target"
        words = {"drag": drag, "enter": "track" if self._edited_ids or not self._results else "save"}
        lines = draw_lines([status, *(line.format(**words) for line in _HELP)], width)
        return np.vstack(
            [np.pad(view, ((0, 0), (0, width - view.shape[1]), (0, 0))), self._draw_timeline(width), lines]
        )

    def _confirm(self) -> None:
        if not self._edited_ids:
            self.is_open, self.is_accepted = False, True
            return
        targets = {target_id: self._job.targets[target_id] for target_id in self._edited_ids}
        job, results = replace(self._job, targets=targets), {key: dict[int, TrackedObject]() for key in targets}
        index, step_count, self._progress, self._play_origin = self._index, count_steps(job), 0.0, None
        next_preview, latest = 0.0, None

        def show_progress() -> None:
            nonlocal next_preview
            self._progress = (self._progress or 0) + 1 / step_count
            if time.monotonic() > next_preview:
                if latest:
                    self._index = self._store_image(latest)
                self._refresh()
                next_preview = time.monotonic() + _PREVIEW_SECONDS
            if not self.is_open:
                raise _CancelledError

        previous, self._results = self._results, self._results | results
        try:
            for latest, objects in track_job(job, show_progress):
                for item in objects:
                    results[item.id][latest.index] = item
            self._edited_ids = set()
        except _CancelledError:
            self._results = previous
        self._index, self._progress = index, None

    def _seek(self, index: int) -> None:
        self._index = min(max(index, self._job.frames.start), self._job.frames[-1])

    def _get_width(self) -> int:
        return max(self._viewport.size[0], _MIN_WIDTH)

    def _store_image(self, frame: SourceFrame) -> int:
        self._images[frame.index] = cv2.resize(convert_to_bytes(frame.image, self._value_range), self._viewport.size)
        if len(self._images) > 2 * _CACHED_FRAMES:
            self._images.popitem(last=False)
        return frame.index

    def _get_image(self) -> Array:
        """A damaged frame is black."""
        index, source = self._index, self._job.source
        if index not in self._images:
            if not 0 <= index - self._next_index <= _CACHED_FRAMES or self._next_index < 0:
                is_stepping_back = index + 1 in self._images
                self._reader = source.read(range(max(index - _CACHED_FRAMES * is_stepping_back, 0), len(source)))
            for frame in self._reader:
                self._next_index = self._store_image(frame) + 1
                if frame.index >= index:
                    break
        return self._images.get(index, np.zeros((*self._viewport.size[::-1], 3), np.uint8))

    def _list_objects(self) -> list[TrackedObject]:
        objects = []
        for target_id, target in self._job.targets.items():
            if box := target.keyframes.get(self._index):
                mask = self._clicked_masks.get((target_id, self._index))
                objects.append(
                    TrackedObject(target_id, target.label, box, 1.0, visible=True, is_keyframe=True, mask=mask)
                )
            elif self._index not in target.keyframes and (item := self._results.get(target_id, {}).get(self._index)):
                objects.append(item)
        return objects

    def _find_object(self, point: Point) -> Mask | None:
        """The mask of the object under `point`, in a preset with masks."""
        frames = self._job.source.read(range(self._index, self._index + 1)) if self._tracker.config.mask_size else ()
        for frame in frames:
            with suppress(ValueError):  # There is no object there.
                key = self._tracker.add(frame.image, self._viewport.convert_point(point))
                mask = encode_mask(self._tracker.get_mask(key))
                self._tracker.remove(key)
                return mask
        return None

    def _find_target(self, point: Point) -> int | None:
        return self._viewport.find_box(point, {item.id: item.box for item in self._list_objects()})

    def _draw_timeline(self, width: int) -> Array:
        """Green where the selected target is tracked, or all are. Red where one is lost. Keyframes are yellow."""
        strip, frames = np.full((_TIMELINE_HEIGHT, width, 3), 70, np.uint8), self._job.frames
        ids = [self._selected_id] if self._selected_id in self._job.targets else list(self._job.targets)

        def get_columns(indices: list[int]) -> Array:
            starts = (np.array(indices, int) - frames.start) * width // len(frames)
            return (starts[:, None] + np.arange(max(-(-width // len(frames)), 2))).clip(max=width - 1).ravel()

        for is_visible, color in ((True, VISIBLE_COLOR), (False, LOST_COLOR)):
            results = (self._results.get(target_id or 0, {}).items() for target_id in ids)
            strip[8:-8, get_columns([i for own in results for i, item in own if item.visible == is_visible])] = color
        strip[4:-4, get_columns([i for key in ids for i in self._job.targets[key or 0].keyframes])] = 0, 220, 255
        strip[:, get_columns([self._index])[:2]] = 255
        return strip
