"""The `Backend` for the CPU. Each kernel treats every row alone, so a result does not depend on the batch."""

from tracker.ops.numba.features import compute_features, normalize_intensity
from tracker.ops.numba.filters import solve_filters, update_mosse, update_templates
from tracker.ops.numba.fourier import compute_responses, compute_spectra
from tracker.ops.numba.matcher import add_votes, embed_regions, predict_votes, record_votes, update_embeddings
from tracker.ops.numba.mosse import locate_mosse
from tracker.ops.numba.network import predict_deltas
from tracker.ops.numba.peaks import find_peaks, record_peaks, weight_responses
from tracker.ops.numba.refiner import encode_crops, score_colors, update_histograms, update_reference_maps
from tracker.ops.numba.rotation import measure_rotation, update_rings
from tracker.ops.numba.sampling import sample_patches, store_appearance
from tracker.ops.numba.scale import measure_scale, update_scale
from tracker.ops.numba.trees import evaluate_trees, update_trees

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
