"""The thresholds, which follow the count of errors so that the promise holds whatever the plant does.

The *debt* of a class, or of all together, is its errors less ε times its labels. The threshold falls from ε
in step with the debt, as in adaptive conformal inference (Gibbs and Candès, 2021), until it is *pinned* at a
small share of ε. If samples issued under a pinned threshold are still missed too often, it goes to 0, and
nothing more can be missed until the debt is paid down: the saturation of Angelopoulos, Candès and Tibshirani
(2023). docs/method.md derives the bound.

The state is three counts, so the order and batching of labels don't matter, and a retraction is exact.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.parameters import Parameters

TALLY = np.dtype([("labels", np.int64), ("errors", np.int64), ("pinned_errors", np.int64)])


def most_debt(p: Parameters, epsilon: float) -> float:
    """The debt at which a threshold is pinned."""
    return p.debt + p.debt_an_epsilon * epsilon


def is_pinned(p: Parameters, epsilon: float, thresholds: NDArray[np.floating]) -> NDArray[np.bool_]:
    return np.asarray(thresholds <= epsilon * p.least_threshold)


def steered(p: Parameters, epsilon: float, tallies: NDArray[Any]) -> NDArray[np.float64]:
    """The threshold for each tally: of all classes together, of normal running, and then of each fault.

    Faults have few labels each, and one that is missed suggests that others will be. So their joint debt
    lowers the threshold of each a little.
    """
    debt, most = tallies["errors"] - epsilon * tallies["labels"], most_debt(p, epsilon)
    share = np.where(
        debt > 0, np.square(1 - np.minimum(debt / most, 1)), 1 - debt / (p.credit_an_epsilon * epsilon)
    )
    share[2:] *= min(max(1 - debt[2:].sum() / most, p.least_shared), 1)
    thresholds = np.minimum(epsilon * share.clip(p.least_threshold, p.most_threshold), (1 + epsilon) / 2)
    is_hopeless = (debt >= most) & (tallies["pinned_errors"] > np.sqrt(tallies["labels"].clip(0)))
    return np.where(is_hopeless, 0, thresholds)
