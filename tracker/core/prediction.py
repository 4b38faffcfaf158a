"""Predict: each target's search region and due tasks, written to its row for the device."""

import numpy as np

from tracker.core.motion import predict_position
from tracker.core.schedule import BACKGROUND_BOXES, SLOT_SCHEDULE
from tracker.core.state import relocate_target
from tracker.ops.constants import CROP_CONTEXT
from tracker.ops.jit import jit_inline, jit_strict
from tracker.ops.tables import REFINE, STORE
from tracker.result import Array, Record

# After this many scans, only recognition can recover a target, so its search region is measured less often.
_IDLE_SCAN_COUNT = 6
# The fraction of its velocity by which a search region leads. The presets that follow their papers have none.
_VELOCITY_LEAD = 0.5


@jit_inline
def write_search_box(target: Record, row: Record) -> None:
    for axis in range(2):
        row["search_box"][axis], row["search_box"][2 + axis] = target["center"][axis], target["search_size"][axis]


@jit_inline
def write_request(target: Record, row: Record, tasks: int, search_margin: float, target_margin: float) -> None:
    """Request `tasks` at the target's position. The margins are those of `SETTINGS`."""
    row["tasks"], row["camera"], row["max_offset"], row["scale_gain"] = tasks, target["camera"], np.inf, 1
    row["angle"] = target["angle"]
    write_search_box(target, row)
    for axis in range(2):
        fraction = row["template_fraction"][axis] = target["template_fraction"][axis]
        row["min_center"][axis], row["max_center"][axis] = target["min_center"][axis], target["max_center"][axis]
        row["frame_size"][axis], row["footprint"][axis] = target["frame_size"][axis], target["center"][axis]
        row["footprint"][2 + axis] = target["search_size"][axis] * (search_margin + target_margin * fraction)


@jit_inline
def _record_searched_box(target: Record) -> None:
    for axis in range(2):
        target["searched_box"][axis] = target["center"][axis]
        target["searched_box"][2 + axis] = target["search_size"][axis]


@jit_strict
def predict(targets: Array, metadata: Array, settings_array: Array, rows: Array) -> int:
    """Prepare `rows` for the next frame, given each camera's `metadata`. Return the union of their tasks."""
    settings, all_tasks = settings_array[0], 0
    for index in range(len(targets)):
        target, row = targets[index], rows[index]
        predict_position(target, metadata[target["camera"]], _VELOCITY_LEAD * settings["has_refiner"])
        phase = target["frame_count"] % settings["interval"]
        tasks = settings["schedule"][phase]
        target["is_idle"] = target["is_searching"] and target["scan_count"] > _IDLE_SCAN_COUNT and not tasks & REFINE
        if target["is_idle"]:
            tasks = 0
        else:
            _record_searched_box(target)
        write_request(target, row, tasks, settings["search_margin"], settings["target_margins"][phase])
        if tasks & STORE:
            row["sample_slot"] = SLOT_SCHEDULE[target["sample_index"]]
            tile = row["background_tile"] = (target["sample_index"] + 1) % len(BACKGROUND_BOXES)
            for i in range(4):
                row["background_box"][i] = BACKGROUND_BOXES[tile, i]
        all_tasks |= tasks
    return all_tasks


@jit_strict
def predict_corrections(
    targets: Array, indices: Array, boxes: Array, skipped_tasks: int, settings_array: Array, rows: Array
) -> int:
    """Move the targets `indices` to the cxcywh `boxes`, and request a measurement exactly there. Return its tasks."""
    settings = settings_array[0]
    tasks = settings["all_tasks"] & ~STORE & ~skipped_tasks
    for row in rows:
        row["tasks"] = 0
    for number, index in enumerate(indices):
        target, row, box = targets[index], rows[index], boxes[number]
        for axis in range(2):
            # The caller's size overrides the limits.
            size = target["reference_size"][axis] = box[2 + axis] / target["box_fraction"][axis]
            target["min_search_size"][axis] = min(target["min_search_size"][axis], size)
            target["max_search_size"][axis] = max(target["max_search_size"][axis], size)
            target["box"][axis], target["box"][2 + axis], target["last_center"][axis] = (
                box[axis],
                box[2 + axis],
                box[axis],
            )
        target["is_searching"], target["unseen_duration"] = False, 0
        relocate_target(target, box)
        _record_searched_box(target)
        write_request(
            target, row, tasks, settings["search_margin"], max(settings["target_margins"].max(), CROP_CONTEXT)
        )
        row["max_offset"], row["scale_gain"] = 0, 0
    return tasks


@jit_strict
def predict_first_frame(targets: Array, tasks: int, rows: Array) -> None:
    """Prepare zeroed `rows` to learn new targets at a rate of 1."""
    for index in range(len(targets)):
        target, row = targets[index], rows[index]
        write_request(target, row, tasks, np.inf, 0.0)
        row["scale_gain"], row["update_weight"], row["scale_rate"] = 0, 1, 1
        row["anchor_rate"], row["color_rate"], row["ring_rate"] = 1, 1, 1
        for axis in range(2):
            center, size = target["center"][axis], target["search_size"][axis] * target["template_fraction"][axis]
            row["target_box"][axis], row["target_box"][2 + axis], row["distractor_box"][2 + axis] = center, size, size
            # The first distractor is diagonally adjacent, towards the middle of the frame.
            row["distractor_box"][axis] = center + (size if 2 * center < target["frame_size"][axis] else -size)
