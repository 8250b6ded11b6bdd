"""A sample against the nearest normal running, which follows operating modes without naming them.

It is the residual of the multivariate state estimation technique (MSET), with plain nearest neighbours.
"""

from typing import NamedTuple

import numpy as np

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, multiply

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
    nearest, least = np.zeros(k, np.int64), np.empty(k, np.float32)
    for row in range(n):
        own = distances[row]
        for i in range(count):
            own[i] += lengths[i]
        for j in range(d):
            if np.isnan(z[row, j]):
                for i in range(count):
                    own[i] -= points[j, i] * points[j, i]
        least[:] = np.inf
        for i in range(count):
            if own[i] < least[k - 1]:
                at = k - 1
                while at and own[i] < least[at - 1]:
                    least[at], nearest[at] = least[at - 1], nearest[at - 1]
                    at -= 1
                least[at], nearest[at] = own[i], i
        for j in range(d):
            total = np.float32(0)
            for point in nearest:
                total += points[j, point]
            result[row, j] = (z[row, j] - total / np.float32(k)) * modes.inverse_scale[j]
    return result
