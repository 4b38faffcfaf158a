"""The search for lost targets: one tile for each in every frame, all in one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracker.config import Config
from tracker.core.executor import Executor
from tracker.core.recovery.appearance import list_appearances
from tracker.core.recovery.background import BackgroundModel
from tracker.core.recovery.candidates import (
    ACCEPT_LOGIT,
    CANDIDATE,
    REVISIT_LOGIT,
    SIMILARITY_INDEX,
    begin_searches,
    compute_lost_confidence,
    score_candidates,
    select_candidates,
)
from tracker.core.recovery.descriptors import DESCRIPTORS
from tracker.core.recovery.gallery import Gallery
from tracker.core.recovery.tiles import request_scans
from tracker.ops.tables import ROW
from tracker.result import Array

# Dropped frames are made up for with up to this many scans in one update.
_MAX_SCANS = 3


@dataclass
class StoredAppearance:
    """One lost target's appearance buffer on the host. Its models are fitted when a candidate first needs them."""

    config: Config
    target: Array
    patches: Array
    background_tiles: Array

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(self.config, *list_appearances(self.patches, self.target["sample_confidences"]))

    @cached_property
    def background(self) -> BackgroundModel:
        return BackgroundModel(self.background_tiles, self.target["background_target_boxes"], self.target["frame_size"])


class Redetector:
    """If `on_candidates` is set, it receives the `CANDIDATE` records of each scan that have a finite logit."""

    def __init__(self, config: Config, settings: Array) -> None:
        self._config, self._settings = config, settings
        self._similarity_weight = float(settings["redetection_weights"][0, SIMILARITY_INDEX])
        self._appearances: dict[int, StoredAppearance] = {}
        self.on_candidates: Callable[[Array], object] | None = None

    def clear(self) -> None:
        """Forget all searches, before target ids are used again."""
        self._appearances = {}

    def search(self, executor: Executor, targets: Array) -> None:
        """Scan for every target that is not visible. Make those visible that are recognized."""
        lost = begin_searches(targets)
        search_ids = targets["id"][lost] << 32 | targets["search_start"][lost] & 0xFFFFFFFF
        appearances = self._read_appearances(executor, targets, lost, search_ids.tolist())
        scan_counts, numbers = targets["frame_gap"][lost].round(), np.arange(len(lost))
        for scan in range(_MAX_SCANS):
            indices, rows, candidates = (
                lost[numbers],
                np.zeros(len(numbers), ROW),
                np.zeros((len(numbers), 2), CANDIDATE),
            )
            request_scans(targets, indices, scan == 0, self._settings, rows)
            rows, patches = executor.scan_tiles(indices, search_ids[numbers], rows)
            score_candidates(targets, indices, rows, scan == 0, self._settings, candidates)
            self._recognize(candidates, patches, targets["center"][indices], [appearances[n] for n in numbers.tolist()])
            select_candidates(targets, indices, candidates)
            numbers = numbers[(scan_counts[numbers] > scan + 1) & ~targets["is_visible"][indices]]
            if not len(numbers):
                break
        compute_lost_confidence(targets, lost, self._config.visible_above)

    def _read_appearances(
        self, executor: Executor, targets: Array, indices: Array, search_ids: list[int]
    ) -> list[StoredAppearance]:
        """Copy the buffers of newly lost targets to the host, and drop those of targets that are no longer lost."""
        known = self._appearances
        if list(known) != search_ids:
            new = {key: index for key, index in zip(search_ids, indices.tolist(), strict=True) if key not in known}
            if new:
                new_indices = np.array(list(new.values()))
                for key, *parts in zip(new, targets[new_indices], *executor.read_appearance(new_indices), strict=True):
                    known[key] = StoredAppearance(self._config, *parts)
            self._appearances = {key: known[key] for key in search_ids}
        return list(self._appearances.values())

    def _recognize(
        self, candidates: Array, patches: Array, centers: Array, appearances: list[StoredAppearance]
    ) -> None:
        """Complete the logits. A candidate is skipped if even a similarity of 1 could not make it worth a revisit."""
        logits, weight = candidates["logit"], self._similarity_weight
        is_plausible = logits > (-np.inf if self.on_candidates else REVISIT_LOGIT - max(weight, 0))
        if not is_plausible.any():
            return
        descriptors = DESCRIPTORS[self._config.descriptor](patches[is_plausible])
        for (number, side), descriptor in zip(np.argwhere(is_plausible).tolist(), descriptors, strict=True):
            similarity = appearances[number].gallery.compute_similarity(descriptor[None])[0]
            candidates["features"][number, side, SIMILARITY_INDEX] = similarity
            logits[number, side] += weight * similarity
            if logits[number, side] > ACCEPT_LOGIT:
                arguments = patches[number, side], candidates["box"][number, side], centers[number]
                candidates["is_background"][number, side] = appearances[number].background.contains(*arguments)
        if self.on_candidates:
            self.on_candidates(candidates[is_plausible])
