"""Putting single readings on an interval, for exports with one line a reading and for `hccp ingest` alike.

Time is cut into ticks, which are the multiples of the interval since 1970. A reading counts for the nearest
tick, and a source's sample at a tick holds the latest reading of each sensor, unless that has gone stale.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.errors import InputError
from hccp_engine.times import parse_duration

NEVER = -(2**62)
"""The tick of what has not happened."""

# A sensor is stale after this many times its longest gap, once it has shown enough gaps to have a pace.
PATIENCE, _SETTLED = 5, 20
# A sensor that has sent the same value twice this often is polled, so its long gaps are outages, not calm.
_POLLED = 3
# The most ticks without any reading that are filled with held values, unless `stale` says otherwise.
_LONGEST_CALM = 60
_MOST_STALE_TICKS, _LONGEST_GAP = 100_000, 2**28

SENSOR_STATE = np.dtype(
    [
        ("value", "<f8"),
        ("time", "<i8"),
        ("tick", "<i8"),
        ("shortest", "<i4"),
        ("longest", "<i4"),
        ("gaps", "<i2"),
        ("repeats", "<i2"),
    ]
)
SOURCE_STATE = np.dtype([("tick", "<i8"), ("resumed", "<i8"), ("before", "<i8")])
"""The latest tick; the first tick after the latest silence; and the last tick before it."""

_ROUND_SECONDS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_ROUND = np.array(
    [
        *(1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500),
        *(count * unit for unit in (1_000, 60_000) for count in _ROUND_SECONDS),
        *(hours * 3_600_000 for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
    ]
)


class Readings(NamedTuple):
    """Readings in columns. Sources and sensors are numbered, and NaN is a reading of bad quality."""

    sources: NDArray[np.int64]
    sensors: NDArray[np.int64]
    times: NDArray[np.int64]
    values: NDArray[np.float64]


class Assembled(NamedTuple):
    """Samples in order of source, then time."""

    sources: NDArray[np.int64]
    times: NDArray[np.int64]
    values: NDArray[np.float64]


class Assembler:
    """Makes samples of readings. How the readings are split among calls changes nothing.

    Args:
        every: the interval, in milliseconds.
        stale: how long any value is held, in milliseconds. By default each sensor's own pace decides.
    """

    def __init__(self, sensors: int, every: int, stale: int | None = None) -> None:
        self.every = every
        self._stale = -1 if stale is None else stale // every
        if self._stale > _MOST_STALE_TICKS:
            raise InputError(f"--stale can be at most {_MOST_STALE_TICKS:,} times the interval")
        self.sources = np.zeros(0, SOURCE_STATE)
        self.sensors = np.zeros((0, sensors), SENSOR_STATE)

    def ticks(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        return (times + self.every // 2) // self.every

    def make_room(self, sources: int) -> None:
        if (more := sources - len(self.sources)) > 0:
            known, more = len(self.sources), max(more, len(self.sources) // 2)
            self.sources = np.concatenate([self.sources, np.zeros(more, SOURCE_STATE)])
            self.sensors = np.concatenate(
                [self.sensors, np.zeros((more, *self.sensors.shape[1:]), SENSOR_STATE)]
            )
            self.forget(slice(known, None))

    def forget(self, sources: slice | int) -> None:
        self.sources[sources] = (NEVER, NEVER, NEVER)
        self.sensors[sources] = (np.nan, NEVER, NEVER, _LONGEST_GAP, 0, 0, 0)

    def rewind(self, source: int) -> None:
        """Go back to before the latest silence, which turned out to be a leap of the source's clock."""
        before, own = self.sources[source]["before"], self.sensors[source]
        leapt = own["tick"] > before
        own["tick"][leapt], own["time"][leapt] = before, NEVER
        self.sources[source] = (before, before, before)

    def add(
        self, readings: Readings, most: int | None = None, counted: NDArray[np.int64] | None = None
    ) -> Assembled:
        """The samples up to each source's last tick. A call must hold every reading of its ticks.

        Of two readings of a sensor with one time, the later in the columns holds.

        Args:
            most: the number of values that the samples may have in all.
            counted: the tick that each reading counts from, which is after its own if it came late. A late
                reading makes no sample, but is held like any other if its sensor has no later one.
        """
        self.make_room(int(readings.sources.max(initial=-1)) + 1)
        ticks = self.ticks(readings.times)
        counted = ticks if counted is None else counted
        order = np.lexsort((readings.times, counted, readings.sources))
        sources = readings.sources[order]
        sensors, times, values = readings.sensors[order], readings.times[order], readings.values[order]
        columns = sensors, times, ticks[order], counted[order], values
        # A first pass over a copy of the states counts the samples, so that no more memory is taken.
        present, local = np.unique(sources, return_inverse=True)
        count = _assemble(
            local, *columns, self.sources[present], self.sensors[present], self._stale, *self._room(0)
        )
        if most is not None and count * self.sensors.shape[1] > most:
            raise InputError(
                f"its readings make {count:,} samples of {self.sensors.shape[1]:,} sensors, over the limit "
                f"of {most:,} cells; choose a longer interval with --every"
            )
        made = self._room(count)
        _assemble(sources, *columns, self.sources, self.sensors, self._stale, *made)
        return made._replace(times=made.times * self.every)

    def stale(self) -> NDArray[np.bool_]:
        """(sources, sensors): which values have gone stale by each source's latest sample."""
        return _stale_now(self.sources, self.sensors, self._stale)

    def patience(self) -> NDArray[np.int64]:
        """For each source, the ticks without any reading after which it is silent, rather than calm."""
        if self._stale >= 0:
            return np.full(len(self.sources), self._stale + 1)
        paces = np.where(self.sensors["gaps"] >= _SETTLED, PATIENCE * self.sensors["longest"], _LONGEST_CALM)
        return np.asarray(paces.min(axis=1, initial=_LONGEST_CALM), np.int64)

    def _room(self, samples: int) -> Assembled:
        numbers = np.empty((2, samples), np.int64)
        return Assembled(numbers[0], numbers[1], np.empty((samples, self.sensors.shape[1])))


def parse_interval(text: str, option: str) -> int:
    """Milliseconds, from `10s` or a bare number of seconds."""
    try:
        milliseconds = parse_duration(text + "s" if text[-1:].isdigit() else text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if not 0 < milliseconds <= 366 * 86_400_000:
        raise InputError(f"{option} must be from a millisecond to a year, not {text!r}")
    return milliseconds


def usual_interval(readings: Readings) -> int | None:
    """A round interval at the pace of the quicker sensors, or None if no sensor has two readings."""
    order = np.lexsort((readings.times, readings.sources, readings.sensors))
    sensors, gaps = readings.sensors[order], np.diff(readings.times[order])
    within = (np.diff(sensors) == 0) & (np.diff(readings.sources[order]) == 0) & (gaps > 0)
    if not within.any():
        return None
    by_sensor = np.split(gaps[within], np.flatnonzero(np.diff(sensors[1:][within])) + 1)
    # A sensor with few readings, such as a switch that bounced once, says little about the pace.
    enough = max(map(len, by_sensor)) / 100
    paces = [np.quantile(own, 0.5, method="lower") for own in by_sensor if len(own) >= enough]
    pace = int(np.quantile(paces, 0.25, method="lower"))
    nearest = int(_ROUND[np.abs(np.log(_ROUND / pace)).argmin()])
    is_exact = 2 * (gaps[within] == pace).sum() > within.sum()
    return pace if is_exact and abs(nearest - pace) > pace / 50 else nearest


@kernel
def _is_stale(sensor: np.void, tick: int, stale: int) -> bool:
    age: int = tick - sensor["tick"]
    if stale >= 0:
        return age > stale
    # A sensor that reports on change keeps no steady pace, and may rest for long at an end of its range.
    is_unsteady = sensor["longest"] > 2 * sensor["shortest"] or sensor["value"] in (0.0, 1.0, 100.0)
    has_pace = sensor["gaps"] >= _SETTLED and (sensor["repeats"] >= _POLLED or not is_unsteady)
    return bool(has_pace and age > PATIENCE * sensor["longest"])


@kernel
def _stale_now(sources: NDArray[np.void], sensors: NDArray[np.void], stale: int) -> NDArray[np.bool_]:
    result = np.zeros(sensors.shape, np.bool_)
    for source in range(len(sources)):
        for j in range(sensors.shape[1]):
            own = sensors[source, j]
            result[source, j] = own["tick"] != NEVER and _is_stale(own, sources[source]["tick"], stale)
    return result


@kernel
def _was_calm(sensors: NDArray[np.void], last: int, tick: int, stale: int) -> bool:
    """Whether ticks with no reading at all mean that nothing changed, rather than that nothing was heard."""
    if tick - last - 1 > (stale if stale >= 0 else _LONGEST_CALM):
        return False
    for sensor in sensors:
        if stale < 0 and _is_stale(sensor, tick - 1, stale) and not _is_stale(sensor, last, stale):
            return False
    return True


@kernel
def _take_in(sensor: np.void, value: float, time: int, tick: int, resumed: int) -> None:
    if max(resumed, NEVER + 1) <= sensor["tick"] < tick:
        gap = min(tick - sensor["tick"], _LONGEST_GAP)
        sensor["shortest"] = min(sensor["shortest"], gap)
        if sensor["repeats"] < _POLLED or not _is_stale(sensor, tick, -1):
            sensor["longest"] = max(sensor["longest"], gap)
        sensor["gaps"] = min(sensor["gaps"] + 1, _SETTLED)
        sensor["repeats"] = min(sensor["repeats"] + (value == sensor["value"]), _POLLED)
    sensor["value"], sensor["time"], sensor["tick"] = value, time, tick


@kernel
def _assemble(
    sources: NDArray[np.int64],
    sensors: NDArray[np.int64],
    times: NDArray[np.int64],
    ticks: NDArray[np.int64],
    counted: NDArray[np.int64],
    values: NDArray[np.float64],
    source_states: NDArray[np.void],
    sensor_states: NDArray[np.void],
    stale: int,
    made_sources: NDArray[np.int64],
    made_ticks: NDArray[np.int64],
    made_values: NDArray[np.float64],
) -> int:
    """Advance the states over readings in order, write as many samples as fit, and count them all."""
    count, start = 0, 0
    row = np.empty(sensor_states.shape[1])
    while start < len(sources):
        source, tick, end = sources[start], counted[start], start
        while end < len(sources) and sources[end] == source and counted[end] == tick:
            end += 1
        state, own = source_states[source], sensor_states[source]
        while start < end and ticks[start] < tick:
            if times[start] > own[sensors[start]]["time"]:
                _take_in(own[sensors[start]], values[start], times[start], ticks[start], state["resumed"])
            start += 1
        if start == end:
            continue
        first = state["tick"] + 1
        if first < tick and not _was_calm(own, state["tick"], tick, stale):
            state["before"], state["resumed"], first = state["tick"], tick, tick
        for each in range(first, tick + 1):
            if each == tick:
                for i in range(end - 1, start - 1, -1):
                    if own[sensors[i]]["tick"] != tick:
                        _take_in(own[sensors[i]], values[i], times[i], tick, state["resumed"])
                state["tick"] = tick
            for j in range(len(row)):
                row[j] = np.nan if _is_stale(own[j], each, stale) else own[j]["value"]
            if each == tick or not np.isnan(row).all():
                if count < len(made_ticks):
                    made_sources[count], made_ticks[count], made_values[count] = source, each, row
                count += 1
        start = end
    return count
