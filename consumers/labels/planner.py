"""Joining labels to samples: deciding which part of the journal to compare with the ledger, and when.

Comparing is idempotent. So a label that is early, late, doubled, corrected or retracted needs no case of its
own, and work that a crash interrupts is simply planned again.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from consumers.labels.reconcile import Reconciler
from consumers.labels.tidying import Tidier
from consumers.state.partition import Shard
from consumers.state.source_index import REMEMBERED
from consumers.storage.intervals import Intervals
from consumers.storage.journal import BlockReader, Journal
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Mark
from hccp_engine.live.source_state import SourceStates


@dataclass
class Pass:
    """One reading of part of the journal.

    Attributes:
        scratch: the look-back with which another model's samples are scored again.
        serials: what to compare, for each source.
        since: how far each source had been planned before this pass.
    """

    scratch: SourceStates
    serials: dict[str, range] = field(default_factory=dict)
    since: dict[str, Mark] = field(default_factory=dict)
    blocks: BlockReader = field(default_factory=BlockReader)

    def add(self, source: str, serials: range) -> None:
        known = self.serials.get(source, serials)
        self.serials[source] = range(min(known.start, serials.start), max(known.stop, serials.stop))

    def absorb(self, later: Pass) -> None:
        self.since = later.since | self.since
        for source, serials in later.serials.items():
            self.add(source, serials)
        for start, end, _ in later.blocks.addresses:
            self.blocks.addresses.assign(start, end)


class Joiner:
    """Brings one shard's labels to its samples. The ledger must show all that its member has written."""

    def __init__(self, shard: Shard, journal: Journal) -> None:
        self._shard, self._journal = shard, journal
        self.tidier = Tidier(shard)
        self._planned: dict[str, Mark] = {}
        self._backlog: list[Pass] = []  # one under way, and one that gathers the rest
        self._backlogs_turn = False

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog)

    def unfinished(self) -> set[str]:
        """The sources whose labels are not done."""
        return {source for each in self._backlog for source in each.since}

    def advance(
        self, outbox: StateOutbox, reconciler: Reconciler, position: int, enough: Callable[[], bool]
    ) -> None:
        """Work until it is `enough`. New labels take turns with the backlog, so no huge one delays them."""
        self.tidier.note_settled()
        self._backlogs_turn = bool(self._backlog) and not self._backlogs_turn
        new = None if self._backlogs_turn else self._plan(position)
        current = new or next(iter(self._backlog), None)
        if current is None:
            return
        self._read(current, reconciler, enough, may_fetch=not new)
        if current.blocks.done:
            self._backlog = self._backlog if new else self._backlog[1:]
            self._finish(outbox, reconciler, current)
        elif new and len(self._backlog) == 2:
            self._backlog[1].absorb(new)
        elif new:
            self._backlog.append(new)

    def forget(self, sources: list[str]) -> None:
        for source in sources:
            self._planned.pop(source, None)
            self.tidier.forget(source)
            for each in self._backlog:
                each.serials.pop(source, None)
                each.since.pop(source, None)

    def _plan(self, position: int) -> Pass | None:
        shard, ledger, uptake = self._shard, self._shard.replica.ledger, self._shard.replica.uptake
        fresh = shard.take_fresh()
        sources = (fresh & ledger.wanted.keys()) | (uptake.due.keys() & shard.tracks.keys())
        for source in fresh - sources:
            self._planned[source] = Mark(position, shard.tracks[source].next_serial)
        if not sources:
            return None
        new = Pass(shard.replica.monitor.new_states())
        for source in sources:
            track = shard.tracks[source]
            since = self._planned.get(source) or Mark(0, uptake.checked.get(source, 0))
            self._planned[source] = Mark(position, track.next_serial)
            due = Intervals()
            for offset, start, end in uptake.due.get(source, ()):
                if offset >= since.position:
                    due.assign(start, end)
            found = track.find(due) + track.find(ledger.wanted.get(source, Intervals()), since.serial)
            if due or found:
                new.since[source] = since
            for first, last in found:
                # Another model's samples are scored again, which needs the samples before them.
                lead = REMEMBERED if first < track.since else 0
                first = max(first - lead, ledger.first_serials.get(source, 0))
                if first <= last:
                    new.add(source, range(first, last + 1))
                    for start, end in track.locate(first, last):
                        new.blocks.addresses.assign(start, end)
        return new if new.since else None

    def _read(
        self, current: Pass, reconciler: Reconciler, enough: Callable[[], bool], may_fetch: bool
    ) -> None:
        blocks, cache = current.blocks, self._shard.cache
        while not blocks.done and (may_fetch or not blocks.needs_fetch(cache)):
            if entry := blocks.next(cache, self._journal):
                reconciler.study(entry, current.serials, current.scratch)
            if enough():
                return

    def _finish(self, outbox: StateOutbox, reconciler: Reconciler, done: Pass) -> None:
        reconciler.marks |= {
            source: min(
                (other.since[source] for other in self._backlog if source in other.since),
                default=self._planned[source],
            )
            for source in done.since
        }
        self.tidier.tidy(outbox, done.serials)
