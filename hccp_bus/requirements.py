"""What hccp needs of a cluster and of its topics' settings. `hccp doctor` and a starting member check it."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from hccp_bus.errors import BusError
from hccp_bus.topics import KAFKA_RECORD_BYTES, Setting, TopicSpec

_LIST_TRANSACTIONS = 66  # the number of a request that came with Kafka 3.0

Level = Literal["ok", "warning", "fault"]


class Finding(NamedTuple):
    """With a `fault` hccp can't work. With a `warning` it can, at some risk."""

    level: Level
    text: str


def check_version(admin: Any) -> None:
    if _LIST_TRANSACTIONS not in admin.api_versions():
        raise BusError("these brokers can't list transactions: hccp needs Kafka 3.0 or later; upgrade them")


def topic_findings(
    name: str, spec: TopicSpec, config: Mapping[str, Setting], replicas: int
) -> Iterator[Finding]:
    """What is wrong with a topic's settings, as far as they are given."""
    values = {key: setting.value for key, setting in config.items()}
    policy, wanted_policy = values.get("cleanup.policy"), spec.config.get("cleanup.policy", "delete")
    if policy and "compact" in policy and "compact" not in wanted_policy:
        yield Finding(
            "fault", f"{name} is compacted, which deletes records that are needed; set cleanup.policy=delete"
        )
    for key, value in spec.safeguards.items():
        if set(values.get(key, value).split(",")) != set(value.split(",")):
            yield Finding(
                "warning",
                f"{name} has {key}={values[key]}, so Kafka may delete what is needed; set {key}={value}",
            )
    if int(values.get("retention.bytes", -1)) >= 0 and policy != "compact":
        yield Finding(
            "warning", f"{name} is capped in size, so Kafka may delete what is needed; set retention.bytes=-1"
        )
    if int(values.get("max.message.bytes", KAFKA_RECORD_BYTES)) < 1 << 20:
        yield Finding(
            "warning",
            f"{name} refuses records that Kafka takes by default; set max.message.bytes={KAFKA_RECORD_BYTES}",
        )
    if int(values.get("min.insync.replicas", 1)) > replicas:
        yield Finding(
            "fault", f"{name} has fewer replicas than its min.insync.replicas; lower that to {replicas}"
        )
    if values.get("unclean.leader.election.enable") == "true":
        yield Finding(
            "warning",
            f"{name} may lose committed records in a failover; set unclean.leader.election.enable=false",
        )
