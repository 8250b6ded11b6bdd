"""Questions to the cluster. Every wait has a deadline."""

from collections.abc import Iterable
from typing import Any

from kafka import TopicPartition
from kafka.protocol.consumer import OffsetSpec

from hccp_bus import clients
from hccp_bus.clients import REQUEST_MS
from hccp_bus.errors import TopicReplaced, Unreachable
from hccp_bus.requirements import Finding, check_version, topic_findings
from hccp_bus.settings import Settings
from hccp_bus.topics import Topic, TopicSpec, describe_config, full_name, require_topics


def same_id(one: str, other: str) -> bool:
    """Whether two ids may be the same topic's. Some brokers, and format 1, give "" for all."""
    return not one or not other or one == other


class Cluster:
    """An admin client that remembers which topic each name stood for."""

    def __init__(self, bus: Settings) -> None:
        self._bus = bus
        self._admin = clients.admin(bus, request_timeout_ms=REQUEST_MS)
        self._ids: dict[str, str] = {}

    def close(self) -> None:
        self._admin.close()

    def partitions(self, topic: Topic) -> list[TopicPartition]:
        (found,) = self._admin.describe_topics([full_name(self._bus, topic)])
        if not found["partitions"]:
            raise Unreachable(f"Kafka lists no partition of {found['name']}")
        return [TopicPartition(found["name"], number) for number in range(len(found["partitions"]))]

    def check_version(self) -> None:
        check_version(self._admin)

    def require(self, topics: Iterable[Topic]) -> None:
        """Raise unless these topics exist, and remember their ids."""
        self._note_ids([full_name(self._bus, topic) for topic in topics])

    def topic_id(self, topic: Topic) -> str:
        """The id that the topic had when it was first asked for; "" where the brokers give none."""
        if (name := full_name(self._bus, topic)) not in self._ids:
            self._note_ids([name])
        return self._ids[name]

    def check_topics(self) -> None:
        """Raise if a topic whose id is remembered has been deleted or replaced."""
        self._note_ids(list(self._ids))

    def operations(self, topic: Topic) -> set[str] | None:
        """What this user may do with a topic, if the brokers say; nothing if it isn't there."""
        (found,) = self._admin.describe_topics([full_name(self._bus, topic)])
        return set(found["authorized_operations"] or ()) or None if found["partitions"] else set()

    def findings(self, spec: TopicSpec) -> list[Finding]:
        (found,) = require_topics(self._admin, [name := self._bus.topic(spec.name)])
        replicas = len(found["partitions"][0]["replica_nodes"])
        return list(topic_findings(name, spec, describe_config(self._admin, name), replicas))

    def starts(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """The ends with open transactions included, since those hide later commits from a reader."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    def extent(self, partition: TopicPartition) -> tuple[int, int]:
        return self.starts([partition])[partition], self.ends([partition])[partition]

    def retention_seconds(self, topic: Topic) -> float:
        setting = describe_config(self._admin, full_name(self._bus, topic)).get("retention.ms")
        milliseconds = int(setting.value) if setting else -1
        return milliseconds / 1000 if milliseconds >= 0 else float("inf")

    def delete_before(self, partition: TopicPartition, offset: int) -> None:
        self._admin.delete_records({partition: offset}, timeout_ms=REQUEST_MS)

    def client_ids(self, group: str) -> set[str]:
        return {member["client_id"] for member in self._admin.describe_groups([group])[group]["members"]}

    def open_transactions(self) -> list[str]:
        by_broker = self._admin.list_transactions(state_filters=["Ongoing"])
        return [listing.transactional_id for listings in by_broker.values() for listing in listings]

    def _note_ids(self, names: list[str]) -> None:
        for topic in require_topics(self._admin, names):
            present = str(topic.get("topic_id") or "")
            if not same_id(self._ids.setdefault(topic["name"], present), present):
                raise TopicReplaced(f"{topic['name']} has been deleted and made anew")

    def _offsets(self, partitions: Iterable[TopicPartition], spec: Any) -> dict[TopicPartition, int]:
        wanted = dict.fromkeys(partitions, spec)
        found = self._admin.list_partition_offsets(wanted, timeout_ms=REQUEST_MS) if wanted else {}
        return {partition: found[partition].offset for partition in wanted}
