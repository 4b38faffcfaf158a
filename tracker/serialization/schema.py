"""The current format. Each array has one row for each target, and a stored name that never changes.

The tables map stored names to attributes. After renaming an attribute, change only its side. After changing an
array's shape or meaning, raise `FORMAT` and add a migration.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tracker.core.model import Model
from tracker.core.state import TARGET
from tracker.result import Array
from tracker.runtime.engine import Engine

FORMAT = 2

# Fields of `TARGET`. The others are rewritten in each update before they are read.
TARGET_FIELDS = {
    "target/id": "id",
    "target/camera": "camera",
    "target/overlap_group_id": "overlap_group_id",
    "target/frame_count": "frame_count",
    "target/box": "box",
    "target/searched_box": "searched_box",
    "geometry/center": "center",
    "geometry/search_size": "search_size",
    "geometry/box_fraction": "box_fraction",
    "geometry/template_fraction": "template_fraction",
    "geometry/reference_size": "reference_size",
    "geometry/min_center": "min_center",
    "geometry/max_center": "max_center",
    "geometry/min_search_size": "min_search_size",
    "geometry/max_search_size": "max_search_size",
    "geometry/frame_size": "frame_size",
    "motion/last_center": "last_center",
    "motion/velocity": "velocity",
    "motion/unseen_duration": "unseen_duration",
    "motion/timestamp": "timestamp",
    "motion/frame_period": "frame_period",
    "rotation/angle": "angle",
    "rotation/correlation": "ring_correlation",
    "matcher/has_templates": "has_match_templates",
    "confidence/box_delta": "box_delta",
    "confidence/refiner_features": "refiner_features",
    "confidence/log_chroma": "log_chroma",
    "confidence/relearning_frames": "relearning_frames",
    "confidence/missed_frames": "missed_frames",
    "confidence/mean_rates": "mean_rates",
    "confidence/feature_means": "feature_means",
    "samples/index": "sample_index",
    "samples/confidences": "sample_confidences",
    "samples/search_sizes": "sample_search_sizes",
    "samples/background_target_boxes": "background_target_boxes",
    "search/is_active": "is_searching",
    "search/start": "search_start",
    "search/origin": "search_origin",
    "search/duration": "search_duration",
    "search/confidence": "lost_confidence",
    "search/scan_count": "scan_count",
    "search/tile_count": "tile_count",
    "search/has_best_candidate": "has_best_candidate",
    "search/is_revisiting": "is_revisiting",
    "search/best_candidate": "best_candidate",
    "search/best_logit": "best_logit",
    "search/best_candidate_start": "best_candidate_start",
    "search/excluded_positions": "excluded_positions",
    "search/known_distractor_count": "known_distractor_count",
    "search/known_distractors": "known_distractors",
}

_ESTIMATOR_TENSORS = {
    "node_features": "trees.node_features",
    "node_thresholds": "trees.node_thresholds",
    "children": "trees.children",
    "class_balance": "trees.class_balance",
    "leaf_weights": "trees.leaf_weights",
    "member_features": "trees.member_features",
    "member_thresholds": "trees.member_thresholds",
    "member_weights": "trees.member_weights",
    "next_member": "trees.next_member",
    "mean_foreground": "trees.mean_foreground",
    "blend_weight": "blend_weight",
}
_ESTIMATORS = {
    "dcf_tree": "localizer.attention.estimator",
    "sct_gradient_tree": "localizer.gradient_attention",
    "sct_color_tree": "localizer.color_attention",
    "acfn_tree": "localizer.attention",
    "acfn_frozen_tree": "localizer.frozen_attention",
}

# Tensors of `Model`. A configuration has those whose attribute path exists.
MODEL_TENSORS = {
    "response": "response",
    "projection": "localizer.extractor.projection",
    "dcf/filter": "localizer.filter.state.filter",
    "dcf/template_peaks": "localizer.template_peaks",
    "dcf/foreground": "localizer.attention.foreground",
    "dcf/box_filters": "localizer.attention.box_filters",
    "mosse/numerator": "localizer.filter.state.numerator",
    "mosse/energy": "localizer.filter.state.energy",
    "bacf/template": "localizer.filter.state.template",
    "bacf/mask": "localizer.filter.state.mask",
    "deep/template": "localizer.deep.filter.state.template",
    "deep/mask": "localizer.deep.filter.state.mask",
    "deep/filter": "localizer.deep.filter.state.filter",
    "kcf/templates": "localizer.filters.templates",
    "kcf/inverses": "localizer.filters.inverses",
    "kcf/age": "localizer.age",
    "kcf/attention_map": "localizer.attention_map",
    "sct/training_maps": "localizer.fallback.training_maps",
    "sct/disabled_frames": "localizer.fallback.disabled_frames",
    "sct/filter_weights": "localizer.filter_weights",
    "acfn/frozen_box": "localizer.frozen_box",
    "acfn/frozen_frames": "localizer.frozen_frames",
    "acfn/score_history": "localizer.score_history",
    "acfn/mean_score": "localizer.mean_score",
    "matcher/templates": "matcher.state.templates",
    "scale/numerator": "scale.state.numerator",
    "scale/energy": "scale.state.energy",
    "refiner/histograms": "refiner.state.histograms",
    "refiner/color_scores": "refiner.state.color_scores",
    "refiner/reference_maps": "refiner.state.reference_maps",
    "refiner/rings": "refiner.state.rings",
    "appearance/patches": "appearance.state.patches",
    "appearance/background": "appearance.state.background",
} | {
    f"{prefix}/{name}": f"{owner}.{path}"
    for prefix, owner in _ESTIMATORS.items()
    for name, path in _ESTIMATOR_TENSORS.items()
}


def list_stored_tensors(model: Model) -> Iterator[tuple[str, Tensor]]:
    for name, path in MODEL_TENSORS.items():
        value: object = model
        for attribute in path.split("."):
            value = getattr(value, attribute, None)
        if isinstance(value, Tensor):
            yield name, value


def save_targets(engine: Engine) -> dict[str, Array]:
    """Copy all state to arrays by stored name. Without targets there are none."""
    count = len(engine.targets)

    def copy_tensors() -> dict[str, Array]:
        return {name: tensor[:count].cpu().numpy().copy() for name, tensor in list_stored_tensors(engine.runner.model)}

    fields = {name: engine.targets[field].copy() for name, field in TARGET_FIELDS.items()}
    return fields | engine.run(copy_tensors) if count else {}


def load_targets(engine: Engine, arrays: dict[str, Array]) -> None:
    """The inverse of `save_targets`."""
    if arrays:
        targets = np.zeros(len(arrays["target/id"]), TARGET)
        for name, field in TARGET_FIELDS.items():
            targets[field] = arrays[name]
        engine.set_targets(targets)
        engine.run(partial(_load_tensors, engine.runner.model, arrays))


def _load_tensors(model: Model, arrays: dict[str, Array]) -> None:
    for name, tensor in list_stored_tensors(model):
        tensor[: len(arrays[name])] = torch.from_numpy(np.array(arrays[name], order="C"))
