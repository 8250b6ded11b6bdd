"""Questions to the cluster. Every wait has a deadline."""

from collections.abc import Iterable
from typing import Any

from kafka import TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import OffsetSpec

from hccp_bus import clients
from hccp_bus.clients import REQUEST_MS
from hccp_bus.errors import Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import Topic, full_name


class Cluster:
    def __init__(self, bus: Settings) -> None:
        self._bus = bus
        self._admin = clients.admin(bus, request_timeout_ms=REQUEST_MS)

    def close(self) -> None:
        self._admin.close()

    def partitions(self, topic: Topic) -> list[TopicPartition]:
        (found,) = self._admin.describe_topics([full_name(self._bus, topic)])
        if not found["partitions"]:
            raise Unreachable(f"Kafka lists no partition of {found['name']}")
        return [TopicPartition(found["name"], number) for number in range(len(found["partitions"]))]

    def starts(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """The ends with open transactions included, since those hide later commits from a reader."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    def extent(self, partition: TopicPartition) -> tuple[int, int]:
        return self.starts([partition])[partition], self.ends([partition])[partition]

    def retention_seconds(self, topic: Topic) -> float:
        name = full_name(self._bus, topic)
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
