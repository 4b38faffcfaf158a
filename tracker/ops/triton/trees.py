"""Evaluating and updating the partially grown decision tree."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, reference, tables
from tracker.ops.state import TreeState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    MAX_GRID,
    ROW_WORDS,
    blend_,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    pad_size,
)
from tracker.ops.triton.peaks import find_maximum

TREE, OFFSET, TEMPLATE_FRACTION = tl.constexpr(tables.TREE), get_row_field("offset"), get_row_field("template_fraction")
LEAVES, DEPTH, TREE_LEVELS = map(tl.constexpr, (constants.MAX_LEAVES, constants.MAX_DEPTH, constants.TREE_LEVELS))
NO_SPLIT, MIN_SAMPLES, GINI_EPSILON = map(
    tl.constexpr, (constants.NO_SPLIT, constants.MIN_SAMPLES_SPLIT, constants.GINI_EPSILON)
)
FOREGROUND_RADIUS, BOX_RADIUS, BACKGROUND_RADIUS = map(
    tl.constexpr, (constants.FOREGROUND_RADIUS, constants.BOX_RADIUS, constants.BACKGROUND_RADIUS)
)


def evaluate_trees(batch: Batch, task: int, trees: TreeState, samples: Tensor, foreground: Tensor) -> Tensor:
    count, feature_count, cell_count = samples.shape
    leaves = samples.new_empty(count, cell_count, dtype=torch.uint8)
    launch(
        _evaluate_trees,
        (count, count_blocks(cell_count, 128)),
        batch,
        task,
        samples,
        *(trees.node_features, trees.node_thresholds, trees.children),
        *(trees.member_features, trees.member_thresholds, trees.member_weights),
        leaves,
        foreground,
        LEVELS=count // len(batch),
        FEATURES=feature_count,
        CELLS=cell_count,
        MEMBERS=trees.member_weights.shape[1],
        BLOCK=128,
    )
    return leaves


@triton.jit
def _is_right(sample, features, thresholds, node):
    """Whether a `sample`, which has one byte for each feature, goes right at `node`."""
    value = (sample >> (tl.load(features + node).to(tl.int64) * 8)).to(tl.int32) & 255
    return (value > tl.load(thresholds + node).to(tl.int32)).to(tl.int32)


@kernel
def _evaluate_trees(
    rows, task, samples, node_features, node_thresholds, children, features, thresholds, weights, leaves, foreground,
    LEVELS: tl.constexpr, FEATURES: tl.constexpr, CELLS: tl.constexpr, MEMBERS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    item = get_item()
    tree = item // LEVELS
    if is_skipped(rows + tree * ROW_WORDS, task):
        return
    cell, sample = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.int64)
    for feature in tl.static_range(FEATURES):
        sample |= (
            tl.load(samples + (item * FEATURES + feature) * CELLS + cell, cell < CELLS, 0).to(tl.int64) << 8 * feature
        )
    node, start = tl.full([BLOCK], LEAVES, tl.int32), tree * 2 * LEAVES
    for _ in range(DEPTH):
        side = _is_right(sample, node_features + start, node_thresholds + start, node)
        node = tl.load(children + start * 2 + node * 2 + side).to(tl.int32)
    total = tl.zeros([BLOCK], tl.float32)
    for member in tl.range(MEMBERS, loop_unroll_factor=min(MEMBERS, 5)):
        subtree = (tree * MEMBERS + member) * LEAVES + node
        first = _is_right(sample, features, thresholds, subtree * 3)
        second = _is_right(sample, features, thresholds, subtree * 3 + 1 + first)
        total += tl.load(weights + subtree * 4 + 2 * first + second)
    tl.store(leaves + item * CELLS + cell, node.to(tl.uint8), cell < CELLS)
    tl.store(foreground + item * CELLS + cell, total / MEMBERS, cell < CELLS)


def update_trees(
    batch: Batch, trees: TreeState, samples: Tensor, leaves: Tensor, foreground: Tensor, ambiguity: float, rate: float
) -> None:
    count, size, _ = foreground.shape
    if size > MAX_GRID:
        reference.update_trees(batch, trees, samples, leaves, foreground, ambiguity, rate)
        return
    shape = {"GRID": size, "MEMBERS": trees.member_weights.shape[1], "BLOCK": pad_size(size * size)}
    state = trees.class_balance, trees.leaf_weights, trees.next_member
    members = trees.member_features, trees.member_thresholds, trees.member_weights
    grid = count, constants.MAX_LEAVES
    launch(
        _grow_subtrees, grid, batch, samples, leaves, *state, *members, ambiguity, FEATURES=samples.shape[1], **shape
    )
    launch(_advance_members, (count,), batch, foreground, trees.mean_foreground, trees.next_member, rate, **shape)


@triton.jit
def _count_samples(selected, is_foreground):
    """The number of `selected` samples, and of the foreground among them."""
    packed = tl.sum(tl.where(selected, tl.where(is_foreground, 65537, 1), 0))
    return packed & 65535, packed >> 16


@triton.jit
def _estimate_probability(selected, is_foreground, balance, prior):
    total, foreground = _count_samples(selected, is_foreground)
    weighted = foreground * balance
    return tl.div_rn(prior + weighted, (total - foreground) + weighted + 1)


@triton.jit
def _split_node(samples, selected, is_foreground, features, thresholds, FEATURES: tl.constexpr, CELLS: tl.constexpr):
    """Store the best split of the `selected` samples, and return which of them go left and which go right."""
    total, total_foreground = _count_samples(selected, is_foreground)
    best_gain, best_feature, best_threshold = (
        tl.full([], 0, tl.float32),
        tl.full([], 0, tl.int32),
        tl.full([], NO_SPLIT, tl.int32),
    )
    if (total >= MIN_SAMPLES) & (total_foreground > 0) & (total_foreground < total):
        for feature in range(FEATURES):
            values = tl.load(samples + feature * CELLS, selected, 0).to(tl.int32)
            left = tl.cumsum(tl.histogram(values, TREE_LEVELS, selected), 0)
            foreground = tl.cumsum(tl.histogram(values, TREE_LEVELS, selected & is_foreground), 0)
            excess = (foreground * total - left * total_foreground).to(tl.float32)
            gains = tl.div_rn(excess * excess, (left * (total - left)).to(tl.float32) + GINI_EPSILON)
            gain, threshold = find_maximum(gains, tl.arange(0, TREE_LEVELS), TREE_LEVELS)
            best_feature = tl.where(gain > best_gain, feature, best_feature)
            best_threshold = tl.where(gain > best_gain, threshold, best_threshold)
            best_gain = tl.maximum(gain, best_gain)
    tl.store(features, best_feature.to(tl.uint8))
    tl.store(thresholds, best_threshold.to(tl.uint8))
    is_right = tl.load(samples + best_feature * CELLS, selected, 0).to(tl.int32) > best_threshold
    return selected & ~is_right, selected & is_right


@triton.jit
def _compute_distances(row, position, AXIS: tl.constexpr, GRID: tl.constexpr):
    """The distances of cells from the box's center along one axis, in half box sizes."""
    offsets = (position + 0.5) * (1.0 / GRID) - 0.5 - tl.load(row + OFFSET + AXIS)
    return tl.abs(offsets) * (2 / tl.load(row + TEMPLATE_FRACTION + AXIS))


@kernel
def _grow_subtrees(
    rows, samples, leaves, balances, leaf_weights, next_members, features, thresholds, weights, ambiguity,
    FEATURES: tl.constexpr, GRID: tl.constexpr, MEMBERS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program reweighs one leaf of the main tree, and replaces its subtree in the oldest member."""
    CELLS: tl.constexpr = GRID * GRID
    item, leaf = get_item(), tl.program_id(1)
    row = rows + item * ROW_WORDS
    if is_skipped(row, TREE):
        return
    cell = tl.arange(0, BLOCK)
    radius = tl.maximum(_compute_distances(row, cell % GRID, 0, GRID), _compute_distances(row, cell // GRID, 1, GRID))
    is_foreground = radius <= FOREGROUND_RADIUS
    selected = (is_foreground | ((radius > BOX_RADIUS) & (radius <= BACKGROUND_RADIUS))) & (cell < CELLS)
    selected &= tl.load(leaves + item * CELLS + cell, cell < CELLS, 0).to(tl.int32) == leaf
    balance, prior = tl.load(balances + item), tl.load(leaf_weights + item * LEAVES + leaf)
    weight = _estimate_probability(selected, is_foreground, balance, prior)
    tl.debug_barrier()  # Every thread has loaded the prior.
    tl.store(leaf_weights + item * LEAVES + leaf, weight)
    subtree = (item * MEMBERS + tl.load(next_members + item)) * LEAVES + leaf
    features, thresholds, weights = features + subtree * 3, thresholds + subtree * 3, weights + subtree * 4
    if tl.abs(weight - 0.5) < ambiguity:
        values = samples + item * FEATURES * CELLS + cell
        first, second = _split_node(values, selected, is_foreground, features, thresholds, FEATURES, CELLS)
        for side in range(2):
            part = tl.where(side == 0, first, second)
            left, right = _split_node(
                values, part, is_foreground, features + 1 + side, thresholds + 1 + side, FEATURES, CELLS
            )
            tl.store(weights + 2 * side, _estimate_probability(left, is_foreground, balance, weight))
            tl.store(weights + 2 * side + 1, _estimate_probability(right, is_foreground, balance, weight))
    else:
        node = tl.arange(0, 4)
        tl.store(features + node, 0, node < 3)
        tl.store(thresholds + node, NO_SPLIT, node < 3)
        tl.store(weights + node, weight)


@kernel
def _advance_members(
    rows, foreground, means, next_members, rate, GRID: tl.constexpr, MEMBERS: tl.constexpr, BLOCK: tl.constexpr
):
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, TREE):
        return
    cell = tl.arange(0, BLOCK)
    offsets, valid = item * GRID * GRID + cell, cell < GRID * GRID
    blend_(means + offsets, tl.load(foreground + offsets, valid, 0.0), rate, valid)
    tl.store(next_members + item, (tl.load(next_members + item) + 1) % MEMBERS)
