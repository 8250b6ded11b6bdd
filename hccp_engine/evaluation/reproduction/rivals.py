"""The two methods that the paper compares HCCP-KNN with: Euclidean distance, one neighbour.

Both score a sample by its distance to the nearest of its class, over that to the nearest of any other.
Both work online: each of the last `len(tau)` rows is predicted from those before it, and then learnt. Classes
are numbers from 0, and the result is (predicted rows, classes) p-values.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_chunked

Floats = NDArray[np.float64]
Labelled = tuple[Floats, NDArray[np.int64]]


def cp_knn(rows: Labelled, tau: Floats, n_classes: int) -> Floats:
    """Transductive: a sample joins the earlier rows under each class, and all of them are scored again."""
    values, classes = rows
    first = len(values) - len(tau)
    same, other, scores = np.empty((3, len(values)))
    p_values = np.empty((len(tau), n_classes))
    for row, distances in enumerate(_distances(values, values)):
        own_same, own_other = _nearest(distances[:row], classes[:row], n_classes)
        own = _ratio(own_same, own_other)
        # (rows that the sample comes near, its classes)
        near = np.flatnonzero(distances[:row] < np.maximum(same[:row], other[:row]))
        alike, gaps = classes[near, None] == np.arange(n_classes), distances[near, None]
        new_same = np.minimum(same[near, None], np.where(alike, gaps, np.inf))
        new_other = np.minimum(other[near, None], np.where(alike, np.inf, gaps))
        before, after = scores[near, None], _ratio(new_same, new_other)
        if row >= first:
            higher, equal = _ranks(scores[:row], own)
            higher += (after > own).sum(axis=0) - (before > own).sum(axis=0)
            equal += (after == own).sum(axis=0) - (before == own).sum(axis=0)
            p_values[row - first] = (higher + tau[row - first] * equal) / (row + 1)
        label = classes[row]
        same[near], other[near], scores[near] = new_same[:, label], new_other[:, label], after[:, label]
        same[row], other[row], scores[row] = own_same[label], own_other[label], own[label]
    return p_values


def icp_knn(training: Labelled, rows: Labelled, tau: Floats, n_classes: int) -> Floats:
    """Inductive: neighbours come from the training rows alone, so each other row is scored once."""
    values, classes = rows
    scores = np.array(
        [_ratio(*_nearest(to, training[1], n_classes)) for to in _distances(values, training[0])]
    )
    true_scores = scores[np.arange(len(values)), classes]
    p_values = []
    for row, share in enumerate(tau, start=len(values) - len(tau)):
        higher, equal = _ranks(true_scores[:row], scores[row])
        p_values.append((higher + share * equal) / (row + 1))
    return np.array(p_values)


def _distances(rows: Floats, others: Floats) -> Iterator[Floats]:
    for chunk in pairwise_distances_chunked(rows, others, working_memory=64):
        yield from chunk


def _nearest(distances: Floats, classes: NDArray[np.int64], n_classes: int) -> tuple[Floats, Floats]:
    """For each class, the distance to its nearest row, and to the nearest of any other."""
    same = np.full(n_classes, np.inf)
    np.minimum.at(same, classes, distances)
    first, second = np.partition(same, 1)[:2].tolist()
    return same, np.where(same == first, second, first)


def _ratio(same: Floats, other: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(same == other, 1.0, same / other)


def _ranks(scores: Floats, own: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """How many scores are above each of `own`, and how many are equal, counting itself."""
    ordered = np.sort(scores)
    below, not_above = np.searchsorted(ordered, own, "left"), np.searchsorted(ordered, own, "right")
    return len(ordered) - not_above, not_above - below + 1
