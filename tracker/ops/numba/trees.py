"""Growing, evaluating and updating the partially grown decision tree."""

import numpy as np
from numba import float32, uint64
from torch import Tensor

from tracker.ops.constants import (
    BACKGROUND,
    BACKGROUND_RADIUS,
    BOX_RADIUS,
    FOREGROUND,
    FOREGROUND_RADIUS,
    GINI_EPSILON,
    IGNORED,
    MAX_DEPTH,
    MAX_LEAVES,
    MIN_SAMPLES_SPLIT,
    NO_SPLIT,
    TREE_LEVELS,
)
from tracker.ops.jit import jit, jit_strict
from tracker.ops.numba.arrays import allocate, get_array
from tracker.ops.state import TreeState
from tracker.ops.tables import TREE, Batch
from tracker.result import Array, Record


def evaluate_trees(batch: Batch, task: int, trees: TreeState, samples: Tensor, foreground: Tensor) -> Tensor:
    values = get_array(samples)
    leaves, array = allocate((len(values), values.shape[2]), np.uint8)
    nodes = trees.node_features, trees.node_thresholds, trees.children
    members = trees.member_features, trees.member_thresholds, trees.member_weights
    _evaluate_trees(batch.rows.records, task, values, array, *map(get_array, (foreground, *nodes, *members)))
    return leaves


@jit
def find_leaf_indices(samples: Array, features: Array, thresholds: Array, children: Array, leaves: Array) -> None:
    """Route `samples` (features, P) through one main tree."""
    pending, pending_count = np.arange(len(leaves)).astype(np.uint32), len(leaves)
    leaves[:] = MAX_LEAVES
    # All samples descend one level at a time, which leaves no branch to mispredict.
    while pending_count:
        total, pending_count = pending_count, 0
        for k in range(total):
            i = pending[k]
            node = leaves[i]
            node = children[node, uint64(samples[features[node], i] > thresholds[node])]
            leaves[i], pending[uint64(pending_count)] = node, i
            pending_count += node >= MAX_LEAVES


@jit
def _evaluate_subtrees(
    samples: Array, leaves: Array, features: Array, thresholds: Array, weights: Array, foreground: Array
) -> None:
    member_count = len(weights)
    # Members without a subtree on a leaf are summed once for the leaf, not once for each sample.
    constants, split_counts = np.zeros(MAX_LEAVES, np.float32), np.zeros(MAX_LEAVES, np.int64)
    split_members, pending = np.empty((MAX_LEAVES, member_count), np.uint32), np.empty(len(leaves), np.uint32)
    for member in range(member_count):
        for leaf in range(MAX_LEAVES):
            if thresholds[member, leaf, 0] == NO_SPLIT:
                constants[leaf] += weights[member, leaf, 0]
            else:
                split_members[leaf, split_counts[leaf]] = member
                split_counts[leaf] += 1
    pending_count, gain = 0, float32(1 / member_count)
    for i in range(len(leaves)):
        foreground[i], pending[uint64(pending_count)] = constants[leaves[i]] * gain, i
        pending_count += split_counts[leaves[i]] > 0
    for i in pending[:pending_count]:
        leaf, total = leaves[i], float32(0)
        for k in range(split_counts[leaf]):
            member = split_members[leaf, k]
            first = uint64(samples[features[member, leaf, 0], i] > thresholds[member, leaf, 0])
            node = first + uint64(1)
            second = uint64(samples[features[member, leaf, node], i] > thresholds[member, leaf, node])
            total += weights[member, leaf, first + first + second]
        foreground[i] += total * gain


@jit
def _evaluate_trees(
    rows: Array,
    task: int,
    samples: Array,
    leaves: Array,
    foreground: Array,
    node_features: Array,
    node_thresholds: Array,
    children: Array,
    features: Array,
    thresholds: Array,
    weights: Array,
) -> None:
    for item in range(len(samples)):
        row, values = item // (len(samples) // len(rows)), samples[item]
        if rows[row]["tasks"] & task:
            find_leaf_indices(values, node_features[row], node_thresholds[row], children[row], leaves[item])
            out = foreground[item].ravel()
            _evaluate_subtrees(values, leaves[item], features[row], thresholds[row], weights[row], out)


@jit_strict
def label_cells(row: Record, size: int) -> Array:
    """The label (P,) of each cell, for a box at the row's `offset`."""
    distances, labels = np.empty((2, size), np.float32), np.empty(size * size, np.uint8)
    for axis in range(2):
        for i in range(size):
            position = float32((i + 0.5) / size - 0.5) - row["offset"][axis]
            distances[axis, i] = abs(position) * (float32(2) / row["template_fraction"][axis])
    for y in range(size):
        for x in range(size):
            radius = max(distances[0, x], distances[1, y])
            outer = BACKGROUND if BOX_RADIUS < radius <= BACKGROUND_RADIUS else IGNORED
            labels[uint64(y * size + x)] = FOREGROUND if radius <= float32(FOREGROUND_RADIUS) else outer
    return labels


@jit_strict
def find_best_split(samples: Array, labels: Array, indices: Array) -> tuple[int, int]:
    """The feature and threshold that lower the Gini impurity of the labelled samples `indices` most, or `NO_SPLIT`."""
    total, total_foreground = len(indices), 0
    for i in indices:
        total_foreground += labels[i]
    best_gain, best_feature, best_threshold = float32(0), 0, NO_SPLIT
    if total < MIN_SAMPLES_SPLIT or total_foreground in (0, total):
        return best_feature, best_threshold
    counts = np.zeros((len(samples), TREE_LEVELS, 2), np.int32)
    for i in indices:
        for feature in range(len(samples)):
            counts[feature, samples[feature, i], labels[i]] += 1
    for feature in range(len(samples)):
        left, foreground = 0, 0
        for level in range(TREE_LEVELS):
            left += counts[feature, level, BACKGROUND] + counts[feature, level, FOREGROUND]
            foreground += counts[feature, level, FOREGROUND]
            # The decrease in Gini impurity, times half the number of samples.
            excess = float32(foreground * total - left * total_foreground)
            gain = excess * excess / (float32(left * (total - left)) + float32(GINI_EPSILON))
            if gain > best_gain:
                best_gain, best_feature, best_threshold = gain, feature, level
    return best_feature, best_threshold


@jit
def _partition_samples(values: Array, threshold: int, indices: Array) -> int:
    """Move the `indices` whose `values` are at most `threshold` to the front. Return their number."""
    count = 0
    for k in range(len(indices)):
        i = indices[k]
        indices[k], indices[count] = indices[count], i
        count += values[i] <= threshold
    return count


@jit
def grow_main_tree(samples: Array, labels: Array, features: Array, thresholds: Array, children: Array) -> None:
    """Grow one main tree breadth first on `samples` (features, P), into tables laid out as in `TreeState`."""
    features[:], thresholds[:], children[:] = 0, NO_SPLIT, 0  # A root without a split leads to leaf 0.
    for leaf in range(MAX_LEAVES):
        children[leaf] = leaf
    indices, links = np.flatnonzero(labels != IGNORED), children.ravel()
    # Each node's range in `indices`, its depth, and the element of `links` that points to it.
    queue, leaf_count, next_split = [(0, len(indices), 0, -1)], 0, MAX_LEAVES
    for start, stop, depth, link in queue:
        feature, low = find_best_split(samples, labels, indices[start:stop])
        if low == NO_SPLIT or depth == MAX_DEPTH or next_split == 2 * MAX_LEAVES - 1:
            node, leaf_count = leaf_count, leaf_count + 1
        else:
            node, next_split = next_split, next_split + 1
            middle, high = start + _partition_samples(samples[feature], low, indices[start:stop]), NO_SPLIT
            for i in indices[middle:stop]:
                high = min(high, samples[feature, i])
            # A threshold halfway to the next sample generalizes best to later frames.
            features[node], thresholds[node] = feature, (low + high) // 2
            queue.append((start, middle, depth + 1, 2 * node))
            queue.append((middle, stop, depth + 1, 2 * node + 1))
        if link >= 0:
            links[link] = node


def update_trees(
    batch: Batch, trees: TreeState, samples: Tensor, leaves: Tensor, foreground: Tensor, ambiguity: float, rate: float
) -> None:
    state = trees.class_balance, trees.leaf_weights, trees.next_member, trees.mean_foreground
    members = trees.member_features, trees.member_thresholds, trees.member_weights
    _update_trees(batch.rows.records, ambiguity, rate, *map(get_array, (samples, leaves, foreground, *state, *members)))


@jit_strict
def _estimate_probability(labels: Array, indices: Array, balance: float, prior: float) -> float:
    foreground = 0
    for i in indices:
        foreground += labels[i]
    weighted = float32(foreground) * balance
    return (prior + weighted) / (float32(len(indices) - foreground) + weighted + float32(1))


@jit_strict
def _update_trees(
    rows: Array,
    ambiguity: float,
    rate: float,
    samples: Array,
    leaves: Array,
    foreground: Array,
    balances: Array,
    leaf_weights: Array,
    next_members: Array,
    means: Array,
    features: Array,
    thresholds: Array,
    weights: Array,
) -> None:
    groups, sizes = np.empty((MAX_LEAVES, leaves.shape[1]), np.int64), np.empty(MAX_LEAVES, np.int64)
    for index, row in enumerate(rows):
        if not row["tasks"] & TREE:
            continue
        labels, values, member = label_cells(row, foreground.shape[1]), samples[index], next_members[index]
        sizes[:] = 0
        for i, leaf in enumerate(leaves[index]):
            if labels[i] != IGNORED:
                groups[leaf, sizes[leaf]] = i
                sizes[leaf] += 1
        for leaf in range(MAX_LEAVES):
            indices, subtree = groups[leaf, : sizes[leaf]], (index, member, leaf)
            weight = _estimate_probability(labels, indices, balances[index], leaf_weights[index, leaf])
            leaf_weights[index, leaf], features[subtree], thresholds[subtree], weights[subtree] = (
                weight,
                0,
                NO_SPLIT,
                weight,
            )
            if abs(weight - float32(0.5)) >= float32(ambiguity):
                continue
            feature, threshold = features[subtree][0], thresholds[subtree][0] = find_best_split(values, labels, indices)
            middle = _partition_samples(values[feature], threshold, indices)
            for side, part in enumerate((indices[:middle], indices[middle:])):
                feature, threshold = find_best_split(values, labels, part)
                features[subtree][1 + side], thresholds[subtree][1 + side] = feature, threshold
                middle = _partition_samples(values[feature], threshold, part)
                weights[subtree][2 * side] = _estimate_probability(labels, part[:middle], balances[index], weight)
                weights[subtree][2 * side + 1] = _estimate_probability(labels, part[middle:], balances[index], weight)
        next_members[index] = (member + 1) % weights.shape[1]
        mean, new = means[index].ravel(), foreground[index].ravel()
        for i in range(len(mean)):
            mean[i] += float32(rate) * (new[i] - mean[i])
