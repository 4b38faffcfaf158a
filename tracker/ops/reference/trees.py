"""Evaluating and updating the partially grown decision tree."""

import torch
from torch import Tensor

from tracker.ops import constants
from tracker.ops.constants import BACKGROUND, FOREGROUND, IGNORED, MAX_LEAVES, NO_SPLIT, TREE_LEVELS
from tracker.ops.reference.common import repeat_rows
from tracker.ops.signals import create_positions, get_constant
from tracker.ops.state import TreeState, copy_where_
from tracker.ops.tables import TREE, Batch


def evaluate_trees(batch: Batch, task: int, trees: TreeState, samples: Tensor, foreground: Tensor) -> Tensor:
    count, _, cell_count = samples.shape

    def flatten_table(table: Tensor, start_dimension: int) -> Tensor:
        return repeat_rows(table, count).flatten(start_dimension)

    def is_right(nodes: Tensor, features: Tensor, thresholds: Tensor) -> Tensor:
        return samples.gather(1, features.gather(2, nodes).long()) > thresholds.gather(2, nodes)

    features, thresholds, children = (
        flatten_table(table, 1)[:, None] for table in (trees.node_features, trees.node_thresholds, trees.children)
    )
    leaves = torch.full((count, 1, cell_count), MAX_LEAVES, device=samples.device)
    for _ in range(constants.MAX_DEPTH):
        leaves = children.gather(2, 2 * leaves + is_right(leaves, features, thresholds)).long()

    features, thresholds, weights = (
        flatten_table(table, 2) for table in (trees.member_features, trees.member_thresholds, trees.member_weights)
    )
    roots = leaves.expand(-1, weights.shape[1], -1)
    first = is_right(3 * roots, features, thresholds).long()
    second = is_right(3 * roots + 1 + first, features, thresholds)
    probabilities = weights.gather(2, 4 * roots + 2 * first + second).mean(1)
    copy_where_(foreground, probabilities.view_as(foreground), batch.get_mask(task))
    return leaves[:, 0].byte()


def compute_cell_radii(batch: Batch, size: int) -> Tensor:
    """Each cell's distance (B, N, N) from a box at `offset`, in half box sizes along the farther axis."""
    offsets, fractions = batch.rows["offset"][..., None], batch.rows["template_fraction"][..., None]
    distances = (get_constant(offsets.device, create_positions, size) - offsets).abs() * (2 / fractions)
    return torch.maximum(distances[:, 1, :, None], distances[:, 0, None])


def label_cells(batch: Batch, size: int) -> Tensor:
    """The label (B, P) of each cell."""
    radii = compute_cell_radii(batch, size).flatten(1)
    is_background = (radii > constants.BOX_RADIUS) & (radii <= constants.BACKGROUND_RADIUS)
    return torch.where(
        radii <= constants.FOREGROUND_RADIUS, FOREGROUND, torch.where(is_background, BACKGROUND, IGNORED)
    )


def update_trees(
    batch: Batch, trees: TreeState, samples: Tensor, leaves: Tensor, foreground: Tensor, ambiguity: float, rate: float
) -> None:
    fit_trees(batch, trees, samples, leaves, label_cells(batch, foreground.shape[1]), ambiguity)
    copy_where_(trees.mean_foreground, trees.mean_foreground.lerp(foreground, rate), batch.get_mask(TREE))


def fit_trees(
    batch: Batch, trees: TreeState, samples: Tensor, leaves: Tensor, labels: Tensor, ambiguity: float
) -> None:
    """Replace the oldest member by one that is fitted to `labels` (B, P)."""
    (count, member_count), mask = trees.member_weights.shape[:2], batch.get_mask(TREE)
    # Skipped rows hold undefined values, which must still be valid indices.
    samples, nodes = samples.long() % TREE_LEVELS, leaves.long() % MAX_LEAVES
    leaf_weights = _estimate_probabilities(nodes, labels, trees.class_balance, trees.leaf_weights)
    labels = torch.where(((leaf_weights - 0.5).abs() < ambiguity).gather(1, nodes), labels, IGNORED)
    features, thresholds = [], []
    for level in range(2):
        feature, threshold = find_best_splits(samples, labels, nodes, MAX_LEAVES << level)
        nodes = 2 * nodes + (samples.gather(1, feature.gather(1, nodes)[:, None])[:, 0] > threshold.gather(1, nodes))
        features.append(feature.view(count, MAX_LEAVES, -1).byte())
        thresholds.append(threshold.view(count, MAX_LEAVES, -1).byte())
    weights = _estimate_probabilities(nodes, labels, trees.class_balance, leaf_weights.repeat_interleave(4, 1))

    is_replaced = mask[:, None] & (trees.next_member[:, None] == torch.arange(member_count, device=mask.device))
    for members, member in (
        (trees.member_features, torch.cat(features, 2)),
        (trees.member_thresholds, torch.cat(thresholds, 2)),
        (trees.member_weights, weights.view(count, MAX_LEAVES, 4)),
    ):
        torch.where(is_replaced[..., None, None], member[:, None], members, out=members)
    trees.next_member.add_(mask).remainder_(member_count)
    copy_where_(trees.leaf_weights, leaf_weights, mask)


def find_best_splits(samples: Tensor, labels: Tensor, nodes: Tensor, node_count: int) -> tuple[Tensor, Tensor]:
    """Return the feature and threshold (B, node_count) that lower each node's Gini impurity most, or `NO_SPLIT`."""
    slots = (nodes[:, None] * TREE_LEVELS + samples) * 3 + labels[:, None]
    counts = _count_values(slots, node_count * TREE_LEVELS * 3).unflatten(2, (node_count, TREE_LEVELS, 3))
    background, foreground, _ = counts.transpose(1, 2).cumsum(3).unbind(4)  # (B, nodes, features, levels)
    left = background + foreground
    total, total_foreground = left[..., -1:], foreground[..., -1:]
    excess = (foreground * total - left * total_foreground).float()
    gains = excess.square() / ((left * (total - left)).float() + constants.GINI_EPSILON)
    gain, best = (gains * (total >= constants.MIN_SAMPLES_SPLIT)).flatten(2).max(2)
    best = torch.where(gain > 0, best, NO_SPLIT)
    return best // TREE_LEVELS, best % TREE_LEVELS


def _estimate_probabilities(nodes: Tensor, labels: Tensor, balance: Tensor, priors: Tensor) -> Tensor:
    """Each node's foreground probability. Its prior counts as one sample, so an empty node keeps it."""
    background, foreground, _ = _count_values(3 * nodes + labels, 3 * priors.shape[1]).unflatten(1, (-1, 3)).unbind(2)
    weighted = foreground * balance[:, None]
    return (priors + weighted) / (background + weighted + 1)


def _count_values(values: Tensor, bin_count: int) -> Tensor:
    counts = values.new_zeros(*values.shape[:-1], bin_count, dtype=torch.int32)
    return counts.scatter_add_(-1, values, torch.ones_like(values, dtype=torch.int32))
