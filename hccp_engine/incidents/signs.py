"""What each scored sample tells the incident detector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.evidence import COUNTS, ENDS, IGNORED, QUIET, SIGNS
from hccp_engine.features.clock import LEAPT, MOVED, OFF, STARTING, Steps
from hccp_engine.features.smoothing import FADING
from hccp_engine.live.score import Scored
from hccp_engine.parameters import Parameters

_FITS = -100


@kernel
def roles(steps: Steps, lies: NDArray[np.int8], marks: NDArray[np.int8]) -> NDArray[np.int8]:
    result = np.empty(len(steps), np.int8)
    for row in range(len(steps)):
        if steps[row] == OFF or lies[row] == MOVED:
            result[row] = ENDS
        elif steps[row] >= STARTING or lies[row] == LEAPT:
            result[row] = IGNORED
        else:
            result[row] = QUIET if marks[row] == FADING else COUNTS
    return result


def read_signs(
    p: Parameters, level: float, scored: Scored, codes: NDArray[np.int64], parts: NDArray[np.int8]
) -> NDArray[Any]:
    """All but those about single sensors.

    Args:
        level: one of `budget.LEVELS`.
        codes: each class's `name_code`.
        parts: from `roles`.
    """
    signs = np.zeros(len(parts), SIGNS)
    _read(p.record, level, *scored[1:], codes, parts, signs)
    return signs


@kernel
def _read(
    p: Parameters,
    level: float,
    faults: NDArray[np.int64],
    closeness: NDArray[np.float64],
    novelty: NDArray[np.float64],
    fault_novelty: NDArray[np.float64],
    doubts: NDArray[np.float64],
    penalties: NDArray[np.float64],
    codes: NDArray[np.int64],
    parts: NDArray[np.int8],
    signs: NDArray[Any],
) -> None:
    for row in range(len(signs)):
        own = signs[row]
        own.role, own.fault = parts[row], codes[faults[row]]
        own.doubt = max(doubts[row] / p.doubt_limit, penalties[row] / p.novelty_limit) / level
        own.alarm = (doubts[row] + penalties[row]) / (level * p.alarm_limit)
        own.unfamiliar = min(novelty[row], fault_novelty[row]) > p.usual_novelty
        own.misfit = _FITS
        if not faults[row]:
            own.misfit = p.unknown_at
        elif novelty[row] > p.plainly_abnormal:
            # The further its signature is from its nearest fault's, the closer it has to be.
            needed = min(p.least_closeness + p.closeness_a_novelty * fault_novelty[row], p.enough_closeness)
            needed += min(max(fault_novelty[row] / p.wild_novelty - 1, 0), 1)
            own.misfit = 1000 * (needed - closeness[row])


@kernel
def mark_sensors(features: Floats, columns: NDArray[np.int64], limits: Floats, signs: NDArray[Any]) -> None:
    """Set each row's bits for the sensors that are stirred, and loud. See `Features.watched`."""
    for row in range(len(signs)):
        stirred, loud = np.int64(0), np.int64(0)
        for kind in range(len(columns)):
            lower, upper = limits[kind, 0], limits[kind, 1]
            for j in range(columns.shape[1]):
                size = (
                    abs(features[row, np.uint64(columns[kind, j])])
                    if columns[kind, j] >= 0
                    else np.float32(0)
                )
                stirred |= np.int64(size > lower) << (j & 63)
                loud |= np.int64(size > upper) << (j & 63)
        signs[row].stirred, signs[row].loud = stirred, loud
