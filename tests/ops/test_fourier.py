import numpy as np
import pytest
from scipy.signal import resample

from tracker.ops.tables import LOCATE

# 66 is beyond the Triton kernels' limit, and 8 is below the size of Numba's matrix tile.
SIZES = [8, 16, 26, 32, 40, 66]


@pytest.mark.parametrize("size", SIZES)
def test_spectra_agree_with_numpy(backend, size):
    random = np.random.default_rng(size)
    planes, window = random.normal(size=(2, 2, size, size)), random.random((size, size))
    for weights, tensor in ((1, None), (window, backend.create_tensor(window))):
        spectra = backend.ops.compute_spectra(backend.create_batch(), LOCATE, backend.create_tensor(planes), tensor)
        np.testing.assert_allclose(spectra.cpu(), np.fft.rfft2(planes * weights), atol=5e-6 * size)


@pytest.mark.parametrize(("size", "factor"), [*((size, 1) for size in SIZES), (18, 3), (32, 2)])
def test_responses_are_upsampled_circular_convolutions(backend, size, factor):
    random = np.random.default_rng(size)
    spectra, filters = (np.fft.rfft2(random.normal(size=(count, 3, size, size))) for count in (4, 2))
    planes = np.fft.irfft2((spectra * filters.repeat(2, 0)).sum(1)) / size
    expected = resample(resample(planes, size * factor, axis=1), size * factor, axis=2)
    tensors = backend.create_tensor(spectra), backend.create_tensor(filters / size)
    responses = backend.ops.compute_responses(backend.create_batch(2), LOCATE, *tensors, size * factor)
    np.testing.assert_allclose(responses.cpu(), expected, atol=2e-5)
