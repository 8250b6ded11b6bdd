"""The state of one sensors partition, and how it is written to the journal and read back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from consumers.clock import Clock
from consumers.state.replica import Replica
from consumers.state.source_index import Track, new_serial
from consumers.storage.intervals import HIGHEST, integers
from consumers.storage.journal import Cache, Entry
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import (
    RECORD_WEIGHT,
    Block,
    Left,
    Parcel,
    decode,
    encode,
    encode_plain,
    fitted,
    make_address,
)
from consumers.transport.cluster import same_id
from consumers.transport.outbox import Letter
from hccp_bus.errors import Unreadable
from hccp_engine import SCORING
from hccp_engine.answers import Answers, Issued
from hccp_engine.io.numbered import rows_by_name
from hccp_engine.live.source_state import Names

_SNAPSHOT_AFTER_BYTES = 2 << 20
_BLOCK_BYTES = 900_000
_SNAPSHOT_SHARE = 1 / 3  # of the journal at most
PARCEL_SOURCES = 64


class TopicIds(NamedTuple):
    """Kafka's ids of the topics that a shard's offsets and addresses point into."""

    sensors: str = ""
    journal: str = ""


class Admission(NamedTuple):
    """What became of a batch of samples, by their places in it.

    Attributes:
        oldest: the sources that now have an earlier sample than before, with its time.
        out_of_order: the times that are before their source's newest.
    """

    refused: list[tuple[int, Unreadable | None]]
    oldest: dict[str, int]
    out_of_order: dict[str, list[int]]


class Shard:
    """The sources of one sensors partition. Only its own methods change it.

    Changes are made ahead of their transaction, so a shard whose transaction fails must be dropped.

    Attributes:
        journal: the journal partition that it writes to.
        snapshot: the offset there of its last snapshot; -1 if a new one is needed.
        saved_time: when that was written.
    """

    def __init__(self, replica: Replica, number: int, journal: int, ids: TopicIds, clock: Clock) -> None:
        self.replica, self.number, self.journal, self.ids = replica, number, journal, ids
        self.key = journal_key(number)
        self.snapshot = -1
        self.saved_time, self._saved_size, self._unsaved = 0.0, 0, 0
        self._clock, self._cache_bytes = clock, 0
        self.clear()

    def clear(self) -> None:
        self.tracks: dict[str, Track] = {}
        self.states = self.replica.monitor.new_states()
        self.cache = Cache()
        self._fresh: set[str] = set()

    def limit_cache(self, size: int) -> None:
        self._cache_bytes = size

    # Scoring.

    def start(self, source: str) -> None:
        self.tracks[source] = Track(new_serial(self._clock.now()))

    def admit(self, sources: Sequence[str], times: Sequence[int]) -> Admission:
        """Take the samples' times. A source that has not been started is refused with no reason."""
        result, tracks = Admission([], {}, {}), self.tracks
        for index, (source, time) in enumerate(zip(sources, times, strict=True)):
            track = tracks.get(source)
            if track is None:
                result.refused.append((index, None))
            elif track.oldest < track.newest < time:  # as nearly all are, so it is worth saving the call
                track.newest = time
                track.times.append(time)
            elif refusal := track.admit(time):
                result.refused.append((index, refusal))
            else:
                if time == track.oldest:
                    result.oldest[source] = time
                if time != track.newest:
                    result.out_of_order.setdefault(source, []).append(time)
        return result

    def score(self, sources: Names, times: NDArray[np.int64], values: NDArray[np.float64]) -> Answers:
        """Answer for samples that have been admitted."""
        return self.replica.monitor.score(sources, times, values, states=self.states)

    def write_answers(
        self, outbox: StateOutbox, answers: Issued, offsets: NDArray[np.int64], position: int
    ) -> None:
        replica = self.replica
        template = Block(
            *(replica.tag, replica.layout, position, self._clock.now(), {}, integers(), b""),
            scoring=SCORING,
            sensors_id=self.ids.sensors,
            log_id=outbox.log_id,
            false_incidents=replica.monitor.false_incidents,
        )
        # The batch before may not have committed yet, so these count back from the last admitted.
        counts = Counter(answers.sources.tolist())
        serials = {source: self.tracks[source].admitted_until - count for source, count in counts.items()}
        built: list[Entry] = []  # `fitted` hands out a record straight after building it.

        def record(rows: Sequence[int]) -> bytes:
            part = slice(rows[0], rows[-1] + 1)
            own = answers if len(rows) == len(answers) else answers.take(part)
            by_source = rows_by_name(own.sources)
            firsts = {source: serials[source] for source in by_source}
            block = replace(template, first_serials=firsts, offsets=integers(offsets[part].tobytes()))
            built.append(Entry(block, own, by_source))
            return encode(replace(block, answers=own.to_bytes()))

        row_bytes = 8 * len(replica.sensors) + 4 * len(answers.classes) + 100
        for _, data in fitted(range(len(answers)), _BLOCK_BYTES // row_bytes, record):
            for source, own_rows in built[-1].rows.items():
                serials[source] += len(own_rows)
            letter = outbox.journal(self.journal, self.key, data)
            outbox.afterwards.append(partial(self._committed, letter, built[-1], len(data)))

    def take_fresh(self) -> set[str]:
        """The sources that have had samples since this was last called."""
        fresh, self._fresh = self._fresh, set()
        return fresh

    # Sources that come and go.

    def pack(self, sources: Sequence[str]) -> Parcel:
        held = {source: self.tracks[source] for source in sources if source in self.tracks}
        tracks, states = encode_plain(held), self.states.dump(list(held))
        return Parcel(
            self.replica.tag,
            tracks,
            states,
            scoring=SCORING,
            sensors_id=self.ids.sensors,
            journal_id=self.ids.journal,
        )

    def unpack(self, parcel: Parcel) -> None:
        tracks: dict[str, Track] = decode(parcel.tracks, dict[str, Track])
        self.drop(list(tracks))
        self.tracks |= tracks
        self.states.load(parcel.states)
        self._fresh |= tracks.keys()
        # These sources' earlier blocks may lie between the cached ones, under another partition's key.
        self.cache = Cache()
        if not same_id(parcel.journal_id, self.ids.journal):
            for track in tracks.values():
                track.expire({}, otherwise=HIGHEST)
        if parcel.tag != self.replica.tag:
            self._disown(list(tracks))

    def adopt(self, outbox: StateOutbox, parcel: Parcel) -> None:
        self.unpack(parcel)
        outbox.journal(self.journal, self.key, encode(parcel))
        self._unsaved += len(parcel.tracks) + len(parcel.states)

    def let_go(self, outbox: StateOutbox, sources: list[str]) -> None:
        self.drop(sources)
        for _, data in fitted(sources, 10_000, lambda group: encode(Left(list(group)))):
            outbox.journal(self.journal, self.key, data)

    def drop(self, sources: list[str]) -> None:
        self.states.drop([source for source in sources if self.tracks.pop(source, None) is not None])
        self._fresh.difference_update(sources)

    def expire(self, starts: Mapping[int, int]) -> dict[str, int]:
        """Forget what precedes each journal partition's start. Returns first serials, where any went."""
        if starts.get(self.journal, 0) > self.snapshot:
            self.snapshot = -1
        serials = {source: track.expire(starts) for source, track in self.tracks.items()}
        return {source: serial for source, serial in serials.items() if serial is not None}

    # Snapshots, and restoring.

    def wants_snapshot(self, max_age: float) -> bool:
        return (
            self.snapshot < 0
            or self._unsaved > max(_SNAPSHOT_AFTER_BYTES, self._saved_size * (1 / _SNAPSHOT_SHARE - 1))
            or self._clock.now() - self.saved_time > max_age
        )

    def save(self, outbox: StateOutbox, next_offset: int) -> None:
        """Write a snapshot. It must come before any samples in the same transaction."""
        records = list(self._snapshot_records(next_offset))
        letters = [outbox.journal(self.journal, self.key, record) for record in records]
        size, now = sum(map(len, records)), self._clock.now()
        outbox.afterwards.append(lambda: self.note_snapshot(letters[0].offset, now, size))

    def note_snapshot(self, offset: int, when: float, size: int) -> None:
        self.snapshot, self.saved_time, self._saved_size, self._unsaved = offset, when, size, 0

    def replay(self, offset: int, entry: Entry, size: int) -> None:
        """Advance over a block that was committed earlier, in a record of this size."""
        for source, serial in entry.block.first_serials.items():
            if source not in self.tracks or self.tracks[source].next_serial != serial:
                self.tracks[source] = Track(serial)
        self.admit(entry.answers.sources.tolist(), entry.answers.times.tolist())
        self.states.resume(entry.answers)
        self._place(offset, entry, size)

    def warm(self, answers: Issued) -> None:
        """Build look-back from samples that another model scored."""
        own = answers.take(np.flatnonzero([source in self.tracks for source in answers.sources]))
        self.states.warm(own.sources.tolist(), own.times, own.values)

    def take_over(self, last: Block | Parcel) -> None:
        """End a restore, whose last block or snapshot may be of another model, release or sensors topic."""
        if last.tag != self.replica.tag:
            self._disown(list(self.tracks))
        if (last.tag, last.scoring, last.sensors_id) != (self.replica.tag, SCORING, self.ids.sensors):
            self.snapshot = -1

    def _disown(self, sources: Sequence[str]) -> None:
        """These sources' samples so far were scored by another model, or with other settings."""
        for source in sources:
            self.tracks[source].since = self.tracks[source].next_serial

    def _snapshot_records(self, next_offset: int) -> Iterator[bytes]:
        empty = self.pack([])
        yield encode(replace(empty, first=True))
        for _, record in fitted(list(self.tracks), PARCEL_SOURCES, lambda group: encode(self.pack(group))):
            yield record
        yield encode(replace(empty, next_offset=next_offset, last=True))

    def _committed(self, letter: Letter, entry: Entry, size: int) -> None:
        self._place(letter.offset, entry, size)

    def _place(self, offset: int, entry: Entry, size: int) -> None:
        address = make_address(self.journal, offset)
        for source, rows in entry.rows.items():
            self.tracks[source].place(address, len(rows))
        self._fresh.update(entry.rows)
        self.cache.add(address, entry, self._cache_bytes)
        self._unsaved += size + RECORD_WEIGHT


def journal_key(number: int) -> bytes:
    return str(number).encode()
