"""Compiling and capturing ahead of time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tracker.core.recovery.appearance import list_appearances
from tracker.core.recovery.conflicts import find_conflicts, mark_lost
from tracker.core.recovery.descriptors import DESCRIPTORS
from tracker.core.recovery.identity import IdentityClassifier
from tracker.core.recovery.redetection import StoredAppearance
from tracker.core.state import FRAME_METADATA
from tracker.ops.frames import Frame
from tracker.ops.tables import LOCATE, ROW
from tracker.runtime.backends import create_runner
from tracker.runtime.engine import Engine


def warm_up(engine: Engine, frames: Sequence[Frame], target_count: int, *, has_conflicts: bool) -> None:
    """Prepare all that up to `target_count` targets can need in cameras with these `frames`. No target changes."""
    _exercise_kernels(type(engine)(create_runner(engine.config, engine.device)), frames[0], has_conflicts)
    engine.run(partial(engine.runner.reserve, target_count))
    engine.run(partial(engine.runner.warm_up, max(target_count, len(engine.targets))), frames)


def _exercise_kernels(engine: Engine, frame: Frame, has_conflicts: bool) -> None:
    """Take one target through every path, on an `engine` that is then discarded."""
    config, (height, width, _) = engine.config, frame.pixels.shape
    boxes, indices = (
        np.array([[width * 0.4, height * 0.4, max(width / 5, 1), max(height / 5, 1)]]),
        np.zeros(1, np.int64),
    )
    engine.add_targets(frame, 0, boxes, 0)
    engine.correct_targets([frame], indices, boxes)
    targets, rows = engine.targets, np.zeros(1, ROW)
    if config.recover:
        mark_lost(targets, rows, 0)
    engine.track_frame([frame], np.zeros(1, FRAME_METADATA))
    if not config.recover:
        return
    rows["tasks"], rows["auxiliary_box"] = LOCATE, targets["box"]
    buffers, tiles = engine.run(partial(engine.runner.read_appearance, indices))
    patches = engine.run(partial(engine.runner.crop_boxes, rows), [frame])
    appearance = StoredAppearance(config, targets[0], buffers[0], tiles[0])
    appearance.gallery.compute_similarity(DESCRIPTORS[config.descriptor](patches))
    appearance.background.contains(patches[0], np.array([width, height] * 2) / 4, np.array([width, height]) * 2)
    if has_conflicts:
        find_conflicts(targets)
        IdentityClassifier(config, [list_appearances(buffers[0], targets["sample_confidences"][0])] * 2)
