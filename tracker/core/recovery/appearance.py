"""A bounded buffer of what a target, its distractors and its background looked like."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tracker.core.schedule import BACKGROUND_BOXES, SLOT_COUNT
from tracker.ops.backend import Backend
from tracker.ops.constants import BACKGROUND_TILE_SIZE, PATCH_SIZE
from tracker.ops.signals import upload
from tracker.ops.state import AppearanceState, State, create_rows
from tracker.ops.tables import STORE, Batch
from tracker.result import Array


@dataclass(slots=True)
class AppearanceSample:
    """The pixels that `Backend.store_appearance` takes."""

    crops: Tensor
    distractors: Tensor
    background: Tensor


@dataclass(slots=True)
class AppearanceBuffer(State):
    backend: Backend
    state: AppearanceState

    @staticmethod
    def create(backend: Backend, device: torch.device) -> "AppearanceBuffer":
        patches = create_rows(device, SLOT_COUNT, 2, 3, PATCH_SIZE, PATCH_SIZE, dtype=torch.uint8)
        tile_shape = 3, BACKGROUND_TILE_SIZE, BACKGROUND_TILE_SIZE
        background = create_rows(device, len(BACKGROUND_BOXES), *tile_shape, dtype=torch.uint8)
        return AppearanceBuffer(backend, AppearanceState(patches, background))

    def initialize(self, batch: Batch, crops: Tensor) -> None:
        """Store the refiner's `crops`, and every tile of the background."""
        for tile, box in enumerate(upload(BACKGROUND_BOXES, crops.device)):
            batch.rows["background_box"].copy_(box)
            batch.rows["background_tile"].fill_(tile)
            self.store(batch, self.sample(batch, crops))

    def sample(self, batch: Batch, crops: Tensor) -> AppearanceSample:
        distractors = self.backend.sample_patches(batch, STORE, "distractor_box", PATCH_SIZE)
        background = self.backend.sample_patches(batch, STORE, "background_box", BACKGROUND_TILE_SIZE)
        return AppearanceSample(crops, distractors, background)

    def store(self, batch: Batch, sample: AppearanceSample) -> None:
        self.backend.store_appearance(batch, self.state, sample.crops, sample.distractors, sample.background)


def list_appearances(patches: Array, confidences: Array) -> tuple[Array, Array]:
    """From one target's buffer and `sample_confidences`: patches (N, 3, 32, 32), and confidences, 0 for distractors."""
    pairs, confidences = patches[confidences > 0], confidences[confidences > 0]
    return np.concatenate(pairs.swapaxes(0, 1)) / np.float32(255), np.concatenate([confidences, 0 * confidences])
