"""The samples are the cells of a 16x16 grid, and a box in its middle decides their labels."""

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

from tracker import Config
from tracker.core.attention.estimator import AttentionEstimator
from tracker.ops.constants import FOREGROUND, IGNORED, MAX_DEPTH, MAX_LEAVES, NO_SPLIT
from tracker.ops.numba.trees import find_best_split, find_leaf_indices, grow_main_tree
from tracker.ops.state import allocate_state
from tracker.ops.tables import LOCATE

SIZE, FRACTION = 16, 0.6
RADII = np.maximum(*np.abs(np.mgrid[:SIZE, :SIZE] - 7.5)).ravel() / (SIZE * FRACTION / 2)
IS_FOREGROUND, IS_LABELLED = RADII <= 0.8, (RADII <= 0.8) | (RADII > 1)


def draw_samples(seed, count=SIZE * SIZE):
    return np.random.default_rng(seed).integers(0, 64, (3, count), np.uint8)


def mark_foreground(samples, feature, is_foreground=IS_FOREGROUND):
    """Make `feature` exceed 31 exactly in the foreground."""
    samples[feature] = samples[feature] % 32 + 32 * is_foreground
    return samples


class TreeUnderTest:
    def __init__(self, backend, samples, **settings):
        self.backend, self.batch = backend, backend.create_batch(template_fraction=FRACTION)
        self.estimator = allocate_state(
            AttentionEstimator.create(Config(grid=SIZE, **settings), backend.ops, backend.device), 1
        )
        self.estimator.initialize(self.batch, backend.create_tensor([samples], np.uint8))
        self.trees = self.estimator.trees

    def evaluate(self, samples):
        return self.estimator.evaluate(self.batch, LOCATE, self.backend.create_tensor([samples], np.uint8))

    def update(self, samples):
        self.estimator.update(self.batch, self.evaluate(samples))

    def predict(self, samples):
        return self.evaluate(samples).foreground.cpu().numpy().ravel()


@pytest.fixture
def compiled_backend(backend):
    if backend.name == "triton" and backend.device.type == "cpu":
        pytest.skip("too many updates for the interpreter")
    return backend


def test_subtree_splits_are_scikit_learns(backend):
    # Identical samples leave a main tree of one ambiguous leaf.
    tree, samples = TreeUnderTest(backend, np.zeros((3, SIZE * SIZE)), history=1), draw_samples(3)
    tree.update(samples)
    model = DecisionTreeClassifier(max_depth=2, min_samples_split=10, random_state=0)
    expected = model.fit(samples.T[IS_LABELLED], IS_FOREGROUND[IS_LABELLED])
    leaves = expected.apply(samples.T)[IS_LABELLED]
    nodes = [0, expected.tree_.children_left[0], expected.tree_.children_right[0]]
    assert tree.trees.member_features[0, 0, 0].tolist() == expected.tree_.feature[nodes].tolist()
    assert len(set(zip(tree.predict(samples)[IS_LABELLED], leaves, strict=True))) == len(set(leaves)) == 4


@pytest.mark.parametrize(("attention", "is_resolved"), [("tree", False), ("subtrees", True)])
def test_subtrees_resolve_what_the_fixed_main_tree_cannot(compiled_backend, attention, is_resolved):
    tree = TreeUnderTest(compiled_backend, mark_foreground(draw_samples(0), 0), history=2, attention=attention)
    thresholds, samples = tree.trees.node_thresholds.clone(), draw_samples(2)
    for _ in range(2):
        tree.update(mark_foreground(draw_samples(1), 2))
    error = np.abs(tree.predict(samples) - (samples[2] > 31)).mean()
    assert error < 0.05 if is_resolved else error > 0.45
    assert torch.equal(tree.trees.node_thresholds, thresholds)


def test_leaf_weights_average_the_recent_updates(compiled_backend):
    samples = mark_foreground(draw_samples(0), 0)
    tree = TreeUnderTest(compiled_backend, samples, history=4)
    for expected in (0.75, 0.5, 0.25, 0, 0):
        tree.update(mark_foreground(draw_samples(0), 0, ~IS_FOREGROUND))
        assert tree.predict(samples)[IS_FOREGROUND].mean() == pytest.approx(expected, abs=0.01)


def test_an_empty_leaf_keeps_its_weight(compiled_backend):
    samples = mark_foreground(draw_samples(0), 0)
    tree = TreeUnderTest(compiled_backend, samples, history=2)
    for _ in range(3):
        tree.update(0 * samples)
    assert tree.predict(samples)[IS_FOREGROUND].min() > 0.99


def grow_tree(samples, labels):
    tables = (
        np.empty(2 * MAX_LEAVES, np.uint8),
        np.empty(2 * MAX_LEAVES, np.uint8),
        np.empty((2 * MAX_LEAVES, 2), np.uint8),
    )
    grow_main_tree(samples, labels.astype(np.uint8), *tables)
    return tables


def find_leaves(tables, samples):
    find_leaf_indices(samples, *tables, leaves := np.empty(samples.shape[1], np.uint8))
    return leaves


def test_the_main_tree_routes_new_samples_as_scikit_learn_does():
    samples, new_samples = (
        torch.randint(64, (3, 600), generator=torch.Generator().manual_seed(seed), dtype=torch.uint8).numpy()
        for seed in (0, 1)
    )
    labels = np.where(np.arange(600) < 50, IGNORED, samples[0] + samples[1] > 70)
    model = DecisionTreeClassifier(min_samples_split=10, max_leaf_nodes=64, random_state=0)
    expected = model.fit(samples.T[50:], labels[50:]).apply(new_samples.T)
    leaves = find_leaves(grow_tree(samples, labels), new_samples)
    assert len(set(zip(leaves, expected, strict=True))) == len(set(leaves)) == len(set(expected)) > 5


def test_the_main_tree_stops_at_its_limits():
    samples = draw_samples(0, 6000)
    tables = grow_tree(samples, draw_samples(1, 6000)[0] % 2)
    assert np.unique(find_leaves(tables, samples)).tolist() == list(range(MAX_LEAVES))
    nodes = {MAX_LEAVES}
    for _ in range(MAX_DEPTH):
        nodes = set(tables[2][list(nodes)].ravel().tolist())
    assert max(nodes) < MAX_LEAVES


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (range(12), [FOREGROUND] * 12),
        ([5] * 12, [0, 1] * 6),
        ([1, 1, 2, 2] * 3, [0, 1] * 6),
        (range(9), [0] * 4 + [1] * 5),
    ],
    ids=["pure", "identical", "no gain", "too few"],
)
def test_growth_stops(values, labels):
    assert (
        find_best_split(np.array([values], np.uint8), np.array(labels, np.uint8), np.arange(len(labels)))[1] == NO_SPLIT
    )
