"""Which parts of the journal hold a selection of samples, so that checking an hour needn't read a month."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from kafka import TopicPartition

from consumers.state.restore import locate
from consumers.state.source_index import Track
from consumers.storage.connection import Connection
from consumers.storage.intervals import HIGHEST, Intervals
from consumers.storage.records import Block, JournalRecord, Parcel, decode, make_address, read_address
from consumers.storage.topics import JOURNAL
from consumers.tools.compare import Selection
from consumers.tools.ledger import read_ledger
from consumers.transport.cluster import same_id
from hccp_engine.answers import Issued


@dataclass
class Stream:
    """One sensors partition's records in a range of a journal partition.

    Attributes:
        position: the log position of its first selected block, or 0.
        timestamps: Kafka's, of its first and last selected blocks.
    """

    journal: TopicPartition
    key: bytes
    start: int
    end: int
    position: int = 0
    timestamps: tuple[int, int] = (0, HIGHEST)


def whole_journal(connection: Connection) -> list[Stream]:
    streams = []
    for journal in connection.cluster.partitions(JOURNAL):
        start, end = connection.cluster.extent(journal)
        keys = {raw.key for raw in connection.cursor.records(journal, start, end)}
        streams += [Stream(journal, key, start, end) for key in sorted(keys)]
    return streams


def selected_part(connection: Connection, selection: Selection) -> list[Stream]:
    """Each stream runs from the snapshot before its first selected block to its last."""
    journal, streams = connection.journal, dict[tuple[int, bytes], Stream]()
    for first, last, _ in _likely_addresses(connection, selection):
        (number, start), (_, end) = read_address(first), read_address(last)
        partition = journal.partition(number)
        for raw in connection.cursor.records(partition, start, end + 1):
            block = decode(raw.value, JournalRecord)
            if isinstance(block, Block) and _has_selected(block, selection):
                new = Stream(partition, raw.key, raw.offset, 0, block.position, (raw.timestamp, 0))
                stream = streams.setdefault((number, raw.key), new)
                stream.end, stream.timestamps = raw.offset + 1, (stream.timestamps[0], raw.timestamp)
    for (number, key), stream in streams.items():
        kept_from, _ = connection.cluster.extent(stream.journal)
        snapshot = _finish(journal.find_snapshot(number, key, kept_from, stream.start))
        stream.start = stream.start if snapshot is None else snapshot
    return list(streams.values())


def _likely_addresses(connection: Connection, selection: Selection) -> Intervals:
    """What the sources' indexes point to, and all that has been written since those were stored."""
    homes = read_ledger(connection).ledger.homes
    addresses, times = Intervals(), Intervals()
    times.assign(selection.start, selection.end)
    for number in {home for source, home in homes.items() if selection.source in (None, source)}:
        place = _finish(locate(connection, number, None, has_sources=True))
        if place.snapshot < 0:
            continue
        partition = connection.journal.partition(place.journal)
        _, end = connection.cluster.extent(partition)
        addresses.assign(make_address(place.journal, place.snapshot), make_address(place.journal, end - 1))
        for track in _tracks(connection, partition, place.snapshot, end, selection.source):
            for serials in track.find(times):
                for start, last in track.locate(*serials):
                    addresses.assign(start, last)
    return addresses


def _tracks(
    connection: Connection, partition: TopicPartition, start: int, end: int, source: str | None
) -> Iterator[Track]:
    for raw in connection.cursor.records(partition, start, end):
        parcel = decode(raw.value, JournalRecord)
        if isinstance(parcel, Parcel) and same_id(parcel.journal_id, connection.cluster.topic_id(JOURNAL)):
            tracks: dict[str, Track] = decode(parcel.tracks, dict[str, Track])
            yield from (track for name, track in tracks.items() if source in (None, name))


def _has_selected(block: Block, selection: Selection) -> bool:
    if selection.source is not None and selection.source not in block.first_serials:
        return False
    answers = Issued.from_bytes(block.answers)
    return bool(selection.mask(answers.sources, answers.times).any())


def _finish[Result](search: Generator[None, None, Result]) -> Result:
    while True:
        try:
            next(search)
        except StopIteration as end:
            result: Result = end.value
            return result
