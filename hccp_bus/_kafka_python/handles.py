"""Small things that kafka-python's clients can do, and have no public method for."""

from contextlib import suppress
from typing import Any

from kafka.errors import KafkaError


def abandon(producer: Any) -> None:
    """Close a producer now, whatever it holds. Its own `close` leaves it running if a flush times out."""
    producer._sender.force_close()
    with suppress(KafkaError):
        producer.close(timeout=1)


def request_rejoin(consumer: Any) -> None:
    """Have the consumer's next poll join its group again."""
    consumer._coordinator.request_rejoin()


def set_fetch_wait(consumer: Any, milliseconds: int) -> None:
    """How long the brokers may hold the consumer's next fetches while they have nothing for it."""
    consumer._fetcher.config["fetch_max_wait_ms"] = milliseconds


def cached_topic_id(consumer: Any, topic: str) -> str | None:
    """The id that the consumer last heard for a topic. It asks no broker."""
    found = consumer._cluster.topic_id(topic)
    return None if found is None else str(found)


def count_brokers(admin: Any) -> int:
    """The live ones. The library's `describe_cluster` fails on older brokers' replies, such as 3.0's."""
    return len(admin._manager.run(admin._get_cluster_metadata, [])["brokers"])
