"""What a member does now and then: the gauges, asking about retention, and trimming the calibration log."""

import logging

import numpy as np
from kafka import TopicPartition
from kafka.errors import AuthorizationError

from consumers.clock import Clock, Every
from consumers.ops.metrics import Metrics
from consumers.ownership import Owned
from consumers.state.calibration_log import CalibrationLog
from consumers.storage.connection import Connection
from consumers.storage.topics import EPISODES, JOURNAL
from consumers.transport.group import Feed
from hccp_bus.topics import DEFAULT_RETENTION_DAYS, LABELS, SENSORS

log = logging.getLogger(__name__)

_ASK_EVERY_SECONDS = 4  # A sample that arrives meanwhile waits for a round trip.
_SETTINGS_EVERY_SECONDS = 60
_DAY = 86_400


class Housekeeper:
    """Keeps what the member knows of its topics up to date.

    Attributes:
        journal_starts: the first offset of each journal partition that has lost records to retention.
        retention: the journal's, in seconds. The calibration log is kept as long.
        episodes_id: the id of the episodes topic, once this member can write to it.
    """

    def __init__(
        self, connection: Connection, calibration: CalibrationLog, metrics: Metrics, clock: Clock
    ) -> None:
        self._connection, self._calibration = connection, calibration
        self._metrics, self._clock = metrics, clock
        self.journal_starts: dict[int, int] = {}
        self.retention = float("inf")
        self.episodes_id: str | None = None
        self._journals: list[TopicPartition] = []
        self._asks, self._settings, self._trims, self._warnings = (Every(clock) for _ in range(4))

    @property
    def snapshot_age(self) -> float:
        """Snapshots are renewed well before retention could take them."""
        return min(self.retention / 4, _DAY)

    @property
    def label_life(self) -> float:
        """How long a label waits for its source's first sample."""
        return self.retention if self.retention < float("inf") else DEFAULT_RETENTION_DAYS * _DAY

    def ask_brokers(self) -> None:
        if not self._asks.due(_ASK_EVERY_SECONDS):
            return
        cluster, calibration_log = self._connection.cluster, self._connection.catalog.log
        if self._settings.due(_SETTINGS_EVERY_SECONDS):
            self.retention, self._journals = cluster.retention_seconds(JOURNAL), cluster.partitions(JOURNAL)
        if self.episodes_id is None:
            self._look_for_episodes()
        starts = cluster.starts([calibration_log, *self._journals])
        self._calibration.notice_start(starts.pop(calibration_log))
        self.journal_starts = {partition.partition: start for partition, start in starts.items() if start}

    def set_gauges(self, owned: list[Owned], feeds: list[Feed]) -> None:
        metrics, replica = self._metrics, self._calibration.replica
        metrics.partitions.set(len(owned))
        metrics.sources.set(sum(len(each.shard.tracks) for each in owned))
        metrics.label_backlog.set(sum(len(each.joiner.unfinished()) for each in owned))
        staleness = np.concatenate([[0], *(each.shard.states.staleness() for each in owned)])
        metrics.staleness.set(staleness.max())
        metrics.stale_sources.set(int((staleness >= 1).sum()))
        metrics.label_ranges.set(replica.ledger.label_ranges())
        metrics.keeps_episodes.set(self.episodes_id is not None)
        metrics.add_classes([*replica.monitor.classes, *replica.class_names()])
        metrics.show_incidents([event for each in owned for event in each.shard.states.open_incidents()])
        for topic in (SENSORS, LABELS):
            metrics.lag.labels(topic.name).set(sum(feed.lag for feed in feeds if feed.topic is topic))

    def trim(self) -> None:
        """Now and then, delete the part of the calibration log that is older than the journal."""
        if self._trims.due(self.snapshot_age):
            try:
                self._connection.catalog.trim(self._clock.now() - self.retention)
            except AuthorizationError:
                log.warning("the calibration log grows without bound until members get the Delete ACL")

    def _look_for_episodes(self) -> None:
        cluster = self._connection.cluster
        operations = cluster.operations(EPISODES)
        if operations is None or "WRITE" in operations:
            self.episodes_id = cluster.topic_id(EPISODES)
        elif self._warnings.due(_DAY):
            log.warning(
                "labelled samples will be lost with the journal until members can write to %s; "
                "run `hccp topics create`, and check the ACLs",
                self._connection.bus.topic(EPISODES.name),
            )
