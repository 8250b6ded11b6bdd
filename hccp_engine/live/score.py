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
from hccp_engine.live.confirmed import Likeness
from hccp_engine.live.novelty import novelty, surprise
from hccp_engine.parameters import Parameters

Matrix = NDArray[np.float64]


class Scored(NamedTuple):
    """Columns, with a row a sample.

    Attributes:
        shares: (rows, classes)
        fault: the nearest fault, or 0 if there is none.
        closeness: the mean proximity of its K nearest members.
        novelty, fault_novelty: how far the signature is outside the range of normal running, and of that
            fault.
        doubt: the logarithm of how much normal running is outweighed by its strongest rival.
        penalty: the logarithm of the factor by which normal running lost share for being out of range.
    """

    shares: Matrix
    fault: NDArray[np.int64]
    closeness: Matrix
    novelty: Matrix
    fault_novelty: Matrix
    doubt: Matrix
    penalty: Matrix


def weigh(
    p: Parameters,
    closeness: Matrix,
    profiles: tuple[Floats, Floats],
    signatures: Signatures,
    recent: int,
    confirmed: Likeness,
    trained: int,
) -> Scored:
    """From each class's closeness and profile.

    `recent` is the number of a signature's recent columns, and the forest was grown on `trained` classes.
    """
    of_all, of_trained = closeness
    return Scored(*_weigh(p.record, of_all, of_trained, *profiles, signatures, recent, *confirmed, trained))


@kernel
def _weigh(
    p: Parameters,
    closeness: Matrix,
    trained_closeness: Matrix,
    means: Floats,
    deviations: Floats,
    signatures: Signatures,
    recent: int,
    own_closeness: Matrix,
    own_novelty: Matrix,
    own_surprise: Matrix,
    trained: int,
) -> tuple[Matrix, NDArray[np.int64], Matrix, Matrix, Matrix, Matrix, Matrix]:
    n, n_classes = closeness.shape
    shares, faults, nearest = np.empty((n, n_classes)), np.zeros(n, np.int64), np.zeros(n)
    of_normal, of_fault, doubts, penalties = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    # "None of these" has a weight too, or normal running would always have the whole share of one class.
    no_class = p.no_class / n_classes**2
    for row in range(n):
        share, signature = shares[row], signatures[row]
        for label in range(1, n_classes):
            share[label] = closeness[row, label] ** 2 + p.floor
            if label == 1 or closeness[row, label] > nearest[row]:
                faults[row], nearest[row] = label, closeness[row, label]
        # A labelled fault includes its start, which looks normal, and normal running has no ring to match.
        fault, rival = faults[row], p.learnt_discount * nearest[row]
        for label in range(1, n_classes):
            rival = max(rival, trained_closeness[row, label])
        share[0] = (closeness[row, 0] ** 2 + p.floor) * p.normal_weight
        of_fault[row] = novelty(p, signature[:recent], means[fault], deviations[fault])
        of_normal[row] = novelty(p, signature[:recent], means[0], deviations[0])
        furthest = surprise(signature[recent:], means[0, recent:], deviations[0, recent:])
        # Recovery from a fault is often labelled normal, and must not hide that fault's return.
        if own_closeness[row] > max(nearest[row], p.confirmed_closeness):
            share[0] = max(share[0], (own_closeness[row] ** 2 + p.floor) * p.normal_weight)
            if own_novelty[row] <= p.free_novelty < of_normal[row]:
                share[0] *= p.confirmed_weight
            of_normal[row], furthest = min(of_normal[row], own_novelty[row]), min(furthest, own_surprise[row])
        total = no_class
        for label in range(n_classes):
            total += share[label]
        doubts[row] = _logarithm(1 + max(rival**2 + p.floor, no_class) / share[0])
        penalty = (
            1
            + p.novelty_cost * max(of_normal[row] - p.free_novelty, 0) ** 2
            + p.surprise_cost * max(furthest - p.free_surprise, 0)
        )
        share[0], penalties[row] = share[0] / penalty, _logarithm(penalty)
        # No tree parts a class that labels brought from normal running, so its range has to.
        for label in range(trained, n_classes):
            outside = novelty(p, signature[:recent], means[label], deviations[label])
            share[label] /= (
                1 + p.novelty_cost * max(outside - max(of_normal[row], p.free_novelty / 2), 0) ** 2
            )
        for label in range(n_classes):
            share[label] /= total
    return shares, faults, nearest, of_normal, of_fault, doubts, penalties


@kernel
def _logarithm(x: float) -> float:
    """Within a few percent up to 10⁶, from square roots, which have the same bits on any processor."""
    for _ in range(8):
        x = np.sqrt(x)
    return 256 * (x - 1)


@kernel
def nonconformity(p: Parameters, shares: Matrix, per_class: bool) -> Floats:
    """(rows, classes) the inverse of each share, within two bounds.

    Shares above `sure` are all as good as one another, and τ breaks the tie. Ranked among themselves, a whole
    episode at 0.97 would be missed for coming after episodes at 0.99.

    A fault that has just begun looks normal. So under the per-class guarantee each fault has about the share
    `onset` at least wherever normal running is plausible, and the most where it is in doubt. The slow
    starters then join the same sets, and leave the others single.
    """
    scores, onset = np.empty(shares.shape, np.float32), p.onset if per_class else 0.0
    for row in range(len(shares)):
        calm = shares[row, 0]
        least = onset * min(calm / p.plausible, 1 - p.certainty_discount * (calm - p.plausible))
        for label in range(shares.shape[1]):
            scores[row, label] = 1 / min(max(shares[row, label], least if label else 0.0), p.sure)
    return scores
