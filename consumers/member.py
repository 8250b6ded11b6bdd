"""One member of the scoring group, from connecting until Kafka fails it or it is told to stop.

Each step polls, follows the calibration log, fills one outbox and commits it. In a backlog, the next samples
are scored during each commit. Nothing is repaired after a failure: the member is thrown away, and the next
one rebuilds everything from Kafka.
"""

import logging
from contextlib import closing
from dataclasses import dataclass

from consumers.clock import Clock, Every
from consumers.housekeeping import Housekeeper
from consumers.labels import tidying
from consumers.labels.episodes import Archivist
from consumers.labels.intake import MANY_LABELS, Intake
from consumers.labels.reconcile import Reconciler
from consumers.ops.gc_tuning import Collector
from consumers.ops.metrics import Metrics
from consumers.options import Options
from consumers.ownership import Owned, Ownership
from consumers.pacer import OVERLAP_SECONDS, STEP_SECONDS, Pacer
from consumers.scorer import Scorer
from consumers.startup import Startup, member_tag
from consumers.state import handover
from consumers.state.calibration_log import CalibrationLog
from consumers.storage.connection import Connection
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Swept
from consumers.storage.topics import CALIBRATION, STATE_TOPICS, group_name
from consumers.transport.group import GroupSpec
from consumers.transport.session import Session
from consumers.transport.watchdog import Watchdog
from hccp_bus.reader import Cursor
from hccp_bus.topics import ALARMS, INCIDENTS, LABELS, REJECTED, SENSORS
from hccp_engine.model import Model

log = logging.getLogger(__name__)

_READ_BACK_SECONDS = 0.01
_CHORES_EVERY_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class Process:
    """What one member after another shares."""

    model: Model
    options: Options
    clock: Clock
    metrics: Metrics
    pacer: Pacer
    watchdog: Watchdog
    startup: Startup
    collector: Collector


@dataclass
class Step:
    """One transaction in the making.

    Attributes:
        settled: the replica shows all that this member has written, so it may decide on that.
        labels_turn: labels are taken in this step.
        chores_turn: so is what needs doing about once a second.
        samples: how many records of the sensors topic it holds.
    """

    outbox: StateOutbox
    began: float
    settled: bool
    labels_turn: bool
    chores_turn: bool
    samples: int = 0
    has_snapshot: bool = False


class Member:
    """A worker that scores samples and learns from labels."""

    def __init__(self, connection: Connection, process: Process) -> None:
        bus, cluster, options = connection.bus, connection.cluster, process.options
        self._connection, self._process = connection, process
        self._clock = clock = process.clock
        self._metrics = metrics = process.metrics
        self._pacer, self._replica = process.pacer, options.new_replica(process.model)
        snapshots = connection.catalog.latest(self._replica.tag)
        process.startup.check_topics(connection, self._replica, snapshots)
        cursor = connection.stack.enter_context(closing(Cursor(bus, follows=True, bulk=True)))
        self._log = CalibrationLog(self._replica, connection.catalog, cluster, cursor, clock)
        self._log.load(snapshots)
        metrics.replaced.labels(CALIBRATION.name).inc(self._log.was_lost)
        self._spec = GroupSpec(
            name=group_name(bus),
            reads=(SENSORS, LABELS),
            writes=(ALARMS, INCIDENTS, REJECTED, *STATE_TOPICS),
            tag=member_tag(self._replica, bus.format),
            session_timeout=options.session_timeout,
            poll_interval=options.poll_interval,
        )
        self._session = Session(
            connection.stack, bus, cluster, self._spec, self._take_up, clock, process.watchdog
        )
        self._ownership = Ownership(connection, self._session.group, self._log, metrics, clock)
        self._housekeeper = Housekeeper(connection, self._log, metrics, clock)
        self._scorer = Scorer(self._replica, bus.format, metrics, clock)
        self._intake = Intake(self._replica, bus.format, self._log.catch_up, metrics, clock)
        self._archivist: Archivist | None = None
        self._chores, self._sweeps = Every(clock), Every(clock)

    @property
    def obstacle(self) -> str | None:
        ready = self._session.joined and not self._ownership.restoring
        return None if ready else "joining the group or restoring its partitions"

    def step(self) -> None:
        self._process.collector.collect()
        if not self._session.poll(self._pacer.poll_seconds):
            return
        step = self._begin()
        self._snapshot_replica(step)
        self._keep_episodes(step)
        self._join_labels(step)
        self._move_sources(step)
        self._snapshot_shards(step)
        self._score_samples(step)
        self._take_labels(step)
        until = self._clock.monotonic() + OVERLAP_SECONDS
        while following := self._commit(step, may_go_on=self._clock.monotonic() < until):
            step = following

    def _take_up(self) -> None:
        others = self._session.group.tags() - {self._spec.tag}
        self._process.startup.check_members(self._connection.bus.format, others)
        self._metrics.mismatch.set(bool(others))
        if others:
            log.warning(
                "other members have a different model, release or settings, which is right only in a rollout",
                extra={"own": self._spec.tag, "others": ", ".join(sorted(others))},
            )
        self._ownership.reassign()
        self._archivist = None
        self._metrics.rebalances.inc()

    def _begin(self) -> Step:
        """Catch up with the log, the restores and the brokers."""
        self._log.follow(_READ_BACK_SECONDS)
        self._metrics.calibration_size.set(self._replica.monitor.calibration_size)
        self._metrics.calibration_position.set(self._log.position)
        self._ownership.restore_some()
        if chores_turn := self._chores.due(_CHORES_EVERY_SECONDS):
            self._housekeeper.ask_brokers()
            self._housekeeper.set_gauges(self._ownership.owned, self._session.feeds)
            if self._ownership.restoring or not self._log.settled:
                self._session.abort_abandoned()
        labels_turn = self._pacer.is_labels_turn(samples_wait=bool(self._busy()))
        outbox = StateOutbox(log_id=self._connection.catalog.log_id)
        return Step(outbox, self._clock.monotonic(), self._log.settled, labels_turn, chores_turn)

    def _snapshot_replica(self, step: Step) -> None:
        is_due = self._ownership.owned and self._log.wants_snapshot(self._housekeeper.snapshot_age)
        if is_due and self._pacer.may_snapshot():
            self._log.save(step.outbox)
            step.outbox.afterwards.append(self._housekeeper.trim)
            step.has_snapshot = True

    def _keep_episodes(self, step: Step) -> None:
        """It comes before labels are joined, so that it marks as considered only what it has seen."""
        owned, topic_id = self._ownership.owned, self._housekeeper.episodes_id
        is_turn = step.settled and (self._busy() or not self._pacer.is_trickle)
        if is_turn and owned and topic_id is not None:
            journal = self._connection.journal
            self._archivist = self._archivist or Archivist(self._replica, journal, topic_id, self._clock)
            self._archivist.advance(step.outbox, [each.shard for each in owned], self._pacer.chore_seconds)

    def _join_labels(self, step: Step) -> None:
        owned, clock = self._ownership.owned, self._clock
        if not step.settled or not (step.labels_turn or any(each.joiner.has_backlog for each in owned)):
            return
        deadline = clock.monotonic() + self._pacer.take_join_seconds()
        reconciler = Reconciler(step.outbox, self._replica, self._metrics, clock.now())
        for index, each in enumerate(owned):
            until = (now := clock.monotonic()) + (deadline - now) / (len(owned) - index)

            def enough(until: float = until) -> bool:
                return clock.monotonic() > until or reconciler.size > self._pacer.example_bytes

            each.joiner.advance(step.outbox, reconciler, self._log.position, enough)
        reconciler.finish()

    def _move_sources(self, step: Step) -> None:
        ownership = self._ownership
        for each in ownership.owned:
            gone = self._move(step, each) if step.settled else []
            each.joiner.forget(gone)
            each.knows_homes = step.settled and not gone
        if step.settled and not ownership.restoring:
            ownership.retired = [
                shard
                for shard in ownership.retired
                if not handover.retire(step.outbox, shard, shard.number % ownership.partitions)
            ]

    def _move(self, step: Step, owned: Owned) -> list[str]:
        """Take in and let go of sources. Returns those that went, which the ledger doesn't show yet."""
        outbox, feed, shard, keeper = step.outbox, owned.feed, owned.shard, self._housekeeper

        def is_drained() -> bool:
            end = self._connection.cluster.ends([feed.partition])[feed.partition]
            return not self._session.group.lag(feed, end)

        if owned.is_new:
            owned.is_new = False
            handover.announce(outbox, shard)
        gone = []
        if owned.journal_starts != keeper.journal_starts:
            owned.journal_starts = keeper.journal_starts
            gone += handover.expire(outbox, shard, owned.journal_starts)
        adopted = handover.adopt(outbox, shard)
        if owned.lost_state:
            owned.lost_state = False
            gone += handover.write_off(outbox, shard, self._clock.now(), keeper.retention)
        # What has just arrived gets its turn to be scored before it can be claimed back.
        if not adopted and not gone:
            gone += handover.hand_over(outbox, shard, feed, self._ownership.partitions, is_drained)
        if step.chores_turn and not gone:
            owned.joiner.tidier.seal(outbox, owned.joiner.unfinished())
        return gone

    def _snapshot_shards(self, step: Step) -> None:
        """Snapshots fall due together and can be large, so they take turns unless one is needed at once."""
        owned = self._ownership.owned
        due = [each for each in owned if each.shard.wants_snapshot(self._housekeeper.snapshot_age)]
        oldest = min(due, key=lambda each: each.shard.saved_time, default=None)
        for each in due:
            if each.shard.snapshot < 0 or (each is oldest and self._pacer.may_snapshot()):
                each.shard.save(step.outbox, each.feed.position or 0)
                step.has_snapshot = True

    def _score_samples(self, step: Step) -> None:
        began, busy, owned = self._clock.monotonic(), self._busy(), self._ownership.owned
        for each in busy:
            if step.samples >= self._pacer.samples or self._clock.monotonic() > began + STEP_SECONDS:
                break
            most = self._pacer.samples_each(len(busy))
            step.samples += self._scorer.score(step.outbox, each, most, self._log.position)
            owned.append(owned.pop(owned.index(each)))  # Those that were left out go first next time.
        self._pacer.note_scoring(self._clock.monotonic() - began)

    def _take_labels(self, step: Step) -> None:
        feeds, accepted = self._ownership.label_feeds, 0
        for feed in feeds:  # A trickle would cost a fetch for each label, only for that to wait its turn.
            feed.rests = not step.labels_turn and 0 < len(feed.waiting) < MANY_LABELS
        if not step.labels_turn:
            return
        if feeds and not self._ownership.restoring:
            behind = min((each.feed.waiting[0].timestamp for each in self._busy()), default=None)
            accepted = self._intake.take(step.outbox, feeds, self._pacer.labels, behind)
            if not feeds[0].partition.partition and self._sweeps.due(self._housekeeper.snapshot_age):
                record = Swept(self._clock.now(), self._housekeeper.label_life)
                tidying.sweep(step.outbox, self._replica.ledger, record, self._metrics)
        self._pacer.note_labels(hurry=accepted >= MANY_LABELS or not step.settled)

    def _commit(self, step: Step, *, may_go_on: bool) -> Step | None:
        """Returns a step of samples alone, if more were waiting and have been scored during the commit."""
        outbox, pacer, ownership = step.outbox, self._pacer, self._ownership
        following = Step(StateOutbox(log_id=outbox.log_id), self._clock.monotonic(), False, False, False)

        def score_ahead() -> None:
            if may_go_on and step.samples:
                for each in ownership.owned:  # The ledger doesn't show what is being committed.
                    each.knows_homes = False
                self._score_samples(following)

        ownership.note_pointers()
        if step.has_snapshot:
            pacer.note_snapshot(committed=False)
        wrote = self._session.commit(outbox, score_ahead)
        if step.has_snapshot:
            pacer.note_snapshot(committed=True)
        if step.samples:
            self._note_batch(step)
        if outbox.awaited:
            self._log.wait_for(outbox.awaited.offset + 1)
        for topic, reason in outbox.rejections:
            self._metrics.rejected.labels(topic, reason).inc()
        for feed in self._session.feeds:
            if feed.skipped and wrote:
                self._metrics.skipped.labels((LABELS if feed.topic is LABELS else SENSORS).name).inc(
                    feed.skipped
                )
                feed.skipped = 0
        chores = ownership.restoring or any(each.joiner.has_backlog for each in ownership.owned)
        chores |= bool(self._archivist and self._archivist.busy and not pacer.is_trickle)
        pacer.plan_poll(wrote=wrote, waiting=bool(self._busy()) or not self._log.settled, chores=chores)
        return following if following.samples or not following.outbox.is_empty() else None

    def _note_batch(self, step: Step) -> None:
        seconds = self._clock.monotonic() - step.began
        # A slow step that held a snapshot says nothing about its samples.
        if not step.has_snapshot or seconds < STEP_SECONDS:
            self._pacer.note_batch(step.samples, seconds, step.outbox.size())
        self._metrics.batch_limit.set(self._pacer.samples)

    def _busy(self) -> list[Owned]:
        return [each for each in self._ownership.owned if each.feed.waiting]
