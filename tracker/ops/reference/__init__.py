"""The `Backend` in plain torch: the specification of the other backends, and the fallback on any device.

It reads no value on the host, so it can be captured in a CUDA graph. Matrix products are in float64, which TF32
and autocast settings do not affect.
"""

import sys
from functools import partial

from tracker.ops.mosse import compose_mosse
from tracker.ops.reference.features import compute_features, normalize_intensity
from tracker.ops.reference.filters import solve_filters, update_mosse, update_templates
from tracker.ops.reference.fourier import compute_responses, compute_spectra
from tracker.ops.reference.matcher import add_votes, embed_regions, predict_votes, record_votes, update_embeddings
from tracker.ops.reference.network import predict_deltas
from tracker.ops.reference.peaks import find_peaks, record_peaks, weight_responses
from tracker.ops.reference.refiner import encode_crops, score_colors, update_histograms, update_reference_maps
from tracker.ops.reference.rotation import measure_rotation, update_rings
from tracker.ops.reference.sampling import sample_patches, store_appearance
from tracker.ops.reference.scale import measure_scale, update_scale
from tracker.ops.reference.trees import evaluate_trees, update_trees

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

READS_ADDRESSES = False
locate_mosse = partial(compose_mosse, sys.modules[__name__])
