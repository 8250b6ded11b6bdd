"""The public topics, and creating topics."""

import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from kafka import errors as kafka_errors

from hccp_bus import clients
from hccp_bus.errors import BusError, MissingTopics, Refused
from hccp_bus.settings import Settings

DAY_MS = 86_400_000
DEFAULT_PARTITIONS = 6
DEFAULT_RETENTION_DAYS = 30
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class TopicSpec:
    """A topic that `hccp topics create` makes.

    Attributes:
        name: without the prefix.
        partitions: None for the number that the user chose.
        config: Kafka's topic settings. `retention.ms` defaults to the retention that the user chose.
    """

    name: str
    partitions: int | None = None
    config: Mapping[str, str] = field(default_factory=dict)


Topic = TopicSpec | str
"""One of ours, under the prefix, or any topic by its full name."""


def full_name(settings: Settings, topic: Topic) -> str:
    return topic if isinstance(topic, str) else settings.topic(topic.name)


SENSORS = TopicSpec("sensors")
ALARMS = TopicSpec("alarms")
# Labels and incidents are few, and one partition keeps them in order whichever client writes them.
LABELS = TopicSpec("labels", partitions=1)
INCIDENTS = TopicSpec("incidents", partitions=1)
REJECTED = TopicSpec("rejected", partitions=1)
PUBLIC_TOPICS = (SENSORS, ALARMS, LABELS, INCIDENTS, REJECTED)


@dataclass(frozen=True)
class TopicState:
    """A topic as the cluster has it."""

    name: str
    partitions: int
    replicas: int
    created: bool


def create_topics(
    settings: Settings,
    specs: Iterable[TopicSpec] = PUBLIC_TOPICS,
    *,
    partitions: int | None = None,
    replicas: int | None = None,
    retention_days: int = DEFAULT_RETENTION_DAYS,
) -> list[TopicState]:
    """Create the topics that are missing, and leave the others as they are.

    By default a partition has three replicas, or one on every broker of a smaller cluster.
    """
    with closing(clients.admin(settings)) as admin:
        # Topics that are added later match the sensors topic that is there.
        (sensors,) = _describe(admin, [settings.topic(SENSORS.name)], 0)
        partitions = len(sensors["partitions"]) or partitions or DEFAULT_PARTITIONS
        replicas = replicas or min(3, len(admin.describe_cluster()["brokers"]))
        # Stated here because a cluster's own defaults may compact, cap or hold nothing for long.
        shared = {
            "cleanup.policy": "delete",
            "retention.ms": str(retention_days * DAY_MS),
            "retention.bytes": "-1",
            "min.insync.replicas": str(2 if replicas >= 3 else 1),
            "unclean.leader.election.enable": "false",
        }
        wanted = {
            settings.topic(spec.name): {
                "num_partitions": spec.partitions or partitions,
                "replication_factor": replicas,
                "configs": shared | dict(spec.config),
            }
            for spec in specs
        }
        created = set()
        for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
            error = kafka_errors.for_code(result["error_code"])
            if error is kafka_errors.NoError:
                created.add(result["name"])
            elif issubclass(error, kafka_errors.AuthorizationError):
                raise Refused(
                    f"Kafka does not let this user create {result['name']}; it needs the Create ACL"
                )
            elif error is not kafka_errors.TopicAlreadyExistsError:
                raise BusError(f"Kafka did not create {result['name']}: {result['error_message']}")
        admin.wait_for_topics(wanted, timeout_ms=_PATIENCE_SECONDS * 1000)
        topics = _describe(admin, list(wanted), _PATIENCE_SECONDS)
    found = {topic["name"]: topic["partitions"] for topic in topics}
    return [
        TopicState(name, len(found[name]), len(found[name][0]["replica_nodes"]), name in created)
        for name in wanted
    ]


def partition_counts(settings: Settings, specs: Iterable[TopicSpec]) -> dict[str, int]:
    """The number of partitions of each topic, by full name. Raises `MissingTopics` if one is absent."""
    with closing(clients.admin(settings)) as admin:
        topics = _describe(admin, [settings.topic(spec.name) for spec in specs], 1)
    for topic in topics:
        error = kafka_errors.for_code(topic["error_code"])
        if issubclass(error, kafka_errors.AuthorizationError):
            raise Refused(f"Kafka does not let this user use {topic['name']}; check its ACLs and --prefix")
        if not topic["partitions"]:
            raise MissingTopics(
                f"there is no topic {topic['name']}; run `hccp topics create`, or check --prefix"
            )
    return {topic["name"]: len(topic["partitions"]) for topic in topics}


def _describe(admin: Any, names: list[str], seconds: float) -> list[dict[str, Any]]:
    """Wait up to this long for topics that are absent.

    Any broker may get the question: one that has just died, or one that has yet to hear of a new topic.
    """
    began = time.monotonic()
    while True:
        try:
            topics: list[dict[str, Any]] = admin.describe_topics(names)
        except kafka_errors.KafkaError as error:
            if not error.retriable or time.monotonic() > began + _PATIENCE_SECONDS:
                raise
        else:
            if all(topic["partitions"] for topic in topics) or time.monotonic() > began + seconds:
                return topics
        time.sleep(0.05)
