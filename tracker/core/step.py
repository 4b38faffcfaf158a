"""The method: starting targets, following them through one frame, and correcting them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracker.boxes import convert_to_cxcywh
from tracker.config import Config
from tracker.core.confidence import create_initial_means
from tracker.core.decision import commit_frame, decide, decide_corrections
from tracker.core.executor import Executor
from tracker.core.prediction import predict, predict_corrections, predict_first_frame
from tracker.core.recovery.conflicts import assign_overlap_groups, resolve_conflicts
from tracker.core.recovery.redetection import Redetector
from tracker.core.schedule import list_tasks
from tracker.ops.tables import ROW, TREE
from tracker.result import RESULT, Array


@dataclass(slots=True)
class Context:
    """What every step of one tracker uses. `settings` comes from `create_settings`.

    If `on_decision` is set, it receives the `TARGET` records after Decide, as training data.
    """

    config: Config
    settings: Array
    executor: Executor
    redetector: Redetector
    on_decision: Callable[[Array], object] | None = None


def initialize_targets(context: Context, targets: Array, start: int) -> None:
    """Learn the targets from index `start` on, in their first frame."""
    new_targets, rows = targets[start:], np.zeros(len(targets) - start, ROW)
    predict_first_frame(new_targets, list_tasks(context.config), rows)
    rows = context.executor.initialize(rows, start)
    new_targets["feature_means"] = create_initial_means(rows["template_peak"])
    assign_overlap_groups(targets, start)


def track_frame(context: Context, targets: Array, metadata: Array, order: Array) -> Array:
    """Follow all `targets` into the current frames. Return a `RESULT` record for each target index in `order`."""
    config, settings, executor = context.config, context.settings, context.executor
    tasks = predict(targets, metadata, settings, executor.get_requests(len(targets)))
    rows = executor.measure(tasks)
    lost_count = decide(targets, rows, settings)
    if context.on_decision:
        context.on_decision(targets)
    if config.recover and len(targets) > 1:
        lost_count += resolve_conflicts(config, executor, targets, rows)
    executor.learn()
    if config.recover and lost_count:
        context.redetector.search(executor, targets)
    results = np.empty(len(targets), RESULT)
    commit_frame(targets, rows, order, results)
    return results


def correct_targets(
    context: Context, targets: Array, indices: Array, boxes: Array, *, is_from_mask: bool = False
) -> None:
    """Move the targets `indices` to `boxes` (N, 4) in the current frames, and learn them there.

    A box that `is_from_mask` is only an estimate, so the first frame's appearance is kept. Its mask labels the tree.
    """
    settings, executor = context.settings, context.executor
    requests = executor.get_requests(len(targets))
    tasks = predict_corrections(targets, indices, convert_to_cxcywh(boxes), TREE * is_from_mask, settings, requests)
    decide_corrections(executor.measure(tasks), settings, is_from_mask)
    executor.learn()
