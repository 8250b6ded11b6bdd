"""One member of the scoring group, from connecting until Kafka fails it or it is told to stop.

Each step polls, follows the calibration log, fills one outbox and commits it. Nothing is repaired after a
failure: the member is thrown away, and the next one rebuilds everything from Kafka.
"""

import logging
import time
from contextlib import closing
from itertools import takewhile

from consumers.housekeeping import Survey
from consumers.labels import intake
from consumers.labels.reconcile import Lessons
from consumers.ops.gc_tuning import Collector
from consumers.ops.metrics import Metrics
from consumers.options import Options
from consumers.ownership import Owned, Ownership
from consumers.scorer import Scorer
from consumers.state import handover
from consumers.state.calibration_log import CalibrationLog
from consumers.storage.connection import Connection
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Saved, make_layout, read_tag
from consumers.storage.topics import INTERNAL_TOPICS, group_name
from consumers.transport.group import GroupSpec
from consumers.transport.session import Session
from hccp_bus.reader import Cursor
from hccp_bus.topics import ALARMS, INCIDENTS, LABELS, REJECTED, SENSORS
from hccp_engine.errors import InputError
from hccp_engine.model import Model

log = logging.getLogger(__name__)

_BATCH_SAMPLES = 6_000
_BATCH_READINGS = 600_000
_BATCH_LABELS = 20_000
_IDLE_SECONDS = 0.05
_WAIT_SECONDS = 0.005
# Labels are taken and learnt in lumps, because each lump is a record that every member must apply.
_LABELS_EVERY_SECONDS = 0.1
_LABELS_GRACE_SECONDS = 0.03
_CROWDED_LEDGER = 100_000
_JOIN_SECONDS = 0.025


class Member:
    def __init__(
        self, connection: Connection, model: Model, options: Options, metrics: Metrics, collector: Collector
    ) -> None:
        self._collector = collector
        self._connection, self._model, self._metrics = connection, model, metrics
        self._bus, self._cluster = connection.bus, connection.cluster
        self._shared = shared = options.new_shared(model)
        snapshots = connection.catalog.latest(shared.tag)
        if not options.change_sensors:
            _check_sensors(model, shared.tag, snapshots)
        cursor = connection.stack.enter_context(closing(Cursor(self._bus, follows=True)))
        self._log = CalibrationLog(shared, connection.catalog, self._cluster, cursor)
        self._log.load(snapshots)
        spec = GroupSpec(
            name=group_name(self._bus),
            reads=(SENSORS, LABELS),
            writes=(ALARMS, INCIDENTS, REJECTED, *INTERNAL_TOPICS),
            tag=shared.tag,
            session_timeout=options.session_timeout,
            poll_interval=options.poll_interval,
        )
        self._session = Session(connection.stack, self._bus, self._cluster, spec, self._take_up)
        self._group = self._session.group
        self._ownership = Ownership(connection, self._group, self._log, metrics)
        self._survey = Survey(connection, self._group, self._log, metrics)
        self._scorer = Scorer(shared, self._bus.format, metrics)
        self._batch = min(_BATCH_SAMPLES, _BATCH_READINGS // len(model.sensors))
        self._poll_seconds = self._scoring_seconds = self._labels_turn = 0.0

    @property
    def obstacle(self) -> str | None:
        ready = self._session.joined and not self._ownership.restores
        return None if ready else "joining the group or restoring its partitions"

    def step(self) -> None:
        self._collector.collect()
        if not self._session.poll(self._poll_seconds):
            return
        self._log.follow(2 * _WAIT_SECONDS)
        self._metrics.calibration_size.set(self._shared.monitor.calibration_size)
        self._metrics.calibration_position.set(self._log.position)
        self._ownership.restore_some()
        if self._survey.due:
            self._survey.take(self._ownership.owned)
            if self._ownership.restores or not self._log.settled:
                self._session.abort_abandoned()
        outbox = StateOutbox()
        self._fill(outbox)
        wrote = self._commit(outbox)
        self._poll_seconds = self._patience(wrote)

    def _patience(self, wrote: bool) -> float:
        """How long the next poll may wait for records."""
        owned = self._ownership.owned
        if any(each.feed.waiting for each in owned) or not self._log.settled or not self._labels_turn:
            return 0 if wrote else _WAIT_SECONDS
        return 0 if self._ownership.restores or any(each.joiner.backlog for each in owned) else _IDLE_SECONDS

    def _take_up(self) -> None:
        self._ownership.reassign()
        self._survey.compare_members()
        self._metrics.rebalances.inc()

    def _fill(self, outbox: StateOutbox) -> None:
        owned, settled = self._ownership.owned, self._log.settled
        if owned and self._log.wants_snapshot(self._survey.snapshot_age):
            self._log.save(outbox)
            outbox.afterwards.append(self._survey.trim)
        # Labels would rather share a sample's transaction than hold the sample up with one of their own.
        grace = 0 if any(each.feed.waiting for each in owned) else _LABELS_GRACE_SECONDS
        labels_turn = time.monotonic() > self._labels_turn + grace
        if settled and (labels_turn or any(each.joiner.backlog for each in owned)):
            self._join(outbox)
        began, busy = time.monotonic(), sum(bool(each.feed.waiting) for each in owned)
        # Snapshots fall due together and can be large, so they take turns unless one is needed at once.
        due = [each for each in owned if each.shard.wants_snapshot(self._survey.snapshot_age)]
        oldest = min(due, key=lambda each: each.shard.saved_time, default=None)
        for each in owned:
            knows_homes = settled and not self._move(outbox, each)
            if each.feed.position is not None and (each is oldest or each.shard.snapshot < 0):
                each.shard.save(outbox, each.feed.position)
            if each.feed.waiting:
                most = max(self._batch // busy, self._batch // 16)
                self._scorer.score(outbox, each.shard, each.feed, most, self._log.position, knows_homes)
        self._scoring_seconds += time.monotonic() - began
        if labels_turn:
            hurry = self._take_labels(outbox) >= intake.MANY_LABELS or not settled
            self._labels_turn = 0 if hurry else began + _LABELS_EVERY_SECONDS

    def _join(self, outbox: StateOutbox) -> None:
        """Labels get as much time as scoring took, so neither can starve the other."""
        deadline = time.monotonic() + max(self._scoring_seconds, _JOIN_SECONDS)
        lessons = Lessons(outbox, self._shared, self._model, self._metrics)
        for index, each in enumerate(owned := self._ownership.owned):
            share = (deadline - time.monotonic()) / (len(owned) - index)
            each.joiner.advance(outbox, lessons, self._log.position, share)
        lessons.finish()
        self._scoring_seconds = 0

    def _move(self, outbox: StateOutbox, owned: Owned) -> bool:
        """Take in and let go of sources. Say whether any went, which the ledger doesn't show yet."""
        feed, shard, gone = owned.feed, owned.shard, []

        def is_drained() -> bool:
            return not self._group.lag(feed, self._cluster.ends([feed.partition])[feed.partition])

        if owned.journal_starts != self._survey.journal_starts:
            owned.journal_starts = self._survey.journal_starts
            gone += handover.expire(outbox, shard, owned.journal_starts)
        adopted = handover.adopt(outbox, shard)
        if owned.lost_state:
            owned.lost_state = False
            gone += handover.write_off(outbox, shard, self._survey.retention)
        # What has just arrived gets its turn to be scored before it can be claimed back.
        if not adopted:
            gone += handover.hand_over(outbox, shard, feed, is_drained)
        owned.joiner.forget(gone)
        return bool(gone)

    def _take_labels(self, outbox: StateOutbox) -> int:
        """Return how many were accepted."""
        feeds = [feed for feed in self._group.feeds.values() if feed.topic is LABELS and feed.waiting]
        if not feeds or self._ownership.restores:
            return 0
        batches = [feed.waiting[:_BATCH_LABELS] for feed in feeds]
        behind = [each.feed.waiting[0].timestamp for each in self._ownership.owned if each.feed.waiting]
        if behind and self._shared.ledger.label_ranges() > _CROWDED_LEDGER:
            # Labels that are ahead of a backlog of samples wait in Kafka, not in every member's memory.
            clock = min(behind)
            batches = [list(takewhile(lambda record: record.timestamp <= clock, batch)) for batch in batches]
        accepted = intake.submit(outbox, batches, self._shared, self._bus.format, self._log.catch_up)
        if accepted is None:
            return 0
        for feed, batch in zip(feeds, batches, strict=True):
            feed.take(len(batch))
        outbox.afterwards.append(lambda: self._metrics.labels.inc(accepted))
        return accepted

    def _commit(self, outbox: StateOutbox) -> bool:
        self._ownership.note_pointers()
        if not self._session.commit(outbox):
            return False
        if outbox.awaited:
            self._log.wait_for(outbox.awaited.offset + 1)
        for feed in self._session.feeds:
            self._metrics.skipped.labels((LABELS if feed.topic is LABELS else SENSORS).name).inc(feed.skipped)
            feed.skipped = 0
        for topic, reason in outbox.rejections:
            self._metrics.rejected.labels(topic, reason).inc()
        return True


def _check_sensors(model: Model, tag: str, snapshots: list[Saved]) -> None:
    """The wrong model would reject every sample or, worse, read its values in the wrong order."""
    is_new = all(saved.tag != tag for saved in snapshots)
    if is_new and snapshots and snapshots[-1].layout != make_layout(model.sensors):
        raise InputError(
            f"model {model.id} has different sensors from model {read_tag(snapshots[-1].tag)[0]}, which has "
            "scored these topics so far; check the file and --prefix, or pass --change-sensors"
        )
