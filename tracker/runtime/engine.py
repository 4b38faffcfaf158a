"""A set of targets that can grow and shrink, with the runner that holds their models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from tracker.boxes import convert_to_xywh
from tracker.core import step
from tracker.core.recovery.redetection import Redetector
from tracker.core.state import TARGET, create_settings, create_targets
from tracker.ops.frames import Frame
from tracker.ops.state import slice_state
from tracker.result import Array, Map, MaskWindow
from tracker.runtime.runner import Runner, next_power_of_two
from tracker.runtime.threads import run_isolated


class Engine:
    """Its arguments have been checked. Frames are given as a list with an entry for each camera index.

    Attributes:
        targets: The `TARGET` records, in the order of the model's rows.
        indices: Each target id's index, oldest first.
    """

    def __init__(self, runner: Runner) -> None:
        if torch.get_default_dtype() != torch.float32:
            raise RuntimeError(f"torch's default dtype is {torch.get_default_dtype()}; the tracker needs torch.float32")
        self.runner, self.config, self.device = runner, runner.config, runner.device
        settings = create_settings(runner.config)
        self.context = step.Context(self.config, settings, runner, Redetector(self.config, settings))
        self.targets = self._storage = np.zeros(0, TARGET)
        self.indices: dict[int, int] = {}
        self._order = np.zeros(0, np.int64)

    def run[T](self, function: Callable[[], T], frames: Sequence[Frame | None] = ()) -> T:
        """Call a `function` that uses the device, with `frames` bound, whatever the caller's torch settings."""
        return run_isolated(partial(self._run_with_frames, function, frames), self.device)

    def set_targets(self, targets: Array) -> None:
        """Replace all `TARGET` records, and make room for their models."""
        self.run(partial(self.runner.reserve, len(targets)))
        self.targets = self._storage = targets
        self.indices = dict(sorted(zip(targets["id"].tolist(), range(len(targets)), strict=True)))
        self._update_order()
        self.context.redetector.clear()
        self.runner.clear_searches()

    def add_targets(self, frame: Frame, camera: int, boxes: Array, first_id: int, mask: Array | None = None) -> None:
        """Start on `boxes` (N, 4), with consecutive ids that exceed all current ones. A `mask` is of the only box."""
        start, stop = len(self.targets), len(self.targets) + len(boxes)
        if stop > len(self._storage):
            self._storage = np.zeros(next_power_of_two(stop), TARGET)
            self._storage[:start] = self.targets
        targets, ids = self._storage[:stop], range(first_id, first_id + len(boxes))
        targets[start:] = create_targets(self.config, boxes, (frame.pixels.shape[1], frame.pixels.shape[0]))
        targets["id"][start:], targets["camera"][start:] = ids, camera
        self.run(partial(self.runner.reserve, stop))
        self.run(partial(step.initialize_targets, self.context, targets, start), [*[None] * camera, frame])
        self.targets = targets
        self.indices.update(zip(ids, range(start, stop), strict=True))
        self._update_order()

    def remove_target(self, target_id: int) -> None:
        """The last row takes the target's index."""
        index, last = self.indices.pop(target_id), len(self.targets) - 1
        if index != last:
            self.run(partial(self.runner.move_row, last, index))
            self.targets[index] = self.targets[last]
            self.indices[int(self.targets["id"][index])] = index
        self.targets = self.targets[:last]
        self._update_order()

    def correct_targets(self, frames: Sequence[Frame | None], indices: Array, boxes: Array) -> None:
        self.run(partial(step.correct_targets, self.context, self.targets, indices, boxes), frames)

    def track_frame(self, frames: Sequence[Frame], metadata: Array) -> Array:
        """Return `RESULT` records, oldest target first. `metadata` has a `FRAME_METADATA` record for each camera."""
        run = self.run if self.runner.steps_use_torch else self._run_with_frames
        return run(partial(step.track_frame, self.context, self.targets, metadata, self._order), frames)

    def find_object(self, frame: Frame, point: Array) -> Array:
        """The mask (H, W) of the object at `point`. It is empty without segmentation."""
        return np.zeros(frame.pixels.shape[:2], bool)

    def save_masks(self) -> dict[int, dict[str, Any]]:
        """The state of segmentation by target id, as plain values and arrays."""
        return {}

    def load_masks(self, saved: dict[int, dict[str, Any]]) -> None:
        """The inverse of `save_masks`, after the targets are loaded."""

    def render_mask(self, target_id: int, *, is_visible: bool = True) -> MaskWindow | None:
        """The target's latest mask, which is empty unless it `is_visible`. None without segmentation."""
        return None

    def get_attention_map(self, index: int) -> Map:
        return self._get_map(
            lambda: slice_state(self.runner.model.localizer, index, index + 1).get_attention_maps()[0], index
        )

    def get_response_map(self, index: int) -> Map:
        return self._get_map(lambda: self.runner.model.response[index], index)

    def sample_responses(self, indices: Array, points: Array) -> Array:
        """The latest response of each of the targets `indices` at one of `points` (N, 2), as a fraction of its peak."""
        responses, regions = self.runner.model.response[: len(self.targets)], self.targets["searched_box"][indices]
        size = responses.shape[1]
        cells = np.rint((points - regions[:, :2]) / regions[:, 2:] * size).astype(np.int64) + size // 2

        def gather_values() -> Array:
            rows, x, y = torch.from_numpy(np.vstack([indices, cells.T.clip(0, size - 1)])).to(self.device)
            return (responses[rows, y, x] / responses.flatten(1).amax(1)[rows]).cpu().numpy()

        return np.nan_to_num(self.run(gather_values)).clip(0, 1) * ((cells >= 0) & (cells < size)).all(1)

    def _get_map(self, get_values: Callable[[], torch.Tensor], index: int) -> Map:
        x, y, width, height = convert_to_xywh(self.targets["searched_box"][index]).tolist()
        return Map(self.run(lambda: get_values().cpu().numpy().copy()), (x, y, width, height))

    def _run_with_frames[T](self, function: Callable[[], T], frames: Sequence[Frame | None]) -> T:
        self.runner.activate()
        try:
            if frames:
                self.runner.bind_frames(frames)
            return function()
        finally:
            self.runner.release_frames()

    def _update_order(self) -> None:
        self._order = np.fromiter(self.indices.values(), np.int64, len(self.indices))
