import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import kneighbors_graph

from tracker.core.features.projection import fit_projection


def cloud(count=90, size=4):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 3
    return random.normal(size=(count, size)) * np.arange(1, size + 1) + 4 * random.normal(size=(3, size))[
        labels
    ], labels


def cosines(ours, theirs):
    return np.abs((ours * theirs).sum(1)) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


@pytest.mark.parametrize("shape", [(90, 4), (9, 30)])
def test_pca_agrees_with_scikit_learn(shape):
    samples, labels = cloud(*shape)
    ours = fit_projection("pca", samples, labels, 3)
    np.testing.assert_allclose(np.abs(ours @ PCA(3).fit(samples).components_.T), np.eye(3), atol=1e-6)


def test_lda_agrees_with_scikit_learn():
    samples, labels = cloud()
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(samples, labels).scalings_.T[:2]
    assert cosines(fit_projection("lda", samples, labels, 2), expected).min() > 0.999


def scatter(samples, weights):
    return sum(weights[i, j] * np.outer(a - b, a - b) for i, a in enumerate(samples) for j, b in enumerate(samples))


def test_lpp_minimises_neighbour_scatter_for_its_variance():
    samples, labels = cloud()
    distances = kneighbors_graph(samples, 5, mode="distance").toarray()
    both = np.maximum(distances, distances.T)
    heat = (both > 0) * np.exp(-(both**2) / np.mean(distances[distances > 0] ** 2))
    expected = scipy.linalg.eigh(scatter(samples, heat), np.cov(samples.T, aweights=heat.sum(1)))[1].T[:2]
    assert cosines(fit_projection("lpp", samples, labels, 2), expected).min() > 0.999


def test_udp_maximises_far_scatter_over_near_scatter():
    samples, labels = cloud()
    near = kneighbors_graph(samples, 5).toarray()
    mutual = near * near.T
    expected = scipy.linalg.eigh(scatter(samples, 1 - mutual), scatter(samples, mutual))[1].T[::-1][:2]
    assert cosines(fit_projection("udp", samples, labels, 2), expected).min() > 0.999
