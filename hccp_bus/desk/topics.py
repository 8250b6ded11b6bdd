"""The control room's topics. Each has one partition, so that every reader sees one order."""

from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec

# Kafka compacts no segment that is still being written, and every reader starts from the beginning.
_SHORT_SEGMENTS = {"segment.ms": "600000"}

ACTIONS = TopicSpec("actions", partitions=1)
RECEIPTS = TopicSpec("receipts", partitions=1)
BOARD = TopicSpec("board", 1, {"cleanup.policy": "compact", "retention.ms": "-1"} | _SHORT_SEGMENTS)
FLEET = TopicSpec("fleet", 1, {"cleanup.policy": "compact,delete"} | _SHORT_SEGMENTS)
DESK_TOPICS = (ACTIONS, RECEIPTS, BOARD, FLEET)


def desk_group(bus: Settings) -> str:
    return bus.topic("desk")
