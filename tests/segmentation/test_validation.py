from dataclasses import replace

import numpy as np
import pytest
import torch

from tracker.segmentation import geometry
from tracker.segmentation.propagation import propagate_logits
from tracker.segmentation.validation import MaskMetrics, MaskStatus, classify_mask

GOOD = MaskMetrics(0.9, 8, overlap=0.8, area_change=1, reliability=1, filter_confidence=0.95, is_filter_visible=True)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, MaskStatus.TRUSTED),
        ({"area_change": 3}, MaskStatus.DOUBTFUL),
        ({"iou": 0.3}, MaskStatus.DOUBTFUL),
        ({"area_change": 0.5}, MaskStatus.DOUBTFUL),
        ({"overlap": 0.1}, MaskStatus.REJECTED),
        ({"overlap": 0.1, "filter_confidence": 0.6}, MaskStatus.TRUSTED),
        ({"presence": -6}, MaskStatus.REJECTED),
        ({"presence": -6, "filter_confidence": 0.6}, MaskStatus.ABSENT),
        ({"presence": -6, "filter_confidence": 0.6, "reliability": 0.2}, MaskStatus.REJECTED),
        ({"is_filter_visible": False, "presence": 1}, MaskStatus.REJECTED),
        ({"is_filter_visible": False, "overlap": 0}, MaskStatus.TRUSTED),
    ],
)
def test_mask_statuses(changes, expected):
    assert classify_mask(replace(GOOD, **changes)) is expected


def test_a_grid_lands_on_the_right_pixels_without_its_specks():
    logits = -torch.ones(16, 16)
    logits[4:8, 2:12], logits[14, 14] = 1, 1
    window = geometry.render_window(logits, np.array([42.0, 6, 64, 32]), np.array([100.0, 50]))
    # The grid begins at x = 10 and y = -10, and its cells are 4 by 2 pixels.
    assert geometry.find_bounds(window).tolist() == [38, 3, 40, 6]
    assert window.expand()[18:20, 67:69].all()


def test_a_mask_moves_with_the_image():
    image, logits = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0)), -torch.ones(1, 32, 32)
    logits[:, 10:20, 8:14] = 1
    moved = propagate_logits(logits, image, image.roll((-2, 3), (2, 3)))
    assert torch.equal(moved > 0, logits.roll((-2, 3), (1, 2)) > 0)
