"""The partitions that the group has given to this member, each restored before it is scored."""

import logging
import uuid
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from consumers.clock import Clock
from consumers.labels.planner import Joiner
from consumers.ops.metrics import Metrics
from consumers.state.calibration_log import CalibrationLog
from consumers.state.partition import Shard, TopicIds
from consumers.state.restore import Pointer, Restored, locate, restore
from consumers.storage.connection import Connection
from consumers.storage.topics import JOURNAL
from consumers.transport.cluster import same_id
from consumers.transport.group import Feed, Group
from hccp_bus.topics import LABELS, SENSORS, TopicSpec

log = logging.getLogger(__name__)

_CACHE_BYTES = 56 << 20
_RESTORE_SECONDS = 0.2


@dataclass(eq=False)
class Owned:
    """A sensors partition that is ready to be scored.

    Attributes:
        lost_state: the journal had no snapshot of it, and the ledger has yet to be told.
        is_new: its sources have yet to be compared with the ledger's.
        knows_homes: the ledger shows where its sources are, so it may start and claim others in this step.
        journal_starts: where each journal partition started when its sources were last checked for expiry.
    """

    feed: Feed
    shard: Shard
    joiner: Joiner
    lost_state: bool
    is_new: bool = True
    knows_homes: bool = False
    journal_starts: dict[int, int] = field(default_factory=dict)


class Ownership:
    """Restores and starts the group's feeds.

    Attributes:
        retired: shards of partitions that an earlier sensors topic had, until they are empty.
        partitions: how many the sensors topic has.
    """

    def __init__(
        self,
        connection: Connection,
        group: Group,
        calibration: CalibrationLog,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self._connection, self._group, self._calibration = connection, group, calibration
        self._metrics, self._clock = metrics, clock
        self._ids = TopicIds(connection.cluster.topic_id(SENSORS), connection.cluster.topic_id(JOURNAL))
        self._name = uuid.uuid4().hex
        self._restores: list[Iterator[None]] = []
        self.owned: list[Owned] = []
        self.retired: list[Shard] = []
        self.partitions = 0

    @property
    def restoring(self) -> bool:
        return bool(self._restores)

    @property
    def label_feeds(self) -> list[Feed]:
        return [feed for feed in self._group.feeds.values() if feed.topic is LABELS]

    def reassign(self) -> None:
        """Take up the group's feeds, keeping the state of those that nobody else has had meanwhile."""
        before = {each.feed.partition: each for each in self.owned}
        feeds = [feed for feed in self._group.feeds.values() if feed.topic is SENSORS]
        self.partitions = len(self._connection.cluster.partitions(SENSORS))
        self.owned, self.retired, self._restores = [], [], []
        cache_bytes = _CACHE_BYTES // max(len(feeds), 1)
        for feed in feeds:
            pointer, kept = Pointer.read(feed.committed_note), before.get(feed.partition)
            if kept and pointer and pointer.writer == self._name:
                kept.feed = feed
                kept.shard.limit_cache(cache_bytes)
                self._group.start(feed)
                self.owned.append(kept)
            else:
                self._restores.append(self._restore(feed, pointer, cache_bytes))
        self._restores += map(self._start_labels, self.label_feeds)
        self._restores.append(self._restore_retired({feed.partition.partition for feed in feeds}))

    def restore_some(self) -> None:
        deadline = self._clock.monotonic() + _RESTORE_SECONDS
        while self._restores and self._clock.monotonic() < deadline:
            if next(self._restores[0], True):
                del self._restores[0]

    def note_pointers(self) -> None:
        for each in self.owned:
            each.feed.note = Pointer(
                each.shard.journal, each.shard.snapshot, self._name, self._ids.journal
            ).text()

    def _catch_up(self) -> Iterator[None]:
        while not self._calibration.catch_up():
            yield

    def _restore(self, feed: Feed, pointer: Pointer | None, cache_bytes: int) -> Iterator[None]:
        began = self._clock.monotonic()
        if not pointer:
            yield from self._catch_up()
        shard, found = yield from self._read_shard(feed.partition.partition, pointer, cache_bytes)
        # A partition is never scored with an older V than its last owner had.
        yield from self._catch_up()
        self._group.start(feed, otherwise=found.next_offset)
        self.owned.append(Owned(feed, shard, Joiner(shard, self._connection.journal), not found.has_snapshot))
        where = {"partition": shard.number}
        if found.sensors_replaced:
            self._replaced(SENSORS, "samples that had not been scored are lost", where)
        if found.lost_offsets:
            self._metrics.skipped.labels(JOURNAL.name).inc(found.lost_offsets)
            log.error(
                "retention deleted this partition's last snapshot, so look-back and incidents start afresh",
                extra=where,
            )
        elif (
            pointer
            and pointer.snapshot >= 0
            and not (found.has_snapshot and same_id(pointer.journal_id, self._ids.journal))
        ):
            self._replaced(
                JOURNAL, "earlier samples can't be labelled, and look-back may start afresh", where
            )
        took = round(self._clock.monotonic() - began, 3)
        log.info("restored", extra=where | {"sources": len(shard.tracks), "seconds": took})

    def _read_shard(
        self, number: int, pointer: Pointer | None, cache_bytes: int
    ) -> Generator[None, None, tuple[Shard, Restored]]:
        replica = self._calibration.replica
        has_sources = number in replica.ledger.homes.values()
        place = yield from locate(self._connection, number, pointer, has_sources=has_sources)
        shard = Shard(replica, number, place.journal, self._ids, self._clock)
        shard.limit_cache(cache_bytes)
        return shard, (yield from restore(shard, self._connection, place.snapshot))

    def _start_labels(self, feed: Feed) -> Iterator[None]:
        """A committed offset holds only for the log that its labels went to. Otherwise the log says."""
        feed.note = self._connection.catalog.log_id
        if not same_id(feed.committed_note, feed.note):
            feed.committed = None
        if feed.committed is None:
            yield from self._catch_up()
        ledger = self._calibration.replica.ledger
        is_same = same_id(ledger.labels_id, feed.topic_id)
        if not is_same and feed.committed is None:
            self._replaced(LABELS, "labels that had not been read are lost", {})
        self._group.start(
            feed, otherwise=ledger.labels_read.get(feed.partition.partition) if is_same else None
        )

    def _restore_retired(self, own: set[int]) -> Iterator[None]:
        """The ledger has been read to its end whenever the sensors topic can have changed."""
        homes = set(self._calibration.replica.ledger.homes.values())
        for number in sorted(homes):
            if number >= self.partitions and number % self.partitions in own:
                shard, _ = yield from self._read_shard(number, None, 0)
                self.retired.append(shard)

    def _replaced(self, topic: TopicSpec, consequence: str, where: dict[str, int]) -> None:
        self._metrics.replaced.labels(topic.name).inc()
        log.error(
            "%s has been made anew: %s", self._connection.bus.topic(topic.name), consequence, extra=where
        )
