import colorsys
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

from tests.helpers import create_texture
from tracker import Config
from tracker.core.recovery import descriptors
from tracker.core.recovery.distances import DISTANCES, compute_pair_scatters
from tracker.core.recovery.gallery import Gallery
from tracker.core.recovery.identity import IdentityClassifier
from tracker.core.recovery.teak import ClusterTree
from tracker.core.schedule import SLOT_COUNT, SLOT_SCHEDULE

# Dithered, so that no color lies on the edge of a bin.
SMALL = np.float32((create_texture(16, 16) + np.random.default_rng(0).random((16, 16, 3))) / 256)
PATCH = SMALL.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1)[None].copy()
COLORS = (SMALL * 3.999).astype(int) @ [16, 4, 1]


def test_hsv_histogram_agrees_with_colorsys():
    expected = np.zeros((12, 4, 4))
    for blue, green, red in SMALL.reshape(-1, 3).tolist():
        hue, saturation, value = colorsys.rgb_to_hsv(red, green, blue)
        expected[int(hue * 12) * (saturation * value > 0.04), min(int(saturation * 4), 3), min(int(value * 4), 3)] += 1
    assert np.abs(descriptors.compute_hsv_histogram(PATCH)[0] ** 2 * 256 - expected.ravel()).sum() < 1e-6


def test_lab_moments_agree_with_scipy():
    quarter = descriptors.compute_cell_features(PATCH)[1][0, 1, :4, 4:].ravel()
    expected = quarter.mean(), quarter.std(), np.cbrt(stats.moment(quarter, 3))
    np.testing.assert_allclose(descriptors.compute_lab_moments(PATCH).reshape(3, 3, 4)[:, 1, 1], expected, atol=1e-4)


def test_coherence_vector_agrees_with_labelling_each_color():
    expected = np.zeros((2, 64))
    for color in range(64):
        for size in np.bincount(ndimage.label(color == COLORS)[0].ravel())[1:]:
            expected[int(size < 8), color] += size
    assert expected.any(1).all()
    np.testing.assert_allclose(descriptors.compute_coherence_vector(PATCH.repeat(2, 0))[1] ** 2 * 256, expected.ravel())


def test_correlogram_agrees_with_counting_pairs():
    alike, pairs = Counter(), Counter()
    for y, x, (down, across) in product(range(16), range(16), [(0, 3), (0, -3), (3, 0), (-3, 0)]):
        if 0 <= y + down < 16 and 0 <= x + across < 16:
            pairs[COLORS[y, x]] += 1
            alike[COLORS[y, x]] += COLORS[y, x] == COLORS[y + down, x + across]
    expected = [alike[color] / max(pairs[color], 1) for color in range(64)]
    np.testing.assert_allclose(descriptors.compute_correlogram(PATCH)[0, 64:128], expected)


def test_pair_scatters_are_means_over_pairs():
    samples, is_target = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) < 4
    for ours, others in zip(compute_pair_scatters(samples, is_target), (is_target, ~is_target), strict=True):
        np.testing.assert_allclose(
            ours, np.mean([np.outer(a - b, a - b) for a in samples[:4] for b in samples[others]], 0)
        )


@pytest.mark.parametrize(
    ("name", "turn"), [("diagonal", np.eye(2)), ("mahalanobis", np.array([[0.6, 0.8], [-0.8, 0.6]]))]
)
def test_a_learned_metric_ignores_what_varies_within_the_target(name, turn):
    is_target = np.arange(200) < 100
    samples = (np.random.default_rng(0).normal(size=(200, 2)) * [3, 0.1] + np.outer(is_target, [0, 3])) @ turn
    nuisance, telling = np.linalg.norm(DISTANCES[name](samples, is_target).embed(turn), axis=1)
    assert telling > 5 * nuisance


def test_teak_prunes_contradictions_and_answers_from_the_quiet_branch():
    points = np.array([[0, 0.1, 0.2, 0.3, 5, 5.1, 20, 20.1, 20.2]]).T
    labels = np.array([0.9, 0.9, 0.9, 0.9, 1, 0, 0, 0, 0])
    kept = ClusterTree(cdist(points, points), labels).find_reliable_samples()
    assert np.flatnonzero(~kept).tolist() == [4, 5]
    tree = ClusterTree(cdist(points[kept], points[kept]), labels[kept])
    assert [tree.estimate_label(np.abs(points[kept, 0] - query)) for query in (5.1, 18)] == pytest.approx([0.9, 0])


def create_views(seed, count):
    picture = create_texture(40, 40, seed) * np.random.default_rng(seed).uniform(0.3, 1, 3) / 255
    return np.float32(
        [picture[index % 3 : index % 3 + 32, index // 3 : index // 3 + 32].transpose(2, 0, 1) for index in range(count)]
    )


def create_appearances(seed):
    return np.concatenate([create_views(seed, 9), *(create_views(other, 1) for other in range(20, 29))]), np.repeat(
        [0.9, 0], 9
    )


def compute_similarity(config, appearances, patches):
    return Gallery(config, *appearances).compute_similarity(descriptors.DESCRIPTORS[config.descriptor](patches))


PARTS = [
    {part: choice}
    for part in ("descriptor", "projection", "distance", "cleaning")
    for choice in Config.__dataclass_fields__[part].metadata["choices"]
]


@pytest.mark.parametrize("setting", PARTS, ids=str)
def test_every_part_recognizes_a_new_view(setting):
    queries = np.concatenate([create_views(1, 10)[9:], create_views(21, 2)[1:], create_views(2, 1)])
    target, *others = compute_similarity(Config(**setting), create_appearances(1), queries)
    assert target > max(0.5, *others)


@pytest.mark.parametrize("setting", PARTS, ids=str)
def test_the_smallest_buffer_gives_a_finite_answer(setting):
    blank = np.zeros((2, 3, 32, 32), np.float32)
    assert np.isfinite(compute_similarity(Config(**setting), (blank, np.array([1.0, 0])), PATCH)).all()


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_each_target_scores_highest_on_its_own_patch(loss):
    identities = IdentityClassifier(Config(identity=loss), [create_appearances(seed) for seed in (1, 2, 3)])
    assert identities.compute_scores(np.concatenate([create_views(seed, 10)[9:] for seed in (3, 1, 2)])).argmax(
        1
    ).tolist() == [
        2,
        0,
        1,
    ]


def test_the_buffer_keeps_the_first_sample_the_last_and_a_spread_between():
    slots = {0: 0} | {SLOT_SCHEDULE[number % len(SLOT_SCHEDULE)]: number + 1 for number in range(698)}
    kept = np.sort(list(slots.values()))
    assert (sorted(slots), kept[0], kept[-1]) == (list(range(SLOT_COUNT)), 0, 698)
    assert np.diff(kept).max() <= 256
