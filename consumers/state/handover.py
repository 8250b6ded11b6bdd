"""Sources that leave a partition or come to it. At any moment exactly one partition holds a source's state.

A source moves when partitions are added, or when its producer starts to hash keys differently. The new
partition claims it and waits; the old one hands it over once it has scored the source's earlier samples.
Everything here needs a ledger that shows all that this member has written.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from consumers.state.partition import PARCEL_SOURCES, Shard
from consumers.state.source_index import new_serial
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Adopted, Claimed, HandedOver, Horizon
from consumers.transport.group import Feed

_MOVED_AT_ONCE = 8 * PARCEL_SOURCES


class Oldest(NamedTuple):
    """A source's earliest time and first serial that can still be labelled."""

    time: int
    serial: int


def adopt(outbox: StateOutbox, shard: Shard) -> bool:
    """Take in the sources handed to this partition, and say whether there were any."""
    in_transit = shard.replica.ledger.in_transit
    arrived = [offset for offset, handover in in_transit.items() if handover.partition == shard.number]
    for offset in arrived:
        shard.adopt(outbox, in_transit[offset].parcel)
        outbox.share(Adopted(offset))
    return bool(arrived)


def hand_over(
    outbox: StateOutbox, shard: Shard, feed: Feed, partitions: int, is_drained: Callable[[], bool]
) -> list[str]:
    """Let go of the claimed sources for which this partition can hold nothing older, and name them.

    Two partitions can't wait for each other, because the one at the later timestamp gives way. A source goes
    even if its state has been lost, and a claim lapses if the topic no longer has that many partitions.
    """
    ledger = shard.replica.ledger
    claims = [
        (source, *min(live))
        for source, waiting in ledger.claims.items()
        if ledger.homes.get(source) == shard.number
        and (live := [(timestamp, number) for number, timestamp in waiting.items() if number < partitions])
    ]
    if not claims:
        return []
    reached = feed.waiting[0].timestamp if feed.waiting else float("inf") if is_drained() else feed.timestamp
    leaving: dict[int, list[str]] = {}
    for source, _, partition in [claim for claim in claims if claim[1] <= reached][:_MOVED_AT_ONCE]:
        leaving.setdefault(partition, []).append(source)
    for partition, sources in leaving.items():
        _send(outbox, shard, sources, partition)
    return [source for sources in leaving.values() for source in sources]


def retire(outbox: StateOutbox, shard: Shard, heir: int) -> bool:
    """Empty the shard of a partition that no longer exists, a part at a time. Say whether it is empty."""
    if adopt(outbox, shard):
        return False
    sources = [source for source, home in shard.replica.ledger.homes.items() if home == shard.number]
    _send(outbox, shard, sources[:_MOVED_AT_ONCE], heir)
    return not sources


def expire(outbox: StateOutbox, shard: Shard, starts: Mapping[int, int]) -> list[str]:
    """Tell the ledger what retention has taken. Sources with nothing left are forgotten, and named."""
    serials = shard.expire(starts)
    troubled = {incident.source for incident in shard.states.open_incidents()}
    gone = [source for source in serials if shard.tracks[source].is_empty() and source not in troubled]
    horizons = {source: Oldest(shard.tracks[source].oldest, serial) for source, serial in serials.items()}
    share_horizons(outbox, horizons, set(gone))
    shard.let_go(outbox, gone)
    return gone


def write_off(outbox: StateOutbox, shard: Shard, now: float, retention: float) -> list[str]:
    """Forget the sources whose whole state the journal has lost, and name them."""
    homes = shard.replica.ledger.homes
    gone = [name for name, home in homes.items() if home == shard.number and name not in shard.tracks]
    oldest = Oldest(round(max(now - retention, 0) * 1000), new_serial(now))
    share_horizons(outbox, dict.fromkeys(gone, oldest), set(gone))
    return gone


def announce(outbox: StateOutbox, shard: Shard) -> None:
    """Enter the shard's sources in a ledger that has lost them."""
    homes = shard.replica.ledger.homes
    unknown = [source for source in shard.tracks if source not in homes]
    outbox.share_all(unknown, lambda sources: Claimed(shard.number, dict.fromkeys(sources, 0)))


def share_horizons(outbox: StateOutbox, horizons: Mapping[str, Oldest], gone: Collection[str] = ()) -> None:
    def record(sources: Sequence[str]) -> Horizon:
        return Horizon(
            {source: horizons[source].time for source in sources},
            {source: horizons[source].serial for source in sources},
            [source for source in sources if source in gone],
        )

    outbox.share_all(horizons, record)


def _send(outbox: StateOutbox, shard: Shard, sources: list[str], partition: int) -> None:
    outbox.share_all(
        sources, lambda group: HandedOver(partition, list(group), shard.pack(group)), most=PARCEL_SOURCES
    )
    shard.let_go(outbox, sources)
