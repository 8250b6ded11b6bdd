"""One instance of `hccp ingest`, from connecting until Kafka fails it or it is told to stop.

Each step reads some of the plant's records, advances its shares, and commits both in one transaction.
"""

import gc
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np
from kafka.errors import KafkaError

from consumers.clock import SYSTEM_CLOCK, Clock, Every
from consumers.ops.endpoints import Health
from consumers.ops.supervisor import keep_running
from consumers.pacer import Pacer
from consumers.transport.cluster import Cluster
from consumers.transport.group import GroupSpec
from consumers.transport.outbox import Outbox
from consumers.transport.session import Session
from hccp_bus._kafka_python import bulk_send
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_bus.topics import REJECTED
from hccp_ingest import records
from hccp_ingest.formats.registry import Registry
from hccp_ingest.inputs import Inputs
from hccp_ingest.keeper import Keeper
from hccp_ingest.mapping import Plan
from hccp_ingest.metrics import Metrics
from hccp_ingest.records import NAMED, PARCEL_KEY, ROW, VERSION, Parcel
from hccp_ingest.share import CONFLICT, Share
from hccp_ingest.sorter import Batch, Sorter
from hccp_ingest.tags import share_of
from hccp_ingest.topics import READINGS, SHARES

log = logging.getLogger(__name__)

# The pacer counts samples. For each that it allows, a step reads this many readings and writes this many
# values.
_READINGS_EACH, _VALUES_EACH = 8, 24
# A transaction has its price whatever it holds, so a trickle of records is gathered for a while.
_GATHER_SECONDS, _PLENTY = 0.25, 20_000
_SURVEY_SECONDS = 2
# With this many readings waiting for slower partitions, the quicker ones are held back.
_CROWDED = 1_000_000
_MOST_NAMED = 20


@dataclass(frozen=True)
class Job:
    plan: Plan
    topics: tuple[str, ...]
    registry: Registry | None = None
    skip_backlog: bool = False
    session_timeout: float = 6
    poll_interval: float = 60


def run(bus: Settings, job: Job, metrics: Metrics, health: Health, stop: threading.Event) -> None:
    """Make samples until `stop` is set. Raises only what waiting can't cure."""
    metrics.ready.set_function(lambda: health.why_not_ready() is None)
    _warm_up(job.plan)
    # Records pile up by the hundred thousand and hold no cycles, so looking for those would be wasted.
    gc.freeze()
    gc.set_threshold(200_000)
    sorter, pacer = Sorter(job.plan, job.registry), Pacer(SYSTEM_CLOCK, _VALUES_EACH)

    def on_failure() -> None:
        metrics.restarts.inc()
        pacer.note_failure()

    keep_running(
        lambda stack: Worker(stack, bus, job, sorter, pacer, metrics, health), health, stop, on_failure
    )


def _warm_up(plan: Plan) -> None:
    """Load or compile the kernels before the group starts to wait for this instance."""
    share = Share(plan, share_of("warm-up"))
    tag = "warm-up" + NAMED + plan.routes[plan.route_of("warm-up")].sensors[0]
    share.take(Parcel(VERSION, [tag], np.zeros(1, ROW).tobytes(), [], [("t", 0, 2**50)], {"t": 1}))
    share.windows[0].lacking(0)
    bulk_send.warm_up()


class Worker:
    def __init__(
        self,
        stack: ExitStack,
        bus: Settings,
        job: Job,
        sorter: Sorter,
        pacer: Pacer,
        metrics: Metrics,
        health: Health,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._bus, self._job, self._sorter, self._metrics, self._clock = bus, job, sorter, metrics, clock
        self._pacer = pacer
        self._cluster = stack.enter_context(closing(Cluster(bus)))
        self._cursor = stack.enter_context(closing(Cursor(bus, bulk=True)))
        spec = GroupSpec(
            name=bus.topic("ingest"),
            reads=[*job.topics, READINGS],
            writes=[READINGS, REJECTED, *(route.topic for route in job.plan.routes)],
            session_timeout=job.session_timeout,
            poll_interval=job.poll_interval,
        )
        self._session = Session(stack, bus, self._cluster, spec, self._assigned, clock, health.watchdog)
        self._inputs: Inputs | None = None
        self._keepers: list[Keeper] = []
        self._restoring: Iterator[None] | None = None
        self._held_up: str | None = None
        self._silent: dict[int, set[str]] = {}
        self._beats, self._steps, self._surveys, self._aborts, self._warnings = (
            Every(clock) for _ in range(5)
        )
        self._trims, self._hurry, self._backed_up = True, False, False

    @property
    def obstacle(self) -> str | None:
        return (
            self._held_up
            if self._session.joined and not self._restoring
            else "joining the group or restoring its shares"
        )

    def step(self) -> None:
        if not self._session.poll(0 if self._hurry or self._restoring else 0.05) or self._inputs is None:
            return
        if self._restoring:
            self._restore_some(self._restoring)
            return
        is_beat = self._beats.due(min(max(self._job.plan.wait / 10_000, 0.1), 1))
        waiting = sum(len(feed.waiting) for feed in self._session.feeds)
        is_plenty = self._hurry or (waiting > _PLENTY and not self._held_up and self._horizon() is None)
        if not (is_beat or is_plenty or (waiting and self._steps.due(_GATHER_SECONDS))):
            return
        if is_beat:
            self._inputs.mark_ends()
        batch = self._transact(self._inputs, is_beat)
        if batch.obstacle and batch.obstacle != self._held_up:
            log.warning("%s", batch.obstacle)
        self._held_up = batch.obstacle
        if self._surveys.due(_SURVEY_SECONDS):
            self._survey(self._inputs)

    def _transact(self, inputs: Inputs, is_beat: bool) -> Batch:
        outbox, began, most = Outbox(), self._clock.monotonic(), self._pacer.samples
        batch = inputs.read(self._sorter, most * _READINGS_EACH, self._horizon())
        if batch.records or is_beat:
            self._pass_on(outbox, batch, inputs)
        self._advance(outbox, most * _VALUES_EACH)
        self._save_one(outbox)
        self._session.commit(outbox)
        self._backed_up = any(keeper.unsent or keeper.feed.waiting for keeper in self._keepers)
        self._hurry = self._backed_up or len(batch) >= most * _READINGS_EACH / 2
        if self._hurry:
            self._pacer.note_batch(most, self._clock.monotonic() - began, outbox.size())
        return batch

    def _assigned(self) -> None:
        job, group = self._job, self._session.group
        self._inputs = Inputs(job.topics, self._cluster, group, self._clock, job.skip_backlog)
        feeds = [feed for feed in self._session.feeds if feed.topic is READINGS]
        self._keepers = [Keeper(job.plan, feed, self._bus.format, self._clock) for feed in feeds]
        self._restoring, self._silent = self._restore(), {}

    def _restore(self) -> Iterator[None]:
        partitions = [keeper.feed.partition for keeper in self._keepers]
        starts, ends = self._cluster.starts(partitions), self._cluster.ends(partitions)
        for keeper, partition in zip(self._keepers, partitions, strict=True):
            yield from keeper.restore(self._cursor, starts[partition], ends[partition])
            self._session.group.start(keeper.feed, starts[partition])

    def _restore_some(self, restoring: Iterator[None]) -> None:
        if next(restoring, "done"):
            self._restoring = None
        elif self._aborts.due(2):
            self._session.abort_abandoned()

    def _horizon(self) -> int | None:
        """The arrival past which partitions must wait for the slowest one, or for the shares, if any must."""
        shares = [keeper.share for keeper in self._keepers]
        if self._backed_up:
            return -1
        if sum(share.waiting for share in shares) < _CROWDED:
            return None
        return min(share.watermark.value for share in shares) + 1_000

    def _pass_on(self, outbox: Outbox, batch: Batch, inputs: Inputs) -> None:
        """The batch's parcels and, after them, word to every share of how far this instance has read."""
        last = {share: Parcel(VERSION) for share in range(SHARES)}
        for share, parcel in self._sorter.parcels(batch):
            if last[share].rows or last[share].announcements:
                outbox.send(READINGS, partition=share, key=PARCEL_KEY, value=records.encode(last[share]))
            last[share] = parcel
        for share, parcel in last.items():
            parcel.clocks, parcel.topics, parcel.sent = (
                inputs.clocks(),
                inputs.topics,
                int(self._clock.now() * 1000),
            )
            outbox.send(READINGS, partition=share, key=PARCEL_KEY, value=records.encode(parcel))
        for record, why in batch.rejected:
            outbox.reject(record.topic, record, why)

        def count() -> None:
            self._metrics.records.inc(batch.records)
            self._metrics.count(Counter(unmatched=batch.unmatched))
            for _, why in batch.rejected:
                self._metrics.rejected.labels(why.kind).inc()

        outbox.afterwards.append(count)

    def _advance(self, outbox: Outbox, values: int) -> None:
        sent, readings = Counter[str](), Counter[str]()
        for keeper in self._keepers:
            sent.update(keeper.advance(outbox, values // len(self._keepers) + 1))
            readings += keeper.share.counts
            keeper.share.counts.clear()
        if readings["conflict"] and self._warnings.due(600):
            log.warning("%d readings %s", readings["conflict"], CONFLICT)

        def count() -> None:
            self._metrics.count(readings)
            for prefix, samples in sent.items():
                self._metrics.samples.labels(prefix).inc(samples)

        outbox.afterwards.append(count)

    def _save_one(self, outbox: Outbox) -> None:
        keeper = next((keeper for keeper in self._keepers if keeper.wants_snapshot()), None)
        if keeper and self._pacer.may_snapshot():
            self._pacer.note_snapshot(committed=False)
            keeper.save(outbox)
            outbox.afterwards.append(lambda: self._trim(keeper))

    def _trim(self, keeper: Keeper) -> None:
        self._pacer.note_snapshot(committed=True)
        try:
            if self._trims:
                self._cluster.delete_before(keeper.feed.partition, keeper.base)
        except KafkaError as error:
            self._trims = bool(error.retriable)
            log.warning(
                "can't delete what is no longer needed of the readings topic, so retention must: %s", error
            )

    def _survey(self, inputs: Inputs) -> None:
        metrics = self._metrics
        metrics.survey([keeper.share for keeper in self._keepers], self._clock.now())
        metrics.lag.set(inputs.lag)
        metrics.unmatched_tags.set(len(self._sorter.unmatched))
        for feed in self._session.feeds:
            metrics.skipped.inc(feed.skipped)
            feed.skipped = 0
        for keeper in self._keepers:
            self._tell_of_silences(keeper.share, keeper.feed.partition.partition)

    def _tell_of_silences(self, share: Share, number: int) -> None:
        """Those that were silent when the share came here have been told of by its last owner."""
        silent = {
            windows.names[slot]: windows.route.prefix
            for windows in share.windows
            for slot in np.flatnonzero(windows.silent(share.watermark.value)).tolist()
        }
        before, self._silent[number] = self._silent.get(number, set(silent)), set(silent)
        for source in (new := sorted(silent.keys() - before)):
            self._metrics.silences.labels(silent[source]).inc()
        if new:
            log.warning("gone silent: %s", _some(new))
        if back := sorted(before - silent.keys()):
            log.info("no longer silent: %s", _some(back))


def _some(sources: list[str]) -> str:
    rest = f" and {len(sources) - _MOST_NAMED:,} more" if len(sources) > _MOST_NAMED else ""
    return ", ".join(map(repr, sources[:_MOST_NAMED])) + rest
