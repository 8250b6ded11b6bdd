"""The second step: the sources of one partition of the readings topic, and the samples that they make.

A share is a function of its partition's records and of nothing else. So whoever reads them again, from a
snapshot on, gets the same samples, and knows which of them have been sent.
"""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hccp_engine.io.assembly import Readings
from hccp_ingest.formats.sparkplug import signed
from hccp_ingest.mapping import Plan
from hccp_ingest.records import ALIASED, NAMED, ROW, Announcement, Parcel, Rows, encode, parcels
from hccp_ingest.tags import share_of
from hccp_ingest.watermark import Watermark
from hccp_ingest.windows import Made, Windows

# In place of a route: a tag that is another share's or no sensor, an alias with no birth, one source too
# many.
_ELSEWHERE, _UNMATCHED, _UNBORN, _NO_ROOM = -1, -2, -3, -4
_DROPPED = {_UNMATCHED: "unmatched", _UNBORN: "no_birth", _NO_ROOM: "over_limit"}


CONFLICT = (
    "differ from another of the same source, sensor and time. If several machines pass for one source, "
    "name the "
    "field that tells them apart in the mapping file."
)


class _Origin(Struct, array_like=True):
    """What a Sparkplug node or device has announced: each tag, and the tag and signed width of each alias."""

    session: int | None = None
    tags: set[str] = set()
    aliases: dict[str, tuple[str, int]] = {}


class _Stored(Struct):
    watermark: Watermark
    released: int
    waiting: list[Parcel]
    announcements: list[Announcement]
    origins: dict[str, _Origin]
    routes: dict[str, dict[str, object]]


class Share:
    """Attributes:
    counts: readings by what became of them, for the owner to take and reset.
    """

    def __init__(self, plan: Plan, number: int, snapshot: bytes | None = None) -> None:
        self._plan, self._number = plan, number
        self.counts = Counter[str]()
        self.watermark, self._released = Watermark(), -1
        self.windows = [Windows(route, plan.wait) for route in plan.routes]
        self._waiting: list[tuple[int, Rows]] = []
        self._announcements: list[Announcement] = []
        self._origins: dict[str, _Origin] = {}
        self._codes: dict[str, int] = {}
        self._tags: list[str] = []
        self._targets = np.zeros((0, 4), np.int64)
        if snapshot is not None:
            self._load(msgspec.msgpack.decode(snapshot, type=_Stored))

    @property
    def waiting(self) -> int:
        """The readings that wait for slower partitions to be read."""
        return sum(len(rows) for _, rows in self._waiting)

    def size(self) -> int:
        """About the bytes of a snapshot."""
        return self.waiting * ROW.itemsize + sum(windows.size() for windows in self.windows)

    def take(self, parcel: Parcel) -> list[Made]:
        """Take in the next record, and give the samples that it completes."""
        self._queue(parcel, self.watermark.value + 1)
        self.watermark.hear(parcel)
        # Closing looks at every open reading, so it isn't done for each parcel.
        if self.watermark.value - self._released < min(self._plan.wait // 10, 1_000):
            return []
        self._release(self.watermark.value)
        made = [windows.close(self._released, self.watermark.value) for windows in self.windows]
        self._released = self.watermark.value
        for windows in self.windows:
            self.counts += windows.counts
            windows.counts.clear()
        return [each for each in made if len(each.times)]

    def dump(self) -> bytes:
        """Carry on with a share made from this, which has also shed what it no longer needs."""
        waiting = [parcel for _, rows in self._waiting for parcel in parcels(self._tags, rows)]
        routes = {windows.route.prefix: windows.dump(self._released) for windows in self.windows}
        return encode(
            _Stored(self.watermark, self._released, waiting, self._announcements, self._origins, routes)
        )

    def _load(self, stored: _Stored) -> None:
        self.watermark, self._released, self._origins = stored.watermark, stored.released, stored.origins
        self._announcements = stored.announcements
        for windows in self.windows:
            if windows.route.prefix in stored.routes:
                windows.load(stored.routes[windows.route.prefix])
        for parcel in stored.waiting:
            self._queue(parcel, 0)

    def _queue(self, parcel: Parcel, earliest: int) -> None:
        for announcement in parcel.announcements:
            self._announcements.append(
                msgspec.structs.replace(announcement, arrival=max(announcement.arrival, earliest))
            )
        if parcel.rows:
            rows, known = np.frombuffer(parcel.rows, ROW).copy(), self._codes
            codes = [known[tag] if tag in known else self._code(tag) for tag in parcel.tags]
            rows["tag"], rows["arrival"] = np.array(codes)[rows["tag"]], np.maximum(rows["arrival"], earliest)
            self._waiting.append((int(rows["arrival"].min()), rows))

    def _code(self, tag: str) -> int:
        code = self._codes[tag] = len(self._tags)
        self._tags.append(tag)
        if code == len(self._targets):
            self._targets = np.concatenate([self._targets, np.zeros((code + 64, 4), np.int64)])
        self._targets[code] = self._target(tag)
        return code

    def _target(self, tag: str) -> tuple[int, int, int, int]:
        """The route, the source's and the sensor's number in it, and the signed width."""
        origin, is_alias, alias = tag.partition(ALIASED)
        bits = 0
        if is_alias:
            if (known := self._origins.get(origin, _Origin()).aliases.get(alias)) is None:
                return self._counted_once(_UNBORN), 0, 0, 0
            tag, bits = known
            if not tag:
                return self._counted_once(_UNMATCHED), 0, 0, 0
        source, _, sensor = tag.partition(NAMED)
        if share_of(source) != self._number:
            return _ELSEWHERE, 0, 0, 0
        windows = self.windows[route := self._plan.route_of(source)]
        if (found := windows.route.names.exactly(sensor)) is None:
            return _UNMATCHED, 0, 0, 0
        slot = windows.slot(source)
        return route if slot >= 0 else _NO_ROOM, slot, found, bits

    def _counted_once(self, outcome: int) -> int:
        """Where tags name sources, every share gets every aliased reading."""
        is_copy = self._number and any(pattern.names_source for pattern in self._plan.tag_patterns)
        return _ELSEWHERE if is_copy else outcome

    def _release(self, watermark: int) -> None:
        """Pass on what has arrived up to the watermark, in the order of arrival."""
        ready, waiting = [np.zeros(0, ROW)], []
        for earliest, rows in self._waiting:
            if earliest <= watermark:
                due = rows["arrival"] <= watermark
                ready.append(rows[due])
                rows = rows[~due]
            if len(rows):
                waiting.append((max(earliest, watermark + 1), rows))
        self._waiting, rows = waiting, np.concatenate(ready)
        rows = rows[np.argsort(rows["arrival"], kind="stable")]
        arrivals, start = np.ascontiguousarray(rows["arrival"]), 0
        for announcement in self._due_announcements(watermark):
            # Readings of the same millisecond come after a birth, and before a death.
            end = max(
                start,
                int(
                    arrivals.searchsorted(
                        announcement.arrival, "right" if announcement.tags is None else "left"
                    )
                ),
            )
            self._hand_on(rows[start:end])
            self._announce(announcement)
            start = end
        self._hand_on(rows[start:])

    def _due_announcements(self, watermark: int) -> Iterator[Announcement]:
        every = sorted(self._announcements, key=lambda each: each.arrival)
        self._announcements = [each for each in every if each.arrival > watermark]
        return (each for each in every if each.arrival <= watermark)

    def _hand_on(self, rows: Rows) -> None:
        if not len(rows):
            return
        routes, slots, sensors, bits = self._targets[rows["tag"]].T
        values: NDArray[np.float64] = rows["value"]
        if bits.any():
            values = np.where(bits > 0, signed(values, np.maximum(bits, 1)), values)
        for outcome, name in _DROPPED.items():
            self.counts[name] += int((routes == outcome).sum())
        for route, windows in enumerate(self.windows):
            if (own := routes == route).any():
                windows.add(
                    Readings(slots[own], sensors[own], rows["time"][own], values[own]), rows["arrival"][own]
                )
                self.counts["matched"] += int(own.sum())

    def _announce(self, announcement: Announcement) -> None:
        name = announcement.origin
        if announcement.tags is None:
            self._bury(announcement)
            return
        before = self._origins.get(name, _Origin())
        origin = self._origins[name] = _Origin(announcement.session) if announcement.complete else before
        origin.tags |= {
            tag
            for tag, _, _ in announcement.tags
            if tag and share_of(tag.partition(NAMED)[0]) == self._number
        }
        aliases = {alias: (tag, bits % 64) for tag, alias, bits in announcement.tags if alias is not None}
        changed = aliases.keys() | (before.aliases.keys() if announcement.complete else set())
        origin.aliases |= aliases
        for alias in sorted(changed):
            if (code := self._codes.get(tag := name + ALIASED + alias)) is not None:
                self._targets[code] = self._target(tag)

    def _bury(self, death: Announcement) -> None:
        """A death that a later birth has overtaken carries the session before, and means nothing."""
        session = self._origins.get(death.origin, _Origin()).session
        if None not in (session, death.session) and session != death.session:
            return
        gone = (own for name, own in self._origins.items() if (name + "/").startswith(death.origin + "/"))
        targets = [self._target(tag) for tag in sorted(tag for own in gone for tag in own.tags)]
        routes, slots, sensors, _ = np.array(targets, np.int64).reshape(-1, 4).T
        for route, windows in enumerate(self.windows):
            windows.lose(slots[routes == route], sensors[routes == route], death.arrival)
