"""The live method's score: how strange a sample would be as each class. Class 0 is normal.

Like the paper's formula 3, it weighs the proximity of a class's K nearest members against the other classes'.
It takes each class's share of the squared proximities, which stays finite and gives smaller sets.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Signatures
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.proximity.forest import Leaves

_FLOOR = 1e-4
# The weight of "none of these", without which normal running would always have the whole share of one class.
_NO_CLASS = 0.04
# Every fault has members from before it showed, which are as near to a normal sample as normal's own are.
_NORMAL_WEIGHT = 2.5

# Shares above this are all as good as one another, and τ breaks the tie. Ranked among themselves, a whole
# episode at 0.97 would be missed for coming after episodes at 0.99.
_SURE = 0.45

# A fault that has just begun looks normal. So under the per-class guarantee each fault has about this share
# at least wherever normal running is plausible, and the most where it is in doubt. The slow starters then
# join the same sets, and leave the others single.
_ONSET, _PLAUSIBLE, _CERTAINTY_DISCOUNT = 0.08, 0.2, 0.6

# The forest is blind to sensors that no known fault moves. So normal running also loses share when the
# signature leaves both its range and its recent range: lately over all sensors, or just now in one channel.
_USUAL_DEVIATIONS = 3
_FREE_NOVELTY, _NOVELTY_COST = 3.0, 12.0
_FREE_SURPRISE, _SURPRISE_COST = 2.6, 200.0  # the soft limits make 2.6 of about 4.5 deviations
_UNIT_NOISE = 12.5  # its deviation in a signature


class Scored(NamedTuple):
    """Attributes:
    scores: (samples, classes) the inverse of the share, within the bounds above.
    shares: (samples, classes)
    fault: (samples,) the nearest fault, or 0 if there is none.
    closeness: (samples,) the mean proximity of its K nearest members.
    novelty: (samples, 2) how far the signature is outside the range of normal running, and of that fault.
    """

    scores: Floats
    shares: NDArray[np.float64]
    fault: NDArray[np.int64]
    closeness: NDArray[np.float64]
    novelty: NDArray[np.float64]


def score(
    neighbours: Neighbours,
    leaves: Leaves,
    signatures: Signatures,
    sensors: int,
    per_class: bool,
    sources: NDArray[np.int64] | None = None,
) -> Scored:
    """`sources` numbers each row's source, if they take turns. It changes only the speed."""
    closeness, onset = neighbours.closeness(leaves, sources), _ONSET if per_class else 0.0
    return Scored(*_score(closeness, *neighbours.profiles(), signatures, 4 * sensors, onset))


@kernel
def _score(
    closeness: NDArray[np.float64],
    means: Floats,
    deviations: Floats,
    signatures: Signatures,
    recent: int,
    onset: float,
) -> tuple[Floats, NDArray[np.float64], NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
    n, n_classes = closeness.shape
    scores, shares = np.empty((n, n_classes), np.float32), np.empty((n, n_classes))
    faults, nearest, novelty = np.zeros(n, np.int64), np.zeros(n), np.empty((n, 2))
    for row in range(n):
        share, total = shares[row], _NO_CLASS / n_classes**2
        for label in range(n_classes):
            share[label] = (closeness[row, label] ** 2 + _FLOOR) * (1.0 if label else _NORMAL_WEIGHT)
            total += share[label]
            if label == 1 or (label and closeness[row, label] > nearest[row]):
                faults[row], nearest[row] = label, closeness[row, label]
        signature, fault = signatures[row], faults[row]
        novelty[row, 1] = _novelty(signature[:recent], means[fault], deviations[fault])
        novelty[row, 0] = surprise = np.inf
        for normal in (0, n_classes):
            novelty[row, 0] = min(
                novelty[row, 0], _novelty(signature[:recent], means[normal], deviations[normal])
            )
            surprise = min(
                surprise, _surprise(signature[recent:], means[normal, recent:], deviations[normal, recent:])
            )
        share[0] /= (
            1
            + _NOVELTY_COST * max(novelty[row, 0] - _FREE_NOVELTY, 0) ** 2
            + _SURPRISE_COST * max(surprise - _FREE_SURPRISE, 0)
        )
        calm = share[0] / total
        least = onset * min(calm / _PLAUSIBLE, 1 - _CERTAINTY_DISCOUNT * (calm - _PLAUSIBLE))
        for label in range(n_classes):
            share[label] /= total
            scores[row, label] = 1 / min(max(share[label], least if label else 0.0), _SURE)
    return scores, shares, faults, nearest, novelty


@kernel
def _novelty(signature: Signatures, mean: Floats, deviation: Floats) -> float:
    """The length of what lies beyond the usual range, in deviations.

    It counts in whole 64ths, since a sum of floats would either not vectorise or depend on the processor.
    """
    squares = np.int64(0)
    for j in range(len(signature)):
        away = np.int32(abs(np.float32(signature[j]) - mean[j]) * np.float32(64) / deviation[j])
        beyond = max(np.int32(away - 64 * _USUAL_DEVIATIONS), np.int32(0))
        squares += np.int32(beyond * beyond)
    return float(np.sqrt(squares) / 64)


@kernel
def _surprise(channels: Signatures, mean: Floats, deviation: Floats) -> float:
    """How far out the furthest channel is. None counts as steadier than noise of unit deviation."""
    furthest = np.int32(0)
    for j in range(len(channels)):
        scale = np.float32(64) / max(deviation[j], np.float32(_UNIT_NOISE))
        furthest = max(furthest, np.int32(abs(np.float32(channels[j]) - mean[j]) * scale))
    return float(furthest / 64)
