"""The first step: records become readings, sorted into parcels by the share that their source belongs to."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from hccp_bus.errors import Unreadable
from hccp_bus.messages import EARLIEST_TIME
from hccp_engine.errors import InputError
from hccp_engine.io.values import as_reading
from hccp_engine.times import any_time
from hccp_ingest import tags
from hccp_ingest.formats import Decoder
from hccp_ingest.formats.found import Alias, Birth, Death, Found
from hccp_ingest.formats.registry import Registry, RegistryDown
from hccp_ingest.mapping import KAFKA_TIME, Plan
from hccp_ingest.records import ALIASED, NAMED, ROW, VERSION, Announcement, Parcel, parcels
from hccp_ingest.topics import SHARES

log = logging.getLogger(__name__)

_UNMATCHED, _EVERY_SHARE = -1, -1
_MOST_KNOWN = 1_000_000
_MOST_LISTED, _MOST_LOGGED = 10_000, 50
_ANNOUNCED_AT_ONCE = 400
_YEAR = 366 * 86_400_000


@dataclass
class Batch:
    """What some records have given.

    Attributes:
        rows: the tag, time, value and arrival of each reading, one after another.
        rejected: records of which all or a part can't be used.
        obstacle: why the records after those that were read must wait.
    """

    rows: list[Any] = field(default_factory=list)
    announcements: list[Announcement] = field(default_factory=list)
    rejected: list[tuple[Any, Unreadable]] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    records: int = 0
    unmatched: int = 0
    obstacle: str | None = None

    def __len__(self) -> int:
        return len(self.rows) // 4 + self.unmatched + 50 * len(self.rejected)


class Sorter:
    """Attributes:
    unmatched: tags that are no sensor, each with the reason.
    matched: for each sensor, the first tag that stood for it.
    merged: up to two of the sources that records state, where the plan makes one of all.
    """

    def __init__(self, plan: Plan, registry: Registry | None = None) -> None:
        self._plan, self._decode = plan, Decoder(plan, registry).decode
        self._keeps_time = plan.mapping.fields.time != KAFKA_TIME
        self._tags_name_sources = any(pattern.names_source for pattern in plan.tag_patterns)
        self.unmatched: dict[str, str] = {}
        self.matched: dict[str, str] = {}
        self.merged: set[str | None] = set()
        self._now = 0
        self._forget()

    def _forget(self) -> None:
        self._codes: dict[tuple[str | None, str | Alias], int] = {}
        self._tags: list[str] = []
        self._shares: list[int] = []

    def read(self, records: Sequence[Any], clock: int, now: int, batch: Batch, most: int) -> tuple[int, int]:
        """Add a partition's next records to the batch, until that has about `most` readings.

        Args:
            clock: the arrival of the record before. Arrivals are Kafka's timestamps, made never to fall.

        Returns:
            How many records were read, and the clock after them.
        """
        formats, count, odd, self._now = [], 0, 0, now
        for record in records:
            if 0 < (arrival := record.timestamp) <= now:
                arrival, odd = clock if arrival < clock else arrival, 0
            else:
                # One stamp from the future, or none, says nothing. If all are so, the time of reading must
                # do.
                arrival, odd = max(now, clock) if odd or count + 1 == len(records) else clock, odd + 1
            try:
                found = self._decode(record)
                formats.append(found.format)
                self._add(found, record, arrival, batch)
            except Unreadable as why:
                batch.rejected.append((record, why))
            except RegistryDown as why:
                batch.obstacle = str(why)
                break
            clock, count = arrival, count + 1
            if count % 16 == 0 and len(batch) >= most:
                break
        batch.formats.update(formats)
        return count, clock

    def parcels(self, batch: Batch) -> Iterator[tuple[int, Parcel]]:
        """The batch as parcels, each with its share."""
        rows = np.empty(len(batch.rows) // 4, ROW)
        for place, column in enumerate(("tag", "time", "value", "arrival")):
            rows[column] = batch.rows[place::4]
        rows["value"][np.isinf(rows["value"])] = nan
        homes = np.fromiter(map(self._shares.__getitem__, batch.rows[::4]), np.int64, len(rows))
        for share in range(SHARES):
            for announcement in batch.announcements:
                yield share, Parcel(VERSION, announcements=[announcement])
            for parcel in parcels(self._tags, rows[(homes == share) | (homes == _EVERY_SHARE)]):
                yield share, parcel
        if len(self._codes) > _MOST_KNOWN:
            self._forget()

    def _add(self, found: Found, record: Any, arrival: int, batch: Batch) -> None:
        """A reading that can't be used costs no other. The first such fault is raised at the end."""
        if found.event:
            batch.announcements += self._announcements(found.event, arrival)
        codes, rows, fault = self._codes, batch.rows, None
        written, time = None, min(record.timestamp, self._now) if record.timestamp > 0 else arrival
        for source, tag, stated, value in found.readings:
            if (code := codes.get((source, tag))) is None:
                code = self._code(source, tag)
            if code == _UNMATCHED:
                batch.unmatched += 1
                continue
            if stated is not written and self._keeps_time:
                try:
                    time, written = self._time(stated or record.timestamp), stated
                except InputError as error:
                    fault = fault or f"the time of {_shown(tag)}: {error}"
                    continue
            if type(value) is not float:
                try:
                    value = as_reading(value)
                except ValueError as error:
                    value, fault = nan, fault or f"the reading of {_shown(tag)} {error}"
            rows += code, time, value, arrival
        if fault:
            raise Unreadable("invalid", fault)

    def _time(self, stated: Any) -> int:
        time = any_time(stated, self._plan.mapping.timezone)
        if not EARLIEST_TIME + _YEAR < time < self._now + _YEAR:
            raise InputError(f"{stated!r} is more than a year from now, or before the year 2")
        return time

    def _code(self, stated: str | None, tag: str | Alias) -> int:
        code = len(self._tags)
        if isinstance(tag, Alias):
            source = tags.source_of(self._plan, stated)
            if (
                tags.is_name(source)
                and len(tag.origin + tag.number) < 1_000
                and (tag.origin + tag.number).isprintable()
            ):
                # Only the birth shows the tag, and so the source, if the tag names that.
                self._tags.append(tag.origin + ALIASED + tag.number)
                self._shares.append(_EVERY_SHARE if self._tags_name_sources else tags.share_of(source))
            else:
                code = _UNMATCHED
        elif found := self._match(stated, tag):
            self._tags.append(NAMED.join(found))
            self._shares.append(tags.share_of(found.source))
        else:
            code = _UNMATCHED
        if len(stated or "") + len(tag) < 1_000:
            self._codes[stated, tag] = code
        return code

    def _match(self, stated: str | None, tag: str) -> tags.Match | None:
        found = tags.match(self._plan, stated, tag[:1_000])
        if isinstance(found, tags.Match):
            self.matched.setdefault(found.sensor, tag)
            if self._plan.source and len(self.merged) < 2 and stated not in self.merged:
                self.merged.add(stated)
                if len(self.merged) == 2:
                    log.warning(
                        "--source makes one source of records that name several, such as %.200r", self.merged
                    )
            return found
        if len(self.unmatched) < _MOST_LISTED and (name := tag[:200]) not in self.unmatched:
            self.unmatched[name] = found
            if len(self.unmatched) <= _MOST_LOGGED:
                log.info("the tag %r is not used: %s", name, found)
        return None

    def _announcements(self, event: Birth | Death, arrival: int) -> Iterator[Announcement]:
        if len(event.origin) > 1_000 or not event.origin.isprintable():
            return
        if isinstance(event, Death):
            yield Announcement(arrival, event.origin, event.session, None)
            return
        named = [
            (NAMED.join(self._match(event.source, name) or ()), alias, bits)
            for name, alias, bits in event.tags
            if alias is None or (len(alias) < 250 and alias.isprintable())
        ]
        for start in range(0, max(len(named), 1), _ANNOUNCED_AT_ONCE):
            part = named[start : start + _ANNOUNCED_AT_ONCE]
            yield Announcement(arrival, event.origin, event.session, part, event.complete and not start)


def _shown(tag: str | Alias) -> str:
    return f"alias {tag.number[:200]!r}" if isinstance(tag, Alias) else repr(tag[:200])
