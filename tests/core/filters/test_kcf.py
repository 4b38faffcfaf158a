import numpy as np
import pytest
import torch

from tracker import Config
from tracker.core.filters.kcf import KcfBank
from tracker.ops import numba as numba_backend
from tracker.ops.signals import CPU
from tracker.ops.tables import LOCATE, ROW, Batch, Table

SIZE, CHANNELS = 16, 3
X, Z = np.random.default_rng(0).normal(0, 0.2, (2, CHANNELS, SIZE, SIZE))
SHIFTS = [(y, x) for y in range(SIZE) for x in range(SIZE)]


def compute_kernel(a, b, gaussian):
    return np.exp(-np.mean((a - b) ** 2) / 0.5**2) if gaussian else (np.mean(a * b) + 1) ** 9


@pytest.mark.parametrize("gaussian", [True, False])
def test_the_response_is_kernel_ridge_regression_over_all_shifts(gaussian):
    bank = KcfBank(Config.preset("sct", grid=SIZE), numba_backend, CPU)
    rows = np.zeros(1, ROW)
    rows["tasks"], label = LOCATE, bank.label
    batch = Batch(Table.from_records(rows, CPU), None, None)
    samples, queries = ([np.roll(patch, np.negative(shift), (1, 2)) for shift in SHIFTS] for patch in (X, Z))
    gram, cross = (
        np.array([[compute_kernel(a, b, gaussian) for b in samples] for a in rows]) for rows in (samples, queries)
    )
    expected = cross @ np.linalg.solve(gram + 1e-4 * np.eye(len(gram)), torch.fft.irfft2(label).flatten().numpy())
    # The color features are the second of each pair.
    template, patch = (torch.tensor(np.array([[0 * values, values]])).float() for values in (X, Z))
    filters, _ = bank.train(batch, template)
    kernels = bank.compute_kernels(batch, bank.compute_spectra(batch, patch), filters.templates)
    response = bank.compute_responses(batch, kernels, filters.inverses[:, 0])[0, 2 if gaussian else 3]
    np.testing.assert_allclose(response.flatten().numpy(), expected, atol=2e-4)
