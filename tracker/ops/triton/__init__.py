"""The `Backend` for CUDA.

Each output has one writer, and no kernel uses floating-point atomics or autotuning, so results repeat exactly and do
not depend on the batch.
"""

import sys
from functools import partial

from tracker.ops.mosse import compose_mosse
from tracker.ops.triton.features import compute_features, normalize_intensity
from tracker.ops.triton.filters import solve_filters, update_mosse, update_templates
from tracker.ops.triton.fourier import compute_responses, compute_spectra
from tracker.ops.triton.matcher import add_votes, embed_regions, predict_votes, record_votes, update_embeddings
from tracker.ops.triton.network import predict_deltas
from tracker.ops.triton.peaks import find_peaks, record_peaks, weight_responses
from tracker.ops.triton.refiner import encode_crops, score_colors, update_histograms, update_reference_maps
from tracker.ops.triton.rotation import measure_rotation, update_rings
from tracker.ops.triton.sampling import sample_patches, store_appearance
from tracker.ops.triton.scale import measure_scale, update_scale
from tracker.ops.triton.trees import evaluate_trees, update_trees

__all__ = [
    "READS_ADDRESSES",
    "add_votes",
    "compute_features",
    "compute_responses",
    "compute_spectra",
    "embed_regions",
    "encode_crops",
    "evaluate_trees",
    "find_peaks",
    "locate_mosse",
    "measure_rotation",
    "measure_scale",
    "normalize_intensity",
    "predict_deltas",
    "predict_votes",
    "record_peaks",
    "record_votes",
    "sample_patches",
    "score_colors",
    "solve_filters",
    "store_appearance",
    "update_embeddings",
    "update_histograms",
    "update_mosse",
    "update_reference_maps",
    "update_rings",
    "update_scale",
    "update_templates",
    "update_trees",
    "weight_responses",
]

READS_ADDRESSES = True
locate_mosse = partial(compose_mosse, sys.modules[__name__])
