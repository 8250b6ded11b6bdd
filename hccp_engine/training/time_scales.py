"""The lengths of time that a history implies. Rows are in order of source, then time."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hccp_engine.features.clock import HELD, OFF, Steps
from hccp_engine.parameters import Parameters
from hccp_engine.training.folds import spread
from hccp_engine.training.readings import Readings

Ints = NDArray[np.int64]

_USUAL_FAULT = 400  # the length, in ticks, that the default spans suit
_LONGEST_SETTLING = 1_000
_SETTLED = 5.0  # deviations


def usual_interval(times: Ints, sources: Ints) -> float:
    gaps = np.diff(times)[np.diff(sources) == 0]
    return float(np.quantile(gaps[gaps > 0], 0.5, method="lower")) if gaps.any() else 0.0


def fault_lengths(episodes: Ints, labels: Ints) -> list[float]:
    """For each fault, the ticks that its median episode lasts."""
    faults = np.unique(labels[labels > 0])
    return [float(np.median(np.unique(episodes[labels == fault], return_counts=True)[1])) for fault in faults]


def with_fault_lengths(p: Parameters, lengths: list[float]) -> Parameters:
    """The long spans and the wait before closing follow the typical fault, and opening the shortest."""
    if not lengths:
        return p
    pace = float(np.median(lengths)) / _USUAL_FAULT
    stretch = min(max(pace, 0.25), 1_000)
    first, second, third, last = (round(span * stretch ** (i / 3), 1) for i, span in enumerate(p.fault_spans))
    return replace(
        p,
        fault_spans=(first, second, third, last),
        doubt_span=min(max(min(lengths) / 10, 1), p.doubt_span * max(pace, 1), 20 * max(pace / 10, 1)),
        label_worth=p.label_worth * min(0.75 / pace, 1),  # An episode is worth as much however long it is.
        off_delay=round(min(max(p.off_delay * pace, 3), 10 * p.off_delay)),
    )


def aftermath(sources: Ints, labels: Ints, fault_length: int) -> NDArray[np.bool_]:
    """The rows soon after a fault, while the plant recovers."""
    ticks = np.cumsum(labels >= 0)
    last = np.maximum.accumulate(np.where(labels > 0, np.arange(len(labels)), -1))
    return np.asarray((last >= 0) & (sources[last] == sources) & (ticks - ticks[last] <= fault_length // 4))


def settling(values: Readings, steps: Steps, normal: NDArray[np.bool_]) -> int:
    """Half as long again as nearly all of the history's starts took to reach normal running."""
    rows = np.flatnonzero((steps < HELD) | (steps == OFF))
    is_off = steps[rows] == OFF
    starts, lengths = np.flatnonzero(is_off[:-1] & ~is_off[1:]) + 1, [0]
    if len(starts):
        usual = values[spread(np.flatnonzero(normal & (steps < HELD)), 10_000)]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a sensor with no reading
            centre = np.nanmedian(usual, axis=0)
            deviation = 1.5 * np.nanmedian(np.abs(usual - centre), axis=0)
        deviation[deviation == 0] = np.inf
        for start in spread(starts, 200):
            after = values[rows[start : start + _LONGEST_SETTLING]]
            is_settled = ~(np.abs(after - centre) > _SETTLED * deviation).any(axis=1)
            lengths.append(int(is_settled.argmax()))
    return max(round(1.5 * float(np.quantile(lengths, 0.9))), Parameters.settling)
