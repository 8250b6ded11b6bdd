"""Topics as resources for Strimzi's topic operator."""

import hashlib
import json
import re

from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec

_RESOURCE_NAME = re.compile(r"[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*")


def topic_resource(
    bus: Settings, spec: TopicSpec, cluster: str, partitions: int, replicas: int, retention_days: int
) -> str:
    """One YAML document."""
    topic, config = bus.topic(spec.name), spec.full_config(replicas, retention_days)
    settings = "".join(f"    {key}: {json.dumps(value)}\n" for key, value in config.items())
    return f"""\
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: {json.dumps(_resource_name(topic))}
  labels:
    strimzi.io/cluster: {json.dumps(cluster)}
spec:
  topicName: {json.dumps(topic)}
  partitions: {spec.partitions or partitions}
  replicas: {replicas}
  config:
{settings}"""


def _resource_name(topic: str) -> str:
    """Kubernetes allows fewer names than Kafka does."""
    if _RESOURCE_NAME.fullmatch(topic):
        return topic
    words = re.findall("[a-z0-9]+", topic.lower())
    return "-".join([*words, hashlib.sha256(topic.encode()).hexdigest()[:8]])
