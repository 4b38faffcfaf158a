"""Distinguishing several targets."""

import numpy as np

from tracker.config import Config
from tracker.core.recovery.descriptors import DESCRIPTORS
from tracker.result import Array

_LOSSES = {"hinge": "hinge", "logistic": "log_loss"}
_EPOCH_COUNT = 8


class IdentityClassifier:
    """One linear classifier for each target, against the other targets and everyone's distractors.

    Each of `appearances` is a target's patches (N, 3, 32, 32) and confidences (N,), which are 0 for distractors.
    """

    def __init__(self, config: Config, appearances: list[tuple[Array, Array]]) -> None:
        # Importing this takes most of a second, which a `Tracker` need not pay.
        from sklearn.linear_model import SGDClassifier

        self._describe = DESCRIPTORS[config.descriptor]
        samples = self._describe(np.concatenate([patches for patches, _ in appearances])).astype(float)
        labels = np.concatenate(
            [np.where(confidences > 0, index, -1) for index, (_, confidences) in enumerate(appearances)]
        )
        self._mean, self._deviation = samples.mean(0), np.sqrt(samples.var(0).sum()) + 1e-9
        model = SGDClassifier(_LOSSES[config.identity], alpha=0.01, max_iter=_EPOCH_COUNT, tol=None, random_state=0)
        # A target is its neighbor's usual distractor, so distractors weigh little.
        model.fit((samples - self._mean) / self._deviation, labels, sample_weight=np.where(labels < 0, 0.1, 1))
        self._weights, self._biases = model.coef_[1:], model.intercept_[1:]

    def compute_scores(self, patches: Array) -> Array:
        """Each target's score (N, targets) for each patch."""
        return (self._describe(patches) - self._mean) / self._deviation @ self._weights.T + self._biases
