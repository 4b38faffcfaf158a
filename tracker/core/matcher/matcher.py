"""Voting for a target's box with learned features. `models/matcher.py` trains the network."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.weights import load_layers
from tracker.ops.backend import Backend, Layers
from tracker.ops.constants import BACKBONE_STRIDES, REGION_CONTEXT, REGION_SIZE, TEMPLATE_GRID
from tracker.ops.state import MatcherState, State, create_rows
from tracker.ops.tables import MATCH, Batch

WEIGHTS_PATH = Path(__file__).with_name("matcher.safetensors")


@dataclass(slots=True)
class Match:
    """The results of `Backend.embed_regions` and `Backend.predict_votes`."""

    embeddings: Tensor
    votes: Tensor


@dataclass(slots=True)
class Matcher(State):
    """Its region is `zoom` search boxes wide, so that a target has the size that the network was trained on."""

    backend: Backend
    backbone: Layers
    head: Layers
    zoom: float
    state: MatcherState

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "Matcher":
        layers, depth = load_layers(device, WEIGHTS_PATH), 1 + len(BACKBONE_STRIDES)
        state = MatcherState(create_rows(device, 2, TEMPLATE_GRID**2, len(layers[depth - 1][1])))
        return Matcher(backend, layers[:depth], layers[depth:], REGION_CONTEXT / config.search, state)

    def initialize(self, batch: Batch, foreground: Tensor | None, patches: Tensor | None = None) -> None:
        """The rows' `anchor_rate` is 1."""
        self.update(batch, self._embed_regions(batch, foreground, patches))

    def compute_votes(self, batch: Batch, foreground: Tensor | None = None, patches: Tensor | None = None) -> Match:
        """`foreground` and `patches` are those of each row's `search_box`, if the localizer has them."""
        embeddings = self._embed_regions(batch, foreground, patches)
        return Match(embeddings, self.backend.predict_votes(batch, self.state, embeddings, self.zoom, self.head))

    def update(self, batch: Batch, embeddings: Tensor) -> None:
        self.backend.update_embeddings(batch, self.state, embeddings, self.zoom)

    def _embed_regions(self, batch: Batch, foreground: Tensor | None, patches: Tensor | None) -> Tensor:
        if patches is None or self.zoom != 1 or patches.shape[2] != REGION_SIZE:
            patches = self.backend.sample_patches(batch, MATCH, "search_box", REGION_SIZE, ((self.zoom, self.zoom),))
        return self.backend.embed_regions(batch, patches, foreground, self.zoom, self.backbone)
