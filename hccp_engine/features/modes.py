"""A sample against the nearest normal running, which follows operating modes without naming them.

It is the residual of the multivariate state estimation technique (MSET), with plain nearest neighbours.
"""

from typing import NamedTuple

import numpy as np

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import LAST, Floats, first_least, multiply

REACH = 8.0
"""Z-scores count up to this in a distance, so that one wild sensor does not choose the mode."""


class Modes(NamedTuple):
    """Attributes:
    points: (sensors, points) z-scores of normal running, a column a sample. There may be none.
    inverse_scale: (sensors,) gives the residuals of normal running a deviation of 1.
    """

    points: Floats
    inverse_scale: Floats


@kernel
def mode_residuals(modes: Modes, k: int, z: Floats) -> Floats:
    """(rows, sensors) NaN where `z` is. Distances are over the sensors that have a reading."""
    (n, d), points = z.shape, modes.points
    count, k = points.shape[1], min(k, points.shape[1])
    tamed, lengths = np.zeros((n, d), np.float32), np.zeros(count, np.float32)
    for row in range(n):
        for j in range(d):
            tamed[row, j] = 0 if np.isnan(z[row, j]) else -2 * min(max(z[row, j], -REACH), REACH)
    for j in range(d):
        for i in range(count):
            lengths[i] += points[j, i] * points[j, i]
    distances, result = np.empty((n, count), np.float32), np.empty((n, d), np.float32)
    multiply(tamed, points, distances)
    ranks, totals = distances.view(np.int32), np.empty(d, np.float32)
    for row in range(n):
        for i in range(count):
            distances[row, i] += lengths[i]
        for j in range(d):
            totals[j] = 0
            if np.isnan(z[row, j]):
                for i in range(count):
                    distances[row, i] -= points[j, i] * points[j, i]
        for i in range(count):  # Integers in the order of the floats, of which many are compared at once.
            ranks[row, i] ^= ranks[row, i] >> 31 & LAST
        for _ in range(k):
            nearest = first_least(ranks[row])
            ranks[row, nearest] = LAST
            for j in range(d):
                totals[j] += points[j, nearest]
        for j in range(d):
            result[row, j] = (z[row, j] - totals[j] / np.float32(k)) * modes.inverse_scale[j]
    return result
