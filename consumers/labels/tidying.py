"""Keeping the ledger small, however many labels come. From the gentlest means to the last resort:

- *Bridging* makes one range of labels of one class on successive samples. A sample that later turns up
  between them is cut out again.
- *Joining* does the same for older samples, between which none can turn up.
- *Sweeping* drops labels whose source has never sent a sample, once retention has passed.
- *Sealing* gives up the means to correct a source's oldest labels. What they taught stays.
"""

import logging
from collections import Counter
from collections.abc import Collection, Mapping

from consumers.ops.metrics import Metrics
from consumers.state.handover import Oldest, share_horizons
from consumers.state.ledger import Ledger
from consumers.state.partition import Shard
from consumers.state.source_index import REMEMBERED
from consumers.storage.intervals import HIGHEST, Integers, Intervals
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Bridged, Joined, Swept, TimeRange, Unbridged

log = logging.getLogger(__name__)

_BRIDGE_FROM_RANGES = 200_000  # in the whole ledger, shared among its sources
_BRIDGE_FROM_OWN_RANGES = 32
_JOIN_FROM_OWN_RANGES = 64
SEAL_FROM_RANGES = 2_000_000
_SEALED_AT_ONCE = 500


class Tidier:
    """Bridges, joins and seals the labels of one shard's sources."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._compared: Counter[str] = Counter()
        self._left_after_bridging: dict[str, int] = {}
        self._unread_bridges: set[str] = set()

    def forget(self, source: str) -> None:
        self._compared.pop(source, None)
        self._left_after_bridging.pop(source, None)

    def note_settled(self) -> None:
        """The ledger shows all that this member has written."""
        self._unread_bridges.clear()

    def tidy(self, outbox: StateOutbox, compared: Mapping[str, range]) -> None:
        """These serials of each source have just been compared with their labels."""
        ledger = self._shard.replica.ledger
        self._compared.update({source: len(serials) for source, serials in compared.items()})
        crowd = max(_BRIDGE_FROM_RANGES // max(len(ledger.wanted), 1), _BRIDGE_FROM_OWN_RANGES)
        bridges: dict[str, Integers] = {}
        joins: list[TimeRange] = []
        for source in compared:
            count = len(ledger.wanted.get(source, ()))
            if count >= self._left_after_bridging.get(source, 0) + crowd and (
                times := self._bridgeable(source)
            ):
                bridges[source] = times
            if count >= _JOIN_FROM_OWN_RANGES and self._compared[source] >= max(count // 4, REMEMBERED):
                del self._compared[source]
                labelled = self._shard.tracks[source].fully_labelled(ledger.counted.get(source, Intervals()))
                joins += [TimeRange(source, start, end) for start, end in labelled]
        self._unread_bridges.update(bridges)
        outbox.share_all(bridges.items(), lambda items: Bridged(dict(items)), most=1_000)
        outbox.share_all(joins, lambda ranges: Joined(list(ranges)))

    def unbridge(self, outbox: StateOutbox, out_of_order: Mapping[str, list[int]]) -> None:
        """Keep these samples, which are being scored, from labels that were meant for their neighbours."""
        bridged = self._shard.replica.ledger.bridged
        doubtful = [
            (source, times)
            for source, times in out_of_order.items()
            if source in self._unread_bridges
            or (source in bridged and bridged[source].overlaps(min(times), max(times)))
        ]
        outbox.share_all(doubtful, lambda items: Unbridged(dict(items)))

    def seal(self, outbox: StateOutbox, busy: Collection[str]) -> None:
        """Seal the oldest labels of sources with over their share of a full ledger, but for `busy` ones."""
        ledger = self._shard.replica.ledger
        if ledger.label_ranges() < SEAL_FROM_RANGES:
            return
        share = SEAL_FROM_RANGES // len(ledger.wanted)
        horizons: dict[str, Oldest] = {}
        for source in self._shard.tracks.keys() - busy:
            if len(starts := ledger.wanted.get(source, Intervals()).starts) <= share:
                continue
            if horizon := self._sealable(source, starts[-max(share * 3 // 4, 1)]):
                horizons[source] = horizon
            if len(horizons) == _SEALED_AT_ONCE:
                break
        share_horizons(outbox, horizons)

    def _bridgeable(self, source: str) -> Integers | None:
        wanted, times = self._shard.replica.ledger.wanted[source], self._shard.tracks[source].successive()
        gaps = wanted.bridgeable(times).nonzero()[0].tolist() if len(times) > 1 else []
        self._left_after_bridging[source] = len(wanted) - len(gaps)
        return times[times.index(wanted.ends[gaps[0]]) :] if len(gaps) else None

    def _sealable(self, source: str, kept_from: int) -> Oldest | None:
        """A horizon before this time, behind which every label has been learnt and considered for keeping."""
        replica, track, later = self._shard.replica, self._shard.tracks[source], Intervals()
        later.assign(kept_from, HIGHEST)
        serial = min((first for first, _ in track.find(later)), default=0)
        unkept = replica.ledger.episodes.changed.get(source)
        serial = min(serial, replica.uptake.checked.get(source, 0), unkept.starts[0] if unkept else HIGHEST)
        is_due = any(due.start < kept_from for due in replica.uptake.due.get(source, ()))
        if is_due or serial <= replica.ledger.first_serials.get(source, 0):
            return None
        return Oldest(track.earliest_from(serial), serial)


def sweep(outbox: StateOutbox, ledger: Ledger, record: Swept, metrics: Metrics) -> None:
    if not ledger.unseen():
        return
    outbox.share(record)
    if sources := ledger.expiring(record):
        count = sum(len(ledger.wanted[source]) for source in sources)
        outbox.afterwards.append(lambda: metrics.expired_labels.inc(count))
        log.warning(
            "%d labels have expired, because their sources sent no sample; check how those are spelt",
            count,
            extra={"sources": sources[:20]},
        )
