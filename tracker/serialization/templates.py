"""Rebuilding the matcher's state for a tracker that was stored without it."""

import numpy as np
import torch
from torch.nn import functional

from tracker.config import Config
from tracker.core.matcher.matcher import Matcher
from tracker.core.schedule import SLOT_SCHEDULE
from tracker.ops import numba as numba_backend
from tracker.ops.constants import REGION_CONTEXT, REGION_SIZE
from tracker.ops.signals import CPU, create_positions, upload
from tracker.ops.state import allocate_state, slice_state
from tracker.ops.tables import MATCH, ROW, Batch, Table
from tracker.result import Array


def rebuild_matcher(config: Config, arrays: dict[str, Array]) -> dict[str, Array]:
    """Embed each target's first and latest stored appearance. Without any, its next frame provides the templates."""
    count, has_patches = len(arrays["target/id"]), "appearance/patches" in arrays
    rebuilt = {"matcher/has_templates": np.array(has_patches)}
    if not config.has_matcher:
        return rebuilt
    matcher = allocate_state(Matcher.create(config, numba_backend, CPU), count)
    for index in range(count * has_patches):
        latest_slot, rows = SLOT_SCHEDULE[arrays["samples/index"][index] - 1], np.zeros(1, ROW)
        latest_slot *= arrays["samples/confidences"][index, latest_slot] > 0
        rows["tasks"], rows["template_fraction"] = MATCH, arrays["geometry/template_fraction"][index]
        batch = Batch(table := Table.from_records(rows, CPU), table, table)
        for slot, anchor_rate in ((0, 1), (latest_slot, 0)):
            rows["match_rate"], rows["anchor_rate"] = 1, anchor_rate
            box_size = rows["template_fraction"][0] * config.search / REGION_CONTEXT
            region, foreground = _create_region(arrays["appearance/patches"][index, slot], box_size)
            embeddings = numba_backend.embed_regions(batch, region, foreground, 1.0, matcher.backbone)
            slice_state(matcher, index, index + 1).update(batch, embeddings)
    return rebuilt | {"matcher/templates": matcher.state.templates.numpy()}


def _create_region(patches: Array, box_size: Array) -> tuple[torch.Tensor, torch.Tensor]:
    """Put the target's patch on its distractor's mean color. Return that region, and its foreground probability."""
    target, distractor = upload(patches / 255, CPU)
    x, y = upload(2 * create_positions(REGION_SIZE) / box_size[:, None], CPU)
    points = torch.stack(torch.meshgrid(x, y, indexing="xy"), 2)[None]
    is_inside = points.abs().amax(3) < 1
    resampled = functional.grid_sample(target[None], points, padding_mode="border", align_corners=False)
    return resampled.where(is_inside, distractor.mean((1, 2), keepdim=True)).contiguous(), 0.2 + 0.6 * is_inside
