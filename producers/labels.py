"""Sending one label, and finding out whether the members took it."""

import time
from contextlib import ExitStack, suppress

from hccp_bus.codecs import codec
from hccp_bus.errors import Refused
from hccp_bus.messages import Alarm, Incident, Label
from hccp_bus.reader import Reader, latest_records
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, INCIDENTS, LABELS, REJECTED
from hccp_engine.errors import InputError
from producers.publisher import Publisher

_RECENT_OFFSETS = 2_000


def send_label(settings: Settings, label: Label, listen_seconds: float) -> Rejection | None:
    """Send a label, and return its rejection if one comes in that time and this user may read it."""
    with ExitStack() as stack:
        publisher = stack.enter_context(Publisher(settings, LABELS))
        try:
            reader = stack.enter_context(Reader(settings, REJECTED, from_start=False))
        except Refused:
            reader = None
        future = publisher.send(label)
        publisher.flush()
        sent = future.get()
        deadline = time.monotonic() + listen_seconds
        with suppress(Refused):
            while reader and (left := deadline - time.monotonic()) > 0:
                for rejection in map(Rejection.of, reader.poll(left)):
                    if rejection.origin == (sent.topic, sent.partition, sent.offset):
                        return rejection
    return None


def latest_alarms(settings: Settings) -> dict[str, Alarm]:
    """The last alarm of each source that has a recent one. Empty if this user may not read alarms."""
    try:
        records = latest_records(settings, ALARMS, _RECENT_OFFSETS)
    except Refused:
        return {}
    return {alarm.source: alarm for alarm in codec.readable(records, Alarm, settings.format)}


def incident_range(settings: Settings, incident_id: str) -> tuple[str, int, int]:
    """The source of an incident, and the times of its first and last abnormal samples."""
    with Reader(settings, INCIDENTS) as reader:
        events = codec.readable(reader.catch_up(), Incident, settings.format)
        found = [event for event in events if event.incident == incident_id]
    if not found:
        raise InputError(
            f"there is no incident {incident_id!r}; `hccp tail incidents --from-start` lists them"
        )
    last = max(found, key=lambda event: (event.time, event.event == "closed"))
    end = last.end
    if last.event != "closed":
        # An open incident sends an event only when its diagnosis changes, so the alarms know more.
        with Reader(settings, ALARMS) as reader:
            reader.rewind(_RECENT_OFFSETS)
            for alarm in codec.readable(reader.catch_up(), Alarm, settings.format):
                if alarm.source == last.source and alarm.status in ("fault", "unknown"):
                    end = max(end, alarm.time)
    return last.source, last.start, end
