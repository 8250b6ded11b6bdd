"""Joining labels to samples: deciding which part of the journal to compare with the ledger, and when.

Comparing is idempotent. So a label that is early, late, doubled, corrected or retracted needs no case of its
own, and work that a crash interrupts is simply planned again.
"""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

from consumers.labels.reconcile import Lessons
from consumers.state.partition import Shard
from consumers.state.source_index import REMEMBERED
from consumers.storage.intervals import Intervals
from consumers.storage.journal import Entry, Journal
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Block, Joined
from hccp_engine.live.source_state import SourceStates

Mark = tuple[int, int]  # a log position and a serial

_CROWDED = 64


@dataclass
class Sweep:
    """One pass over part of the journal.

    Attributes:
        serials: what to compare, for each source.
        since: how far each source had been planned before this sweep.
        addresses: what is left to read.
    """

    scratch: SourceStates
    serials: dict[str, range] = field(default_factory=dict)
    since: dict[str, Mark] = field(default_factory=dict)
    addresses: Intervals = field(default_factory=Intervals)
    fetched: deque[Block] = field(default_factory=deque)

    @property
    def done(self) -> bool:
        return not self.addresses and not self.fetched

    def add(self, source: str, serials: range) -> None:
        known = self.serials.get(source, serials)
        self.serials[source] = range(min(known.start, serials.start), max(known.stop, serials.stop))

    def absorb(self, later: "Sweep") -> None:
        self.since = later.since | self.since
        for source, serials in later.serials.items():
            self.add(source, serials)
        for start, end, _ in later.addresses:
            self.addresses.assign(start, end)


class Joiner:
    """Works for one shard, and only while the ledger shows all that its member has written."""

    def __init__(self, shard: Shard, journal: Journal) -> None:
        self._shard, self._journal = shard, journal
        self._planned: dict[str, Mark] = {}
        self._backlog: list[Sweep] = []  # one under way, and one that gathers the rest
        self._backlogs_turn = False
        self._compared: Counter[str] = Counter()

    @property
    def backlog(self) -> int:
        """The number of sources whose labels are not done."""
        return len({source for sweep in self._backlog for source in sweep.since})

    def advance(self, outbox: StateOutbox, lessons: Lessons, position: int, seconds: float) -> None:
        """Work for about this long. New labels take turns with the backlog, so a huge one delays no other."""
        self._backlogs_turn = bool(self._backlog) and not self._backlogs_turn
        new = None if self._backlogs_turn else self._plan(position)
        sweep = new or next(iter(self._backlog), None)
        if sweep is None:
            return
        self._read(sweep, lessons, time.monotonic() + seconds, may_fetch=not new)
        if sweep.done:
            self._backlog = self._backlog if new else self._backlog[1:]
            self._finish(outbox, lessons, sweep)
        elif new and len(self._backlog) == 2:
            self._backlog[1].absorb(new)
        elif new:
            self._backlog.append(new)

    def forget(self, sources: list[str]) -> None:
        for source in sources:
            self._planned.pop(source, None)
            self._compared.pop(source, None)
            for sweep in self._backlog:
                sweep.serials.pop(source, None)
                sweep.since.pop(source, None)

    def _plan(self, position: int) -> Sweep | None:
        shard, ledger, progress = self._shard, self._shard.shared.ledger, self._shard.shared.progress
        sources = (shard.fresh & ledger.wanted.keys()) | (progress.due.keys() & shard.tracks.keys())
        for source in shard.fresh - sources:
            self._planned[source] = position, shard.tracks[source].next_serial
        shard.fresh.clear()
        sweep = Sweep(shard.shared.monitor.new_states())
        for source in sources:
            track = shard.tracks[source]
            since = self._planned.get(source) or (0, progress.checked.get(source, 0))
            self._planned[source] = position, track.next_serial
            due = Intervals()
            for offset, start, end in progress.due.get(source, ()):
                if offset >= since[0]:
                    due.assign(start, end)
            found = track.find(due) + track.find(ledger.wanted.get(source, Intervals()), since[1])
            if due or found:
                sweep.since[source] = since
            for first, last in found:
                # Another model's samples are scored again, which needs the samples before them.
                lead = REMEMBERED if first < track.since else 0
                sweep.add(source, range(first - lead, last + 1))
                for start, end in track.locate(first - lead, last):
                    sweep.addresses.assign(start, end)
        return sweep if sweep.since else None

    def _read(self, sweep: Sweep, lessons: Lessons, deadline: float, may_fetch: bool) -> None:
        while not sweep.done:
            if sweep.fetched:
                lessons.study(Entry.of(sweep.fetched.popleft()), sweep.serials, sweep.scratch)
            else:
                start, end = sweep.addresses.starts[0], sweep.addresses.ends[0]
                if cached := self._shard.cache.first(start, end):
                    reached, entry = cached
                    lessons.study(entry, sweep.serials, sweep.scratch)
                elif may_fetch:
                    blocks, reached = self._journal.fetch(start, end)
                    sweep.fetched.extend(blocks)
                else:
                    return
                sweep.addresses.erase(start, reached)
            if time.monotonic() > deadline:
                return

    def _finish(self, outbox: StateOutbox, lessons: Lessons, sweep: Sweep) -> None:
        lessons.marks |= {
            source: min(
                (other.since[source] for other in self._backlog if source in other.since),
                default=self._planned[source],
            )
            for source in sweep.since
        }
        self._compared.update({source: len(serials) for source, serials in sweep.serials.items()})
        if ranges := [each for source in sweep.serials for each in self._joinable(source)]:
            outbox.share(Joined(ranges))

    def _joinable(self, source: str) -> list[tuple[str, int, int]]:
        """Labels sent sample by sample would fill the ledger, so those with nothing between are joined."""
        ledger = self._shard.shared.ledger
        count = len(ledger.wanted.get(source, ()))
        if count < _CROWDED or self._compared[source] < max(count // 4, REMEMBERED):
            return []
        del self._compared[source]
        ranges = self._shard.tracks[source].fully_labelled(ledger.counted.get(source, Intervals()))
        return [(source, start, end) for start, end in ranges]
