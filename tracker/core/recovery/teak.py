"""Kocaguneli and others' TEAK: estimating a label from the part of a cluster tree where labels agree."""

import numpy as np
import scipy

from tracker.result import Array

# Subtrees of at most this many samples can be pruned, if their labels vary this much of the most that any do.
_MAX_PRUNED_SIZE, _MIN_VARIANCE_RATIO = 4, 0.5


class ClusterTree:
    """Average-link clustering. Nodes below N are the samples, and `members` (2N - 1, N) says which each node holds."""

    def __init__(self, distances: Array, labels: Array) -> None:
        count = len(labels)
        pairs = distances[np.triu_indices(count, 1)]
        merges = scipy.cluster.hierarchy.linkage(pairs, "average") if count > 1 else np.empty((0, 2))
        self._children, self._labels = merges[:, :2].astype(int).tolist(), labels
        self.members = np.eye(2 * count - 1, count)
        for node, (left, right) in enumerate(self._children, count):
            self.members[node] = self.members[left] + self.members[right]
        self._sizes = self.members.sum(1)
        self._means = self.members @ labels / self._sizes
        self.variances = self.members @ labels**2 / self._sizes - self._means**2

    def find_reliable_samples(self) -> Array:
        """Which samples (N,) lie outside the small subtrees whose labels vary most."""
        is_pruned = (self._sizes <= _MAX_PRUNED_SIZE) & (
            self.variances > max(_MIN_VARIANCE_RATIO * self.variances.max(), 1e-9)
        )
        return np.asarray(~self.members[is_pruned].any(0))

    def estimate_label(self, distances: Array) -> float:
        """The label for a query at `distances` (N,), from descending towards it while the variance falls."""
        node, count = len(self.members) - 1, len(self._labels)
        while node >= count:
            nearer = min(self._children[node - count], key=lambda child: distances[self.members[child] > 0].min())
            if self.variances[nearer] >= self.variances[node]:
                break
            node = nearer
        return float(self._means[node])
