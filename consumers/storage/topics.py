"""The topics in which members keep all their state, and the name of their group."""

from hccp_bus.settings import Settings
from hccp_bus.topics import DAY_MS, TopicSpec

MAX_RECORD_BYTES = 8 << 20

_LARGE = {"max.message.bytes": str(MAX_RECORD_BYTES), "segment.ms": str(DAY_MS)}
# Members trim these behind a snapshot. Time retention would lose V while the service is down.
_TRIMMED = {"retention.ms": "-1", "segment.bytes": str(64 << 20)}

JOURNAL = TopicSpec("journal", config=_LARGE)
CALIBRATION = TopicSpec("calibration", partitions=1, config=_LARGE | _TRIMMED)
CATALOG = TopicSpec("catalog", partitions=1, config=_TRIMMED)
INTERNAL_TOPICS = (JOURNAL, CALIBRATION, CATALOG)


def group_name(bus: Settings) -> str:
    return bus.topic("scorers")
