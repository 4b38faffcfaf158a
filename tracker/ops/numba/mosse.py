"""MOSSE's Measure in one call."""

import numpy as np
from numba import boolean, int64
from torch import Tensor

from tracker.ops.jit import jit
from tracker.ops.numba.arrays import get_array, get_scratch
from tracker.ops.numba.features import normalize_intensity_kernel
from tracker.ops.numba.fourier import (
    compute_responses_kernel,
    compute_spectra_kernel,
    get_forward_transform,
    get_inverse_transform,
)
from tracker.ops.numba.peaks import find_peaks_kernel, record_peaks_kernel
from tracker.ops.numba.sampling import sample_patches_kernel
from tracker.ops.tables import LOCATE, ROW, Batch, get_word_index
from tracker.result import Array

_SEARCH_BOX = get_word_index(ROW, "search_box")


def locate_mosse(
    batch: Batch, filters: Tensor, window: Tensor, radius: int, saved_responses: Tensor, separation: float
) -> Tensor:
    weights, saved = get_array(filters), get_array(saved_responses)
    spectra, size = get_scratch(filters), weights.shape[2]
    tables = batch.rows.records, get_array(batch.rows.words), batch.frames.records
    transforms = *get_forward_transform(size), *get_inverse_transform(size, saved.shape[1])
    _locate_mosse(*tables, weights, get_array(window), *transforms, radius, separation, saved, get_array(spectra))
    return spectra


@jit
def _locate_mosse(
    rows: Array,
    fields: Array,
    frames: Array,
    filters: Array,
    window: Array,
    forward_y: Array,
    forward_x: Array,
    inverse_y: Array,
    inverse_x: Array,
    radius: int,
    separation: float,
    responses: Array,
    spectra: Array,
) -> None:
    patches, peaks = np.empty((len(rows), 1, *window.shape), np.float32), np.empty((len(rows), 4), np.float32)
    # Numba would compile each kernel again for a literal argument.
    task, field, is_relative = int64(LOCATE), int64(_SEARCH_BOX), boolean(False)
    sample_patches_kernel(rows, task, fields, field, np.ones((1, 2), np.float32), frames, is_relative, patches)
    normalize_intensity_kernel(rows, task, patches)
    compute_spectra_kernel(rows, task, patches, window, forward_y, forward_x, spectra)
    compute_responses_kernel(rows, task, spectra, filters, inverse_y, inverse_x, responses)
    find_peaks_kernel(rows, task, responses, radius, peaks)
    record_peaks_kernel(rows, peaks, peaks[:0], responses, responses, 0.0, separation)
