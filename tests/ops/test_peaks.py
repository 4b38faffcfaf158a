import numpy as np
import pytest

from tracker.ops.backend import split_peaks
from tracker.ops.tables import LOCATE


def find_peak(backend, response, radius):
    peaks = backend.create_tensor(np.zeros((1, 4)))
    backend.ops.find_peaks(backend.create_batch(), LOCATE, backend.create_tensor([response]), radius, peaks)
    return [part[0].tolist() for part in split_peaks(peaks)]


def test_the_vertex_of_a_paraboloid_is_found_between_points(backend):
    y, x = np.mgrid[:20, :20]
    offset, height, _ = find_peak(backend, -((x - 13.3) ** 2 + (y - 4.6) ** 2), 2)
    assert offset == pytest.approx([(13.3 - 10) / 20, (4.6 - 10) / 20], abs=1e-5)
    assert height == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("shift", [0, 13])
def test_the_sidelobe_excludes_eleven_by_eleven_around_the_peak(backend, shift):
    values, sidelobe = np.random.default_rng(0).normal(size=(32, 32)), np.ones((32, 32), bool)
    values[10, 20], sidelobe[5:16, 15:26] = 9, False
    _, height, psr = find_peak(backend, np.roll(values, shift, 1), 5)
    assert 9 <= height < 9.2
    assert psr == pytest.approx((9 - values[sidelobe].mean()) / values[sidelobe].std(), rel=1e-4)


def test_a_flat_response_has_no_peak(backend):
    offset, _, psr = find_peak(backend, np.zeros((8, 8)), 1)
    assert psr == 0
    assert np.isfinite(offset).all()


def test_the_recorded_offset_and_secondary_peak(backend):
    responses = np.zeros((3, 16, 16))
    responses[:, 8, 8], responses[:, 9, 9], responses[:, 4, 10] = 1, 0.9, 0.5
    geometry = {"search_box": (50, 60, 32, 64), "template_fraction": 0.25, "max_center": (99, 61)}
    batch, saved = backend.create_batch(3, max_offset=(9, 9, 0.1), **geometry), backend.create_tensor(0 * responses)
    peaks = backend.create_tensor([[0.015, 0.01, 1, 7], [0.04, 0.05, 1, 7], [0.04, 0.05, 1, 7]])
    template_peaks = backend.create_tensor([[0.01, 0, 2, 0]] * 3)
    backend.ops.record_peaks(batch, peaks, template_peaks, backend.create_tensor(responses), saved, 0.02, 0.8)
    rows = {name: batch.rows[name].cpu().numpy() for name in batch.rows.dtype.names}
    # In the dead zone; clamped along y; beyond `max_offset`.
    np.testing.assert_allclose(rows["offset"], [[0, 0], [0.03, 0.05], [0, 0]], atol=1e-7)
    np.testing.assert_allclose(rows["target_box"][1], [50.96, 61, 8, 16], atol=1e-5)
    np.testing.assert_allclose(rows["distractor_box"], [[54, 44, 8, 16]] * 3, atol=1e-5)
    assert [rows[name][0] for name in ("peak", "template_peak", "psr", "secondary_peak")] == [1, 2, 7, 0.5]
    np.testing.assert_allclose(saved.cpu(), responses, atol=1e-7)
