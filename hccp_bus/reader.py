"""Reading whole topics outside any consumer group."""

import sys
import time
from collections.abc import Iterator
from typing import Any, Self

from kafka import TopicPartition
from kafka.errors import AuthorizationError, OffsetOutOfRangeError

from hccp_bus import clients
from hccp_bus._kafka_python.fetch_ahead import fetch_ahead
from hccp_bus.clients import REQUEST_MS
from hccp_bus.errors import Refused, Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec, partition_counts

STALL_SECONDS = 60


class Cursor:
    """Reads committed records of one partition at a time, outside any group."""

    def __init__(self, bus: Settings, *, follows: bool = False) -> None:
        # A fetch that waits at the end of one partition holds up the jump to another.
        self._consumer = clients.consumer(
            bus,
            auto_offset_reset="none",
            fetch_max_wait_ms=500 if follows else 10,
            max_partition_fetch_bytes=2 << 20,
            max_poll_records=sys.maxsize,
            request_timeout_ms=REQUEST_MS,
            retry_backoff_ms=20,
        )
        fetch_ahead(self._consumer)
        self._place: tuple[TopicPartition | None, int] = None, 0

    def close(self) -> None:
        self._consumer.close(timeout_ms=1_000)

    def read(self, partition: TopicPartition, offset: int, seconds: float) -> tuple[list[Any], int]:
        """Some records from an offset on, and the offset to read next, which may be past markers."""
        if self._place[0] != partition:
            self._consumer.assign([partition])
        if self._place != (partition, offset):
            self._consumer.seek(partition, offset)
        self._place = partition, -1
        records = self._consumer.poll(seconds * 1000).get(partition, [])
        position = self._consumer.position(partition, timeout_ms=0)
        self._place = (
            partition,
            records[-1].offset + 1 if position is None and records else position or offset,
        )
        return records, self._place[1]

    def read_kept(self, partition: TopicPartition, offset: int) -> tuple[list[Any], int]:
        """The same, stepping over whatever retention has deleted."""
        try:
            return self.read(partition, offset, 0.02)
        except OffsetOutOfRangeError:
            start = self._consumer.beginning_offsets([partition])[partition]
            if start <= offset:
                raise
            return [], start

    def batches(self, partition: TopicPartition, start: int, end: int) -> Iterator[list[Any]]:
        """The records before `end`, a fetch at a time. An empty list means that it is waiting."""
        waited = 0.0
        while start < end:
            began = time.monotonic()
            records, position = self.read_kept(partition, start)
            waited = waited + time.monotonic() - began if position == start else 0
            if waited > STALL_SECONDS:
                raise Unreachable(f"Kafka stopped answering while {partition.topic} was read")
            start = position
            yield [record for record in records if record.offset < end]

    def committed(self, partition: TopicPartition, last: int | None = None) -> Iterator[Any]:
        """All the records that can be read without waiting for an open transaction, or the last offsets'."""
        start = self._consumer.beginning_offsets([partition])[partition]
        end = self._consumer.end_offsets([partition])[partition]
        return self.records(partition, start if last is None else max(start, end - last), end)

    def records(self, partition: TopicPartition, start: int, end: int) -> Iterator[Any]:
        for batch in self.batches(partition, start, end):
            yield from batch


class Reader:
    """The committed records of some topics, from the start or from now on. It commits no offsets."""

    def __init__(self, settings: Settings, *specs: TopicSpec, from_start: bool = True) -> None:
        counts = partition_counts(settings, specs)
        self._topics = list(counts)
        self._partitions = [TopicPartition(topic, n) for topic, count in counts.items() for n in range(count)]
        self._consumer = clients.consumer(settings, fetch_max_wait_ms=100)
        self._consumer.assign(self._partitions)
        if not from_start:
            self.rewind(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def rewind(self, offsets: int) -> None:
        """Go to this many offsets before the end of each partition."""
        starts = self._consumer.beginning_offsets(self._partitions)
        for partition, end in self._consumer.end_offsets(self._partitions).items():
            self._consumer.seek(partition, max(starts[partition], end - offsets))

    def poll(self, seconds: float) -> list[Any]:
        """The next records, waiting at most this long for the first."""
        self._follow_added_partitions()
        try:
            batches = self._consumer.poll(seconds * 1000)
        except AuthorizationError:
            topics = " and ".join(self._topics)
            raise Refused(f"Kafka does not let this user read {topics}; check its ACLs") from None
        return [record for records in batches.values() for record in records]

    def catch_up(self) -> Iterator[Any]:
        """The records up to the present end of the topics."""
        ends = self._consumer.end_offsets(self._partitions)
        deadline = time.monotonic() + STALL_SECONDS
        # Transaction markers take offsets, so the last record's offset may never reach the end.
        while any((self._consumer.position(partition, 1_000) or 0) < end for partition, end in ends.items()):
            if records := self.poll(0.1):
                yield from records
                deadline = time.monotonic() + STALL_SECONDS
            elif time.monotonic() > deadline:
                raise Unreachable(f"Kafka stopped answering while {self._topics[0]} was read; try again")

    def _follow_added_partitions(self) -> None:
        current = [
            TopicPartition(topic, n)
            for topic in self._topics
            for n in self._consumer.partitions_for_topic(topic)
        ]
        if len(current) > len(self._partitions):
            self._partitions = current
            self._consumer.assign(current)


def latest_records(settings: Settings, spec: TopicSpec, offsets: int) -> list[Any]:
    """The last record of each key that is within this many offsets of its partition's end."""
    with Reader(settings, spec) as reader:
        reader.rewind(offsets)
        return list({record.key: record for record in reader.catch_up()}.values())
