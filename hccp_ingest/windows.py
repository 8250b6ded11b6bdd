"""When a tick is complete. Nothing here reads a clock, so a backlog gives what the live stream gave.

A reading shows where its source's clock stood when it arrived, and so when its tick will end. The tick closes
`wait` after that, or `wait` after a reading of a later tick has arrived, whichever is sooner.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.io.assembly import NEVER, PATIENCE, SENSOR_STATE, SOURCE_STATE, Readings
from hccp_ingest.mapping import Route

MAX_SOURCES = 25_000
"""Of one route in one share."""
_MAX_CELLS = 5_000_000
_FORGOTTEN_MS = 30 * 86_400_000
_LEAST_TO_THIN = 50_000

OPEN = np.dtype(
    [(name, "<i8") for name in ("source", "sensor", "time", "counted", "arrival", "end")] + [("value", "<f8")]
)
"""A reading that waits. It counts from the tick `counted`, and its tick ends at the arrival `end`."""
HEARD = np.dtype([("closed", "<i8"), ("time", "<i8"), ("arrival", "<i8")])
"""A source's last closed tick, and the time and arrival of the reading that came last."""


class Made(NamedTuple):
    """Samples, ready to send."""

    route: Route
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    values: NDArray[np.float64]

    def part(self, rows: slice) -> Made:
        return Made(self.route, self.sources[rows], self.times[rows], self.values[rows])


class Windows:
    """The open ticks and the held values of one route's sources.

    Attributes:
        counts: readings that were `late`, and that were in `conflict` with another of their sensor and time.
            The owner takes and resets them.
    """

    def __init__(self, route: Route, wait: int) -> None:
        self.route, self._wait = route, wait
        self.counts = Counter[str]()
        self.names: list[str] = []
        self._slots: dict[str, int] = {}
        self._assembler = route.assembler()
        self._heard = np.zeros(0, HEARD)
        self._open = np.zeros(0, OPEN)
        self._new: list[NDArray[np.void]] = []
        self._thinned = _LEAST_TO_THIN

    def slot(self, source: str) -> int:
        """The source's number, or -1 if there is no room for another."""
        if source not in self._slots:
            if len(self.names) >= min(MAX_SOURCES, _MAX_CELLS // len(self.route.sensors)):
                return -1
            self._slots[source] = len(self.names)
            self.names.append(source)
            self._assembler.make_room(len(self.names))
            if more := len(self._assembler.sources) - len(self._heard):
                self._heard = np.concatenate([self._heard, np.full(more, np.array((NEVER,) * 3, HEARD))])
        return self._slots[source]

    def add(self, readings: Readings, arrivals: NDArray[np.int64]) -> None:
        """Readings in the order of their arrival."""
        rows, every = np.empty(len(arrivals), OPEN), self.route.every
        rows["source"], rows["sensor"], rows["time"], rows["value"] = readings
        rows["counted"], rows["arrival"] = self._assembler.ticks(readings.times), arrivals
        rows["end"] = arrivals + (rows["counted"] + 1) * every - every // 2 - readings.times
        self._heard["time"][readings.sources], self._heard["arrival"][readings.sources] = (
            readings.times,
            arrivals,
        )
        self._new.append(rows)

    def lose(self, sources: NDArray[np.int64], sensors: NDArray[np.int64], arrival: int) -> None:
        """These sensors are missing from this arrival on, which each source's clock turns into a time."""
        heard = self._heard[sources]
        known = heard["time"] != NEVER
        times = heard["time"][known] + np.maximum(arrival - heard["arrival"][known], 1)
        self.add(
            Readings(sources[known], sensors[known], times, np.full(len(times), np.nan)),
            np.full(len(times), arrival),
        )

    def close(self, since: int, watermark: int) -> Made:
        """The samples that are complete at this watermark. `since` is the watermark before."""
        old = len(self._open)
        rows, self._new = np.concatenate([self._open, *self._new]) if self._new else self._open, []
        self._judge(rows, old, since, watermark)
        ready = rows["counted"] <= self._heard["closed"][rows["source"]]
        closing, self._open = (rows[ready], rows[~ready]) if ready.any() else (rows[:0], rows)
        readings = Readings(*(closing[column] for column in ("source", "sensor", "time", "value")))
        samples = self._assembler.add(readings, counted=closing["counted"])
        self.counts["conflict"] += _conflicts(readings)
        self._undo_leaps()
        if len(self._open) > 2 * self._thinned:
            self._thin()
        used, positions = np.unique(samples.sources, return_inverse=True)
        names = np.array([self.names[slot] for slot in used.tolist()], object)
        return Made(self.route, names[positions], samples.times, samples.values)

    def _judge(self, rows: NDArray[np.void], old: int, since: int, watermark: int) -> None:
        """Close the ticks that are due, and move each new reading that missed its own to the next."""
        due = []
        for column, back in (("end", 0), ("arrival", 1)):
            moments = rows[column] + self._wait
            own = np.flatnonzero((moments > since) & (moments <= watermark))
            due.append((moments[own], rows["source"][own], self._assembler.ticks(rows["time"][own]) - back))
        moments, sources, ticks = map(np.concatenate, zip(*due, strict=True))
        order, new = np.argsort(moments, kind="stable"), rows[old:]
        closed = self._heard["closed"].copy()
        arrivals, owners, own_ticks = (np.ascontiguousarray(new[c]) for c in ("arrival", "source", "counted"))
        counted = _close_ticks(
            moments[order], sources[order], ticks[order], arrivals, owners, own_ticks, closed
        )
        # A key frame repeats each value with the time at which it last changed. That is no late reading.
        late = new[counted > new["counted"]]
        self.counts["late"] += int(
            (late["time"] != self._assembler.sensors["time"][late["source"], late["sensor"]]).sum()
        )
        self._heard["closed"], new["counted"] = closed, counted

    def _undo_leaps(self) -> None:
        """A reading dated far ahead makes all the rest late. If they carry on from before it, so do we."""
        states, rows = self._assembler.sources, self._open
        fresh = (states["resumed"] != NEVER) & (states["tick"] - states["resumed"] <= 1)
        if not fresh.any() or not (suspects := np.flatnonzero(fresh[rows["source"]])).size:
            return
        sources, ticks = rows["source"][suspects], self._assembler.ticks(rows["time"][suspects])
        behind = (ticks > states["before"][sources]) & (ticks < states["resumed"][sources] - PATIENCE)
        for source in np.unique(sources[behind]).tolist():
            own = behind & (sources == source)
            if len(np.unique(ticks[own])) > 2:
                self._assembler.rewind(source)
                self._heard["closed"][source] = states["tick"][source]
                rows["counted"][suspects[own]] = ticks[own]

    def _thin(self) -> None:
        """Keep a sensor's latest reading of each tick, with the soonest moments of those that it replaces."""
        rows = self._open
        is_late = rows["counted"] > self._assembler.ticks(rows["time"])
        keys = np.array([is_late, rows["sensor"], rows["counted"], rows["source"]])
        order = np.lexsort((rows["time"], *keys))
        ends = np.flatnonzero(np.r_[np.diff(keys[:, order]).any(axis=0), True])
        kept = rows[order[ends]]
        for column in ("arrival", "end"):
            kept[column] = np.minimum.reduceat(rows[column][order], np.r_[0, ends[:-1] + 1])
        self._open, self._thinned = kept, max(len(kept), _LEAST_TO_THIN)

    def silent(self, watermark: int) -> NDArray[np.bool_]:
        """Which sources have not been heard for longer than their pace allows."""
        allowed = self._assembler.patience() * self.route.every + self._wait
        heard = self._heard["arrival"]
        return np.asarray((heard != NEVER) & (watermark - heard > allowed))[: len(self.names)]

    def lacking(self, watermark: int) -> dict[str, NDArray[np.int64]]:
        """For each reason and sensor, the sources that are heard and whose latest sample lacks it."""
        count = len(self.names)
        live = ~self.silent(watermark) & (self._assembler.sources["tick"][:count] != NEVER)
        sensors, stale = self._assembler.sensors[:count][live], self._assembler.stale()[:count][live]
        unseen = sensors["tick"] == NEVER
        reasons = {"stale": stale, "never_seen": unseen, "bad": np.isnan(sensors["value"]) & ~unseen & ~stale}
        return {reason: mask.sum(axis=0) for reason, mask in reasons.items()}

    def size(self) -> int:
        return self._open.nbytes + len(self.names) * len(self.route.sensors) * SENSOR_STATE.itemsize

    def dump(self, watermark: int) -> dict[str, Any]:
        """Between two closes. Sources that have been silent for a month are left out."""
        count = len(self.names)
        kept = self._heard["arrival"][:count] > watermark - _FORGOTTEN_MS
        rows = self._open[kept[self._open["source"]]]
        rows["source"] = (kept.cumsum() - 1)[rows["source"]]
        return {
            "every": self.route.every,
            "sensors": self.route.sensors,
            "sources": [name for name, keep in zip(self.names, kept.tolist(), strict=True) if keep],
            "heard": self._heard[:count][kept].tobytes(),
            "source_states": self._assembler.sources[:count][kept].tobytes(),
            "sensor_states": self._assembler.sensors[:count][kept].tobytes(),
            "open": rows.tobytes(),
        }

    def load(self, stored: dict[str, Any]) -> None:
        """Into empty windows. Another model keeps its sensors by name; another interval starts afresh."""
        if stored["every"] != self.route.every:
            return
        slots = np.array([self.slot(name) for name in stored["sources"]], np.int64)
        place, fits = _positions(stored["sensors"], self.route.sensors), slots >= 0
        states = np.frombuffer(stored["sensor_states"], SENSOR_STATE).reshape(len(slots), len(place))
        self._heard[slots[fits]] = np.frombuffer(stored["heard"], HEARD)[fits]
        self._assembler.sources[slots[fits]] = np.frombuffer(stored["source_states"], SOURCE_STATE)[fits]
        self._assembler.sensors[slots[fits, None], place[place >= 0]] = states[fits][:, place >= 0]
        rows = np.frombuffer(stored["open"], OPEN).copy()
        rows["source"], rows["sensor"] = slots[rows["source"]], place[rows["sensor"]]
        self._open = rows[(rows["source"] >= 0) & (rows["sensor"] >= 0)]


def _conflicts(readings: Readings) -> int:
    """Different values of one sensor at one time are the sign that several machines pass for one source."""
    order = np.lexsort(readings[:3])
    same = np.all([np.diff(column[order]) == 0 for column in readings[:3]], axis=0)
    return int((same & (np.abs(np.diff(readings.values[order])) > 0)).sum())


def _positions(names: Sequence[str], among: Sequence[str]) -> NDArray[np.int64]:
    index = {name: position for position, name in enumerate(among)}
    return np.array([index.get(name, -1) for name in names], np.int64)


@kernel
def _close_ticks(
    moments: NDArray[np.int64],
    closing_sources: NDArray[np.int64],
    closing_ticks: NDArray[np.int64],
    arrivals: NDArray[np.int64],
    sources: NDArray[np.int64],
    ticks: NDArray[np.int64],
    closed: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Play closings and readings in the order of time, and give the tick that each reading counts from."""
    counted, done = np.empty(len(arrivals), np.int64), 0
    for i in range(len(arrivals) + 1):
        while done < len(moments) and (i == len(arrivals) or moments[done] < arrivals[i]):
            closed[closing_sources[done]] = max(closed[closing_sources[done]], closing_ticks[done])
            done += 1
        if i < len(arrivals):
            counted[i] = max(ticks[i], closed[sources[i]] + 1)
    return counted
