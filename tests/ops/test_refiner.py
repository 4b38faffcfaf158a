from itertools import product

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter

from tests.helpers import create_texture
from tracker.core.refiner.refiner import Refiner
from tracker.ops.constants import BIN_COUNT
from tracker.ops.signals import create_class_weights
from tracker.ops.state import allocate_state

IMAGE = uniform_filter(np.random.default_rng(0).random((1, 3, 64, 64)), (1, 1, 9, 9))


def start_refiner(backend, crops):
    geometry = {"target_box": (5, 50, 20, 20), "frame_size": (100, 100)}
    batch = backend.create_batch(color_rate=1, anchor_rate=1, **geometry)
    refiner = allocate_state(Refiner.create(backend.ops, backend.device), 1)
    return refiner, batch, refiner.initialize_from_crops(batch, backend.create_tensor(crops))


def test_the_maps_show_flow_and_the_outside_of_the_frame(backend):
    refiner, batch, _ = start_refiner(backend, IMAGE)
    still, moved = (
        refiner.encode_crops(batch, backend.create_tensor(np.roll(IMAGE, x, 3))).maps[0].cpu() for x in (0, 2)
    )
    assert not still[[4, 8, 15, 16, 17, 18]].any()
    assert moved[15].mean() < -0.3
    assert abs(moved[16].mean()) < 0.1
    # The crop spans x from -15 to 25, so 12 of its 32 columns are outside.
    assert still[9].view(32, 32).tolist() == [[1] * 12 + [0] * 20] * 32


def test_histograms_are_weighted_counts_and_the_corners_of_the_color_cube_have_their_own_bins(backend):
    corners = np.array(list(product([0, 1], repeat=3)))[np.random.default_rng(0).integers(0, 8, (32, 32))]
    refiner, _, inputs = start_refiner(backend, corners.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1)[None])
    bins = inputs.bins.cpu().numpy().ravel()
    assert len(np.unique(bins)) == 16
    expected = [np.bincount(bins, np.tile(weights, 2), BIN_COUNT) for weights in create_class_weights()]
    np.testing.assert_allclose(refiner.state.histograms[0].cpu(), expected, atol=1e-6)


def test_histograms_do_not_depend_on_the_order_of_the_pixels(backend):
    """The weights are symmetric, so a mirrored crop adds the same numbers in another order."""
    one, other = (start_refiner(backend, crops)[0].state.histograms for crops in (IMAGE, IMAGE[..., ::-1, ::-1]))
    assert torch.equal(one, other)


def test_rotation_is_measured_clockwise_on_a_stretched_crop(backend):
    def create_crops(degrees):
        # The box is twice as wide as it is high.
        matrix = np.diag([1, 2]) @ cv2.getRotationMatrix2D((64, 64), -degrees, 1) - [[0, 0, 32.5], [0, 0, 96.5]]
        return backend.create_tensor(
            cv2.warpAffine(create_texture(128, 128), matrix, (64, 64)).transpose(2, 0, 1)[None] / 255
        )

    geometry = {"target_box": (50, 50, 32, 16), "frame_size": (100, 100)}
    refiner = allocate_state(Refiner.create(backend.ops, backend.device), 1)
    refiner.initialize_from_crops(
        backend.create_batch(color_rate=1, anchor_rate=1, ring_rate=1, **geometry), create_crops(0)
    )
    for degrees, expected_degrees in ((17, 0), (100, 125)):
        batch = backend.create_batch(angle=np.radians(expected_degrees), **geometry)
        backend.ops.measure_rotation(batch, refiner.state, refiner.encode_crops(batch, create_crops(degrees)).maps)
        assert np.degrees(batch.rows["rotation"].item()) == pytest.approx(degrees - expected_degrees, abs=2)
        assert batch.rows["ring_correlation"].item() > 0.85
