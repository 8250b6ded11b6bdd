"""What the history shows that each sensor can do. Rows are in order of source, then time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.features.health import HUGE, LIMITS, NEVER, count_upsets, is_placeholder
from hccp_engine.training.readings import Readings

Matrix = NDArray[np.float64]

_TAILS = (0.001, 0.999)
_MARGIN = 3  # times the longest stretch that the history has
_LEAST_FROZEN, _LEAST_DEAD = 8, 10
_CHANCE_REPEATS = 3


def lenient_limits(values: Readings) -> NDArray[Any]:
    """Limits under which nothing but a placeholder is blanked."""
    limits = np.zeros(values.sensors, LIMITS)
    limits["low"], limits["high"] = -np.inf, np.inf
    limits["frozen_after"] = limits["dead_after"] = NEVER
    for j in range(len(limits)):
        limits["floor"][j], limits["ceiling"][j] = _range(_believable(values.column(j)), 1)
    return limits


def fit_limits(
    values: Readings, sources: NDArray[np.int64], ticks: NDArray[np.bool_], normal: NDArray[np.bool_]
) -> NDArray[Any]:
    """From the ticks of running sources, without placeholders."""
    limits = np.zeros(values.sensors, LIMITS)
    for j in range(len(limits)):
        column = values.column(j)
        limits["low"][j], limits["high"][j] = _range(column[ticks & normal], 0.25)
        limits["floor"][j], limits["ceiling"][j] = _range(column[ticks], 1)
    repeats, absences = _longest_stretches(limits, values, sources, ticks)
    moves = limits["low"] < limits["high"]
    limits["frozen_after"] = np.where(moves, np.maximum(_MARGIN * repeats, _LEAST_FROZEN), NEVER)
    limits["dead_after"] = np.maximum(_MARGIN * absences, _LEAST_DEAD)
    limits["never_repeats"] = repeats <= _CHANCE_REPEATS
    return limits


def _range(readings: Matrix, margin: float) -> tuple[float, float]:
    """All but a few wild readings, widened each way by a share of its width. Only a constant has none."""
    readings = readings[~np.isnan(readings)]
    if not len(readings):
        return -np.inf, np.inf
    low, high = np.quantile(readings, _TAILS, method="nearest")
    if low == high:
        low, high = readings.min(), readings.max()
    return low - margin * (high - low), high + margin * (high - low)


@kernel
def _believable(readings: Matrix) -> Matrix:
    for i, x in enumerate(readings):
        if abs(x) > HUGE or is_placeholder(x):
            readings[i] = np.nan
    return readings


def _longest_stretches(
    limits: NDArray[Any], values: Readings, sources: NDArray[np.int64], ticks: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each sensor, the most ticks with one value outside an upset, and with none between two readings."""
    firsts = np.zeros(len(ticks), np.bool_)
    firsts[ticks] = np.diff(sources[ticks], prepend=-1) != 0
    last, counts = np.empty(values.sensors), np.zeros((4, values.sensors), np.int64)
    for rows, part in values.parts():
        _count_stretches(limits, part, firsts[rows], ticks[rows], last, *counts)
    return counts[2], counts[3]


@kernel
def _count_stretches(
    limits: NDArray[Any],
    values: Matrix,
    firsts: NDArray[np.bool_],
    ticks: NDArray[np.bool_],
    last: Matrix,
    repeats: NDArray[np.int64],
    absent: NDArray[np.int64],
    most_repeats: NDArray[np.int64],
    most_absent: NDArray[np.int64],
) -> None:
    """Advance each sensor's last reading and counts. `firsts` marks each source's first tick."""
    for row in np.flatnonzero(ticks):
        if firsts[row]:
            last[:] = np.nan
        is_upset = count_upsets(limits, values[row]) > 1
        for j, x in enumerate(values[row]):
            if np.isnan(x):
                absent[j] += 1
                continue
            if not np.isnan(last[j]):
                most_absent[j] = max(most_absent[j], absent[j])
            repeats[j], last[j], absent[j] = repeats[j] + 1 if x == last[j] else 1, x, 0
            if not is_upset:
                most_repeats[j] = max(most_repeats[j], repeats[j])
