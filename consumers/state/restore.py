"""Rebuilding a partition's state from the journal, a little at a time, so that the member keeps polling."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from consumers.state.partition import Shard, journal_key
from consumers.storage.connection import Connection
from consumers.storage.journal import Entry, Journal
from consumers.storage.records import Block, JournalRecord, Left, Parcel, decode, read_address, read_tag
from consumers.storage.topics import JOURNAL
from consumers.transport.cluster import same_id

# Bounds the pause in alarms when a new model has to build its look-back.
_WARM_SAMPLES = 200_000


class Pointer(msgspec.Struct):
    """Where a partition's last snapshot is. It is committed beside the sensors offset, to spare a search.

    Attributes:
        snapshot: an offset in the journal partition at which a snapshot starts.
        writer: lets a member see that nobody has had the partition since it did.
    """

    journal: int
    snapshot: int
    writer: str = ""
    journal_id: str = ""

    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def read(text: str) -> Pointer | None:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=Pointer)
        return None


class Restored(NamedTuple):
    """What a restore found.

    Attributes:
        next_offset: the first sensors offset that has not been scored, if the journal knows.
        has_snapshot: whether the state is whole.
        lost_offsets: how much of the journal that it needed retention had deleted.
        sensors_replaced: the journal's samples came from an earlier sensors topic.
    """

    next_offset: int | None
    has_snapshot: bool
    lost_offsets: int
    sensors_replaced: bool


def locate(
    connection: Connection, number: int, pointer: Pointer | None, *, has_sources: bool
) -> Generator[None, None, Pointer]:
    """Find a sensors partition's state, by its pointer if that holds and otherwise by a search."""
    cluster, journal = connection.cluster, connection.journal
    count = len(cluster.partitions(JOURNAL))
    # It chose its journal partition by how many there were, which may have been fewer.
    places = [number % fewer for fewer in range(count, 0 if has_sources else count - 1, -1)]
    if pointer and pointer.journal < count and same_id(pointer.journal_id, cluster.topic_id(JOURNAL)):
        if 0 <= pointer.snapshot < cluster.extent(journal.partition(pointer.journal))[1]:
            return pointer
        places = [pointer.journal]
    for place in dict.fromkeys(places):
        start, end = cluster.extent(journal.partition(place))
        if (offset := (yield from journal.find_snapshot(place, journal_key(number), start, end))) is not None:
            return Pointer(place, offset)
    return Pointer(places[0], -1)


def restore(shard: Shard, connection: Connection, offset: int) -> Generator[None, None, Restored]:
    """Read the shard's journal partition from an offset on, or nothing for -1. It yields often."""
    journal, partition = connection.journal, connection.journal.partition(shard.journal)
    start, end = connection.cluster.extent(partition)
    last: Block | Parcel | None = None
    began, size = -1, 0
    for batch in journal.cursor.batches(partition, max(start, offset) if offset >= 0 else end, end):
        for raw in batch:
            match decode(raw.value, JournalRecord) if raw.key == shard.key else None:
                case Block() as block:
                    shard.replay(raw.offset, Entry.of(block), len(raw.value))
                    last = block
                    yield
                case Left(sources):
                    shard.drop(sources)
                case Parcel() as parcel:
                    if parcel.first:
                        shard.clear()
                        began, size = raw.offset, 0
                    shard.unpack(parcel)
                    size += len(raw.value)
                    if parcel.last and began >= 0:
                        shard.note_snapshot(began, raw.timestamp / 1000, size)
                        last = parcel
                        if read_tag(parcel.tag).model != shard.replica.model.id:
                            yield from _warm(shard, journal, raw.offset)
        yield
    has_snapshot = shard.snapshot >= 0
    lost = 0 if has_snapshot or offset < 0 else max(start - offset, 0)
    if last is None:
        return Restored(None, has_snapshot, lost, False)
    shard.take_over(last)
    if not same_id(last.sensors_id, shard.ids.sensors):
        return Restored(None, has_snapshot, lost, True)
    return Restored(
        last.offsets[-1] + 1 if isinstance(last, Block) else last.next_offset, has_snapshot, lost, False
    )


def _warm(shard: Shard, journal: Journal, end: int) -> Iterator[None]:
    """Build this model's look-back from the latest samples that another model scored."""
    addresses = [np.array(track.addresses, np.int64) for track in shard.tracks.values()]
    journals, offsets = read_address(np.concatenate([*addresses, np.empty(0, np.int64)]))
    offsets = np.sort(offsets[journals == shard.journal])[-_WARM_SAMPLES:]
    start = int(offsets[0]) if len(offsets) else end
    for batch in journal.cursor.batches(journal.partition(shard.journal), start, end):
        for raw in batch:
            block = decode(raw.value, JournalRecord) if raw.key == shard.key else None
            if isinstance(block, Block) and block.layout == shard.replica.layout:
                shard.warm(Entry.of(block).answers)
        yield
