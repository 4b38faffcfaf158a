"""`Backend.locate_mosse` in terms of a backend's other operations."""

from torch import Tensor

from tracker.ops.backend import Backend
from tracker.ops.tables import LOCATE, Batch


def compose_mosse(
    backend: Backend,
    batch: Batch,
    filters: Tensor,
    window: Tensor,
    radius: int,
    saved_responses: Tensor,
    separation: float,
) -> Tensor:
    patches = backend.sample_patches(batch, LOCATE, "search_box", len(window), gray=True)
    spectra = backend.compute_spectra(batch, LOCATE, backend.normalize_intensity(batch, LOCATE, patches), window)
    responses = backend.compute_responses(batch, LOCATE, spectra, filters, saved_responses.shape[1])
    backend.find_peaks(batch, LOCATE, responses, radius, peaks := responses.new_empty(len(batch), 4))
    backend.record_peaks(batch, peaks, None, responses, saved_responses, 0.0, separation)
    return spectra
