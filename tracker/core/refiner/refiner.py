"""Fitting boxes by comparing a crop with earlier ones. `models/refiner.py` trains the network.

No input names a kind of object, which is why a network trained on generated scenes works on real ones.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from tracker.core.weights import load_layers
from tracker.ops.backend import Backend, Layers
from tracker.ops.constants import BIN_COUNT, CROP_CONTEXT, CROP_SIZE, MAP_SIZE, RING_COUNT, RING_POINTS
from tracker.ops.state import RefinerState, State, create_rows
from tracker.ops.tables import REFINE, Batch

WEIGHTS_PATH = Path(__file__).with_name("refiner.safetensors")


@dataclass(slots=True)
class RefinerInputs:
    """The sampled `crops`, and what `Backend.encode_crops` makes of them."""

    crops: Tensor
    maps: Tensor
    bins: Tensor


@dataclass(slots=True)
class Refiner(State):
    backend: Backend
    layers: Layers
    state: RefinerState

    @staticmethod
    def create(backend: Backend, device: torch.device) -> "Refiner":
        shapes = (2, BIN_COUNT), (2, BIN_COUNT), (2, 5, MAP_SIZE**2), (3 * RING_COUNT, RING_POINTS)
        return Refiner(
            backend, load_layers(device, WEIGHTS_PATH), RefinerState(*(create_rows(device, *shape) for shape in shapes))
        )

    def initialize(self, batch: Batch) -> RefinerInputs:
        return self.initialize_from_crops(batch, self._sample_crops(batch))

    def initialize_from_crops(self, batch: Batch, crops: Tensor) -> RefinerInputs:
        """The rows' `color_rate` and `anchor_rate` are 1."""
        self.backend.update_histograms(batch, self.state, self.encode_crops(batch, crops).bins)
        self.state.color_scores[:, 1] = self.state.color_scores[:, 0]
        inputs = self.encode_crops(batch, crops)
        self.update(batch, inputs, colors=False)
        return inputs

    def encode_crops(self, batch: Batch, crops: Tensor) -> RefinerInputs:
        return RefinerInputs(crops, *self.backend.encode_crops(batch, self.state, crops))

    def refine_boxes(self, batch: Batch) -> RefinerInputs:
        """Measure each row's `target_box`, as `Backend.predict_deltas` and `Backend.measure_rotation` do."""
        inputs = self.encode_crops(batch, self._sample_crops(batch))
        self.backend.predict_deltas(batch, inputs.maps, self.layers)
        self.backend.measure_rotation(batch, self.state, inputs.maps)
        return inputs

    def update(self, batch: Batch, inputs: RefinerInputs, *, colors: bool) -> None:
        self.backend.update_reference_maps(batch, self.state, inputs.maps)
        self.backend.update_rings(batch, self.state, inputs.maps)
        if colors:
            self.backend.update_histograms(batch, self.state, inputs.bins)

    def _sample_crops(self, batch: Batch) -> Tensor:
        return self.backend.sample_patches(batch, REFINE, "target_box", CROP_SIZE, ((CROP_CONTEXT, CROP_CONTEXT),))
