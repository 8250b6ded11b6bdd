"""The public topics, and creating topics."""

import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kafka import errors as kafka_errors
from kafka.admin import ConfigResource, ConfigResourceType

from hccp_bus import clients
from hccp_bus._kafka_python.handles import count_brokers
from hccp_bus.errors import BusError, MissingTopics, Refused
from hccp_bus.settings import Settings

DAY_MS = 86_400_000
DEFAULT_PARTITIONS = 6
DEFAULT_RETENTION_DAYS = 30
KAFKA_RECORD_BYTES = 1_048_588
"""Kafka's default limit on a record. Whatever hccp writes fits it."""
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

    def full_config(self, replicas: int, retention_days: int) -> dict[str, str]:
        # Stated here because a cluster's own defaults may compact, cap or hold nothing for long.
        return {
            "cleanup.policy": "delete",
            "retention.ms": str(retention_days * DAY_MS),
            "retention.bytes": "-1",
            "max.message.bytes": str(KAFKA_RECORD_BYTES),
            "min.insync.replicas": str(2 if replicas >= 3 else 1),
            "unclean.leader.election.enable": "false",
        } | dict(self.config)

    @property
    def safeguards(self) -> dict[str, str]:
        """The settings without which Kafka would delete records that are still needed."""
        if "compact" in (policy := self.config.get("cleanup.policy", "")):
            return {"cleanup.policy": policy}
        return {
            name: self.config[name] for name in ("retention.ms", *STAMPED_ON_ARRIVAL) if name in self.config
        }


Topic = TopicSpec | str
"""One of ours, under the prefix, or any topic by its full name."""


def full_name(settings: Settings, topic: Topic) -> str:
    return topic if isinstance(topic, str) else settings.topic(topic.name)


# Retention goes by a record's timestamp, so one that its producer dated long ago could be deleted unread.
STAMPED_ON_ARRIVAL = {"message.timestamp.type": "LogAppendTime"}

SENSORS = TopicSpec("sensors", config=STAMPED_ON_ARRIVAL)
ALARMS = TopicSpec("alarms")
# Labels and incidents are few, and one partition keeps them in order whichever client writes them.
LABELS = TopicSpec("labels", partitions=1, config=STAMPED_ON_ARRIVAL)
INCIDENTS = TopicSpec("incidents", partitions=1)
REJECTED = TopicSpec("rejected", partitions=1)
PUBLIC_TOPICS = (SENSORS, ALARMS, LABELS, INCIDENTS, REJECTED)


@dataclass(frozen=True)
class TopicState:
    """A topic as the cluster has it.

    Attributes:
        added: the safeguards that an existing topic lacked, and has now.
        refused: the settings that the cluster would not take.
    """

    name: str
    partitions: int
    replicas: int
    created: bool
    added: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


def create_topics(
    settings: Settings,
    specs: Iterable[TopicSpec] = PUBLIC_TOPICS,
    *,
    partitions: int | None = None,
    replicas: int | None = None,
    retention_days: int = DEFAULT_RETENTION_DAYS,
) -> list[TopicState]:
    """Create the topics that are missing. The others only gain safeguards that nobody has set otherwise.

    By default a partition has three replicas, or one on every broker of a smaller cluster.
    """
    by_name = {settings.topic(spec.name): spec for spec in specs}
    with closing(clients.admin(settings)) as admin:
        # Topics that are added later match the sensors topic that is there.
        (sensors,) = describe_topics(admin, [settings.topic(SENSORS.name)], 0)
        partitions = len(sensors["partitions"]) or partitions or DEFAULT_PARTITIONS
        replicas = replicas or min(3, count_brokers(admin))
        wanted: dict[str, Any] = {
            name: {
                "num_partitions": spec.partitions or partitions,
                "replication_factor": replicas,
                "configs": spec.full_config(replicas, retention_days),
            }
            for name, spec in by_name.items()
        }
        changes: dict[str, dict[str, Any]] = {
            name: {"created": False} | _add_safeguards(admin, name, by_name[name])
            for name in (
                each["name"] for each in describe_topics(admin, list(wanted), 0) if each["partitions"]
            )
        }
        absent = {name: request for name, request in wanted.items() if name not in changes}
        for result in admin.create_topics(absent, raise_errors=False)["topics"] if absent else ():
            name, error = result["name"], kafka_errors.for_code(result["error_code"])
            if error is kafka_errors.NoError:
                changes[name] = {"created": True}
            elif issubclass(error, kafka_errors.AuthorizationError):
                raise Refused(
                    f"Kafka does not let this user create {name}; it needs the Create ACL, "
                    "or `hccp topics strimzi` prints the topics for whoever may"
                )
            elif error is kafka_errors.TopicAlreadyExistsError:
                changes[name] = {"created": False}
            else:
                refused = _create_with_less(admin, name, by_name[name], wanted[name])
                changes[name] = {"created": True, "refused": refused}
        admin.wait_for_topics(wanted, timeout_ms=_PATIENCE_SECONDS * 1000)
        topics = describe_topics(admin, list(wanted), _PATIENCE_SECONDS)
    found = {topic["name"]: topic["partitions"] for topic in topics}
    return [
        TopicState(name, len(found[name]), len(found[name][0]["replica_nodes"]), **changes[name])
        for name in wanted
    ]


def _create_with_less(admin: Any, name: str, spec: TopicSpec, request: dict[str, Any]) -> tuple[str, ...]:
    """Create a topic without the settings that the cluster refuses, and name those.

    Hosted clusters word their refusals differently, so each setting is tried on its own.
    """

    def refusal(config: Mapping[str, str], *, trial: bool) -> str | None:
        topics = {name: request | {"configs": dict(config)}}
        (result,) = admin.create_topics(topics, validate_only=trial, raise_errors=False)["topics"]
        error = kafka_errors.for_code(result["error_code"])
        return None if error is kafka_errors.NoError else result["error_message"] or error.__name__

    needed = {key: value for key, value in spec.safeguards.items() if key not in STAMPED_ON_ARRIVAL}
    config = request["configs"]
    refused = tuple(
        key for key in config if key not in needed and refusal(needed | {key: config[key]}, trial=True)
    )
    if why := refusal({key: value for key, value in config.items() if key not in refused}, trial=False):
        raise BusError(f"Kafka did not create {name}: {why}")
    return refused


def _add_safeguards(admin: Any, name: str, spec: TopicSpec) -> dict[str, tuple[str, ...]]:
    present = describe_config(admin, name)
    lacking = {
        key: value
        for key, value in spec.safeguards.items()
        if key in present and present[key].value != value and not present[key].is_own
    }
    if not lacking:
        return {}
    resource = ConfigResource(ConfigResourceType.TOPIC, name, lacking)
    result = admin.alter_configs([resource], raise_on_unknown=False)["topic"][name]
    return {"added" if result == "OK" else "refused": tuple(lacking)}


class Setting(NamedTuple):
    """The value of a topic's setting, and whether the topic has it of its own rather than from the broker."""

    value: str
    is_own: bool


def describe_config(admin: Any, topic: str) -> dict[str, Setting]:
    """A topic's settings. There are none if this user may not see them."""
    resource = ConfigResource(ConfigResourceType.TOPIC, topic)
    found = admin.describe_configs([resource], config_filter="all")["topic"][topic]
    return {
        key: Setting(each["value"], each["config_source"] == "DYNAMIC_TOPIC_CONFIG")
        for key, each in found.items()
        if each["value"] is not None
    }


def partition_counts(settings: Settings, specs: Iterable[TopicSpec]) -> dict[str, int]:
    """The number of partitions of each topic, by full name. Raises `MissingTopics` if one is absent."""
    with closing(clients.admin(settings)) as admin:
        topics = require_topics(admin, [settings.topic(spec.name) for spec in specs])
    return {topic["name"]: len(topic["partitions"]) for topic in topics}


def require_topics(admin: Any, names: list[str]) -> list[dict[str, Any]]:
    """Describe topics that must be there."""
    topics = describe_topics(admin, names, 1)
    for topic in topics:
        error = kafka_errors.for_code(topic["error_code"])
        if issubclass(error, kafka_errors.AuthorizationError):
            raise Refused(f"Kafka does not let this user use {topic['name']}; check its ACLs and --prefix")
        if not topic["partitions"]:
            raise MissingTopics(
                f"there is no topic {topic['name']}; run `hccp topics create`, or check --prefix"
            )
    return topics


def describe_topics(admin: Any, names: list[str], seconds: float) -> list[dict[str, Any]]:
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
