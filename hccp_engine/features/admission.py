"""The first step of the features: which samples move a source's look-back, and with which readings."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import mix
from hccp_engine._native.jit import kernel
from hccp_engine.features.clock import OFF, SKIP, Steps, is_due, note_running, take_time
from hccp_engine.features.health import HUGE, examine, is_placeholder
from hccp_engine.features.running import Condition
from hccp_engine.parameters import Parameters


class Admitted(NamedTuple):
    """Columns, with a row a sample.

    Attributes:
        values: (rows, sensors) the readings, without those of broken sensors.
        steps, lies: see `clock.py`.
        defects: (rows, sensors) an index in `health.DEFECTS`.
        broken: a number for the row's defects together, which is 0 if it has none.
    """

    values: NDArray[np.float64]
    steps: Steps
    lies: NDArray[np.int8]
    defects: NDArray[np.int8]
    broken: NDArray[np.int32]


@kernel
def admit(
    p: Parameters,
    running: Condition,
    limits: NDArray[Any],
    in_use: NDArray[np.bool_],
    values: NDArray[np.float64],
    times: NDArray[np.int64],
    slots: NDArray[np.int64],
    clocks: NDArray[Any],
    vitals: NDArray[Any],
) -> tuple[NDArray[np.float64], Steps, NDArray[np.int8], NDArray[np.int8], NDArray[np.int32]]:
    """The fields of `Admitted`, advancing the clock and the vitals at each row's slot."""
    n, d = values.shape
    result, steps, lies = values.copy(), np.full(n, OFF, np.int8), np.zeros(n, np.int8)
    defects, broken = np.zeros((n, d), np.int8), np.zeros(n, np.int32)
    for row in range(n):
        readings, clock, own = result[row], clocks[slots[row]], vitals[slots[row]]
        if len(running):
            note_running(p, running, _credible(limits, readings), clock)
        if not clock.stopped:
            is_tick = is_due(p, times[row], clock)
            if is_tick:
                examine(limits, own, readings)
            present = 0
            for j in range(d):
                present += in_use[j] & (not np.isnan(readings[j]))
            if present < p.least_readings:
                steps[row] = SKIP
            else:
                steps[row], lies[row] = take_time(p, times[row], is_tick, clock)
        code = np.uint64(0)
        for j in range(d):
            if own[j].defect:
                defects[row, j] = own[j].defect
                code = mix(code ^ np.uint64(4 * j + own[j].defect))
        broken[row] = code >> np.uint64(33) | np.uint64(code != 0)
    return result, steps, lies, defects, broken


@kernel
def _credible(limits: NDArray[Any], readings: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without placeholders, so that -9999 does not pass for a stop."""
    result = readings.copy()
    for j in range(len(readings)):
        x = readings[j]
        if abs(x) > HUGE or (is_placeholder(x) and not limits[j].floor <= x <= limits[j].ceiling):
            result[j] = np.nan
    return result
