"""Recognizing a target by comparing a patch with its stored appearances."""

import numpy as np

from tracker.config import Config
from tracker.core.features.projection import fit_projection
from tracker.core.recovery.descriptors import DESCRIPTORS
from tracker.core.recovery.distances import DISTANCES
from tracker.core.recovery.teak import ClusterTree
from tracker.ops.jit import jit
from tracker.result import Array

_AXIS_COUNT = 16
_TREE_WEIGHT = 0.1


@jit
def _compare_neighbors(distances: Array, is_target: Array, neighbor_count: int, max_distance: float) -> Array:
    """For each row of `distances`, the mean distance of the nearest distractors over that plus the target's."""
    scores, means = np.empty(len(distances)), np.empty(2)
    for query in range(len(distances)):
        remaining = distances[query].copy()
        for label in range(2):
            total, count = 0.0, 0
            for _ in range(neighbor_count):
                nearest, distance = -1, np.inf
                for index in range(len(remaining)):
                    if is_target[index] == label and remaining[index] < distance:
                        nearest, distance = index, remaining[index]
                if nearest >= 0:
                    total, count, remaining[nearest] = total + distance, count + 1, np.inf
            means[label] = total / count
        distractor_distance = min(means[0], max_distance) + 1e-12
        scores[query] = distractor_distance / (distractor_distance + means[1])
    return scores


class Gallery:
    """Fitted to `patches` (N, 3, 32, 32) and their `confidences` (N,), which are 0 for distractors. It needs both."""

    def __init__(self, config: Config, patches: Array, confidences: Array) -> None:
        samples, is_target = DESCRIPTORS[config.descriptor](patches).astype(float), confidences > 0
        self._neighbor_count, self._axes = config.neighbours, None
        if config.projection != "none":
            self._axes = fit_projection(config.projection, samples, is_target, _AXIS_COUNT)
            samples = samples @ self._axes.T
        self._metric = DISTANCES[config.distance](samples, is_target)
        self._samples, self._is_target, self._tree = self._metric.embed(samples), is_target, None
        distances = self._metric.compute_distances(self._samples, self._samples)
        # A patch that is far from every sample is no more the target for being far from the distractors.
        self._max_distance = float(np.median(distances[is_target][:, ~is_target]))
        if config.cleaning == "teak":
            kept = ClusterTree(distances, confidences).find_reliable_samples()
            if is_target[kept].all() or not is_target[kept].any():
                kept[:] = True
            self._samples, self._is_target = self._samples[kept], is_target[kept]
            self._tree = ClusterTree(distances[kept][:, kept], confidences[kept])

    def compute_similarity(self, descriptors: Array) -> Array:
        """From 0 to 1 (N,). Above one half, a descriptor is nearer to the target's samples than to anything else."""
        queries = descriptors.astype(float) if self._axes is None else descriptors @ self._axes.T
        distances = self._metric.compute_distances(self._metric.embed(queries), self._samples)
        scores = _compare_neighbors(distances, self._is_target, self._neighbor_count, self._max_distance)
        if self._tree:
            scores += _TREE_WEIGHT * (np.array([self._tree.estimate_label(row) for row in distances]) - scores)
        return scores
