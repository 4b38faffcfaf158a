import itertools
import math

import cv2
import numpy as np
import pytest

from tracker.ops.constants import TREE_GAINS, TREE_OFFSETS
from tracker.ops.tables import LOCATE


def compute_hog_by_definition(image):
    """fHOG of (C, H, W), pixel by pixel, with the bins rotated by the same thousandth of a radian."""
    _, height, width = image.shape
    rows, columns = height // 4, width // 4
    dy, dx = np.gradient(image, axis=(1, 2))
    signed = np.zeros((18, rows, columns))
    for y, x in np.ndindex(height, width):
        gx, gy = max(zip(dx[:, y, x], dy[:, y, x], strict=True), key=lambda g: math.hypot(*g))
        orientation = round(math.degrees(math.atan2(gy, gx) + 1e-3) / 20) % 18
        for i, j in np.ndindex(rows, columns):
            weight = max(1 - abs((y + 0.5) / 4 - 0.5 - i), 0) * max(1 - abs((x + 0.5) / 4 - 0.5 - j), 0)
            signed[orientation, i, j] += math.hypot(gx, gy) / 16 * weight
    signed[:, [0, -1]] *= 8 / 7
    signed[:, :, [0, -1]] *= 8 / 7
    unsigned = signed[:9] + signed[9:]
    out = np.zeros((31, rows, columns))
    for i, j in np.ndindex(rows, columns):
        for block, (top, left) in enumerate(itertools.product((i - 1, i), (j - 1, j))):
            top, left = np.clip(top, 0, rows - 2), np.clip(left, 0, columns - 2)
            norm = np.linalg.norm(unsigned[:, top : top + 2, left : left + 2])
            clipped = np.minimum(np.concatenate([signed[:, i, j], unsigned[:, i, j]]) / norm, 0.2)
            out[:27, i, j] += clipped / 2
            out[27 + block, i, j] = 0.2357 * clipped[:18].sum()
    return out


def compute_features(backend, patches, projections=None, color=False):
    projections = None if projections is None else backend.create_tensor(projections)
    batch = backend.create_batch(len(patches) if projections is None else len(projections))
    outputs = backend.ops.compute_features(batch, LOCATE, backend.create_tensor(patches), projections, color)
    return [output.cpu().numpy() for output in outputs]


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 20, 20), (3, 28, 28)])
def test_hog_agrees_with_the_definition(backend, shape):
    patch = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(compute_features(backend, [patch])[0][0], compute_hog_by_definition(patch), atol=1e-5)


def test_hog_of_upright_edges_and_flat_areas(backend):
    patches = np.zeros((2, 3, 16, 16))
    patches[0, :, 5:11, 3:10] = 1
    features, _ = compute_features(backend, patches)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(features[0], np.nan_to_num(compute_hog_by_definition(patches[0])), atol=1e-5)
    assert not features[1].any()


def test_each_row_projects_its_own_patches(backend):
    random = np.random.default_rng(0)
    patches, projections = random.random((4, 3, 20, 20), np.float32), random.normal(size=(2, 5, 31))
    expected = np.einsum("mch,mhyx->mcyx", projections.repeat(2, 0), [compute_hog_by_definition(p) for p in patches])
    features, samples = compute_features(backend, patches, projections, color=True)
    np.testing.assert_allclose(features[:, :5], expected, atol=3e-5)
    levels = (expected[:, :4].reshape(4, 4, -1) * TREE_GAINS[3] + TREE_OFFSETS[3]).clip(0, 63).astype(int)
    np.testing.assert_array_equal(samples[:, 3:], levels)


def test_cell_color_is_close_to_lab(backend):
    colors = np.random.default_rng(0).uniform(0.1, 1, (7, 7, 3)).astype(np.float32)
    features, samples = compute_features(backend, [colors.repeat(4, 0).repeat(4, 1).transpose(2, 0, 1)], color=True)
    lab = cv2.cvtColor(colors, cv2.COLOR_BGR2Lab).reshape(-1, 3).T / 100
    centered = lab - lab.mean(1, keepdims=True)
    errors = np.abs(features[0, 31:].reshape(3, -1) / 0.15 * centered.std() - centered) * 100
    assert errors.mean() < 3
    assert errors.max() < 12
    levels = (lab * np.array(TREE_GAINS[:3])[:, None] + np.array(TREE_OFFSETS[:3])[:, None]).clip(0, 63)
    assert np.abs(samples[0, :3] + 0.5 - levels).mean() < 0.03 * 64


def normalize_intensity(backend, patch):
    return backend.ops.normalize_intensity(backend.create_batch(), LOCATE, backend.create_tensor([[patch]])).cpu()


def test_intensity_is_standardized_log_intensity(backend):
    levels = np.arange(18 * 18).reshape(18, 18) % 256
    expected = (np.log1p(levels) - np.log1p(levels).mean()) / np.log1p(levels).std()
    np.testing.assert_allclose(normalize_intensity(backend, levels / 255)[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.3, 1.0])
def test_a_flat_patch_has_zero_intensity(backend, level):
    assert normalize_intensity(backend, np.full((32, 32), level)).abs().max() < 1e-3
