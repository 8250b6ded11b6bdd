"""Checking that a cluster, its topics and this user's ACLs are fit for a member. It writes no record."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from kafka import errors as kafka_errors

from consumers.storage.topics import CALIBRATION, CATALOG, EPISODES, JOURNAL, STATE_TOPICS, group_name
from consumers.transport.transaction import start_transactions
from hccp_bus import clients
from hccp_bus._kafka_python.handles import count_brokers
from hccp_bus.clients import REQUEST_MS
from hccp_bus.desk.topics import ACTIONS, BOARD, FLEET, RECEIPTS
from hccp_bus.errors import BusError, Unreachable
from hccp_bus.requirements import Finding, Level, check_version, topic_findings
from hccp_bus.settings import Settings
from hccp_bus.topics import (
    ALARMS,
    INCIDENTS,
    LABELS,
    PUBLIC_TOPICS,
    REJECTED,
    SENSORS,
    TopicSpec,
    describe_config,
)

_COORDINATOR_TRIES = 40

# What a member can't score without, and what it only does less without.
_NEEDED = {
    **dict.fromkeys((SENSORS.name, LABELS.name), ("Read",)),
    **dict.fromkeys((ALARMS.name, INCIDENTS.name, REJECTED.name), ("Write",)),
    **dict.fromkeys((JOURNAL.name, CALIBRATION.name, CATALOG.name), ("Read", "Write")),
}
_WANTED = {
    JOURNAL.name: ("DescribeConfigs",),
    **dict.fromkeys((CALIBRATION.name, CATALOG.name), ("Delete",)),
    **dict.fromkeys((EPISODES.name, LABELS.name, RECEIPTS.name), ("Write",)),
    **dict.fromkeys((ACTIONS.name, ALARMS.name, INCIDENTS.name, REJECTED.name), ("Read",)),
    **dict.fromkeys((BOARD.name, FLEET.name), ("Read", "Write")),
}
_ACLS: dict[Level, dict[str, tuple[str, ...]]] = {"fault": dict(_NEEDED), "warning": _WANTED}


def examine(bus: Settings, specs: Sequence[TopicSpec]) -> Iterator[Finding]:
    with closing(clients.admin(bus, request_timeout_ms=REQUEST_MS)) as admin:
        brokers = count_brokers(admin)
        yield Finding("ok", f"Kafka answers, with {brokers} broker{'s' * (brokers != 1)}")
        try:
            check_version(admin)
        except BusError as error:
            yield Finding("fault", str(error))
            return
        yield Finding("ok", "it is Kafka 3.0 or later")
        topics = {each["name"]: each for each in admin.describe_topics([bus.topic(s.name) for s in specs])}
        for spec in specs:
            name = bus.topic(spec.name)
            yield from list(_topic(admin, spec, topics[name], brokers)) or [
                Finding("ok", f"{name} is as it should be")
            ]
        yield _transactions(bus)
        yield _group(admin, group_name(bus))


def _topic(admin: Any, spec: TopicSpec, topic: dict[str, Any], brokers: int) -> Iterator[Finding]:
    name = topic["name"]
    level: Level = "fault" if spec in (*PUBLIC_TOPICS, *STATE_TOPICS) else "warning"
    if issubclass(kafka_errors.for_code(topic["error_code"]), kafka_errors.AuthorizationError):
        if operations := _NEEDED.get(spec.name) or _WANTED.get(spec.name):
            yield Finding(
                level, f"this user may not use {name}; a member needs the ACLs {', '.join(operations)}"
            )
        return
    if not topic["partitions"]:
        yield Finding(level, f"there is no topic {name}; run `hccp topics create`, or check --prefix")
        return
    if allowed := {each.replace("_", "") for each in topic["authorized_operations"] or ()}:
        for weight, table in _ACLS.items():
            if lacking := [each for each in table.get(spec.name, ()) if each.upper() not in allowed]:
                yield Finding(
                    weight, f"this user lacks {' and '.join(lacking)} on {name}; grant that to members"
                )
    replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
    if replicas == 1 < brokers:
        yield Finding("warning", f"{name} has one replica, so it is lost with its broker; add more")
    if any(partition["leader_id"] < 0 for partition in topic["partitions"]):
        yield Finding("fault", f"a partition of {name} has no leader; bring its brokers back")
    if not (config := describe_config(admin, name)):
        yield Finding("ok", f"{name} is there; its settings were not checked, which needs DescribeConfigs")
    yield from topic_findings(name, spec, config, replicas)


def _transactions(bus: Settings) -> Finding:
    name = f"{group_name(bus)}-doctor-{uuid.uuid4().hex}"
    producer = clients.producer(bus, transactional_id=name, request_timeout_ms=REQUEST_MS)
    try:
        start_transactions(producer)
    except kafka_errors.AuthorizationError:
        return Finding(
            "fault", f"this user may not start transactions; grant Write on the ids {group_name(bus)}-*"
        )
    except (kafka_errors.KafkaError, Unreachable) as error:
        return Finding("fault", str(error))
    finally:
        clients.abandon(producer)
    return Finding("ok", "transactions can be started")


def _group(admin: Any, name: str) -> Finding:
    for _ in range(_COORDINATOR_TRIES):
        try:
            group = admin.describe_groups([name])[name]
            break
        except kafka_errors.AuthorizationError:
            group = {"authorized_operations": ["none"]}
            break
        except kafka_errors.CoordinatorNotAvailableError:
            time.sleep(0.25)  # A new cluster makes its coordinators when it is first asked for one.
    else:
        return Finding(
            "fault", "no broker coordinates groups; lower the brokers' offsets.topic.replication.factor"
        )
    if "READ" not in (group["authorized_operations"] or ["READ"]):
        return Finding("fault", f"this user may not join the group {name}; grant Read on it")
    return Finding("ok", f"the group {name} can be joined; members now: {len(group['members'])}")
