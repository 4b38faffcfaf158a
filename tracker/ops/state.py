"""Learned state on the device. Every tensor has one row for each target, and is updated in place.

B is the number of targets, C of channels, N the grid size, H = N / 2 + 1, and P the number of cells or pixels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

# As the type of a field of a `State`: a constant without rows.
type SharedTensor = Tensor


@dataclass(slots=True)
class State:
    """A tree of per-target tensors. A field that is neither a tensor nor a `State` is shared by all targets."""


def _list_parts(state: State) -> Iterator[tuple[str, Tensor | State]]:
    for declaration in fields(state):
        if (
            isinstance(value := getattr(state, declaration.name), Tensor | State)
            and declaration.type is not SharedTensor
        ):
            yield declaration.name, value


def create_rows(device: torch.device, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Declare a state tensor (0, *shape). `allocate_state` gives it rows."""
    return torch.empty(0, *shape, dtype=dtype, device=device)


def list_tensors(state: State) -> Iterator[Tensor]:
    for _, part in _list_parts(state):
        yield from list_tensors(part) if isinstance(part, State) else [part]


def map_tensors[S: State](state: S, function: Callable[[Tensor], Tensor]) -> S:
    """Return a state of the same structure, with `function` applied to each tensor."""
    changes: dict[str, Any] = {
        name: map_tensors(part, function) if isinstance(part, State) else function(part)
        for name, part in _list_parts(state)
    }
    return replace(state, **changes)


def allocate_state[S: State](state: S, count: int) -> S:
    """Return `count` rows of zeros."""
    return map_tensors(state, lambda tensor: tensor.new_zeros(count, *tensor.shape[1:]))


def slice_state[S: State](state: S, start: int, stop: int) -> S:
    """Return a view of some rows."""
    return map_tensors(state, lambda tensor: tensor[start:stop])


def copy_where_(destination: Tensor, source: Tensor, mask: Tensor) -> None:
    """Copy the rows of `mask` (B,). Other rows of `source` may hold NaN. Each row may span several items."""
    mask = mask[:, None].expand(-1, len(destination) // len(mask)).reshape(-1, *[1] * (destination.dim() - 1))
    torch.where(mask, source, destination, out=destination)


def copy_state_[S: State](destination: S, source: S, mask: Tensor | None = None) -> None:
    """Copy the rows of `mask` (B,), or all rows."""
    for old, new in zip(list_tensors(destination), list_tensors(source), strict=True):
        if mask is None:
            old.copy_(new)
        else:
            copy_where_(old, new, mask)


@dataclass(slots=True)
class MosseState(State):
    """`numerator` and `filter` are complex (B, 1, N, H), and `energy` is real. The filter is their ratio."""

    numerator: Tensor
    energy: Tensor
    filter: Tensor


@dataclass(slots=True)
class BacfState(State):
    """`template` and the conjugated `filter` are complex (B, C, N, H). `mask` (B, N, N) covers the target."""

    template: Tensor
    mask: Tensor
    filter: Tensor


@dataclass(slots=True)
class TreeState(State):
    """A main tree with L leaves, and R ensemble members that each have a subtree of depth 2 on every leaf.

    Attributes:
        node_features, node_thresholds: uint8 (B, 2L). Nodes below L are leaves, and node L is the root.
        children: uint8 (B, 2L, 2). A leaf is both of its own children.
        class_balance: (B,) the weight of a foreground sample, relative to a background sample.
        leaf_weights: (B, L) each leaf's latest foreground probability.
        member_features, member_thresholds: uint8 (B, R, L, 3): a subtree's root, left child and right child.
        member_weights: (B, R, L, 4) the foreground probabilities of a subtree's leaves.
        next_member: int32 (B,) the member to replace.
        mean_foreground: (B, N, N) the running mean of the foreground probability.
    """

    node_features: Tensor
    node_thresholds: Tensor
    children: Tensor
    class_balance: Tensor
    leaf_weights: Tensor
    member_features: Tensor
    member_thresholds: Tensor
    member_weights: Tensor
    next_member: Tensor
    mean_foreground: Tensor


@dataclass(slots=True)
class ScaleState(State):
    """Spectra with F frequencies along the scale axis, over D features.

    Attributes:
        numerator: (B, 2, F, D) real and imaginary parts.
        energy: (B, F).
    """

    numerator: Tensor
    energy: Tensor


@dataclass(slots=True)
class RefinerState(State):
    """What the refiner compares a crop with.

    Attributes:
        histograms: (B, 2, BIN_COUNT) the colors of the box and of its surroundings.
        color_scores: (B, 2, BIN_COUNT) recent and first-frame scores, from -1 for the surroundings to 1 for the target.
        reference_maps: (B, 2, 5, P) the first five maps of the recent crops and of the first crop.
        rings: (B, 3 * RING_COUNT, RING_POINTS) the recent colors on circles about the center, with rotation removed.
    """

    histograms: Tensor
    color_scores: Tensor
    reference_maps: Tensor
    rings: Tensor


@dataclass(slots=True)
class MatcherState(State):
    """`templates` (B, 2, TEMPLATE_GRID ** 2, E) are unit embeddings in the box: the first and the recent."""

    templates: Tensor


@dataclass(slots=True)
class AppearanceState(State):
    """Pixels that a lost target is recognized by, as uint8.

    Attributes:
        patches: (B, slots, 2, 3, PATCH_SIZE, PATCH_SIZE) the target and its strongest distractor.
        background: (B, BACKGROUND_GRID ** 2, 3, BACKGROUND_TILE_SIZE, BACKGROUND_TILE_SIZE) the whole frame, in tiles.
    """

    patches: Tensor
    background: Tensor
