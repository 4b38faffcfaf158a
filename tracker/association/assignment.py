"""Pairing two sets of boxes, in time that grows with their number rather than its square."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from tracker.result import Array

_NEIGHBOR_COUNT = 6
# Exceeds any distance between two boxes' centers.
_GROUP_STRIDE = 2.0**20


def find_neighbors(boxes: Array, groups: Array, other_boxes: Array, other_groups: Array) -> tuple[Array, Array]:
    """Pair each of the cxcywh `boxes` with the nearest few `other_boxes` of its group. Return both sides' indices."""
    if not len(boxes) or not len(other_boxes):
        return np.zeros(0, int), np.zeros(0, int)
    tree = KDTree(np.column_stack([other_boxes, other_groups * _GROUP_STRIDE]))
    points = np.column_stack([boxes, groups * _GROUP_STRIDE])
    distances, neighbors = tree.query(points, _NEIGHBOR_COUNT, distance_upper_bound=_GROUP_STRIDE / 2)
    is_found = np.isfinite(distances)
    return is_found.nonzero()[0], neighbors[is_found]


def assign_pairs(rows: Array, columns: Array, gains: Array) -> Array:
    """Return the indices of the pairs with the largest total gain that use no row or column twice.

    Pairs are distinct, and one without a positive gain is never chosen.
    """
    if not len(usable := np.flatnonzero(gains > 0)):
        return usable
    rows, columns = (np.unique(side[usable], return_inverse=True)[1] for side in (rows, columns))
    row_count, column_count = rows.max() + 1, columns.max() + 1
    # Each row may also take a column of its own, for no gain. The solver reads a weight of 0 as no edge.
    spare = np.arange(row_count)
    edges = np.append(rows, spare), np.append(columns, column_count + spare)
    graph = csr_array((np.append(1 + gains[usable], np.ones(row_count)), edges))
    _, chosen = min_weight_full_bipartite_matching(graph, maximize=True)
    return usable[chosen[rows] == columns]
