"""Linear projections. PCA, LDA, LPP and UDP are one eigenproblem, and differ in the graphs that join the samples."""

from collections.abc import Callable

import numpy as np
import scipy

from tracker.result import Array

_NEIGHBOR_COUNT = 5
# Added to a denominator, as a share of its mean variance.
_RIDGE = 1e-3


def solve_generalized_eigenproblem(numerator: Array, denominator: Array | None, count: int) -> Array:
    """The `count` axes (..., count, D) with the most `numerator` scatter (..., D, D) over `denominator`, best first."""
    whiten = np.eye(numerator.shape[-1])
    if denominator is not None:
        ridge = _RIDGE * np.trace(denominator) / len(denominator) + 1e-12
        whiten = np.linalg.inv(np.linalg.cholesky(denominator + ridge * whiten))
        numerator = whiten @ numerator @ whiten.T
    axes = np.linalg.eigh(numerator)[1].swapaxes(-1, -2)[..., : -count - 1 : -1, :] @ whiten
    # With fixed signs, every machine gets the same axes.
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(-1)[..., None], -1))


def _compute_laplacian(weights: Array) -> Array:
    return np.diag(weights.sum(1)) - weights


def _find_neighbors(samples: Array) -> tuple[Array, Array]:
    """Whether (N, N) each sample is among another's nearest, and their squared distances."""
    squares = scipy.spatial.distance.cdist(samples, samples, "sqeuclidean")
    apart = np.where(np.eye(len(samples), dtype=bool), np.inf, squares)
    return apart <= np.sort(apart)[:, min(_NEIGHBOR_COUNT, len(samples) - 1) - 1, None], squares


def _build_lda_graphs(samples: Array, labels: Array) -> tuple[Array, Array]:
    same = labels[:, None] == labels
    within = _compute_laplacian(same / same.sum(1))
    # Total scatter has the same leading axes as that between the classes.
    return _compute_laplacian(np.full(same.shape, 1 / len(labels))), within


def _build_lpp_graphs(samples: Array, labels: Array) -> tuple[Array, Array]:
    near, squares = _find_neighbors(samples)
    heat = (near | near.T) * np.exp(-squares / (squares[near].mean() + 1e-12))
    degree = heat.sum(1)
    return _compute_laplacian(np.outer(degree, degree) / degree.sum()), _compute_laplacian(heat)


def _build_udp_graphs(samples: Array, labels: Array) -> tuple[Array, Array]:
    near, _ = _find_neighbors(samples)
    mutual = (near & near.T).astype(float)
    return _compute_laplacian(1 - mutual), _compute_laplacian(mutual)


# Each gives the Laplacians (N, N) of the graph to spread out and of the graph to keep together.
GRAPHS: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "lda": _build_lda_graphs,
    "lpp": _build_lpp_graphs,
    "udp": _build_udp_graphs,
}


def fit_projection(method: str, samples: Array, labels: Array, count: int) -> Array:
    """At most `count` axes (count, D) for `samples` (N, D) with `labels` (N,), by "pca" or one of `GRAPHS`."""
    centered = samples - samples.mean(0)
    # The others run after PCA, and on fewer axes than samples, so that their scatter is not singular.
    kept = count if method == "pca" else min(2 * count, max(len(samples) // 3, 1))
    if len(centered) < centered.shape[1]:
        # The samples' own products are the smaller problem, and have the same axes.
        axes = solve_generalized_eigenproblem(centered @ centered.T, None, min(kept, len(centered) - 1)) @ centered
        axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-12
    else:
        axes = solve_generalized_eigenproblem(centered.T @ centered, None, kept)
    if method == "pca":
        return axes
    reduced = centered @ axes.T
    numerator, denominator = (reduced.T @ graph @ reduced for graph in GRAPHS[method](reduced, labels))
    return solve_generalized_eigenproblem(numerator, denominator, count) @ axes
