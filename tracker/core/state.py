"""What the host knows about each target, as structured arrays that compiled code loops over."""

import numpy as np

from tracker.boxes import convert_to_cxcywh
from tracker.config import Config
from tracker.core.confidence import (
    FRAME_FEATURE_COUNT,
    REDETECTION_FEATURES,
    REFINER_INDEX,
    TRACKING_FEATURE_COUNT,
    load_weights,
    select_weights,
)
from tracker.core.schedule import BACKGROUND_BOXES, SLOT_COUNT, build_schedule, list_tasks
from tracker.ops.constants import CROP_CONTEXT, REGION_CONTEXT
from tracker.ops.jit import jit_inline
from tracker.ops.tables import EXCLUSION_COUNT, REFINE, REFINER_FEATURE_COUNT, SCALE, STORE
from tracker.result import Array, Record

MAX_KNOWN_DISTRACTORS = 5

# Boxes are cxcywh in pixels, and pairs are x, y. Durations are in frames.
TARGET = np.dtype(
    [
        ("id", "i8"),
        ("camera", "i8"),  # an index into the frames of an update
        ("overlap_group_id", "i8"),  # targets that were started on one object share it, and never conflict
        ("frame_count", "i8"),
        ("is_visible", "?"),
        ("is_searching", "?"),
        ("is_idle", "?"),  # whether this frame skips Measure
        # Geometry.
        ("center", "f8", 2),
        ("search_size", "f8", 2),
        ("box_fraction", "f8", 2),  # the box's size over `search_size`
        ("template_fraction", "f8", 2),  # the same for the tracked area, which exceeds a tiny box
        ("reference_size", "f8", 2),  # the `search_size` of the box that the caller last gave
        ("min_center", "f8", 2),
        ("max_center", "f8", 2),
        ("min_search_size", "f8", 2),
        ("max_search_size", "f8", 2),
        ("frame_size", "f8", 2),
        ("searched_box", "f8", 4),
        # Results.
        ("box", "f8", 4),  # where the target was last visible
        ("candidate_box", "f8", 4),  # this frame's best box
        ("confidence", "f8"),
        # Motion.
        ("last_center", "f8", 2),  # of `box`, moved with the camera
        ("velocity", "f8", 2),
        ("unseen_duration", "f8"),
        ("frame_gap", "f8"),  # the duration since the previous update
        ("timestamp", "f8"),  # in seconds, or NaN
        ("frame_period", "f8"),  # in seconds, or 0 if unknown
        ("angle", "f8"),  # clockwise from the first frame, in radians
        ("ring_correlation", "f8"),
        ("has_match_templates", "?"),  # false only after a migration
        # The refiner's latest output, and the confidence model's history.
        ("box_delta", "f8", 4),
        ("refiner_features", "f8", REFINER_FEATURE_COUNT),
        ("log_chroma", "f8"),  # when the target was last visible, or NaN
        ("relearning_frames", "i8"),  # that remain after a color switch
        ("missed_frames", "i8"),
        ("mean_rates", "f8", 2),
        ("feature_means", "f8", (2, FRAME_FEATURE_COUNT)),  # recent and typical
        ("confidence_features", "f8", TRACKING_FEATURE_COUNT),
        # What the appearance buffer holds.
        ("sample_index", "i8"),  # into `SLOT_SCHEDULE`
        ("sample_confidences", "f8", SLOT_COUNT),  # 0 in an empty slot
        ("sample_search_sizes", "f8", (SLOT_COUNT, 2)),
        ("background_target_boxes", "f8", (len(BACKGROUND_BOXES), 4)),  # the target when each tile was stored
        # The search, while `is_searching`. Expiry times are values of `scan_count`.
        ("search_start", "i8"),  # a `frame_count`
        ("search_origin", "f8", 2),
        ("search_duration", "f8"),
        ("lost_confidence", "f8"),
        ("scan_count", "i8"),
        ("tile_count", "i8"),  # scans that did not revisit `best_candidate`
        ("has_best_candidate", "?"),
        ("is_revisiting", "?"),
        ("best_candidate", "f8", 4),
        ("best_logit", "f8"),
        ("best_candidate_start", "i8"),  # a `scan_count`
        ("excluded_positions", "f8", (EXCLUSION_COUNT, 3)),  # x, y, expiry; oldest first
        ("known_distractor_count", "i8"),
        ("known_distractors", "f8", (MAX_KNOWN_DISTRACTORS, 3)),  # x, y, expiry; oldest first
    ],
    align=True,
)

# One camera's input to an update. The homography takes static points from the previous frame to this one.
FRAME_METADATA = np.dtype([("timestamp", "f8"), ("has_motion", "?"), ("homography", "f8", (3, 3))], align=True)

# The part of a `Config` that compiled code reads.
SETTINGS = np.dtype(
    [
        *[(name, "i8") for name in ("interval", "all_tasks")],
        *[(name, "f8") for name in ("lost_below", "visible_above", "match", "refine", "scale_rate", "learning_rate")],
        *[(name, "?") for name in ("has_refiner", "recover", "resamples")],
        ("schedule", "i8", 8),
        # A row's footprint is `search_margin` search sizes plus, for each phase, `target_margins` tracked sizes.
        ("search_margin", "f8"),
        ("target_margins", "f8", 8),
        ("tracking_weights", "f8", (TRACKING_FEATURE_COUNT + 1, 2)),
        ("redetection_weights", "f8", len(REDETECTION_FEATURES) + 1),
    ],
    align=True,
)

# A smaller target is tracked together with its surroundings. These also bound shrinking. In pixels.
_MIN_SIZE, _MIN_SIDE = 8.0, 5.0
# The search region is stretched so that the target's aspect ratio on the grid is at most this.
_MAX_ASPECT_RATIO = 3.0


def create_settings(config: Config) -> Array:
    """An array of one `SETTINGS` record."""
    settings, schedule = np.zeros(1, SETTINGS), build_schedule(config)
    for name in set(SETTINGS.names or ()) & set(dir(config)):
        settings[name] = getattr(config, name)
    settings["all_tasks"], settings["schedule"][0, : config.interval] = list_tasks(config), schedule
    settings["match"] *= config.uses_votes
    settings["tracking_weights"] = load_weights(select_weights(config), "tracking")
    settings["redetection_weights"] = load_weights(select_weights(config), "redetection").T

    max_growth = config.scale_step ** (config.scale_count / 2 + 1) if config.scale != "none" else 1.0
    search_zoom = max_growth if config.scale == "search" else 1.0
    # A localizer that samples again does so up to half a region away. ACFN also returns to a position that it froze.
    search_margin = np.inf if config.filter == "acfn" else 1 + 1.5 * max_growth if config.resamples else 1
    settings["search_margin"] = 1.02 * max(
        search_margin * search_zoom, config.has_matcher * REGION_CONTEXT / config.search
    )
    for phase, tasks in enumerate(schedule):
        crop_size = CROP_CONTEXT if tasks & (REFINE | STORE) else float(bool(tasks & SCALE))
        settings["target_margins"][0, phase] = crop_size * (max_growth if tasks & SCALE else search_zoom)
    return settings


def create_targets(config: Config, boxes: Array, frame_size: tuple[int, int]) -> Array:
    """Return `TARGET` records for `boxes` (N, 4), given as x, y, w, h in a frame of `frame_size` (width, height)."""
    targets, boxes = np.zeros(len(boxes), TARGET), convert_to_cxcywh(boxes)
    centers, sizes, frame = boxes[:, :2], boxes[:, 2:], np.array(frame_size)
    tracked_sizes, limit = sizes.clip(_MIN_SIZE), min(_MAX_ASPECT_RATIO, max(config.search - 1, 1))
    aspect_ratios = (tracked_sizes[:, :1] / tracked_sizes[:, 1:]).clip(1 / limit, limit)
    targets["template_fraction"] = aspect_ratios ** [0.5, -0.5] / config.search
    targets["search_size"] = targets["reference_size"] = search_sizes = tracked_sizes / targets["template_fraction"]
    targets["box_fraction"], targets["frame_size"] = sizes / search_sizes, frame
    targets["center"] = targets["last_center"] = centers
    targets["min_center"], targets["max_center"] = centers.clip(max=0), centers.clip(min=frame)
    min_scales, max_scales = _MIN_SIDE / sizes, frame / sizes
    if not (config.refine or config.filter == "acfn"):  # The aspect ratio is fixed.
        min_scales, max_scales = _MIN_SIZE / np.sqrt(sizes.prod(1, keepdims=True)), max_scales.min(1, keepdims=True)
    targets["min_search_size"] = search_sizes * min_scales.clip(max=1)
    targets["max_search_size"] = search_sizes * max_scales.clip(min=1)
    targets["box"], targets["searched_box"] = boxes, np.hstack([centers, search_sizes])
    targets["timestamp"], targets["log_chroma"], targets["mean_rates"] = np.nan, np.nan, 0.5
    targets["has_match_templates"] = True
    targets["sample_confidences"][:, 0], targets["sample_search_sizes"][:, 0] = 1, search_sizes
    targets["background_target_boxes"] = np.hstack([centers, tracked_sizes])[:, None]
    return targets


@jit_inline
def clamp_center(target: Record, axis: int, center: float) -> float:
    return min(max(center, target["min_center"][axis]), target["max_center"][axis])


@jit_inline
def clamp_size(target: Record, axis: int, search_size: float) -> float:
    return min(max(search_size, target["min_search_size"][axis]), target["max_search_size"][axis])


@jit_inline
def place_target(target: Record, box: Array) -> None:
    """Center the search region on a cxcywh `box`, within the target's limits."""
    for axis in range(2):
        target["center"][axis] = clamp_center(target, axis, box[axis])
        target["search_size"][axis] = clamp_size(target, axis, box[2 + axis] / target["box_fraction"][axis])


@jit_inline
def relocate_target(target: Record, box: Array) -> None:
    """As `place_target`, and discard what was measured at the previous position."""
    place_target(target, box)
    target["missed_frames"] = 0
    for i in range(4):
        target["box_delta"][i] = 0
    for i in range(REFINER_FEATURE_COUNT):
        target["refiner_features"][i] = target["feature_means"][1, REFINER_INDEX + i]
