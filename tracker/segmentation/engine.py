"""An `Engine` whose targets also have masks."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch

from tracker.boxes import convert_to_xywh
from tracker.core import step
from tracker.core.localizers.dcf import DcfLocalizer
from tracker.ops.frames import Frame
from tracker.ops.state import slice_state
from tracker.ops.tables import LOCATE, ROW, TREE, Batch
from tracker.result import Array, MaskWindow
from tracker.runtime.engine import Engine
from tracker.runtime.runner import Runner
from tracker.segmentation import geometry
from tracker.segmentation.segmenter import Outcome, Segmenter
from tracker.segmentation.state import MaskState
from tracker.segmentation.validation import MaskStatus

# A batch has at most this many pixels of crops, which bounds the working memory.
_BATCH_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 23}
# Logits beyond this are labels for the tree, and nearer ones are on the outline.
_LABEL_MARGIN = 1.0


class SegmentingEngine(Engine):
    """`states` is by target id."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._segmenter = self.run(partial(Segmenter, runner))
        self._batch_size = max(_BATCH_PIXELS[self.device.type] // self.config.mask_size**2, 1)
        self.states: dict[int, MaskState] = {}

    def set_targets(self, targets: Array) -> None:
        super().set_targets(targets)
        self.states = {}

    def add_targets(self, frame: Frame, camera: int, boxes: Array, first_id: int, mask: Array | None = None) -> None:
        start = len(self.targets)
        super().add_targets(frame, camera, boxes, first_id)
        self.run(partial(self._start_masks, np.arange(start, len(self.targets)), mask), [*[None] * camera, frame])

    def remove_target(self, target_id: int) -> None:
        super().remove_target(target_id)
        del self.states[target_id]

    def correct_targets(self, frames: Sequence[Frame | None], indices: Array, boxes: Array) -> None:
        super().correct_targets(frames, indices, boxes)
        self.run(partial(self._start_masks, indices), frames)

    def track_frame(self, frames: Sequence[Frame], metadata: Array) -> Array:
        results = super().track_frame(frames, metadata)
        self.run(partial(self._update_masks, results), frames)
        return results

    def find_object(self, frame: Frame, point: Array) -> Array:
        frame_size = np.array(frame.pixels.shape[1::-1], float)
        return self.run(partial(self._segmenter.segment_point, 0, point, frame_size), [frame]).expand()

    def save_masks(self) -> dict[int, dict[str, Any]]:
        return {key: state.save() for key, state in self.states.items()}

    def load_masks(self, saved: dict[int, dict[str, Any]]) -> None:
        self.states = {key: MaskState.load(values, self.device) for key, values in saved.items()}

    def render_mask(self, target_id: int, *, is_visible: bool = True) -> MaskWindow:
        state, frame_size = self.states[target_id], self.targets["frame_size"][self.indices[target_id]]
        if not is_visible:
            return MaskWindow(0, 0, np.zeros((0, 0), bool), (int(frame_size[0]), int(frame_size[1])))
        return self.run(partial(geometry.render_window, state.logits, state.crop, frame_size))

    def _split_batches(self, indices: Sequence[int] | Array) -> Iterator[Array]:
        return map(np.array, batched(indices, self._batch_size))

    def _get_states(self, indices: Array) -> list[MaskState]:
        return [self.states[key] for key in self.targets["id"][indices].tolist()]

    def _start_masks(self, indices: Array, mask: Array | None = None) -> None:
        for batch in self._split_batches(indices):
            for index, state in zip(batch, self._segmenter.start_targets(self.targets[batch], mask), strict=True):
                state.remaining_frames = self.config.mask_interval
                self.states[int(self.targets["id"][index])] = state

    def _update_masks(self, results: Array) -> None:
        """Run SAM 2 for the targets that are due, move the other masks, and amend `results`."""
        groups: dict[int, list[int]] = {}
        for index, state in enumerate(states := self._get_states(np.arange(len(self.targets)))):
            state.remaining_frames -= 1
            if state.remaining_frames <= 0:
                state.remaining_frames = self.config.mask_interval
                groups.setdefault(len(state.memories), []).append(index)
        outcomes: dict[int, Outcome] = {}
        for batch in (batch for group in groups.values() for batch in self._split_batches(group)):
            found = self._segmenter.segment_targets(self.targets[batch], self._get_states(batch))
            outcomes.update(zip(batch.tolist(), found, strict=True))

        is_moved = self.targets["is_visible"] & [not state.is_absent for state in states]
        is_moved[[index for index, outcome in outcomes.items() if outcome.status is not MaskStatus.REJECTED]] = False
        for batch in self._split_batches(np.flatnonzero(is_moved)):
            self._segmenter.move_masks(self.targets[batch], self._get_states(batch))
        trusted = {index: outcome for index, outcome in outcomes.items() if outcome.status is MaskStatus.TRUSTED}
        for result in results:
            if (state := self.states[key := int(result["id"])]).is_absent:
                result["x"], result["y"], result["width"], result["height"] = convert_to_xywh(state.box)
                result["visible"], result["confidence"], result["velocity_x"], result["velocity_y"] = False, 0, 0, 0
            elif outcome := trusted.get(self.indices[key]):
                result["x"], result["y"], result["width"], result["height"] = convert_to_xywh(outcome.box)
                result["visible"], result["confidence"] = True, max(result["confidence"], outcome.confidence)
        self._learn_masks(trusted)

    def _learn_masks(self, outcomes: dict[int, Outcome]) -> None:
        """Correct the filters by trusted masks, which are by target index, and label their trees."""
        if boxes := {index: outcome.box for index, outcome in outcomes.items() if outcome.needs_correction}:
            indices, new_boxes = np.array(list(boxes)), convert_to_xywh(np.array(list(boxes.values())))
            step.correct_targets(self.context, self.targets, indices, new_boxes, is_from_mask=True)
        for index in outcomes if self.config.attention != "none" else []:
            target, rows = self.targets[index], np.zeros(1, ROW)
            rows["tasks"], rows["camera"], rows["template_fraction"] = (
                LOCATE | TREE,
                target["camera"],
                target["template_fraction"],
            )
            rows["search_box"] = rows["footprint"] = target["searched_box"]
            self.runner.apply_to_rows(rows, partial(self._label_tree, index))

    def _label_tree(self, index: int, batch: Batch) -> None:
        localizer, (state,) = (
            slice_state(self.runner.model.localizer, index, index + 1),
            self._get_states(np.array([index])),
        )
        assert isinstance(localizer, DcfLocalizer)
        shape = self.config.grid, self.config.grid
        logits = geometry.resample_grid(
            state.logits, state.crop, self.targets["searched_box"][index], shape, -torch.inf
        )
        localizer.learn_mask(batch, logits.flatten()[None] > _LABEL_MARGIN, logits.flatten()[None] < -_LABEL_MARGIN)
