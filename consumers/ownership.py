"""The partitions that the group has given to this member, each restored before it is scored."""

import logging
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from consumers.labels.planner import Joiner
from consumers.ops.metrics import Metrics
from consumers.state.calibration_log import CalibrationLog
from consumers.state.partition import Shard
from consumers.state.restore import Pointer, restore
from consumers.storage.connection import Connection
from consumers.storage.topics import JOURNAL
from consumers.transport.group import Feed, Group
from hccp_bus.topics import SENSORS

log = logging.getLogger(__name__)

_CACHE_BYTES = 56 << 20
_RESTORE_SECONDS = 0.2


@dataclass
class Owned:
    """A sensors partition that is ready to be scored.

    Attributes:
        lost_state: retention took its snapshot, and the ledger has yet to be told.
        journal_starts: where each journal partition started when its sources were last checked for expiry.
    """

    feed: Feed
    shard: Shard
    joiner: Joiner
    lost_state: bool
    journal_starts: dict[int, int] = field(default_factory=dict)


class Ownership:
    def __init__(
        self, connection: Connection, group: Group, calibration: CalibrationLog, metrics: Metrics
    ) -> None:
        self._metrics = metrics
        self._connection, self._group, self._calibration = connection, group, calibration
        self._name = uuid.uuid4().hex
        self.owned: list[Owned] = []
        self.restores: list[Iterator[None]] = []

    def reassign(self) -> None:
        """Take up the group's feeds, keeping the state of those that nobody else has had meanwhile."""
        before = {each.feed.partition: each for each in self.owned}
        self.owned, self.restores = [], []
        feeds = list(self._group.feeds.values())
        cache_bytes = _CACHE_BYTES // max(sum(feed.topic is SENSORS for feed in feeds), 1)
        journals = len(self._connection.cluster.partitions(JOURNAL))
        for feed in feeds:
            pointer, kept = Pointer.of(feed), before.get(feed.partition)
            if feed.topic is not SENSORS:
                self._group.start(feed)
            elif kept and pointer and pointer.writer == self._name:
                kept.feed, kept.shard.cache_bytes = feed, cache_bytes
                self._group.start(feed)
                self.owned.append(kept)
            else:
                number = feed.partition.partition
                journal = pointer.journal if pointer and pointer.journal < journals else number % journals
                shard = Shard(self._calibration.shared, number, journal, cache_bytes)
                self.restores.append(self._restore(feed, shard, pointer))

    def restore_some(self) -> None:
        deadline = time.monotonic() + _RESTORE_SECONDS
        while self.restores and time.monotonic() < deadline:
            if next(self.restores[0], True):
                del self.restores[0]

    def note_pointers(self) -> None:
        for each in self.owned:
            each.feed.note = Pointer(each.shard.journal, each.shard.snapshot, self._name).text()

    def _restore(self, feed: Feed, shard: Shard, pointer: Pointer | None) -> Iterator[None]:
        began, connection = time.monotonic(), self._connection
        next_offset, lost = yield from restore(shard, pointer, connection.journal, connection.cluster)
        # A partition is never scored with an older V than its last owner had.
        while not self._calibration.catch_up():
            yield
        self._group.start(feed, otherwise=next_offset)
        self.owned.append(Owned(feed, shard, Joiner(shard, connection.journal), lost_state=lost > 0))
        self._metrics.skipped.labels(JOURNAL.name).inc(lost)
        took = round(time.monotonic() - began, 3)
        log.info("restored", extra={"partition": shard.number, "sources": len(shard.tracks), "seconds": took})
