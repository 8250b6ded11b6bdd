"""What a sample's time and its source's running state mean for the look-back.

The look-back moves once a tick, which is the model's interval, however often a source sends.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.features.running import Condition, is_running
from hccp_engine.parameters import Parameters

Steps = NDArray[np.int8]

CONTINUE = 0
"""The tick after the last."""
RESUME = 1
"""A tick after lost or shuffled samples: the context starts afresh, and the running means carry on."""
RESTART = 2
"""A source's first tick, or its first after a long silence."""
STARTING = 3
"""A tick soon after a stop. The look-back starts afresh each time, and nothing is opened or taught."""
HELD = 4
"""Too soon after the last tick, whose features it gets."""
SKIP = 5
"""Too few readings to be scored."""
OFF = 6
"""The source is stopped."""

# How a tick's time lies to those before it. One leap may be a wrong time stamp; a second tick there is not.
IN_LINE, LEAPT, MOVED = range(3)

CLOCK = np.dtype(
    [
        ("last", np.float64),  # the time of the last sample that was scored; NaN before the first
        ("usual", np.float64),  # the usual time between those; 0 before the second
        ("tick", np.float64),  # the time of the last tick
        ("anchor", np.float64),  # the time of the last tick that had not leapt
        ("origin", np.int64),  # the time of the first sample that was scored, if the model has an interval
        ("stopped", np.int64),
        ("settling", np.int64),  # ticks left
    ]
)


@kernel
def note_running(p: Parameters, running: Condition, readings: NDArray[np.float64], clock: Any) -> None:
    """A source stays as it was while the readings that tell are missing."""
    verdict = is_running(running, readings)
    if verdict >= 0:
        if verdict and clock.stopped:
            clock.settling = p.settling + 1
        clock.stopped = 1 - verdict


@kernel
def is_due(p: Parameters, time: int, clock: Any) -> bool:
    """Whether this sample is nearer to the next tick than the source's following one will be."""
    since = time - clock.tick
    if not 0 <= since < p.interval or clock.settling > p.settling:
        return True
    return bool(since + min(clock.usual or since, p.interval) / 2 >= 0.99 * p.interval)


@kernel
def take_time(p: Parameters, time: int, is_tick: bool, clock: Any) -> tuple[int, int]:
    """Move the clock to a sample that is scored. Returns its step, and how its time lies."""
    silence, usual = time - clock.last, clock.usual
    pace = max(usual, p.interval)
    is_gap = 0 < p.gap * pace < silence
    if np.isnan(silence) and p.interval:
        clock.origin = time
    clock.last = time
    if silence > 0:
        longest = (p.gap if is_gap else 2) * usual
        clock.usual = usual + (min(silence, longest) - usual) / 8 if usual else silence
    if not is_tick:
        return HELD, IN_LINE
    since, clock.tick = time - clock.tick, time
    lie = IN_LINE
    if 0 < p.gap * pace < abs(time - clock.anchor):
        lie = LEAPT if abs(since) > p.gap * pace else MOVED
    if lie != LEAPT:
        clock.anchor = time
    if clock.settling:
        clock.settling -= 1
        return STARTING if clock.settling else RESTART, lie
    if np.isnan(since) or is_gap:
        return RESTART, lie
    return RESUME if since < 0 or 0 < p.lost * (p.interval or usual) < since else CONTINUE, lie
