import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from tracker import MultiTracker
from tracker.association.appearance import describe_patches
from tracker.association.assignment import assign_pairs


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9))
def test_the_assignment_has_the_dense_optimum(seed, row_count, column_count):
    random = np.random.default_rng(seed)
    gains = random.normal(size=(row_count, column_count)) * (random.random((row_count, column_count)) < 0.6)
    rows, columns = gains.nonzero()
    chosen = assign_pairs(rows, columns, gains[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    expected = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    assert gains[rows[chosen], columns[chosen]].sum() == pytest.approx(expected)


def test_similarity_is_the_share_of_stripes_with_the_same_color():
    patches = np.zeros((2, 3, 32, 32), np.float32)
    patches[:, 2], patches[1, :, :8] = 0.8, 0.5
    descriptors = describe_patches(patches)
    assert descriptors @ descriptors.T == pytest.approx(np.array([[1, 0.75], [0.75, 1]]), abs=1e-5)


def test_the_response_is_highest_where_the_target_has_gone(scene, frames):
    tracker = MultiTracker("fast", "cpu")
    tracker.add(frames[0], box := scene.box(0))
    tracker.update(np.roll(frames[0], (-8, 20), (0, 1)))
    points = np.add(box[:2], np.divide(box[2:], 2)) + np.array([[20, -8], [-8, 20], [999, 0]])
    assert tracker._engine.sample_responses(np.zeros(3, int), points) == pytest.approx([1, 0, 0], abs=0.25)
