import numpy as np
import pytest

from tracker.ops.signals import create_checkerboard, create_label
from tracker.ops.state import BacfState, MosseState


def test_admm_converges_to_the_dense_ridge_solution(backend):
    if backend.name == "triton" and backend.device.type == "cpu":
        pytest.skip("too many iterations for the interpreter; test_conformance.py compares it with the reference")
    size, random = 8, np.random.default_rng(0)
    # Small features make the ridge of 0.01 matter.
    x, mask = random.normal(0, 0.05, (2, size, size)), np.zeros((size, size))
    mask[2:5, 3:7] = 1
    label = create_label(size, 1.0)
    a = np.array([np.roll(x, (-i, -j), (1, 2))[:, mask > 0].ravel() for i, j in np.ndindex(size, size)])
    expected = np.zeros_like(x)
    solution = np.linalg.solve(a.T @ a + 0.01 * np.eye(a.shape[1]), a.T @ np.fft.irfft2(label).ravel())
    expected[:, mask > 0] = solution.reshape(2, -1)

    spectra = np.fft.rfft2(x)[None]
    state = BacfState(*map(backend.create_tensor, (spectra, [mask], 0 * spectra)))
    # The penalty changes on the way, as it does when tracking.
    penalties = (0.0003, 0.001, *[0.003] * 500)
    backend.ops.solve_filters(backend.create_batch(), state, None, 0.0, backend.create_tensor(label), penalties)
    found = np.fft.irfft2(state.filter.cpu().numpy()[0].conj() * create_checkerboard(size))
    np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


def test_a_whole_shift_is_a_roll_and_a_fractional_one_stays_real(backend):
    planes = np.random.default_rng(0).random((2, 2, 16, 16))
    batch = backend.create_batch(2, offset=[(3 / 16, -2 / 16), (0.07, -0.2)], update_weight=2)
    templates = backend.create_tensor(np.fft.rfft2(planes[::-1]))
    backend.ops.update_templates(batch, templates, backend.create_tensor(np.fft.rfft2(planes)), 0.125)
    rolled, shifted = templates.cpu().numpy()
    expected = 0.75 * planes[1] + 0.25 * np.roll(planes[0], (2, -3), (1, 2))
    np.testing.assert_allclose(np.fft.irfft2(rolled), expected, atol=1e-5)
    np.testing.assert_allclose(np.fft.rfft2(np.fft.irfft2(shifted)), shifted, atol=1e-4)


def test_mosse_is_the_weighted_least_squares_filter_of_its_frames(backend):
    spectra, label = np.fft.rfft2(np.random.default_rng(0).normal(size=(3, 1, 1, 16, 16))), create_label(16, 1.0)
    state = MosseState(*map(backend.create_tensor, (spectra[0], abs(spectra[0]), spectra[0])))
    # A rate of 1 forgets the start, leaving weights of 1/4, 1/4 and 1/2.
    for spectrum, weight in zip(spectra, (2, 1, 1), strict=True):
        tensors = backend.create_tensor(spectrum), backend.create_tensor(label)
        backend.ops.update_mosse(backend.create_batch(update_weight=weight), state, *tensors, 0.5)
    roots = np.sqrt([0.25, 0.25, 0.5])
    a = np.append(roots * spectra[:, 0, 0, 1, 2], 8**0.5)[:, None]
    expected = np.linalg.lstsq(a, np.append(roots * label[1, 2], 0), rcond=None)[0][0]
    assert state.filter[0, 0, 1, 2].item() == pytest.approx(expected, rel=1e-4)
