"""The state of one sensors partition, and how it is written to the journal and read back."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from consumers.state.replicated import Shared
from consumers.state.source_index import Track
from consumers.storage.intervals import integers
from consumers.storage.journal import Cache, Entry
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import (
    TARGET_BYTES,
    Block,
    Left,
    Parcel,
    decode,
    encode,
    fitted,
    make_address,
    make_layout,
)
from consumers.transport.outbox import Letter
from hccp_engine.answers import Answers

_SNAPSHOT_AFTER_BYTES = 2 << 20
PARCEL_SOURCES = 64


class Shard:
    """Changes are made ahead of their transaction, so a shard whose transaction fails must be dropped.

    Attributes:
        journal: the journal partition that it writes to.
        snapshot: the offset there of its last snapshot; -1 if a new one is needed.
        saved_time: when that was written.
        fresh: sources with samples that have not been compared with their labels.
    """

    def __init__(self, shared: Shared, number: int, journal: int, cache_bytes: int) -> None:
        self.shared, self.number, self.journal = shared, number, journal
        self.key = str(number).encode()
        self.layout = make_layout(shared.sensors)
        self.cache_bytes = cache_bytes
        self.snapshot = -1
        self.saved_time, self._saved_size, self._unsaved = 0.0, 0, 0
        self.clear()

    def clear(self) -> None:
        self.tracks: dict[str, Track] = {}
        self.states = self.shared.monitor.new_states()
        self.fresh: set[str] = set()
        self.cache = Cache()

    def write_answers(
        self, outbox: StateOutbox, answers: Answers, offsets: Sequence[int], position: int
    ) -> None:
        """Journal answers whose samples have been admitted."""
        tag, now = self.shared.tag, time.time()
        serials = {source: self.tracks[source].next_serial for source in set(answers.sources.tolist())}
        row_bytes = 8 * len(self.shared.sensors) + 16 * len(answers.classes) + 400

        def part(rows: Sequence[int]) -> Answers:
            return answers if len(rows) == len(answers) else answers.take(np.asarray(rows))

        most = 2 * TARGET_BYTES // row_bytes
        for rows, data in fitted(range(len(answers)), most, lambda rows: part(rows).to_bytes()):
            block = Block(
                tag, self.layout, position, now, {}, integers(offsets[rows[0] : rows[-1] + 1]), data
            )
            entry = Entry.of(block, part(rows))
            for source, own in entry.rows.items():
                block.first_serials[source] = serials[source]
                serials[source] += len(own)
            letter = outbox.journal(self.journal, self.key, encode(block))
            outbox.afterwards.append(partial(self._committed, letter, entry))

    def replay(self, offset: int, entry: Entry) -> None:
        """Advance over a block that was committed earlier."""
        times = entry.answers.times.tolist()
        for source, rows in entry.rows.items():
            serial = entry.block.first_serials[source]
            if source not in self.tracks or self.tracks[source].next_serial != serial:
                self.tracks[source] = Track(serial)
            for row in rows:
                self.tracks[source].admit(times[row])
        self.states.resume(entry.answers)
        self._place(offset, entry)

    def pack(self, sources: Sequence[str]) -> Parcel:
        tracks = encode({source: self.tracks[source] for source in sources})
        return Parcel(self.shared.tag, tracks, self.states.dump(list(sources)))

    def unpack(self, parcel: Parcel) -> None:
        tracks: dict[str, Track] = decode(parcel.tracks, dict[str, Track])
        self.drop(list(tracks))
        self.tracks |= tracks
        self.states.load(parcel.states)
        self.fresh |= tracks.keys()
        # These sources' earlier blocks may lie between the cached ones, under another partition's key.
        self.cache = Cache()
        if parcel.tag != self.shared.tag:
            self.disown(list(tracks))

    def disown(self, sources: Sequence[str]) -> None:
        """These sources' samples so far were scored by another model, or with other settings."""
        for source in sources:
            self.tracks[source].since = self.tracks[source].next_serial

    def adopt(self, outbox: StateOutbox, parcel: Parcel) -> None:
        self.unpack(parcel)
        outbox.journal(self.journal, self.key, encode(parcel))
        self._unsaved += len(parcel.tracks) + len(parcel.states)

    def let_go(self, outbox: StateOutbox, sources: list[str]) -> None:
        self.drop(sources)
        outbox.journal(self.journal, self.key, encode(Left(sources)))

    def drop(self, sources: list[str]) -> None:
        self.states.drop([source for source in sources if self.tracks.pop(source, None) is not None])
        self.fresh.difference_update(sources)

    def wants_snapshot(self, max_age: float) -> bool:
        return (
            self.snapshot < 0
            or self._unsaved > max(_SNAPSHOT_AFTER_BYTES, self._saved_size)
            or time.time() - self.saved_time > max_age
        )

    def save(self, outbox: StateOutbox, next_offset: int) -> None:
        """Write a snapshot. It must come before any samples in the same transaction."""
        records = list(self._snapshot_records(next_offset))
        letters = [outbox.journal(self.journal, self.key, record) for record in records]
        size = sum(map(len, records))
        outbox.afterwards.append(lambda: self.note_snapshot(letters[0].offset, time.time(), size))

    def note_snapshot(self, offset: int, when: float, size: int) -> None:
        self.snapshot, self.saved_time, self._saved_size, self._unsaved = offset, when, size, 0

    def _snapshot_records(self, next_offset: int) -> Iterator[bytes]:
        empty = self.pack([])
        yield encode(replace(empty, first=True))
        for _, record in fitted(list(self.tracks), PARCEL_SOURCES, lambda group: encode(self.pack(group))):
            yield record
        yield encode(replace(empty, next_offset=next_offset, last=True))

    def _committed(self, letter: Letter, entry: Entry) -> None:
        self._place(letter.offset, entry)

    def _place(self, offset: int, entry: Entry) -> None:
        address = make_address(self.journal, offset)
        for source, rows in entry.rows.items():
            self.tracks[source].place(address, len(rows))
        self.fresh.update(entry.rows)
        self.cache.add(address, entry, self.cache_bytes)
        self._unsaved += entry.weight
