import numpy as np
import pytest

from tracker.boxes import compute_iou
from tracker.evaluation.metrics import compute_metrics


def test_overlap_agrees_with_counting_pixels():
    a, b = np.random.default_rng(0).integers(1, 20, (2, 50, 4))
    masks = np.zeros((2, 50, 40, 40), bool)
    for mask, (x, y, w, h) in zip(masks.reshape(-1, 40, 40), [*a, *b], strict=True):
        mask[y : y + h, x : x + w] = True
    np.testing.assert_allclose(compute_iou(a, b), masks.all(0).sum((1, 2)) / masks.any(0).sum((1, 2)))


def test_a_perfect_tracker_scores_twenty_of_twenty_one():
    truth = np.random.default_rng(0).uniform(1, 99, (200, 4))
    assert compute_metrics(truth, truth).auc == pytest.approx(20 / 21)


def test_a_worked_case():
    truth = np.array([[0, 0, 10, 10]] * 4 + [[0, 0, 0, 0]])
    boxes = np.array([[5, 0, 10, 10], [20, 0, 10, 10], [21, 0, 10, 10], [np.nan] * 4, [0, 0, 9, 9]])
    scores = compute_metrics(boxes, truth)
    # An overlap of a third passes 7 of the 21 thresholds.
    assert (scores.auc, scores.precision) == pytest.approx((7 / 21 / 5, 2 / 5))
    # Only the first box is within half the target's size, and only just.
    assert scores.normalized_precision_curve.tolist() == [0] * 50 + [1 / 5]


def test_losing_the_target_is_separate_from_fitting_it():
    truth = np.array([[0, 0, 10, 10]] * 4 + [[np.nan] * 4])
    boxes = np.array([[0, 0, 10, 10], [0, 0, 5, 10], [0, 0, 3, 3], [np.nan] * 4, [0, 0, 9, 9]])
    metrics = compute_metrics(boxes, truth)
    assert (metrics.off_target_fraction, metrics.on_target_iou) == pytest.approx((2 / 4, (1 + 0.5) / 2))
