"""The partially grown decision tree of Choi and others' SCT (2016), and the attention map made from it.

The main tree is grown once. Each update adds an ensemble member: new weights for the main tree's leaves, and subtrees
on those leaves that no longer separate the target from the background.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.config import Config
from tracker.ops.backend import Backend
from tracker.ops.constants import BACKGROUND, BACKGROUND_RADIUS, BOX_RADIUS, FOREGROUND, IGNORED, MAX_LEAVES
from tracker.ops.jit import jit
from tracker.ops.numba.trees import grow_main_tree, label_cells
from tracker.ops.reference.common import repeat_rows
from tracker.ops.reference.trees import compute_cell_radii, fit_trees
from tracker.ops.signals import create_window, get_constant
from tracker.ops.state import SharedTensor, State, TreeState, copy_where_, create_rows
from tracker.ops.tables import LOCATE, ROW, TREE, Batch
from tracker.result import Array

# A leaf is ambiguous when its weight is within this of one half.
_AMBIGUITY = 0.2
# The weight of the foreground probability in ACFN's product.
PRODUCT_WEIGHT = 0.9
_INITIAL_BLEND_WEIGHT, _BLEND_SHARPNESS = 0.3, 3.0
# Per frame.
_FOREGROUND_RATE = 0.05


@dataclass(slots=True)
class AttentionOutput:
    """The tree's `samples` (M, features, P), their `leaves` (M, P), and their `foreground` probability (M, N, N)."""

    samples: Tensor
    leaves: Tensor
    foreground: Tensor


def compute_blend_weight(foreground: Tensor, box_mask: Tensor) -> Tensor:
    """SCT's dependency weight (B,), which falls as `foreground` (B, N, N) departs from the box."""
    return ((box_mask.float() - foreground).square().mean((1, 2)) * -_BLEND_SHARPNESS).exp()


@jit
def _grow_main_trees(
    rows: Array, size: int, samples: Array, features: Array, thresholds: Array, children: Array, balances: Array
) -> None:
    for index, row in enumerate(rows):
        labels = label_cells(row, size)
        grow_main_tree(samples[index], labels, features[index], thresholds[index], children[index])
        balances[index] = max((labels == BACKGROUND).sum(), 1) / max((labels == FOREGROUND).sum(), 1)


@dataclass(slots=True)
class AttentionEstimator(State):
    """`blend_weight` (B,) is the weight of the foreground probability in SCT's sum."""

    config: Config
    backend: Backend
    window: SharedTensor
    trees: TreeState
    blend_weight: Tensor

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "AttentionEstimator":
        members = config.history, MAX_LEAVES
        trees = TreeState(
            node_features=create_rows(device, 2 * MAX_LEAVES, dtype=torch.uint8),
            node_thresholds=create_rows(device, 2 * MAX_LEAVES, dtype=torch.uint8),
            children=create_rows(device, 2 * MAX_LEAVES, 2, dtype=torch.uint8),
            class_balance=create_rows(device),
            leaf_weights=create_rows(device, MAX_LEAVES),
            member_features=create_rows(device, *members, 3, dtype=torch.uint8),
            member_thresholds=create_rows(device, *members, 3, dtype=torch.uint8),
            member_weights=create_rows(device, *members, 4),
            next_member=create_rows(device, dtype=torch.int32),
            mean_foreground=create_rows(device, config.grid, config.grid),
        )
        window = get_constant(device, create_window, config.grid, config.taper)
        return AttentionEstimator(config, backend, window, trees, create_rows(device))

    def initialize(self, batch: Batch, samples: Tensor) -> Tensor:
        """Grow the main trees on the host, and fill the ensemble with one member. Return the foreground probability."""
        trees, rows = self.trees, batch.rows.memory.cpu().numpy().view(ROW)[:, 0]
        tables = trees.node_features, trees.node_thresholds, trees.children, trees.class_balance
        host_tables = [torch.empty_like(table, device="cpu") for table in tables]
        _grow_main_trees(rows, self.config.grid, samples.cpu().numpy(), *(table.numpy() for table in host_tables))
        for table, values in zip(tables, host_tables, strict=True):
            table.copy_(values)
        trees.leaf_weights.fill_(0.5)
        self.update(batch, self.evaluate(batch, LOCATE, samples))
        for members in (trees.member_features, trees.member_thresholds, trees.member_weights):
            members[:, 1:] = members[:, :1]
        trees.next_member.zero_()
        self.blend_weight.fill_(_INITIAL_BLEND_WEIGHT)
        return self.evaluate(batch, LOCATE, samples, trees.mean_foreground).foreground

    def evaluate(self, batch: Batch, task: int, samples: Tensor, out: Tensor | None = None) -> AttentionOutput:
        """Write the foreground probability to `out`, or to a new tensor."""
        foreground = self.window.new_empty(len(samples), *self.window.shape) if out is None else out
        return AttentionOutput(
            samples, self.backend.evaluate_trees(batch, task, self.trees, samples, foreground), foreground
        )

    def compute_map(self, foreground: Tensor) -> Tensor:
        """Join `foreground` (M, N, N) with the cosine window: ACFN's product or SCT's sum."""
        if self.config.combination == "product":
            return self.window * (foreground * PRODUCT_WEIGHT + (1 - PRODUCT_WEIGHT))
        return self.window.lerp(foreground, repeat_rows(self.blend_weight, len(foreground))[:, None, None])

    def compute_feature_weights(self, foreground: Tensor) -> Tensor:
        """What multiplies every feature channel: (M, 1, N, N)."""
        return self.window.lerp(self.compute_map(foreground), self.config.attention_on_features)[:, None]

    def compute_box_mask(self, batch: Batch) -> Tensor:
        """Which cells (B, N, N) are in the box at each row's `offset`."""
        return compute_cell_radii(batch, self.config.grid) <= BOX_RADIUS

    def update(self, batch: Batch, output: AttentionOutput) -> None:
        """Learn the rows with the TREE task."""
        ambiguity, rate = self._get_ambiguity(), _FOREGROUND_RATE * self.config.interval
        self.backend.update_trees(batch, self.trees, output.samples, output.leaves, output.foreground, ambiguity, rate)
        if self.config.combination == "sum":
            weights = compute_blend_weight(output.foreground, self.compute_box_mask(batch))
            copy_where_(self.blend_weight, weights, batch.get_mask(TREE))

    def learn_labels(self, batch: Batch, output: AttentionOutput, is_foreground: Tensor, is_background: Tensor) -> None:
        """As `update`, with the cells (B, P) of each class given. Distant background is ignored, as it is for a box."""
        is_near = compute_cell_radii(batch, self.config.grid).flatten(1) <= BACKGROUND_RADIUS
        labels = torch.where(is_foreground, FOREGROUND, torch.where(is_background & is_near, BACKGROUND, IGNORED))
        fit_trees(batch, self.trees, output.samples, output.leaves, labels, self._get_ambiguity())

    def _get_ambiguity(self) -> float:
        return _AMBIGUITY * (self.config.attention == "subtrees")
