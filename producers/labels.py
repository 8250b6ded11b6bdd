"""What the latest alarms tell about a label that is to be sent."""

from hccp_bus.codecs import codec
from hccp_bus.errors import Refused
from hccp_bus.messages import Alarm
from hccp_bus.reader import latest_records
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS

_RECENT_OFFSETS = 2_000


def latest_alarms(settings: Settings) -> dict[str, Alarm]:
    """The last alarm of each source that has a recent one. Empty if this user may not read alarms."""
    try:
        records = latest_records(settings, ALARMS, _RECENT_OFFSETS)
    except Refused:
        return {}
    return {alarm.source: alarm for alarm in codec.readable(records, Alarm, settings.format)}
