"""Copying labelled samples to the episodes topic, where they outlive the journal.

A source's samples are kept in *cells* of successive serials. Each class keeps the cells of lowest rank: first
those around the start of each labelled stretch, then others. Within both kinds the rank is a hash, so what
stays is an even sample of all time.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from consumers.clock import Clock
from consumers.state.episode_index import CELL_SAMPLES, read_key, record_key
from consumers.state.partition import Shard
from consumers.state.replica import Replica
from consumers.storage.intervals import NO_CODE, Intervals, Ints, integers
from consumers.storage.journal import BlockReader, Entry, Journal
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Archived, Cell, SerialRun, Stretch, encode, fitted
from consumers.storage.topics import EPISODES
from hccp_engine.answers import Issued

_ONSET_CELLS = 4
_READINGS_A_ROUND = 2_000_000
_TURN_BYTES = 500_000
_PAUSE_SECONDS = 1
_PAUSE_FOR_WORK = 10  # It works for a tenth of the time at most.
_LONGEST_REST_SECONDS = 3_600
_REMEMBERED_RESTS = 20_000


class _Rest(NamedTuple):
    until: float
    seconds: float


_NO_REST = _Rest(0, _PAUSE_SECONDS / 2)


class _Draft:
    """A row for each of the serials that a cell looks for, and whether it has been read."""

    def __init__(self, serials: range, sensors: int) -> None:
        self.serials, self.is_read = serials, np.zeros(len(serials), np.bool_)
        self.times, self.values = np.empty(len(serials), np.int64), np.empty((len(serials), sensors), "<f8")

    def copy(self, answers: Issued, rows: Ints, first: int) -> None:
        """Take what it can of these rows, whose serials count up from `first`."""
        shift = first - self.serials.start
        rows = rows[max(-shift, 0) : max(len(self.serials) - shift, 0)]
        own = slice(max(shift, 0), max(shift, 0) + len(rows))
        self.times[own], self.values[own], self.is_read[own] = answers.times[rows], answers.values[rows], True


class Archivist:
    """Works in rounds: it chooses one shard's cells, reads them from the journal and writes them.

    A round spans several transactions. Each turn needs a ledger that shows all that its member has written.
    """

    def __init__(self, replica: Replica, journal: Journal, topic_id: str, clock: Clock) -> None:
        self._replica, self._journal, self._topic_id, self._clock = replica, journal, topic_id, clock
        self._round: Iterator[None] | None = None
        self._next_round = self._spent = 0.0
        self._outbox, self._record, self._written = StateOutbox(), Archived(topic_id), 0
        # A cell whose labels trickle in is written ever more rarely.
        self._rests: dict[str, _Rest] = {}

    @property
    def busy(self) -> bool:
        return self._round is not None

    def advance(self, outbox: StateOutbox, shards: Sequence[Shard], seconds: float) -> None:
        index, began = self._replica.ledger.episodes, self._clock.monotonic()
        if index.topic_id != self._topic_id:
            outbox.share(Archived(self._topic_id))
            return
        if self._round is None:
            if began < self._next_round or not (index.changed or index.unwanted):
                return
            self._round, self._spent = self._work(list(shards)), 0
        self._outbox, self._record, self._written = outbox, Archived(self._topic_id), 0
        for _ in self._round:
            if self._clock.monotonic() > began + seconds or self._written > _TURN_BYTES:
                break
        else:
            self._round = None
        self._share(outbox)
        self._spent += (now := self._clock.monotonic()) - began
        self._next_round = now + max(_PAUSE_SECONDS, _PAUSE_FOR_WORK * self._spent)

    def _share(self, outbox: StateOutbox) -> None:
        done, topic = self._record, self._topic_id
        outbox.share_all(done.deleted, lambda keys: Archived(topic, deleted=list(keys)))
        outbox.share_all(done.cells, lambda cells: Archived(topic, cells=list(cells)))
        outbox.share_all(done.considered, lambda runs: Archived(topic, considered=list(runs)))

    def _work(self, shards: list[Shard]) -> Iterator[None]:
        self._delete_unwanted({shard.number for shard in shards})
        self._written = _TURN_BYTES + 1 if self._record.deleted else 0  # The index must show it first.
        yield
        for shard in shards:
            drafts: dict[str, dict[int, _Draft]] = defaultdict(dict)
            yield from self._choose(shard, drafts)
            yield from self._read(shard, drafts)
            for source, cells in drafts.items():
                for number, draft in cells.items():
                    if source in shard.tracks:
                        self._write(source, number, draft)
                    yield

    def _delete_unwanted(self, partitions: set[int]) -> None:
        """Only the member that may write a cell deletes it."""
        ledger = self._replica.ledger
        for key in ledger.episodes.unwanted:
            source, _ = read_key(key)
            if ledger.homes.get(source, 0) in partitions:
                self._delete(source, ledger.episodes.firsts[key])
                self._record.deleted.append(key)

    def _choose(self, shard: Shard, drafts: dict[str, dict[int, _Draft]]) -> Iterator[None]:
        ledger = self._replica.ledger
        bars, room = (
            ledger.episodes.bars(),
            max(_READINGS_A_ROUND // len(self._replica.sensors) // CELL_SAMPLES, 8),
        )
        for source in ledger.episodes.changed.keys() & shard.tracks.keys():
            changed = ledger.episodes.changed.get(source, Intervals())
            own = {
                n
                for first, last, _ in changed
                for n in range(first // CELL_SAMPLES, last // CELL_SAMPLES + 1)
            }
            # The cell before a labelled stretch holds its look-back.
            for number in sorted(own | {number - 1 for number in own}):
                if room <= 0 or source not in shard.tracks:
                    break
                key, track = record_key(source, number), shard.tracks[source]
                first = max(number * CELL_SAMPLES, ledger.first_serials.get(source, 0))
                serials = range(first, min((number + 1) * CELL_SAMPLES, track.next_serial))
                if key in ledger.episodes.firsts:
                    wanted = number in own
                else:
                    wanted = any(
                        rank < bars.get(code, 2) for code, rank in self._ranks(source, number).items()
                    )
                if not wanted or not serials:
                    if number in own:
                        last = (number + 1) * CELL_SAMPLES - 1
                        self._record.considered.append(SerialRun(source, number * CELL_SAMPLES, last, 0))
                elif self._clock.monotonic() >= self._rests.get(key, _NO_REST).until:
                    drafts[source][number], room = _Draft(serials, len(self._replica.sensors)), room - 1
                yield

    def _ranks(self, source: str, number: int) -> dict[int, float]:
        first, ranks = number * CELL_SAMPLES, dict[int, float]()
        runs = self._replica.ledger.counted.get(source, Intervals()).within(
            first, first + 2 * CELL_SAMPLES - 1
        )
        for code, onset in {(code, start // CELL_SAMPLES) for start, _, code in runs if code != NO_CODE}:
            is_onset = number < onset + _ONSET_CELLS
            group = onset if is_onset else number // _ONSET_CELLS
            rank = (not is_onset) + _hash(record_key(source, group))
            ranks[code] = min(rank, ranks.get(code, rank))
        return ranks

    def _read(self, shard: Shard, drafts: dict[str, dict[int, _Draft]]) -> Iterator[None]:
        blocks = BlockReader()
        for source in drafts.keys() & shard.tracks.keys():
            for draft in drafts[source].values():
                for start, end in shard.tracks[source].locate(draft.serials[0], draft.serials[-1]):
                    blocks.addresses.assign(start, end)
        while not blocks.done:
            entry = blocks.next(shard.cache, self._journal)
            if entry and entry.block.layout == self._replica.layout:
                for source in drafts.keys() & entry.rows.keys():
                    _copy(entry, source, drafts[source])
            yield

    def _write(self, source: str, number: int, draft: _Draft) -> None:
        ledger, now, key = self._replica.ledger, self._clock.now(), record_key(source, number)
        names, wanted = np.array([*ledger.classes, None], object), ledger.wanted.get(source, Intervals())

        def record(serials: Sequence[int]) -> bytes:
            rows = np.asarray(serials) - draft.serials.start
            times, values = integers(draft.times[rows].tobytes()), draft.values[rows].tobytes()
            sensors, labels = self._replica.sensors, names[wanted.at(times)].tolist()
            return encode(Stretch(source, now, sensors, integers(serials), times, values, labels))

        self._record.considered.append(SerialRun(source, number * CELL_SAMPLES, draft.serials[-1], 0))
        read = np.flatnonzero(draft.is_read) + draft.serials.start
        serials = integers(read[read >= ledger.first_serials.get(source, 0)].tobytes())
        if not serials:
            return
        before, ranks, firsts = ledger.episodes.firsts.get(key, []), self._ranks(source, number), []
        for group, data in fitted(serials, CELL_SAMPLES, record):
            firsts.append(group[0])
            self._outbox.send(EPISODES, partition=0, key=record_key(source, group[0]).encode(), value=data)
            self._written += len(data)
        self._delete(source, [first for first in before if first > serials[0] and first not in firsts])
        # What the journal no longer has stays as it was written.
        if earlier := [first for first in before if first < serials[0]]:
            ranks = {code: kept[key] for code, kept in ledger.episodes.ranks.items() if key in kept} | ranks
        self._record.cells.append(Cell(source, number, ranks, earlier + firsts))
        rest = min(2 * self._rests.pop(key, _NO_REST).seconds, _LONGEST_REST_SECONDS)
        self._rests[key] = _Rest(self._clock.monotonic() + rest, rest)
        if len(self._rests) > _REMEMBERED_RESTS:
            del self._rests[next(iter(self._rests))]

    def _delete(self, source: str, firsts: list[int]) -> None:
        for first in firsts:
            self._outbox.send(EPISODES, partition=0, key=record_key(source, first).encode(), value=None)


def _hash(text: str) -> float:
    """From 0 to 1."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) / 2**48


def _copy(entry: Entry, source: str, drafts: dict[int, _Draft]) -> None:
    first, rows = entry.block.first_serials[source], entry.rows[source]
    for number in range(first // CELL_SAMPLES, (first + len(rows) - 1) // CELL_SAMPLES + 1):
        if draft := drafts.get(number):
            draft.copy(entry.answers, rows, first)
