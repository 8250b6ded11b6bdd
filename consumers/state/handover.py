"""Sources that leave a partition or come to it. At any moment exactly one partition holds a source's state.

A source moves when partitions are added, or when its producer starts to hash keys differently. The new
partition claims it and waits; the old one hands it over once it has scored the source's earlier samples.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from consumers.state.partition import PARCEL_SOURCES, Shard
from consumers.state.source_index import new_serial
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Adopted, HandedOver, Horizon, encode, fitted
from consumers.transport.group import Feed

_MOST_SOURCES = 5_000


def adopt(outbox: StateOutbox, shard: Shard) -> bool:
    """Take in the sources handed to this partition, and say whether there were any."""
    in_transit = shard.shared.ledger.in_transit
    arrived = [offset for offset, handover in in_transit.items() if handover.partition == shard.number]
    for offset in arrived:
        shard.adopt(outbox, in_transit[offset].parcel)
        outbox.share(Adopted(offset))
    return bool(arrived)


def hand_over(outbox: StateOutbox, shard: Shard, feed: Feed, is_drained: Callable[[], bool]) -> list[str]:
    """Let go of the claimed sources for which this partition can hold nothing older, and name them.

    Two partitions can't wait for each other, because the one at the later timestamp gives way.
    """
    claims = {
        source: min((timestamp, partition) for partition, timestamp in waiting.items())
        for source, waiting in shard.shared.ledger.claims.items()
        if source in shard.tracks
    }
    if not claims:
        return []
    clock = feed.waiting[0].timestamp if feed.waiting else float("inf") if is_drained() else feed.clock
    leaving: dict[int, list[str]] = {}
    for source, (timestamp, partition) in claims.items():
        if timestamp <= clock:
            leaving.setdefault(partition, []).append(source)

    def record(partition: int, sources: Sequence[str]) -> bytes:
        return encode(HandedOver(partition, list(sources), shard.pack(sources)))

    for partition, sources in leaving.items():
        for _, data in fitted(sources, PARCEL_SOURCES, partial(record, partition)):
            outbox.share(data)
        shard.let_go(outbox, sources)
    return [source for sources in leaving.values() for source in sources]


def expire(outbox: StateOutbox, shard: Shard, starts: Mapping[int, int]) -> list[str]:
    """Tell the ledger what retention has taken. Sources with nothing left are forgotten, and named."""
    if starts.get(shard.journal, 0) > shard.snapshot:
        shard.snapshot = -1
    serials = {source: track.expire(starts) for source, track in shard.tracks.items()}
    expired = [(source, serial) for source, serial in serials.items() if serial is not None]
    troubled = {incident.source for incident in shard.states.open_incidents()}
    gone = [source for source, _ in expired if shard.tracks[source].is_empty() and source not in troubled]
    _tell(outbox, {source: (shard.tracks[source].oldest, serial) for source, serial in expired}, set(gone))
    if gone:
        shard.let_go(outbox, gone)
    return gone


def write_off(outbox: StateOutbox, shard: Shard, retention: float) -> list[str]:
    """Forget the sources whose whole state retention took while no member ran, and name them."""
    ledger, now = shard.shared.ledger, time.time()
    gone = [name for name, home in ledger.homes.items() if home == shard.number and name not in shard.tracks]
    oldest = round(max(now - retention, 0) * 1000)
    _tell(outbox, dict.fromkeys(gone, (oldest, new_serial())), set(gone))
    return gone


def _tell(outbox: StateOutbox, horizons: Mapping[str, tuple[int, int]], gone: set[str]) -> None:
    """Share each source's oldest time and first serial."""

    def record(sources: Sequence[str]) -> bytes:
        times, serials = ({source: horizons[source][index] for source in sources} for index in (0, 1))
        return encode(Horizon(times, serials, sorted(gone.intersection(sources))))

    for _, data in fitted(list(horizons), _MOST_SOURCES, record):
        outbox.share(data)
