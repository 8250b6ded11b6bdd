"""The paper's score (formula 3): the distance to the K nearest of a class, over that to all other classes.

A distance is counted in trees: those in which two samples reach different leaves. So both sums are integers.
"""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import LANES, insert
from hccp_engine.proximity.leaf_index import Counts

MAX_DISTANCE = 1 << 26
"""The highest K × trees at which `ratio` compares scores exactly."""


@kernel
def ratio(same: int, other: int) -> float:
    """Formula 3, in which 0/0 is 1 and a/0 is infinity.

    Division rounds correctly, so equal fractions give equal floats. Unequal fractions of integers up to 2²⁶
    differ by more than the rounding. Comparing the floats is therefore comparing the fractions.
    """
    return 1.0 if same == other else same / other


@kernel
def sum_distances(
    best: Counts, k: int, n_trees: int, top: Counts, same: NDArray[np.int64], other: NDArray[np.int64]
) -> None:
    """Set the two sums for each class, from a sample's k best counts in each.

    `top` is room for 2k counts, in whole blocks.
    """
    top[:] = 0
    for label in range(len(best)):
        total = k * n_trees
        for j in range(k):
            total -= best[label, j]
        same[label] = total
        for j in range(k):
            value = best[label, j]
            if value <= top[2 * k - 1]:
                break
            for part in range(len(top) // LANES):
                value = insert(top, part, value)
    overall = k * n_trees
    for j in range(k):
        overall -= top[j]
    # A class has at most k of the 2k highest counts, so the k highest of the other classes are among those.
    for label in range(len(best)):
        other[label] = overall
        if best[label, 0] >= max(top[k - 1], 1):
            total, own = k * n_trees, 0
            for at in range(2 * k):
                skip = own < k and top[at] == best[label, own]
                total -= top[at] * (not skip and at - own < k)
                own += skip
            other[label] = total
