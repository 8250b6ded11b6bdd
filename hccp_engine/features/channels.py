"""The signals in which faults show, from one context.

In order: each sensor's z-score; each sensor's residual against the rest of the context; each fault's
directions, along which it stands out most from normal noise; and, from a low-rank Gaussian of each fault,
its log-likelihood against normal, and each class's against its best rival.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, multiply
from hccp_engine.features.baseline import BLOCKS

RANK = 6
DIRECTIONS = 3


class Projection(NamedTuple):
    """Attributes:
    weights: (context, sensors + faults × RANK) gives the residuals, then each fault's coordinates, in which
        normal running has unit variance.
    offsets: what `weights` gives for the mean of normal running.
    directions: (faults, DIRECTIONS, RANK) in those coordinates.
    means, variances: (faults, RANK) each fault's, in its coordinates.
    constants: (faults,) the sum of the logarithms of the variances.
    """

    weights: Floats
    offsets: Floats
    directions: Floats
    means: Floats
    variances: Floats
    constants: Floats


def channel_counts(sensors: int, faults: int) -> tuple[int, int]:
    """How many channels are linear in the context, and how many there are in all."""
    linear = 2 * sensors + DIRECTIONS * faults
    return linear, linear + 2 * faults + 1


@kernel
def channels(projection: Projection, contexts: Floats) -> Floats:
    """(rows, channels)"""
    d, faults = contexts.shape[1] // BLOCKS, len(projection.means)
    linear = 2 * d + DIRECTIONS * faults
    result = np.empty((len(contexts), linear + 2 * faults + 1), np.float32)
    products = np.empty((len(contexts), len(projection.offsets)), np.float32)
    multiply(contexts, projection.weights, products)
    means, variances, directions = (
        projection.means.ravel(),
        projection.variances.ravel(),
        projection.directions,
    )
    offsets, terms = projection.offsets, np.empty(faults * RANK, np.float32)
    for row in range(len(contexts)):
        out, projected = result[row], products[row]
        for j in range(len(projected)):
            projected[j] -= offsets[j]
        context, residuals, coordinates = contexts[row], out[d:], projected[d:]
        for j in range(d):
            out[j] = context[j]
        for j in range(d):
            residuals[j] = projected[j]
        for j in range(len(terms)):
            x = coordinates[j]
            terms[j] = x * x - (x - means[j]) * (x - means[j]) / variances[j]
        best, second = np.float32(0), np.float32(-np.inf if faults else 0)
        for fault in range(faults):
            for i in range(DIRECTIONS):
                along = np.float32(0)
                for j in range(RANK):
                    along += coordinates[uint64(fault * RANK + j)] * directions[fault, i, j]
                out[uint64(2 * d + fault * DIRECTIONS + i)] = along
            twice = -projection.constants[fault]
            for j in range(RANK):
                twice += terms[uint64(fault * RANK + j)]
            likelihood = out[linear + fault] = twice * np.float32(0.5)
            best, second = max(best, likelihood), max(second, min(best, likelihood))
        for label in range(faults + 1):
            likelihood = out[linear + label - 1] if label else np.float32(0)
            out[linear + faults + label] = likelihood - (second if likelihood == best else best)
    return result
