"""Distances between descriptors. Each is fitted to samples (N, D) of the target and of other things."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from tracker.core.features.projection import solve_generalized_eigenproblem
from tracker.result import Array

# A few dozen samples cannot fix a covariance, so it is shrunk this far towards the identity.
_SHRINKAGE = 0.3


@dataclass(frozen=True)
class Metric:
    """SciPy's distance `name`, after a linear map `matrix` (D', D)."""

    name: str
    matrix: Array | None = None

    def embed(self, samples: Array) -> Array:
        return samples if self.matrix is None else samples @ self.matrix.T

    def compute_distances(self, queries: Array, others: Array) -> Array:
        """Distances (N, M) between embedded samples."""
        return np.asarray(scipy.spatial.distance.cdist(queries, others, self.name))


class Correlation:
    """One less the correlation. SciPy's would standardize every stored sample again for each query."""

    @staticmethod
    def embed(samples: Array) -> Array:
        """A constant vector correlates with nothing."""
        centered = samples - samples.sum(1, keepdims=True) / samples.shape[1]
        return np.asarray(centered / np.sqrt((centered * centered).sum(1, keepdims=True) + 1e-24))

    @staticmethod
    def compute_distances(queries: Array, others: Array) -> Array:
        return np.maximum(1 - np.einsum("nd,md->nm", queries, others), 0)


def compute_pair_scatters(samples: Array, is_target: Array) -> tuple[Array, Array]:
    """The mean outer product (D, D) of differences in pairs of the target's samples, and in mixed pairs."""
    target, others = (np.atleast_2d(np.cov(samples[rows].T, bias=True)) for rows in (is_target, ~is_target))
    gap = samples[is_target].mean(0) - samples[~is_target].mean(0)
    return 2 * target, target + others + np.outer(gap, gap)


def _fit_mahalanobis(samples: Array, is_target: Array, diagonal: bool) -> Metric:
    """Koestinger and others' KISS metric: the inverse scatter of same pairs less that of different pairs."""
    same, different = compute_pair_scatters(samples, is_target)
    floor = (_SHRINKAGE * np.trace(same) + 1e-3 * np.trace(different) + 1e-12) / len(same) * np.eye(len(same))
    same, different = same + floor, different + floor
    axes = np.eye(len(same)) if diagonal else solve_generalized_eigenproblem(different, same, len(same))
    # Both scatters are diagonal on these axes, so inverting and dropping negative weights is done axis by axis.
    within, across = (((axes @ scatter) * axes).sum(1) for scatter in (same, different))
    return Metric("euclidean", np.sqrt(np.maximum(1 / within - 1 / across, 0))[:, None] * axes)


DISTANCES: dict[str, Callable[[Array, Array], Metric | Correlation]] = {
    "l1": lambda samples, is_target: Metric("cityblock"),
    "l2": lambda samples, is_target: Metric("euclidean"),
    "correlation": lambda samples, is_target: Correlation(),
    "diagonal": lambda samples, is_target: _fit_mahalanobis(samples, is_target, diagonal=True),
    "mahalanobis": lambda samples, is_target: _fit_mahalanobis(samples, is_target, diagonal=False),
}
