"""When a source's samples add up to an incident, when its diagnosis changes, and when it is over."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import name_code
from hccp_engine._native.jit import kernel
from hccp_engine.evidence import ENDS, IGNORED, QUIET
from hccp_engine.incidents.events import EVENTS, IncidentEvent
from hccp_engine.incidents.staleness import bet
from hccp_engine.parameters import Parameters

Ints = NDArray[np.int64]

_UNKNOWN = 0  # any other diagnosis is a class's `name_code`
_LEAD_IN = 3  # the tick before an alarm need reach only a third of the limit
NO_EVENT, OPENING, _UPDATE, CLOSING = range(-1, len(EVENTS))

WATCH = np.dtype(
    [
        # Whether something is wrong.
        ("doubt", np.float64),  # the running mean
        ("last_doubt", np.float64),
        ("last_alarm", np.float64),
        ("is_rising", np.int64),  # `start` has been set for an incident that may open
        ("lead", np.int64),  # ticks since the last incident
        # The incident of kind `process`.
        ("is_open", np.int64),
        ("start", np.int64),
        ("opened", np.int64),
        ("end", np.int64),
        ("calms", np.int64),
        ("lull", np.int64),  # the longest calm after which the fault came back
        # Its diagnosis.
        ("diagnosis", np.int64),
        ("rival", np.int64),
        ("rival_run", np.int64),
        ("hold", np.int64),
        ("misfit", np.int64),
        # Whether another fault has come on top of it. The first two have a bit for each sensor.
        ("core", np.int64),  # stirred throughout the last stretch of `abrupt` ticks
        ("stirred", np.int64),  # and throughout the present one
        ("age", np.int64),
        ("still", np.int64),  # ticks since `core` last grew
        ("newcomer", np.int64),  # ticks in a row at which another sensor was loud
        # The incident of kind `sensor`.
        ("broken", np.int64),  # as last announced; 0 while there is none
        ("broken_since", np.int64),
        ("broken_until", np.int64),
        ("changed_for", np.int64),  # ticks for which the defects have been others than those announced
        # See `staleness.py`.
        ("block_ticks", np.int64),
        ("block_unfamiliar", np.int64),
        ("capital", np.float64),
    ]
)
"""How one source stands."""

CHANGE = np.dtype(
    [
        ("row", np.int64),
        ("event", np.int64),
        ("of_sensor", np.bool_),
        ("unknown", np.bool_),
        ("opened", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("lead", np.int64),
    ]
)
"""An event, without its reasons."""


@kernel
def watch(
    p: Parameters, signs: NDArray[Any], times: Ints, slots: Ints, watches: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Advance the watch at each row's slot. A row raises at most one event.

    Returns the changes, and whether each row is part of an unknown incident.
    """
    changes, count = np.empty(len(signs), CHANGE), 0
    unknown = np.empty(len(signs), np.bool_)
    for row in range(len(signs)):
        w, change = watches[slots[row]], changes[count]
        change.row, change.lead = row, w.lead + 1
        change.event = _watch_process(p, w, signs[row], times[row])
        change.of_sensor, change.unknown = False, w.diagnosis == _UNKNOWN
        change.opened, change.start, change.end = w.opened, w.start, w.end
        if change.event == NO_EVENT:
            change.event = _watch_sensors(p, w, signs[row], times[row])
            change.of_sensor, change.unknown = True, False
            change.opened, change.start, change.end = w.broken_since, w.broken_since, w.broken_until
        count += change.event != NO_EVENT
        unknown[row] = w.is_open != 0 and w.diagnosis == _UNKNOWN
    return changes[:count], unknown


@kernel
def _watch_process(p: Parameters, w: Any, signs: Any, time: int) -> int:
    """An incident opens when the running doubt, or the alarm, reaches its limit.

    Each counts only as far as the tick before agrees, so a lone spike opens nothing. The incident closes
    after `off_delay` calm ticks. One that is not calm halves the count, and a fault that has come back after
    a lull must stay away three times as long.
    """
    if signs.role == IGNORED:
        return NO_EVENT
    if signs.role == ENDS:
        return _close(w)
    bet(p, w, signs.unfamiliar)
    doubt, alarm = min(signs.doubt, w.last_doubt, p.most_doubt), min(signs.alarm, _LEAD_IN * w.last_alarm)
    w.doubt += (doubt - w.doubt) / p.doubt_span
    w.last_doubt, w.last_alarm = signs.doubt, signs.alarm
    is_calm = max(signs.doubt, signs.alarm) <= p.calm
    is_alarming = max(w.doubt, alarm) >= 1 and not is_calm and signs.role != QUIET
    if not w.is_open:
        w.lead += 1
        is_calm &= _LEAD_IN * signs.alarm < 1
        if not is_calm and not w.is_rising:
            w.is_rising, w.start, w.end, w.misfit, w.rival = 1, time, time, 0, signs.fault
        elif is_calm and w.doubt <= p.calm:
            w.is_rising = 0
    elif is_calm:
        w.calms += 1
        return _close(w) if w.calms >= max(p.off_delay, 3 * w.lull) else NO_EVENT
    else:
        w.lull, w.calms = min(max(w.lull, w.calms), p.off_delay * 4 // 3), w.calms // 2
    if not is_alarming:
        return NO_EVENT
    if w.is_open and _is_another_fault(p, w, signs):
        w.is_open = w.is_rising = 0  # The next tick opens its incident.
        return CLOSING
    w.start, w.end = min(w.start, time), max(w.end, time)
    return _diagnose(p, w, signs, time)


@kernel
def _close(w: Any) -> int:
    event = CLOSING if w.is_open else NO_EVENT
    w.is_open = w.is_rising = 0
    w.doubt = w.last_doubt = w.last_alarm = 0
    return event


@kernel
def _diagnose(p: Parameters, w: Any, signs: Any, time: int) -> int:
    """At an alarming tick. A new diagnosis must hold for a while, and twice as long after each update.

    Misfits add up over an incident, which is unknown once they reach `unknown_at` and until they are back at
    0.
    """
    w.misfit = min(max(w.misfit + signs.misfit, 0), 3 * p.unknown_at)
    diagnosis = _UNKNOWN if w.misfit >= (1 if w.rival == _UNKNOWN else p.unknown_at) else signs.fault
    w.rival_run = w.rival_run + 1 if diagnosis == w.rival else 1
    w.rival = diagnosis
    if not w.is_open:
        w.is_open, w.opened, w.diagnosis, w.hold = 1, time, diagnosis, p.first_hold
        w.calms = w.lull = w.lead = w.core = w.stirred = w.age = w.still = w.newcomer = 0
        return OPENING
    if diagnosis == w.diagnosis or (diagnosis != _UNKNOWN and w.rival_run < w.hold):
        return NO_EVENT
    w.diagnosis, w.hold = diagnosis, min(2 * w.hold, p.longest_hold)
    return _UPDATE


@kernel
def _is_another_fault(p: Parameters, w: Any, signs: Any) -> bool:
    """Whether a sensor with no part in the incident has leapt out of line, while those that had stay put.

    It is no other fault if the diagnosis still fits.
    """
    is_on_top = w.core != 0 and not w.core & ~signs.stirred and signs.loud & ~w.core != 0
    is_explained = signs.fault == w.diagnosis and signs.misfit <= 0
    w.newcomer = w.newcomer + 1 if is_on_top and not is_explained else 0
    if w.newcomer >= p.first_hold and w.still >= p.steady:
        return True
    w.stirred, w.age = w.stirred & signs.stirred, w.age + 1
    if w.age % p.abrupt == 0 and (not w.newcomer or w.still < p.steady):
        w.still = 0 if w.stirred & ~w.core else w.still + p.abrupt
        w.core, w.stirred = w.stirred, -1
    return False


@kernel
def _watch_sensors(p: Parameters, w: Any, signs: Any, time: int) -> int:
    """One incident covers all of a source's broken sensors. A change must last, so that it can't chatter."""
    if signs.broken and not w.broken:
        w.broken, w.broken_since, w.broken_until, w.changed_for = signs.broken, time, time, 0
        return OPENING
    if signs.broken and signs.role != IGNORED:
        w.broken_until = max(w.broken_until, time)
    w.changed_for = 0 if signs.broken == w.broken else w.changed_for + 1
    if w.changed_for < (p.first_hold if signs.broken else p.off_delay):
        return NO_EVENT
    w.broken, w.changed_for = signs.broken, 0
    return _UPDATE if w.broken else CLOSING


def describe(source: str, time: int, change: Any) -> IncidentEvent:
    """The event of one of `watch`'s changes, without its reasons."""
    opened = int(change["opened"])
    return IncidentEvent(
        incident=f"{name_code(f'{source} {opened}'):016x}"[3:15],
        source=source,
        event=EVENTS[change["event"]],
        time=time,
        opened=opened,
        start=int(change["start"]),
        end=int(change["end"]),
        unknown=bool(change["unknown"]),
        faults=[],
        sensors=[],
        similar=[],
        kind="sensor" if change["of_sensor"] else "process",
    )
