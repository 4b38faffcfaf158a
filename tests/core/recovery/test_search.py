"""The compiled parts of the search and of conflicts, against plain NumPy."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tracker import Config
from tracker.boxes import compute_iou, convert_to_xywh
from tracker.core.recovery.conflicts import CONFLICT_IOU, find_conflicts
from tracker.core.recovery.tiles import find_tile
from tracker.core.state import TARGET, create_targets


@given(st.integers(0, 99), st.integers(2, 60))
def test_conflicts_equal_a_check_of_all_pairs(seed, count):
    random, targets = np.random.default_rng(seed), np.zeros(count, TARGET)
    targets["candidate_box"] = np.hstack([random.uniform(0, 25, (count, 2)), random.uniform(14, 30, (count, 2))])
    targets["camera"], targets["overlap_group_id"] = random.integers(0, 2, count), random.integers(0, 4, count)
    targets["is_visible"], boxes = random.random(count) < 0.8, convert_to_xywh(targets["candidate_box"])
    expected = [
        (a, b)
        for a, b in combinations(np.flatnonzero(targets["is_visible"]).tolist(), 2)
        if targets["camera"][a] == targets["camera"][b]
        and targets["overlap_group_id"][a] != targets["overlap_group_id"][b]
        and compute_iou(boxes[[a]], boxes[[b]]) > CONFLICT_IOU
    ]
    assert find_conflicts(targets) == expected


@given(st.integers(0, 320), st.integers(0, 240), st.integers(20, 200))
def test_tiles_cover_the_frame_nearest_first(x, y, size):
    target = create_targets(Config(), np.array([[0.0, 0, 9, 9]]), (320, 240))[0]
    target["search_origin"], counts = (x, y), np.ceil(np.divide((320, 240), 2 * 0.86 * size)).astype(int)
    axes = ((np.arange(count) + 0.5) * (length / count) for count, length in zip(counts, (320, 240), strict=True))
    centers = np.stack(np.meshgrid(*axes), 2).reshape(-1, 2)
    expected = centers[np.square(centers - (x, y)).sum(1).argsort(kind="stable")]
    np.testing.assert_array_equal(
        [find_tile(target, 1.0 * size, 1.0 * size, rank)[:2] for rank in range(len(centers))], expected
    )
