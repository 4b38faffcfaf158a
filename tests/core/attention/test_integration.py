import math

import pytest
import torch

from tracker.core.attention.integration import AttentionFallback, compute_filter_weights


def test_a_later_filter_covers_the_errors_of_the_first():
    # The third filter has a smaller sum than the second, but errs where the first does.
    errors = torch.tensor([[[1.0, 0], [0, 2], [1.5, 0], [3, 3]]])
    ranks = 1, 2, 3, 4
    expected = [math.exp(-0.01 * total**0.5) * rank**-1.5 for total, rank in zip((1, 2, 1.5, 6), ranks, strict=True)]
    assert compute_filter_weights(errors)[0].tolist() == pytest.approx(expected)


def list_fallback_ages(bad_ages):
    """The ages at which training falls back to the window, if the map is empty at `bad_ages`."""
    window, box_mask = torch.full((4, 4), 0.5), torch.ones(1, 4, 4, dtype=torch.bool)
    fallback, ages = AttentionFallback(window.repeat(1, 2, 1, 1), torch.zeros(1, 2)), []
    for age in range(2, 50):
        maps = torch.full((1, 2, 4, 4), float(age not in bad_ages))
        fallback.update(maps, box_mask, torch.tensor([age]), torch.tensor([True]))
        weights = fallback.select_maps(fallback.training_maps, window)
        ages += [age] * bool((weights == 0.5).all())
    return ages


def test_attention_is_disabled_after_an_occlusion_and_for_good_if_it_fails_its_test():
    assert list_fallback_ages([5]) == []
    assert list_fallback_ages([20]) == list(range(20, 30))
    assert list_fallback_ages([10]) == list(range(10, 50))
