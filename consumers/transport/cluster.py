"""Questions to the cluster, and reading a partition at any offset. Every wait has a deadline."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from kafka import TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import OffsetOutOfRangeError
from kafka.protocol.consumer import OffsetSpec

from hccp_bus import clients
from hccp_bus._kafka_python.fetch_ahead import fetch_ahead
from hccp_bus.errors import Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec

REQUEST_MS = 10_000
STALL_SECONDS = 60


class Cluster:
    def __init__(self, bus: Settings) -> None:
        self._bus = bus
        self._admin = clients.admin(bus, request_timeout_ms=REQUEST_MS)

    def close(self) -> None:
        self._admin.close()

    def partitions(self, spec: TopicSpec) -> list[TopicPartition]:
        (topic,) = self._admin.describe_topics([self._bus.topic(spec.name)])
        if not topic["partitions"]:
            raise Unreachable(f"Kafka lists no partition of {topic['name']}")
        return [TopicPartition(topic["name"], number) for number in range(len(topic["partitions"]))]

    def starts(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """The ends with open transactions included, since those hide later commits from a reader."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    def extent(self, partition: TopicPartition) -> tuple[int, int]:
        return self.starts([partition])[partition], self.ends([partition])[partition]

    def retention_seconds(self, spec: TopicSpec) -> float:
        name = self._bus.topic(spec.name)
        resource = ConfigResource(ConfigResourceType.TOPIC, name, ["retention.ms"])
        found = self._admin.describe_configs([resource], config_filter="all")["topic"][name]
        milliseconds = int(found.get("retention.ms", {}).get("value", -1))
        return milliseconds / 1000 if milliseconds >= 0 else float("inf")

    def delete_before(self, partition: TopicPartition, offset: int) -> None:
        self._admin.delete_records({partition: offset}, timeout_ms=REQUEST_MS)

    def client_ids(self, group: str) -> set[str]:
        return {member["client_id"] for member in self._admin.describe_groups([group])[group]["members"]}

    def open_transactions(self) -> list[str]:
        by_broker = self._admin.list_transactions(state_filters=["Ongoing"])
        return [listing.transactional_id for listings in by_broker.values() for listing in listings]

    def _offsets(self, partitions: Iterable[TopicPartition], spec: Any) -> dict[TopicPartition, int]:
        wanted = dict.fromkeys(partitions, spec)
        found = self._admin.list_partition_offsets(wanted, timeout_ms=REQUEST_MS) if wanted else {}
        return {partition: found[partition].offset for partition in wanted}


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
