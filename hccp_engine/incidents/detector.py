"""When a source's samples add up to an incident, when its diagnosis changes, and when it is over."""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import name_code
from hccp_engine._native.jit import kernel
from hccp_engine.features.context import FADING, SKIP
from hccp_engine.incidents.events import EVENTS, IncidentEvent
from hccp_engine.live.score import Scored

Ints = NDArray[np.int64]

# What one sample says about normal running.
CALM, DOUBTFUL, ALARMING, UNREADABLE = range(4)

# A sample is alarming when it is both rare in normal running and far from it: (p-value, share) at most these.
# The second pair is for normal running that hides unlabelled upsets, or the aftermath of faults.
_ALARMING = ((0.01, 0.006), (0.2, 0.001))
_CALM_P, _CALM_SHARE = 0.03, 0.05

ON_DELAY = 2
OFF_DELAY, _LONGEST_LULL = 24, 32
_FIRST_HOLD, _LONGEST_HOLD = 4, 64

# A sample fits no known fault when it is plainly not normal, and yet not close to its nearest fault. The
# further its signature is from that fault's, the closer it has to be. The shortfalls, in thousandths, add up
# over an incident, which is unknown once they reach _UNKNOWN_AT and until they are back at 0.
_PLAINLY_ABNORMAL = 5.0
_LEAST_CLOSENESS, _CLOSENESS_A_NOVELTY, _ENOUGH_CLOSENESS = 0.25, 0.15, 0.43
_WILD_NOVELTY = 20.0  # at twice this, no closeness is enough
_UNKNOWN_AT, _FITS = 6_000, -100
_UNKNOWN = 0

# The columns of a source's watch. A diagnosis is a class's `name_code`, or _UNKNOWN.
WATCH_SIZE = 12
_IS_OPEN, _START, _OPENED, _END, _DIAGNOSIS, _ALARMS, _CALMS, _LULL = range(8)
_RIVAL, _RIVAL_RUN, _HOLD, _MISFIT = range(8, WATCH_SIZE)
_NO_EVENT, _OPENING, _UPDATE, _CLOSING = range(-1, len(EVENTS))


@kernel
def weigh(
    scored: Scored, p_normal: NDArray[np.float64], steps: NDArray[np.int8]
) -> tuple[NDArray[np.int8], NDArray[np.int16]]:
    """Each sample's alert, and by how much it fails to fit a known fault."""
    alerts, misfits = np.empty(len(steps), np.int8), np.full(len(steps), _FITS, np.int16)
    for row in range(len(steps)):
        share, fault = scored.shares[row, 0], scored.fault[row]
        looks_normal = share >= (scored.shares[row, fault] if fault else 0.5)
        alerts[row] = CALM if looks_normal or (p_normal[row] > _CALM_P and share > _CALM_SHARE) else DOUBTFUL
        for most_p, most_share in _ALARMING:
            if p_normal[row] <= most_p and share <= most_share and steps[row] != FADING:
                alerts[row] = ALARMING
        if steps[row] == SKIP:
            alerts[row] = UNREADABLE
        if not fault:
            misfits[row] = _UNKNOWN_AT
        elif scored.novelty[row, 0] > _PLAINLY_ABNORMAL:
            needed = min(_LEAST_CLOSENESS + _CLOSENESS_A_NOVELTY * scored.novelty[row, 1], _ENOUGH_CLOSENESS)
            needed += min(max(scored.novelty[row, 1] / _WILD_NOVELTY - 1, 0), 1)
            misfits[row] = 1000 * (needed - scored.closeness[row])
    return alerts, misfits


@kernel
def watch(
    alerts: NDArray[np.int8],
    faults: Ints,
    misfits: NDArray[np.int16],
    times: Ints,
    slots: Ints,
    watches: Ints,
) -> tuple[Ints, NDArray[np.bool_]]:
    """Advance the watch at each row's slot.

    Returns:
        The changes, each a row's number and then what `describe` takes.
        Whether each row is part of an unknown incident.
    """
    changes, count = np.empty((len(alerts), 2 + WATCH_SIZE), np.int64), 0
    unknown = np.empty(len(alerts), np.bool_)
    for row in range(len(alerts)):
        w = watches[slots[row]]
        event = _step(w, alerts[row], faults[row], misfits[row], times[row])
        unknown[row] = w[_IS_OPEN] != 0 and w[_DIAGNOSIS] == _UNKNOWN
        if event != _NO_EVENT:
            changes[count, 0], changes[count, 1] = row, event
            for j in range(WATCH_SIZE):
                changes[count, 2 + j] = w[j]
            count += 1
    return changes[:count], unknown


@kernel
def _step(w: Ints, alert: int, fault: int, misfit: int, time: int) -> int:
    """An incident opens after ON_DELAY alarming samples in a row, and closes after OFF_DELAY calm ones.

    The first of the alarming ones may be merely doubtful. A sample that is not calm halves the calm count,
    and a fault that has come back after a lull must stay away three times as long.
    A new diagnosis must hold for some samples, and twice as many after each update, so that it can't chatter.
    """
    if alert == UNREADABLE:
        return _NO_EVENT
    w[_ALARMS] = w[_ALARMS] + 1 if alert == ALARMING else alert == DOUBTFUL
    if not w[_IS_OPEN] and w[_ALARMS] == 1:
        w[_START], w[_END], w[_MISFIT], w[_RIVAL] = time, time, 0, fault
    if alert != CALM:
        w[_LULL] = min(max(w[_LULL], w[_CALMS]), _LONGEST_LULL) * w[_IS_OPEN]
    w[_CALMS] = w[_CALMS] + 1 if alert == CALM else w[_CALMS] // 2
    if alert != ALARMING:
        if w[_IS_OPEN] and w[_CALMS] >= max(OFF_DELAY, 3 * w[_LULL]):
            w[_IS_OPEN] = 0
            return _CLOSING
        return _NO_EVENT
    w[_START], w[_END] = min(w[_START], time), max(w[_END], time)
    w[_MISFIT] = min(max(w[_MISFIT] + misfit, 0), 3 * _UNKNOWN_AT)
    diagnosis = _UNKNOWN if w[_MISFIT] >= (1 if w[_RIVAL] == _UNKNOWN else _UNKNOWN_AT) else fault
    w[_RIVAL_RUN] = w[_RIVAL_RUN] + 1 if diagnosis == w[_RIVAL] else 1
    w[_RIVAL] = diagnosis
    if not w[_IS_OPEN]:
        if w[_ALARMS] < ON_DELAY:
            return _NO_EVENT
        w[_IS_OPEN], w[_OPENED], w[_DIAGNOSIS], w[_HOLD] = 1, time, diagnosis, _FIRST_HOLD
        w[_CALMS] = 0
        return _OPENING
    # The sum of misfits has already held `unknown` back.
    if diagnosis == w[_DIAGNOSIS] or (diagnosis != _UNKNOWN and w[_RIVAL_RUN] < w[_HOLD]):
        return _NO_EVENT
    w[_DIAGNOSIS], w[_HOLD] = diagnosis, min(2 * w[_HOLD], _LONGEST_HOLD)
    return _UPDATE


def describe(source: str, time: int, change: list[int]) -> IncidentEvent:
    """The event of one of `watch`'s changes, without its reasons."""
    kind, *w = change
    return IncidentEvent(
        incident=f"{name_code(f'{source} {w[_OPENED]}'):016x}"[3:15],
        source=source,
        event=EVENTS[kind],
        time=time,
        opened=w[_OPENED],
        start=w[_START],
        end=w[_END],
        unknown=w[_DIAGNOSIS] == _UNKNOWN,
        faults=[],
        sensors=[],
        similar=[],
    )
