"""The topics in which members keep all their state, and the name of their group."""

from hccp_bus.settings import Settings
from hccp_bus.topics import DAY_MS, TopicSpec

_DAILY_SEGMENTS = {"segment.ms": str(DAY_MS)}
# Members trim these behind a snapshot. Time retention would lose V while the service is down.
_TRIMMED = {"retention.ms": "-1", "segment.bytes": str(64 << 20)}

JOURNAL = TopicSpec("journal", config=_DAILY_SEGMENTS)
CALIBRATION = TopicSpec("calibration", partitions=1, config=_DAILY_SEGMENTS | _TRIMMED)
CATALOG = TopicSpec("catalog", partitions=1, config=_TRIMMED)
EPISODES = TopicSpec(
    "episodes", partitions=1, config=_DAILY_SEGMENTS | _TRIMMED | {"cleanup.policy": "compact"}
)

STATE_TOPICS = (JOURNAL, CALIBRATION, CATALOG)
"""Members can't score without these."""
INTERNAL_TOPICS = (*STATE_TOPICS, EPISODES)


def group_name(bus: Settings) -> str:
    return bus.topic("scorers")
