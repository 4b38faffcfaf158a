"""The probability that a box is on its target, from features that mean the same in every video.

It is the product of two logistic models, because a box fails in two ways: at once, or by drifting.
`models/confidence.py` fits the weights.
"""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from tracker.config import Config
from tracker.ops.jit import jit_inline, jit_strict
from tracker.ops.tables import MATCH, REFINE
from tracker.result import Array, Record

WEIGHTS_DIRECTORY = Path(__file__).with_name("confidence_weights")
# The frame features in an ordinary frame. The first five are logarithms, with peaks relative to the template's.
_INITIAL_MEANS = {
    **{"peak": -0.4, "template peak": 0.0, "psr": 2.7, "secondary peak": -1.9},
    **{"difference": -0.7, "color score": 0.5, "log error": -0.6, "presence logit": 4.0},
    **{"correlation": 0.85, "first correlation": 0.7},
    **{"match logit": 3.5, "absence logit": -5.0, "match error": -0.2, "match offset": 0.05, "match resize": 0.05},
}
FRAME_FEATURES = tuple(_INITIAL_MEANS)
TRACKING_FEATURES = (
    *(f"{prefix}{name}" for prefix in ("", "recent ", "typical ") for name in FRAME_FEATURES),
    *("missed", "displacement", "retention", "replacement", "stale"),
)
REDETECTION_FEATURES = (*TRACKING_FEATURES, "similarity", "distance", "recency", "recent distance", "size change")
FRAME_FEATURE_COUNT, TRACKING_FEATURE_COUNT = len(FRAME_FEATURES), len(TRACKING_FEATURES)
PEAK_INDEX, TEMPLATE_PEAK_INDEX, PSR_INDEX, _SECONDARY_PEAK_INDEX, REFINER_INDEX = range(5)
_COLOR_INDEX, PRESENCE_INDEX, CORRELATION_INDEX, FIRST_CORRELATION_INDEX, _MATCH_INDEX = map(
    FRAME_FEATURES.index, ("color score", "presence logit", "correlation", "first correlation", "match logit")
)
MISSED_INDEX, DISPLACEMENT_INDEX, RETENTION_INDEX, _REPLACEMENT_INDEX, _STALE_INDEX = range(
    3 * FRAME_FEATURE_COUNT, TRACKING_FEATURE_COUNT
)

# The rates of the recent and the typical means.
_MEAN_RATES = 0.4, 0.03
_MIN_PEAK, _MIN_RELATIVE_PEAK, _MIN_PROBABILITY = 1e-3, 0.03, 2e-3
# Retention is relative to the typical correlation and color score, which count as at least these.
_MIN_TYPICAL_CORRELATION, _MIN_TYPICAL_COLOR_SCORE = 0.3, 0.2
# The replacement feature grows while retention falls from the first of these to the second.
_INTACT_RETENTION, _REPLACED_RETENTION = 0.7, 0.3


def select_weights(config: Config) -> str:
    """Return the name of the preset whose confidence models suit `config`."""
    if not config.has_refiner:
        return "default" if config.uses_votes else config.filter
    return "fast" if not config.uses_votes else "deep" if config.deep else "default"


@cache
def load_weights(name: str, model: str) -> Array:
    """The weights (features + 1, factors) of the "tracking" or the "redetection" model, with the bias last."""
    features, factor_count = (TRACKING_FEATURES, 2) if model == "tracking" else (REDETECTION_FEATURES, 1)
    stored = json.loads((WEIGHTS_DIRECTORY / f"{name}.json").read_text(encoding="utf-8")).get(model, {})
    return np.array([stored.get(feature, [0.0] * factor_count) for feature in (*features, "bias")])


def create_initial_means(template_peaks: Array) -> Array:
    """Return (N, 2, FRAME_FEATURE_COUNT). A filter without a template peak gives 0, and its peaks are near 1."""
    log_peaks = np.log(np.where(template_peaks > 0, template_peaks, 1).clip(_MIN_PEAK))
    is_peak = np.array([name.endswith("peak") for name in FRAME_FEATURES])
    return np.stack([list(_INITIAL_MEANS.values()) + log_peaks[:, None] * is_peak] * 2, 1)


@jit_inline
def _compute_logit(probability: float) -> float:
    return math.log((probability + _MIN_PROBABILITY) / (1 + _MIN_PROBABILITY - probability))


@jit_strict
def estimate_confidence(
    target: Record, row: Record, refiner_features: Array, settings: Record, features: Array
) -> float:
    """Write the `TRACKING_FEATURES` of a measurement to `features`, and return the probability.

    A feature that was not measured takes its typical value.
    """
    means, peak, weights = target["feature_means"], row["peak"], settings["tracking_weights"]
    for i in range(FRAME_FEATURE_COUNT):
        features[i] = features[2 * FRAME_FEATURE_COUNT + i] = means[1, i]
        features[FRAME_FEATURE_COUNT + i] = means[0, i]
    if row["tasks"] & MATCH and target["has_match_templates"]:
        delta, peak = row["match_delta"], peak - settings["match"] * row["template_peak"] * row["match_mass"]
        features[_MATCH_INDEX] = _compute_logit(row["match_mass"])
        features[_MATCH_INDEX + 1] = _compute_logit(row["match_absence"])
        features[_MATCH_INDEX + 2] = row["match_log_error"]
        features[_MATCH_INDEX + 3] = math.sqrt(delta[0] ** 2 + delta[1] ** 2)
        features[_MATCH_INDEX + 4] = math.sqrt(delta[2] ** 2 + delta[3] ** 2)
    features[PEAK_INDEX] = np.log(np.float32(max(peak, _MIN_RELATIVE_PEAK * row["template_peak"], _MIN_PEAK)))
    features[TEMPLATE_PEAK_INDEX] = np.log(max(row["template_peak"], np.float32(_MIN_PEAK)))
    features[PSR_INDEX] = np.log(max(row["psr"], np.float32(1)))
    if settings["has_refiner"]:
        features[_SECONDARY_PEAK_INDEX] = np.log(max(row["secondary_peak"], np.float32(_MIN_PEAK)))
        for i in range(len(refiner_features)):
            features[REFINER_INDEX + i] = refiner_features[i]
    if target["mean_rates"][0] == 1:  # A migrated target has no history.
        for i in range(FRAME_FEATURE_COUNT):
            features[FRAME_FEATURE_COUNT + i] = features[2 * FRAME_FEATURE_COUNT + i] = features[i]
    features[_STALE_INDEX] = settings["has_refiner"] and not row["tasks"] & REFINE
    offset, fraction = row["offset"], target["template_fraction"]
    features[MISSED_INDEX] = min(target["missed_frames"], 1)
    features[DISPLACEMENT_INDEX] = max(abs(offset[0]) / fraction[0], abs(offset[1]) / fraction[1])
    # A target that deforms keeps its colors, and one in other light its pattern. Another object keeps neither.
    retention, pattern, colors = 1.0, means[1, CORRELATION_INDEX], means[1, _COLOR_INDEX]
    if settings["has_refiner"]:
        retention = max(
            features[CORRELATION_INDEX] / max(pattern, _MIN_TYPICAL_CORRELATION),
            features[_COLOR_INDEX] / max(colors, _MIN_TYPICAL_COLOR_SCORE),
        )
    features[RETENTION_INDEX] = min(max(retention, 0.0), 1.0)
    shortfall = max(_INTACT_RETENTION - max(retention, _REPLACED_RETENTION), 0.0)
    features[_REPLACEMENT_INDEX] = shortfall * max(pattern, 0.0) ** 2
    sudden, gradual = weights[-1, 0], weights[-1, 1]
    for i in range(TRACKING_FEATURE_COUNT):
        sudden, gradual = sudden + features[i] * weights[i, 0], gradual + features[i] * weights[i, 1]
    return 1 / ((1 + math.exp(-sudden)) * (1 + math.exp(-gradual)))


@jit_inline
def update_means(target: Record, weight: float) -> None:
    """Add the latest frame's features to the running means, with a `weight` in [0, 1]."""
    means, rates, features = target["feature_means"], target["mean_rates"], target["confidence_features"]
    for age in range(2):
        rate = rates[age] * weight
        for i in range(FRAME_FEATURE_COUNT):
            means[age, i] += rate * (features[i] - means[age, i])
        # Rates of 1/2, 1/3, 1/4... give the plain mean of the first frames.
        rates[age] = max(rates[age] / (1 + rate), _MEAN_RATES[age])
