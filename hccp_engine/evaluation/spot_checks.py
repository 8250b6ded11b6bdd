"""The error rate over all samples, estimated from short stretches drawn at random."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

STRETCH = 30
"""The samples in a spot check."""

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    """An error rate with its 95% interval, and the number of stretches behind it."""

    rate: float
    low: float
    high: float
    checks: int


def estimate(errors: Sequence[float], weights: Sequence[float]) -> Estimate | None:
    """From each stretch's share of sets that missed, weighted by how many samples it was drawn from.

    Errors come in bursts, so the interval (Wilson's, at Kish's effective size) counts a stretch as one trial.
    A share varies no more than a coin with the same mean, so it errs on the wide side.
    """
    if not (total := sum(weights)):
        return None
    rate = sum(error * weight for error, weight in zip(errors, weights, strict=True)) / total
    pull = _Z**2 * sum(weight**2 for weight in weights) / total**2
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(max(pull * rate * (1 - rate), 0) + pull**2 / 4) / (1 + pull)
    return Estimate(rate, max(centre - reach, 0), min(centre + reach, 1), len(errors))
