"""Running SAM 2 on the targets' crops. All boxes here are cxcywh, and the frames are bound to the runner."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tracker.boxes import apply_margins, compute_center_iou, compute_margins, remove_margins
from tracker.core.confidence import FIRST_CORRELATION_INDEX
from tracker.core.executor import create_crop_rows
from tracker.ops.tables import LOCATE
from tracker.result import Array, MaskWindow, Record
from tracker.runtime.runner import Runner
from tracker.segmentation import geometry
from tracker.segmentation.network import FIRST_CORNER, OBJECT_POINT, SECOND_CORNER, Network, Prediction
from tracker.segmentation.propagation import propagate_logits
from tracker.segmentation.state import MaskState
from tracker.segmentation.validation import MaskMetrics, MaskStatus, classify_mask
from tracker.segmentation.weights import load_model

# A mask's grid has a cell for this many pixels of a crop, along each axis.
_CELL_SIZE = 4
_RELIABILITY_RATE = 0.2
# A change of area that lasts is accepted in the end.
_TRUSTED_AREA_RATE, _DOUBTFUL_AREA_RATE = 0.5, 0.2
# The filter is corrected once its box overlaps a trusted mask's by less than this.
_CORRECTED_OVERLAP = 0.85
# A box whose contents correlate this well with the first frame's is still exactly what the caller chose.
_UNCHANGED_CORRELATION = 0.9
# A prompted mask whose bounds overlap the given box by less is not of what the caller meant.
_MIN_PROMPT_OVERLAP = 0.3
# A point is segmented in the whole frame, and then this many times in a crop around the previous mask.
_POINT_REFINEMENTS = 1
# A point says little, so it gets at least this many pixels a side.
_MIN_POINT_SIZE = 512
_FILLED_LOGIT = 10.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """One run of SAM 2 for one target. The other fields apply if the mask is trusted."""

    status: MaskStatus
    box: Array
    confidence: float
    needs_correction: bool


class Segmenter:
    """Its methods take `TARGET` records, whose `box` is the filter's."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._size = runner, runner.config.mask_size
        self._network = Network(load_model(runner.config.weights, self._size, runner.device))

    def segment_point(self, camera: int, point: Array, frame_size: Array) -> MaskWindow:
        crop, size = np.concatenate([frame_size / 2, frame_size]), max(self._size, _MIN_POINT_SIZE)
        network = Network(load_model(self._runner.config.weights, size, self._runner.device))
        for _ in range(1 + _POINT_REFINEMENTS):
            features = network.encode_images(self._sample_crops(np.array([camera]), crop[None], size))
            prediction = network.segment_prompts(features, *self._create_prompts(point[None, None], crop[None], size))
            window = geometry.render_window(prediction.logits[0], crop, frame_size)
            bounds = geometry.find_bounds(window)
            crop = geometry.compute_crop(np.append(point, [1, 1]) if bounds is None else bounds, frame_size)
        return window

    def start_targets(self, targets: Array, mask: Array | None = None) -> list[MaskState]:
        """Prompt SAM 2 with each target's box, or with the `mask` of the only one."""
        boxes, network = targets["box"].copy(), self._network
        crops = np.array([geometry.compute_crop(target["box"], target["frame_size"]) for target in targets])
        features = network.encode_images(images := self._sample_crops(targets["camera"], crops, self._size))
        if mask is None:
            corners = boxes[:, None, :2] + boxes[:, None, 2:] * [[-0.5], [0.5]]
            prediction = network.segment_prompts(features, *self._create_prompts(corners, crops, self._size))
        else:
            pixels = geometry.resample_mask(mask, crops[0], self._size, images.device)
            prediction = network.segment_masks(features, pixels[None])
        min_overlap = _MIN_PROMPT_OVERLAP if mask is None else 0.0
        parts = zip(targets, crops, prediction.logits, _shrink(images), strict=True)
        states = [_create_state(*part, min_overlap) for part in parts]
        for state, memory in zip(states, network.encode_memories(features, prediction, is_prompted=True), strict=True):
            state.memories.append(memory)
        return states

    def move_masks(self, targets: Array, states: list[MaskState]) -> None:
        """Move each mask with its target's box, and then with the image inside it."""
        boxes = targets["box"].copy()
        crops = apply_margins(boxes, np.array([compute_margins(state.box, state.crop) for state in states]))
        thumbnails = _shrink(self._sample_crops(targets["camera"], crops, self._size))
        logits, previous = (torch.stack([getattr(state, name) for state in states]) for name in ("logits", "thumbnail"))
        logits = propagate_logits(logits, previous, thumbnails)
        for index, state in enumerate(states):
            state.logits, state.thumbnail = logits[index].clone(), thumbnails[index].clone()
            state.crop, state.box = crops[index], boxes[index]

    def segment_targets(self, targets: Array, states: list[MaskState]) -> list[Outcome]:
        """The `states` have equally many memories. Those of rejected masks keep their `logits`."""
        network, pairs = self._network, list(zip(targets, states, strict=True))
        crops = np.array(
            [geometry.compute_crop(remove_margins(t["box"], s.margins), t["frame_size"]) for t, s in pairs]
        )
        features = network.encode_images(images := self._sample_crops(targets["camera"], crops, self._size))
        ages = torch.tensor([state.step_count + 1 for state in states], device=images.device)
        prediction = network.segment_frames(features, [state.memories for state in states], ages)
        outcomes = [
            _apply_prediction(target, state, crop, thumbnail, prediction, index)
            for index, ((target, state), crop, thumbnail) in enumerate(zip(pairs, crops, _shrink(images), strict=True))
        ]
        if any(outcome.status is MaskStatus.TRUSTED for outcome in outcomes):
            memories = network.encode_memories(features, prediction, is_prompted=False)
            for state, outcome, memory in zip(states, outcomes, memories, strict=True):
                if outcome.status is MaskStatus.TRUSTED:
                    state.add_memory(memory)
        return outcomes

    def _sample_crops(self, cameras: Array, crops: Array, size: int) -> Tensor:
        sample = partial(self._runner.backend.sample_patches, task=LOCATE, field="auxiliary_box", size=size)
        return self._runner.apply_to_rows(create_crop_rows(cameras, crops), sample)

    def _create_prompts(self, points: Array, crops: Array, size: int) -> tuple[Tensor, Tensor]:
        """From one point or two corners (B, K, 2) in the frame to the crops' pixels, with their labels."""
        pixels = ((points - crops[:, None, :2]) / crops[:, None, 2:] + 0.5) * size
        labels = [OBJECT_POINT] if points.shape[1] == 1 else [FIRST_CORNER, SECOND_CORNER]
        create_tensor = partial(torch.tensor, device=self._runner.device)
        return create_tensor(pixels.astype(np.float32)), create_tensor([labels] * len(points))


def _shrink(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, _CELL_SIZE)


def _is_unchanged(target: Record) -> bool:
    return bool(
        target["is_visible"] and target["confidence_features"][FIRST_CORRELATION_INDEX] > _UNCHANGED_CORRELATION
    )


def _compute_area(logits: Tensor, crop: Array) -> float:
    return float((logits > 0).float().mean()) * float(crop[2:].prod())


def _create_state(target: Record, crop: Array, logits: Tensor, thumbnail: Tensor, min_overlap: float) -> MaskState:
    """If the bounds of `logits` overlap the target's box by less than `min_overlap`, they become that box, in place."""
    box, bounds = target["box"].copy(), geometry.find_bounds(geometry.render_window(logits, crop, target["frame_size"]))
    reliability = 1.0
    if bounds is None or compute_center_iou(bounds, box) < min_overlap:
        filled, bounds, reliability = logits.new_full((1, 1), _FILLED_LOGIT), box, 0.0
        logits.copy_(geometry.resample_grid(filled, box, crop, (len(logits), len(logits)), -_FILLED_LOGIT))
    margins, area = compute_margins(bounds, box), max(_compute_area(logits, crop), 1)
    return MaskState(
        [], logits.clone(), thumbnail.clone(), crop, box, margins, area, area / box[2:].prod(), reliability
    )


def _apply_prediction(
    target: Record, state: MaskState, crop: Array, thumbnail: Tensor, prediction: Prediction, index: int
) -> Outcome:
    logits, filter_box = prediction.logits[index], target["box"].copy()
    bounds = geometry.find_bounds(geometry.render_window(logits, crop, target["frame_size"]))
    box = filter_box if bounds is None else apply_margins(bounds, state.margins)
    area = _compute_area(logits, crop)
    # The object may have kept its area, or have changed it as the filter's box has.
    changes = area / state.area, area / (state.fill * filter_box[2:].prod())
    metrics = MaskMetrics(
        iou=float(prediction.iou[index]),
        presence=float(prediction.presence[index]),
        overlap=float(compute_center_iou(box, filter_box)),
        area_change=float(min(changes, key=lambda change: abs(change - 1))),
        reliability=state.reliability,
        filter_confidence=float(target["confidence"]),
        is_filter_visible=bool(target["is_visible"]),
    )
    status = classify_mask(metrics)
    state.step_count, state.is_absent = state.step_count + 1, status is MaskStatus.ABSENT
    if target["is_visible"] and status is not MaskStatus.ABSENT:
        state.reliability += _RELIABILITY_RATE * ((status is MaskStatus.TRUSTED) - state.reliability)
    if status is MaskStatus.TRUSTED and bounds is not None and _is_unchanged(target):
        # It is the mask that has changed, as when it spreads from a face to the head.
        box, state.margins = filter_box, compute_margins(bounds, filter_box)
    if status in (MaskStatus.TRUSTED, MaskStatus.DOUBTFUL):
        state.logits, state.thumbnail, state.crop = logits.clone(), thumbnail.clone(), crop
        state.box = box if status is MaskStatus.TRUSTED else filter_box
        state.area += (_TRUSTED_AREA_RATE if status is MaskStatus.TRUSTED else _DOUBTFUL_AREA_RATE) * (
            area - state.area
        )
        state.fill = state.area / state.box[2:].prod()
    is_apart = not target["is_visible"] or float(compute_center_iou(box, filter_box)) < _CORRECTED_OVERLAP
    return Outcome(status, box, metrics.iou, needs_correction=is_apart)
