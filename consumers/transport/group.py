"""Membership of the consumer group, and the records that it brings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaTimeoutError, OffsetOutOfRangeError
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from consumers.clock import SYSTEM_CLOCK, Clock
from consumers.transport.cluster import Cluster, same_id
from hccp_bus import clients
from hccp_bus._kafka_python.bulk_fetch import RECORD_OVERHEAD_BYTES, speed_up
from hccp_bus._kafka_python.handles import cached_topic_id, request_rejoin, set_fetch_wait
from hccp_bus.clients import REQUEST_MS
from hccp_bus.columns import NO_RECORDS, Records
from hccp_bus.errors import Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import Topic, full_name

log = logging.getLogger(__name__)

_WAITING_BYTES = 16 << 20
_FETCH_MS, _BRIEF_FETCH_MS = 100, 10
_OFFSET_SECONDS = 30
_CLIENT = "hccp/"
_ID_MARK = "\ntopic id "


@dataclass(frozen=True, kw_only=True)
class GroupSpec:
    """A consumer group, and how this member takes part in it.

    Attributes:
        name: in full. Its members' transactional ids start with it.
        reads: partitions with the same number go to the same member, if the topics have equally many.
        writes: the topics that its transactions write to.
        tag: what the other members can see of this one's settings.
        session_timeout: how many seconds the group waits for a silent member.
        poll_interval: how many it waits for one that is alive but stuck.
    """

    name: str
    reads: Sequence[Topic]
    writes: Sequence[Topic]
    tag: str = ""
    session_timeout: float = 6
    poll_interval: float = 60


@dataclass
class Feed:
    """A partition that this member owns.

    Attributes:
        topic_id: is committed with the offset, which holds for no other topic of the same name.
        waiting: records fetched and not yet taken.
        position: the offset to commit; None until the feed is started.
        note: text that is committed with the offset.
        timestamp: the Kafka timestamp of the last record taken.
        skipped: offsets lost to retention and not yet counted.
        lag: the records that had yet to be taken when it was last measured.
        waits_for: why its waiting records aren't being taken, if the member knows.
        gives_way: they are held back on purpose, while other feeds catch up.
        rests: no more are fetched for now.
    """

    topic: Topic
    partition: TopicPartition
    topic_id: str
    committed: OffsetAndMetadata | None
    waiting: Records = NO_RECORDS
    position: int | None = None
    started_at: int | None = None
    note: str = ""
    timestamp: int = 0
    skipped: int = 0
    lag: int = 0
    waits_for: str = ""
    gives_way: bool = False
    rests: bool = False

    def __post_init__(self) -> None:
        if self.committed and not same_id(self._metadata()[1], self.topic_id):
            self.committed = None

    @property
    def committed_note(self) -> str:
        """The note that was last committed, by whichever member."""
        return self._metadata()[0]

    @property
    def waiting_bytes(self) -> float:
        """About how much memory the waiting records take."""
        return self.waiting.size + len(self.waiting) * RECORD_OVERHEAD_BYTES

    def add(self, parts: Sequence[Records]) -> None:
        self.waiting = Records.joined([self.waiting, *parts])

    def take(self, count: int) -> Records:
        taken, self.waiting = self.waiting[:count], self.waiting[count:] or NO_RECORDS
        if taken:
            self.position, self.timestamp = int(taken.offsets[-1]) + 1, int(taken.timestamps[-1])
        return taken

    def offset(self) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.position, f"{self.note}{_ID_MARK}{self.topic_id}", -1)

    def _metadata(self) -> tuple[str, str]:
        note, _, topic_id = ((self.committed and self.committed.metadata) or "").partition(_ID_MARK)
        return note, topic_id


@dataclass(frozen=True, eq=False)
class Assignment:
    membership: ConsumerGroupMetadata
    partitions: list[TopicPartition]


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """`assignment` is None during a rebalance, and a new object after each."""

    def __init__(self, bus: Settings, cluster: Cluster, spec: GroupSpec, clock: Clock = SYSTEM_CLOCK) -> None:
        self.assignment: Assignment | None = None
        self.feeds: dict[TopicPartition, Feed] = {}
        self._name, self._cluster, self._clock = spec.name, cluster, clock
        self._revoked, self._patience = (
            self._clock.monotonic(),
            spec.poll_interval + spec.session_timeout + REQUEST_MS / 1000,
        )
        self._topics = {full_name(bus, topic): topic for topic in spec.reads}
        self._consumer = clients.consumer(
            bus,
            group_id=self._name,
            client_id=_CLIENT + spec.tag,
            partition_assignment_strategy=[RangePartitionAssignor],
            auto_offset_reset="none",
            session_timeout_ms=round(spec.session_timeout * 1000),
            heartbeat_interval_ms=min(500, round(spec.session_timeout * 250)),
            max_poll_interval_ms=round(spec.poll_interval * 1000),
            request_timeout_ms=REQUEST_MS,
            retry_backoff_ms=20,
            fetch_max_wait_ms=_FETCH_MS,
            fetch_max_bytes=8 << 20,
            max_partition_fetch_bytes=2 << 20,
        )
        speed_up(self._consumer)
        self._consumer.subscribe(list(self._topics), listener=self)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2_000)

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assignment, self._revoked = None, self._clock.monotonic()
        # When added partitions cause the rebalance and it outlasts one poll, the client forgets to finish it.
        request_rejoin(self._consumer)

    def on_partitions_assigned(self, assigned: Any) -> None:
        """Runs on the client's IO thread, so it must not wait for anything."""
        for partition in assigned:
            self._consumer.pause(partition)
            # Without a position the client looks up the committed one, and may keep a stale reply.
            self._consumer.seek(partition, 0)
        # Read later, this could be the blank membership of an evicted member, which the broker doesn't check.
        self.assignment = Assignment(self._consumer.group_metadata(), sorted(assigned))

    def open_feeds(self, assignment: Assignment) -> None:
        """Look up what is committed. The broker answers once no open transaction can change it."""
        self.feeds = {
            partition: Feed(
                self._topics[partition.topic],
                partition,
                self._cluster.topic_id(partition.topic),
                self._committed(partition),
            )
            for partition in assignment.partitions
        }

    def start(self, feed: Feed, otherwise: int | None = None) -> None:
        """Read from the committed offset, or else from `otherwise`, or else from the start."""
        feed.position = feed.committed.offset if feed.committed else otherwise
        if feed.position is None:
            feed.position = self._cluster.starts([feed.partition])[feed.partition]
        feed.started_at = feed.position
        self._consumer.seek(feed.partition, feed.position)

    def poll(self, seconds: float) -> None:
        before = self.assignment
        if before:
            self._hold_full_feeds()
        elif self._clock.monotonic() > self._revoked + self._patience:
            raise Unreachable(f"the group did not finish a rebalance within {self._patience:.0f} s")
        try:
            # A join that ends between two polls is started again, so a rebalance gets long ones.
            fetched = self._consumer.poll(seconds * 1000 if before else 250, max_records=self._room())
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._recover(self.feeds[partition], offset)
            return
        if self.assignment is before:
            for partition, records in fetched.items():
                self.feeds[partition].add(records)

    def lag(self, feed: Feed, end: int) -> int:
        if feed.position is None:
            return max(end - feed.committed.offset, 0) if feed.committed else 0
        fetched = self._consumer.position(feed.partition, timeout_ms=0) or feed.position
        return max(end - fetched, 0) + len(feed.waiting)

    def doubts_topics(self) -> bool:
        """Whether the client has heard of another id for a topic than the one that is being read."""
        return any(
            not same_id(cached_topic_id(self._consumer, name) or "", self._cluster.topic_id(name))
            for name in self._topics
        )

    def tags(self) -> set[str]:
        """The tags of all members."""
        return {name.removeprefix(_CLIENT) for name in self._cluster.client_ids(self._name)}

    def _committed(self, partition: TopicPartition) -> OffsetAndMetadata | None:
        try:
            return self._consumer.committed(partition, metadata=True, timeout_ms=_OFFSET_SECONDS * 1000)
        except KafkaTimeoutError:
            raise Unreachable(
                f"Kafka withheld the offset of {partition.topic}-{partition.partition} for "
                f"{_OFFSET_SECONDS} s; if this repeats while the brokers are up, a transaction hangs: "
                "see `kafka-transactions.sh find-hanging`"
            ) from None

    def _room(self) -> int:
        """The bytes that a poll may unpack, which the client takes in place of a number of records."""
        return max(round(_WAITING_BYTES - sum(feed.waiting_bytes for feed in self.feeds.values())), 4 << 20)

    def _hold_full_feeds(self) -> None:
        any_full = False
        for feed in self.feeds.values():
            any_full |= (is_full := feed.waiting_bytes > _WAITING_BYTES / len(self.feeds))
            if feed.position is None or feed.rests or is_full:
                self._consumer.pause(feed.partition)
            else:
                self._consumer.resume(feed.partition)
        # A broker gets one fetch at a time, so one for the idle partitions holds up the next for the full.
        set_fetch_wait(self._consumer, _BRIEF_FETCH_MS if any_full else _FETCH_MS)

    def _recover(self, feed: Feed, offset: int) -> None:
        self._cluster.check_topics()
        start, end = self._cluster.extent(feed.partition)
        where = {"topic": feed.partition.topic, "partition": feed.partition.partition, "offset": offset}
        if offset < start:
            feed.skipped += start - offset
            log.error("retention deleted %d records before they were read", start - offset, extra=where)
        elif offset > end:
            log.error(
                "the partition ends before the committed offset; reading it from the start", extra=where
            )
        else:
            return
        self._consumer.seek(feed.partition, start)
        if not feed.waiting:
            feed.position = start
