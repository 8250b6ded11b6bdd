"""What a member finds out every second or few: lag, retention and the gauges."""

import logging
import time

from kafka import TopicPartition
from kafka.errors import AuthorizationError

from consumers.ops.metrics import INPUTS, Metrics
from consumers.ownership import Owned
from consumers.state.calibration_log import CalibrationLog
from consumers.storage.connection import Connection
from consumers.storage.topics import JOURNAL
from consumers.transport.group import Group

log = logging.getLogger(__name__)

_EVERY_SECONDS = 1
_ASK_EVERY_SECONDS = 4  # A sample that arrives meanwhile waits for two round trips.
_RETENTION_EVERY_SECONDS = 60
_DAY = 86_400


class Survey:
    """Its questions also prove that the brokers still answer.

    Attributes:
        journal_starts: the first offset of each journal partition that has lost records to retention.
        retention: the journal's, in seconds. The calibration log is kept as long.
    """

    def __init__(
        self, connection: Connection, group: Group, calibration: CalibrationLog, metrics: Metrics
    ) -> None:
        self._connection, self._group, self._calibration, self._metrics = (
            connection,
            group,
            calibration,
            metrics,
        )
        self.journal_starts: dict[int, int] = {}
        self.retention = float("inf")
        self._journals: list[TopicPartition] = []
        self._taken = self._asked = self._retention_read = self._trimmed = float("-inf")

    @property
    def due(self) -> bool:
        return time.monotonic() > self._taken + _EVERY_SECONDS

    @property
    def snapshot_age(self) -> float:
        """Snapshots are renewed well before retention could take them."""
        return min(self.retention / 4, _DAY)

    def take(self, owned: list[Owned]) -> None:
        if time.monotonic() > self._asked + _ASK_EVERY_SECONDS:
            self._ask_brokers()
        metrics = self._metrics
        metrics.partitions.set(len(owned))
        metrics.sources.set(sum(len(each.shard.tracks) for each in owned))
        metrics.label_backlog.set(sum(each.joiner.backlog for each in owned))
        metrics.add_classes(
            [*self._calibration.shared.monitor.classes, *self._calibration.shared.class_names()]
        )
        metrics.show_incidents([event for each in owned for event in each.shard.states.open_incidents()])
        self._taken = time.monotonic()

    def trim(self) -> None:
        """Now and then, delete the part of the calibration log that is older than the journal."""
        if time.monotonic() > self._trimmed + self.snapshot_age:
            self._trimmed = time.monotonic()
            try:
                self._connection.catalog.trim(self.retention)
            except AuthorizationError:
                log.warning("the calibration log grows without bound until members get the Delete ACL")

    def compare_members(self) -> None:
        own = self._calibration.shared.tag
        others = sorted(self._group.tags() - {own})
        self._metrics.mismatch.set(bool(others))
        if others:
            log.warning(
                "other members have a different model or settings, which is right only during a rollout",
                extra={"own": own, "others": ", ".join(others)},
            )

    def _ask_brokers(self) -> None:
        cluster, calibration_log = self._connection.cluster, self._connection.catalog.log
        if time.monotonic() > self._retention_read + _RETENTION_EVERY_SECONDS:
            self.retention, self._retention_read = cluster.retention_seconds(JOURNAL), time.monotonic()
            self._journals = cluster.partitions(JOURNAL)
        starts = cluster.starts([calibration_log, *self._journals])
        self._calibration.notice_start(starts.pop(calibration_log))
        self.journal_starts = {partition.partition: start for partition, start in starts.items() if start}
        ends = cluster.ends(self._group.feeds)
        for topic in INPUTS:
            feeds = [
                feed
                for feed in self._group.feeds.values()
                if feed.partition.topic == self._connection.bus.topic(topic)
            ]
            lag = sum(self._group.lag(feed, ends[feed.partition]) for feed in feeds)
            self._metrics.lag.labels(topic).set(lag)
        self._asked = time.monotonic()
