import json

import numpy as np
import pytest
from scipy.special import expit

from tracker import PRESETS, Config
from tracker.core.confidence import (
    REDETECTION_FEATURES,
    TRACKING_FEATURES,
    WEIGHTS_DIRECTORY,
    estimate_confidence,
    load_weights,
    select_weights,
)
from tracker.core.state import TARGET, create_settings
from tracker.ops.tables import MATCH, ROW


def test_the_recipe_recovers_a_logistic_model(recipe):
    random = np.random.default_rng(0)
    features, slopes = random.normal(size=(6000, len(TRACKING_FEATURES))), np.zeros(len(TRACKING_FEATURES))
    slopes[[0, 7, -1]] = 1.0, 0.7, -0.5
    labels = random.random(len(features)) < 1 / (1 + np.exp(-features @ slopes - 0.3))
    fitted = recipe("confidence").fit_logistic(features, labels, np.ones(len(features)), 1)
    assert fitted[:, 0] == pytest.approx([*slopes, 0.3], abs=0.15)


def test_confidence_is_the_product_of_the_shipped_models():
    random, target, row = np.random.default_rng(0), np.zeros(1, TARGET)[0], np.zeros(1, ROW)[0]
    means, refiner_features, settings = random.normal(size=(2, 15)), random.normal(size=6), create_settings(Config())[0]
    means[1, [5, 8]], refiner_features[[1, 4]] = (0.5, 0.9), (0.25, 0.27)
    target["feature_means"], target["template_fraction"], target["missed_frames"] = means, 0.25, 5
    row["peak"], row["template_peak"], row["psr"], row["secondary_peak"], row["offset"] = 0.5, 0.5, 9, -1, (0.05, -0.1)
    row["tasks"], target["has_match_templates"], row["match_delta"] = MATCH, True, (0.3, 0.4, 0.05, 0.12)
    row["match_mass"], row["match_absence"], row["match_log_error"] = 0.8, 0.1, -1
    # The votes add 0.5 * 0.5 * 0.8 to the peak. The colors are half retained.
    frame_features = *np.log([0.3, 0.5, 9, 1e-3]), *refiner_features, *np.log([802 / 202, 102 / 902]), -1, 0.5, 0.13
    expected = [*frame_features, *means.ravel(), 1, 0.4, 0.5, 0.2 * 0.9**2, 1]
    confidence = estimate_confidence(target, row, refiner_features, settings, features := np.zeros(len(expected)))
    assert features == pytest.approx(expected, rel=1e-5)
    assert confidence == pytest.approx(
        expit(np.append(expected, 1) @ load_weights("default", "tracking")).prod(), rel=1e-4
    )


@pytest.mark.parametrize("name", sorted(PRESETS.keys() - {"segment"}))
def test_each_preset_has_its_own_weights_for_known_features(name):
    stored = json.loads((WEIGHTS_DIRECTORY / f"{select_weights(PRESETS[name])}.json").read_text())
    assert (select_weights(PRESETS[name]), "redetection" in stored) == (name, PRESETS[name].recover)
    assert all(model.keys() <= {*REDETECTION_FEATURES, "bias"} for model in stored.values())


def test_the_recipe_records_the_features_of_both_models(recipe, scene, frames):
    def hide_target(*_):
        truth = np.array([scene.box(index) for index in range(16)])
        return iter(frames[:5] + [0 * frames[0]] * 7 + frames[12:16]), truth

    run = recipe("confidence").track_sequence(Config(), hide_target, None, None)
    assert (run["tracking"][:9, 0].tolist(), run["tracking"].shape[1]) == ([*range(1, 10)], 5 + len(TRACKING_FEATURES))
    assert recipe("confidence").collect_examples("tracking", run)[1][:4].all()
    features, labels, _ = recipe("confidence").collect_examples("redetection", run)
    assert features[labels, REDETECTION_FEATURES.index("similarity")].min() > 0.5
