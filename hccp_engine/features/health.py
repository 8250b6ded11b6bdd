"""Telling a broken sensor from a working one, by what the history shows that it can do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel

DEFECTS = ("", "dead", "frozen", "impossible")
SOUND, DEAD, FROZEN, IMPOSSIBLE = range(len(DEFECTS))

NEVER = np.iinfo(np.int32).max
HUGE = 1e30

LIMITS = np.dtype(
    [
        ("low", np.float64),  # the range of normal running, with a margin
        ("high", np.float64),
        ("floor", np.float64),  # the range of the whole history, with a wider one
        ("ceiling", np.float64),
        ("frozen_after", np.int32),  # ticks with one value
        ("dead_after", np.int32),  # ticks with none
        ("never_repeats", np.bool_),
    ]
)
"""What one sensor may do."""

VITALS = np.dtype(
    [
        ("value", np.float64),  # the last reading; NaN if the source has never had this sensor
        ("repeats", np.int32),
        ("absent", np.int32),
        ("wild", np.int16),  # rises with each impossible reading, and falls with each other
        ("defect", np.int8),
    ]
)
"""What one sensor of one source has done of late."""

_WILD_TICKS = 3


@kernel
def is_placeholder(x: float) -> bool:
    """Whether it is a number that historians and converters write in place of a reading."""
    size = abs(x)
    if size < 999:
        return False
    return size in (999.0, 999.25, 999.9, 9999.0, 9999.9, 99999.0, 999999.0, 32767.0, 32768.0, 65535.0)


@kernel
def count_upsets(limits: NDArray[Any], readings: NDArray[np.float64]) -> int:
    """How many sensors are outside the range of normal running."""
    count = 0
    for j in range(len(readings)):
        count += (readings[j] < limits[j].low) | (readings[j] > limits[j].high)
    return count


@kernel
def examine(limits: NDArray[Any], vitals: NDArray[Any], readings: NDArray[np.float64]) -> None:
    """Move one source's vitals over a tick, and blank the readings that are not to be believed.

    In an upset of several sensors, valves reach their stops and flows cease. So only outside one is a sensor
    newly found frozen, or pegged beyond its range.
    """
    is_upset = count_upsets(limits, readings) > 1
    for j in range(len(readings)):
        x, limit, own = readings[j], limits[j], vitals[j]
        if np.isnan(x):
            own.absent = min(own.absent + 1, NEVER - 1)
            if own.absent >= limit.dead_after and not np.isnan(own.value):
                own.defect = DEAD
            continue
        is_same = x == own.value
        own.value, own.repeats, own.absent = x, min(own.repeats + 1, NEVER - 1) if is_same else 1, 0
        is_wild = abs(x) > HUGE
        if x < limit.floor or x > limit.ceiling:
            is_pegged = limit.frozen_after < NEVER and (x == 0 or (is_same and limit.never_repeats))
            is_wild |= is_placeholder(x) or (is_pegged and (not is_upset or (is_same and own.wild > 0)))
        own.wild = min(own.wild + 1, _WILD_TICKS) if is_wild else max(own.wild - 1, 0)
        if own.wild == _WILD_TICKS or (own.wild and own.defect == IMPOSSIBLE):
            own.defect = IMPOSSIBLE
        elif own.repeats >= limit.frozen_after and (not is_upset or own.defect == FROZEN):
            own.defect = FROZEN
        else:
            own.defect = SOUND
        if is_wild or own.defect == FROZEN:
            readings[j] = np.nan
