"""What a member checks before it scores anything: the topics' settings, the sensors and the format."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from typing import get_args

from consumers.state.replica import Replica
from consumers.storage.connection import Connection
from consumers.storage.records import Saved, read_tag
from consumers.storage.topics import STATE_TOPICS
from hccp_bus.codecs import codec
from hccp_bus.errors import BusError, Unreadable
from hccp_bus.settings import Format
from hccp_bus.topics import PUBLIC_TOPICS, SENSORS
from hccp_engine import SCORING
from hccp_engine.errors import InputError

log = logging.getLogger(__name__)

_PEEK_OFFSETS = 50
_CONVINCING_SAMPLES = 10


class Startup:
    """Outlives each member. Once one has passed, the next ones of this process are not checked again."""

    def __init__(self, *, change_sensors: bool, passed: threading.Event) -> None:
        self._change_sensors, self._passed = change_sensors, passed

    def check_topics(self, connection: Connection, replica: Replica, snapshots: list[Saved]) -> None:
        if not self._change_sensors:
            _check_sensors(replica, snapshots)
        if not self._passed.is_set():
            _check_settings(connection)
            _check_samples(connection)

    def check_members(self, format: Format, tags: set[str]) -> None:
        """A newcomer leaves a group whose members read another format."""
        others = {tag.rpartition("/")[2] for tag in tags} & set(get_args(Format)) - {format}
        if others and not self._passed.is_set():
            raise InputError(
                f"other members run with --format {others.pop()}; use the same, or stop them all first"
            )
        self._passed.set()


def member_tag(replica: Replica, format: Format) -> str:
    """All in which the members of a group should agree."""
    return f"{replica.tag}/{replica.monitor.false_incidents}/{SCORING}/{format}"


def _check_settings(connection: Connection) -> None:
    for spec in (*PUBLIC_TOPICS, *STATE_TOPICS):
        for finding in connection.cluster.findings(spec):
            if finding.level == "fault" and spec in STATE_TOPICS:
                raise BusError(finding.text)
            log.warning("%s", finding.text)


def _check_sensors(replica: Replica, snapshots: list[Saved]) -> None:
    """The wrong model would reject every sample or, worse, read its values in the wrong order."""
    is_new = all(saved.tag != replica.tag for saved in snapshots)
    if is_new and snapshots and snapshots[-1].layout != replica.layout:
        raise InputError(
            f"model {replica.model.id} has different sensors from model {read_tag(snapshots[-1].tag).model}, "
            "which has scored these topics so far; check the file and --prefix, or pass --change-sensors"
        )


def _check_samples(connection: Connection) -> None:
    """The wrong format would reject every sample."""
    own, readable = connection.bus.format, Counter[str]()
    for partition in connection.cluster.partitions(SENSORS):
        for record in connection.cursor.committed(partition, _PEEK_OFFSETS):
            for format in get_args(Format):
                with suppress(Unreadable):
                    codec.identify_sample(record.value, format)
                    readable[format] += 1
            if readable[own]:
                return
    for format, count in readable.items():
        if count >= _CONVINCING_SAMPLES:
            raise InputError(
                f"the latest samples in {connection.bus.topic(SENSORS.name)} need --format {format}; "
                "to change the format, have the producers change first"
            )
