"""Rebuilding a partition's state from the journal, a little at a time, so that the member keeps polling."""

import logging
from collections.abc import Generator, Iterator
from contextlib import suppress

import msgspec
import numpy as np

from consumers.state.partition import Shard
from consumers.storage.journal import Entry, Journal
from consumers.storage.records import Block, JournalRecord, Left, Parcel, decode, read_address, read_tag
from consumers.transport.cluster import Cluster
from consumers.transport.group import Feed

log = logging.getLogger(__name__)

# Bounds the pause in alarms when a new model has to build its look-back.
_WARM_SAMPLES = 200_000


class Pointer(msgspec.Struct):
    """Committed beside a sensors offset. Without it the whole journal partition is read, to the same end.

    Attributes:
        snapshot: an offset in the journal partition at which a snapshot starts.
        writer: lets a member see that nobody has had the partition since it did.
    """

    journal: int
    snapshot: int
    writer: str

    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def of(feed: Feed) -> "Pointer | None":
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(feed.committed.metadata or "" if feed.committed else "", type=Pointer)
        return None


def restore(
    shard: Shard, pointer: Pointer | None, journal: Journal, cluster: Cluster
) -> Generator[None, None, tuple[int | None, int]]:
    """Yields often. Returns the next sensors offset, if known, and the journal offsets lost."""
    partition = journal.partition(shard.journal)
    start, end = cluster.extent(partition)
    wanted = pointer.snapshot if pointer and 0 <= pointer.snapshot < end else start
    next_offset, began, size, tag = None, -1, 0, shard.shared.tag
    for batch in journal.cursor.batches(partition, max(start, wanted), end):
        for raw in batch:
            match decode(raw.value, JournalRecord) if raw.key == shard.key else None:
                case Block() as block:
                    shard.replay(raw.offset, Entry.of(block))
                    next_offset, tag = block.offsets[-1] + 1, block.tag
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
                        next_offset, tag = parcel.next_offset, parcel.tag
                        if read_tag(tag)[0] != read_tag(shard.shared.tag)[0]:
                            yield from _warm(shard, journal, raw.offset)
        yield
    lost = max(start - wanted, 0) if shard.snapshot < 0 else 0
    if lost:
        log.error(
            "retention deleted this partition's last snapshot, so look-back and incidents start afresh",
            extra={"partition": shard.number},
        )
    if tag != shard.shared.tag:
        shard.disown(list(shard.tracks))
        shard.snapshot = -1
    return next_offset, lost


def _warm(shard: Shard, journal: Journal, end: int) -> Iterator[None]:
    """Build this model's look-back from the latest samples that another model scored."""
    addresses = [np.array(track.addresses, np.int64) for track in shard.tracks.values()]
    journals, offsets = read_address(np.concatenate([*addresses, np.empty(0, np.int64)]))
    offsets = np.sort(offsets[journals == shard.journal])[-_WARM_SAMPLES:]
    start = int(offsets[0]) if len(offsets) else end
    for batch in journal.cursor.batches(journal.partition(shard.journal), start, end):
        for raw in batch:
            block = decode(raw.value, JournalRecord) if raw.key == shard.key else None
            if isinstance(block, Block) and block.layout == shard.layout:
                answers = Entry.of(block).answers
                own = answers.take(np.flatnonzero([source in shard.tracks for source in answers.sources]))
                shard.states.warm(own.sources.tolist(), own.times, own.values)
        yield
