"""The migration from format 1, which releases 0.2 and 0.3 wrote, to format 2."""

from typing import Any

import numpy as np

from tracker.config import PRESETS, Config
from tracker.core.confidence import REFINER_INDEX, create_initial_means
from tracker.ops.signals import create_window
from tracker.ops.tables import REFINER_FEATURE_COUNT
from tracker.result import Array
from tracker.serialization.templates import rebuild_matcher

# Arrays that keep their shape: each format-1 name, and its format-2 name.
_RENAMED = {
    "response": "response",
    "searched": "target/searched_box",
    "place.centre": "geometry/center",
    "place.region": "geometry/search_size",
    "place.fill": "geometry/box_fraction",
    "place.core": "geometry/template_fraction",
    "place.given": "geometry/reference_size",
    "place.min_centre": "geometry/min_center",
    "place.max_centre": "geometry/max_center",
    "place.min_region": "geometry/min_search_size",
    "place.max_region": "geometry/max_search_size",
    "locator.projection": "projection",
    "locator.filter.filter": "dcf/filter",
    "locator.filter.numerator": "mosse/numerator",
    "locator.filter.template": "bacf/template",
    "locator.deep.template": "deep/template",
    "locator.deep.filter": "deep/filter",
    "locator.filters.templates": "kcf/templates",
    "locator.filters.inverses": "kcf/inverses",
    "locator.fallback.training": "sct/training_maps",
    "locator.shares": "sct/filter_weights",
    "locator.history": "acfn/score_history",
    "evidence.counts": "refiner/histograms",
    "evidence.votes": "refiner/color_scores",
    "evidence.earlier": "refiner/reference_maps",
    "findings.signs": "confidence/refiner_features",
    "judge.means": "confidence/feature_means",
}
# Arrays that lose their axes of length 1.
_SQUEEZED = {
    "locator.filter.mask": "bacf/mask",
    "locator.deep.mask": "deep/mask",
    "locator.age": "kcf/age",
    "locator.fallback.rest": "sct/disabled_frames",
    "locator.frozen.left": "acfn/frozen_frames",
    "locator.mean_score": "acfn/mean_score",
    "scale.energy": "scale/energy",
    "judge.lost": "confidence/missed_frames",
    "judge.rates": "confidence/mean_rates",
    "store.turn": "samples/index",
}
# Host fields that format 1 lacks, or has only where the configuration uses them.
_OPTIONAL = (
    *("confidence/relearning_frames", "rotation/angle", "rotation/correlation"),
    *(
        f"confidence/{name}"
        for name in ("box_delta", "refiner_features", "missed_frames", "mean_rates", "feature_means")
    ),
    *(f"samples/{name}" for name in ("index", "confidences", "search_sizes", "background_target_boxes")),
)
_NO_SEARCH: dict[str, Any] = {
    **dict.fromkeys(("confidence", "frames", "turn", "tiles", "odds", "since", "chased"), 0),
    **dict.fromkeys(("origin", "lead", "avoided", "doubles"), ()),
}


def migrate_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    frame_sizes = {camera: (width, height) for camera, (height, width) in saved["shapes"].items()}
    config, arrays = _migrate_config(Config(**saved["config"])), {}
    if tracks := saved["tracks"]:
        arrays = dict.fromkeys(_OPTIONAL, np.zeros(())) | _migrate_tracks(tracks, list(frame_sizes))
        arrays |= _migrate_tensors(saved["tensors"], config)
        arrays |= {"confidence/log_chroma": np.array(np.nan), "refiner/rings": np.zeros((len(tracks), 1, 1))}
        arrays |= _migrate_confidence(arrays) | rebuild_matcher(Config(**config), arrays)
    return {
        "format": 2,
        "config": config,
        "device": saved["device"],
        "is_device_automatic": False,
        "is_rgb": saved["rgb"],
        "value_range": None,
        "frame_sizes": frame_sizes,
        "next_id": saved["next_key"],
        "arrays": arrays,
        "masks": {},
    }


def _migrate_config(old: Config) -> dict[str, Any]:
    """A tracker that fitted boxes as `default` did gets the matcher, and a default threshold stays the default."""
    preset = PRESETS["default" if old.has_refiner else old.filter]
    threshold = preset.visible_above if old.visible_above == 0.7 or not old.recover else old.visible_above
    return vars(old) | {"match": old.match * old.has_refiner, "visible_above": threshold}


def _migrate_tracks(tracks: list[dict[str, Any]], cameras: list[object]) -> dict[str, Array]:
    records = []
    for track in tracks:
        motion, search = track["motion"], track["progress"] or _NO_SEARCH
        excluded, distractors = list(search["avoided"][-4:]), list(search["doubles"])
        records.append(
            {
                "target/id": track["key"],
                "target/camera": cameras.index(track["camera"]),
                "target/overlap_group_id": track["group"],
                "target/frame_count": track["clock"],
                "target/box": track["spot"],
                "motion/last_center": motion["last"],
                "motion/velocity": motion["velocity"],
                "motion/unseen_duration": motion["unseen"],
                "motion/timestamp": np.nan if motion["timestamp"] is None else motion["timestamp"],
                "motion/frame_period": motion["period"] or 0,
                "search/is_active": track["progress"] is not None,
                "search/start": track["clock"] - 1,
                "search/origin": search["origin"] or (0, 0),
                "search/duration": search["frames"],
                "search/confidence": search["confidence"],
                "search/scan_count": search["turn"],
                "search/tile_count": search["tiles"],
                "search/has_best_candidate": bool(search["lead"]),
                "search/is_revisiting": search["chased"],
                "search/best_candidate": search["lead"] or (0, 0, 0, 0),
                "search/best_logit": search["odds"],
                "search/best_candidate_start": search["since"],
                "search/excluded_positions": [[0, 0, 0]] * (4 - len(excluded)) + excluded,
                "search/known_distractor_count": len(distractors),
                "search/known_distractors": distractors + [[0, 0, 0]] * (5 - len(distractors)),
            }
        )
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def _migrate_confidence(arrays: dict[str, Array]) -> dict[str, Array]:
    """Format 1 has fewer features, and without the refiner has no means at all."""
    means, old_means = create_initial_means(np.zeros(len(arrays["target/id"]))), arrays["confidence/feature_means"]
    if not old_means.ndim:
        # Only MOSSE's initial means are known without its first frame.
        return {
            "confidence/feature_means": means,
            "confidence/mean_rates": np.array(0.5 if "mosse/energy" in arrays else 1),
        }
    means[..., : old_means.shape[2]] = old_means
    old_features, features = (
        arrays["confidence/refiner_features"],
        means[:, 1, REFINER_INDEX:][:, :REFINER_FEATURE_COUNT].copy(),
    )
    features[:, : old_features.shape[1]] = old_features
    return {"confidence/feature_means": means, "confidence/refiner_features": features}


def _squeeze(array: Array) -> Array:
    return array.reshape(len(array), *(length for length in array.shape[1:] if length != 1))


def _migrate_tensors(old: dict[str, Array], config: dict[str, Any]) -> dict[str, Array]:
    new = {name: old[old_name] for old_name, name in _RENAMED.items() if old_name in old}
    new |= {name: _squeeze(old[old_name]) for old_name, name in _SQUEEZED.items() if old_name in old}
    new["geometry/frame_size"] = old["place.bounds"][..., 1]
    if "scale.numerator" in old:
        new["scale/numerator"] = np.stack([old["scale.numerator"].real, old["scale.numerator"].imag], 1).swapaxes(2, 3)
    if "findings.move" in old:
        new["confidence/box_delta"] = np.hstack([old["findings.move"], old["findings.growth"]])
    if "store.patches" in old:
        # The last slot and the last tile held discarded samples.
        new["appearance/patches"], new["appearance/background"] = (
            old["store.patches"][:, :-1],
            old["store.scenery"][:, :-1],
        )
        new["samples/confidences"], new["samples/search_sizes"] = (
            old["store.notes"][:, :-1, 0],
            old["store.notes"][:, :-1, 1:],
        )
        new["samples/background_target_boxes"] = old["store.whereabouts"][:, :-1]
    return new | _migrate_localizer(old, config)


def _migrate_localizer(old: dict[str, Array], config: dict[str, Any]) -> dict[str, Array]:
    attention_map = old["attention_map"][:, 0]
    if config["filter"] == "mosse":
        return {"mosse/energy": old["locator.filter.energy"].real}
    if config["filter"] == "sct":
        gradient, color = (
            {name: array[:, index] for name, array in old.items() if ".attention." in name} for index in (0, 1)
        )
        trees = _migrate_tree(gradient, "locator", "sct_gradient_tree") | _migrate_tree(
            color, "locator", "sct_color_tree"
        )
        return trees | {"kcf/attention_map": attention_map}
    if config["filter"] == "acfn":
        trees = _migrate_tree(old, "locator", "acfn_tree") | _migrate_tree(old, "locator.frozen", "acfn_frozen_tree")
        frozen_box = np.hstack([old["locator.frozen.centre"], old["locator.frozen.region"]])
        return trees | {"kcf/attention_map": attention_map, "acfn/frozen_box": frozen_box}
    new = {"dcf/template_peaks": np.pad(old["locator.own_peak"], ((0, 0), (0, 1)))}
    if config["attention"] != "none":
        new |= _migrate_tree(old, "locator", "dcf_tree")
        new["dcf/box_filters"] = np.stack(
            [old["locator.attention.across"].swapaxes(1, 2), old["locator.attention.down"]], 1
        )
        # Format 1 holds the attention map, from which the foreground probability follows.
        window, weight = create_window(config["grid"], config["taper"]), new["dcf_tree/blend_weight"][:, None, None]
        is_product = config["combination"] == "product"
        new["dcf/foreground"] = (
            (attention_map / window - 0.1) / 0.9 if is_product else window + (attention_map - window) / weight
        )
    return new


def _migrate_tree(old: dict[str, Array], owner: str, prefix: str) -> dict[str, Array]:
    def get_array(name: str) -> Array:
        return old[f"{owner}.attention.{name}"]

    features, thresholds, weights = (get_array(f"tree.{name}") for name in ("feature", "threshold", "weight"))
    if not features.size:  # Without subtrees, each leaf had one weight. The threshold 63 means no split.
        features, thresholds, weights = (
            np.zeros((*weights.shape[:3], 3)),
            np.full((*weights.shape[:3], 3), 63),
            weights.repeat(4, 3),
        )
    arrays = {
        "node_features": get_array("tree.main.feature"),
        "node_thresholds": get_array("tree.main.threshold"),
        "children": get_array("tree.main.children"),
        "class_balance": get_array("tree.balance")[:, 0],
        "leaf_weights": get_array("tree.newest"),
        "member_features": features,
        "member_thresholds": thresholds,
        "member_weights": weights,
        "next_member": get_array("tree.turn")[:, 0],
        "mean_foreground": get_array("shape")[:, 0],
        "blend_weight": get_array("trust").ravel(),
    }
    return {f"{prefix}/{name}": array for name, array in arrays.items()}
