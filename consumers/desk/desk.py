"""The desk at work. Of all members' desks, the one that Kafka gives its topics keeps the board."""

import logging
import random
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

from kafka import TopicPartition

from consumers.clock import Clock, Every
from consumers.desk import upkeep
from consumers.desk.actions import Clerk, Declined
from consumers.desk.draws import draw
from consumers.desk.incidents import take_events
from consumers.desk.metrics import DeskMetrics
from consumers.desk.options import DeskOptions
from consumers.desk.pulse import ROUND_SECONDS
from consumers.desk.verdicts import Judged, Sender, Verdicts, sender_of
from consumers.options import Options
from consumers.storage.topics import group_name
from consumers.transport.cluster import Cluster
from consumers.transport.group import GroupSpec
from consumers.transport.outbox import Outbox
from consumers.transport.session import Session
from hccp_bus import clients
from hccp_bus.class_changes import ClassChange
from hccp_bus.codecs import codec
from hccp_bus.desk.board import Board
from hccp_bus.desk.history import History
from hccp_bus.desk.messages import Action, Band, IncidentState, LabelState, Receipt, SourceState, SpotCheck
from hccp_bus.desk.topics import ACTIONS, BOARD, DESK_TOPICS, FLEET, RECEIPTS, desk_group
from hccp_bus.errors import BusError, Unreadable
from hccp_bus.messages import Label
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_bus.topics import DAY_MS, INCIDENTS, LABELS, REJECTED, SENSORS, TopicSpec, partition_counts
from hccp_engine.model import Model

log = logging.getLogger(__name__)

_READS = (INCIDENTS, ACTIONS, LABELS)
_MOST_EVENTS, _MOST_ACTIONS, _MOST_BANDS = 1_000, 100, 20
_FIRST_DRAW_MS = 60_000
_IDLE_COMMIT_SECONDS, _GATHER_SECONDS = 5, 0.25


class Desk:
    """A member of the desk's group. It stands by, or has a `Keeper`."""

    def __init__(
        self,
        stack: ExitStack,
        bus: Settings,
        model: Model,
        options: tuple[Options, DeskOptions],
        metrics: DeskMetrics,
        clock: Clock,
    ) -> None:
        for topic, count in partition_counts(bus, (*DESK_TOPICS, INCIDENTS, LABELS, REJECTED)).items():
            if count > 1:
                raise BusError(f"{topic} has {count} partitions, and the desk needs it to have one")
        self.bus, self.model, self.metrics, self.clock = bus, model, metrics, clock
        self.scoring, self.options = options
        self.cluster = stack.enter_context(closing(Cluster(bus)))
        spec = GroupSpec(
            name=desk_group(bus),
            reads=_READS,
            writes=(BOARD, RECEIPTS, LABELS, REJECTED),
            session_timeout=self.scoring.session_timeout,
            poll_interval=max(self.scoring.poll_interval, 60),
        )
        self.session = Session(stack, bus, self.cluster, spec, self._assigned, clock)
        self._keeper: Keeper | None = None
        self._keepers_clients = stack.enter_context(ExitStack())

    def step(self) -> None:
        patience = 0.5 if self._keeper is None else self._keeper.patience
        if self.session.poll(patience) and self._keeper:
            self._keeper.step()

    def _assigned(self) -> None:
        self._keeper = None
        self._keepers_clients.close()
        if self.session.feeds:
            self._keeper = Keeper(self._keepers_clients, self)
            log.info("this member keeps the board")


class Keeper:
    """Reads the board, and then changes it in transactions with the offsets of what caused the changes."""

    def __init__(self, stack: ExitStack, desk: Desk) -> None:
        self._desk, self._bus, self._session, self._cluster = desk, desk.bus, desk.session, desk.cluster
        self._admin = stack.enter_context(closing(clients.admin(desk.bus)))
        self._history = stack.enter_context(closing(History(desk.bus)))
        self._cursor = stack.enter_context(closing(Cursor(desk.bus)))
        self._board = board = Board(desk.bus.format)
        self._fleet, self._fleet_position = self._cluster.partitions(FLEET)[0], 0
        (partition,) = self._cluster.partitions(BOARD)
        board.load(self._history.records(partition, *self._cluster.extent(partition)))
        board.put(upkeep.model_card(desk.model, desk.scoring.epsilon, desk.options))
        self._feeds = {spec.name: next(f for f in self._session.feeds if f.topic is spec) for spec in _READS}
        for feed in self._feeds.values():
            self._session.group.start(feed)
        self._clerk = Clerk(board, self._latest_abnormal)
        self._verdicts = Verdicts(self._feeds[LABELS.name], self._cluster, self._cursor, desk.bus.format)
        self._bands: Iterator[Band] = upkeep.normal_bands(desk.model)
        self._each_second, self._now_and_then, self._pruning = (Every(desk.clock) for _ in range(3))
        self._commits = Every(desk.clock)
        self._began = self._tried_drawing = self._now()
        self._scored_until, self._backlog = 0, dict[TopicPartition, int]()
        self._backlog_clock, self._chance = 0, random.SystemRandom()
        desk.metrics.board = board
        stack.callback(setattr, desk.metrics, "board", None)

    @property
    def patience(self) -> float:
        if self._feeds[INCIDENTS.name].waiting or self._feeds[ACTIONS.name].waiting:
            return 0
        return 0.05 if self._feeds[LABELS.name].waiting else 0.25

    def step(self) -> None:
        board, outbox, now = self._board, Outbox(), self._now()
        before = {name: feed.position for name, feed in self._feeds.items()}
        take_events(board, self._feeds[INCIDENTS.name].take(_MOST_EVENTS), self._bus.format, now)
        for message, reason in self._verdicts.take(self._labels_judged):
            self._settle(outbox, message, reason, now)
        for record in self._feeds[ACTIONS.name].take(_MOST_ACTIONS):
            self._act(outbox, record, now)
        for band in islice(self._bands, _MOST_BANDS):
            board.put(band)
        if self._each_second.due(1) or not outbox.is_empty():
            upkeep.follow_clock(board, now)
            self._draw(now)
        if self._now_and_then.due(min(10, self._silence / 4_000)):
            self._verdicts.skip_ahead(self._session.group)
            self._follow_silence(now)
        if self._pruning.due(600) or board.count(LabelState) > 1.1 * upkeep.KEPT_LABELS:
            upkeep.prune(board, now)
        for key, value in board.changes():
            outbox.send(BOARD, key=key, value=value, partition=0)
        # Labels that the desk passes over may come with every sample, and reading one again is harmless.
        if not outbox.is_empty() or self._commits.due(_IDLE_COMMIT_SECONDS):
            self._session.commit(outbox)
        # A transaction has its price whatever it holds, so a stream of events or labels is taken in lumps.
        moved = {name for name, feed in self._feeds.items() if feed.position != before[name]}
        if moved and ACTIONS.name not in moved and not any(feed.waiting for feed in self._feeds.values()):
            self._desk.clock.sleep(_GATHER_SECONDS)

    @property
    def _silence(self) -> int:
        return self._desk.options.silence_for(self._desk.model.interval)

    def _now(self) -> int:
        return round(self._desk.clock.now() * 1000)

    def _send(self, outbox: Outbox, topic: TopicSpec, key: str | None, message: Any) -> None:
        outbox.send(topic, key=(key or "").encode(), value=codec.encode(message, self._bus.format))

    def _receipt(self, outbox: Outbox, to: Action | Label | Sender, reason: str | None, now: int) -> None:
        self._send(outbox, RECEIPTS, to.id, Receipt(to.id or "", to.author, not reason, reason or "", now))

    def _settle(self, outbox: Outbox, message: Judged, reason: str | None, now: int) -> None:
        if isinstance(message, ClassChange):
            if reason is None:
                upkeep.follow_class_change(self._board, message)
        elif isinstance(message, Sender):
            self._receipt(outbox, message, reason or "it is not a label", now)
        else:
            if reason is None:
                self._clerk.accept(message, now)
            else:
                self._clerk.reject(message)
            self._receipt(outbox, message, reason, now)

    def _act(self, outbox: Outbox, record: Any, now: int) -> None:
        try:
            action = codec.decode(record.value, Action, self._bus.format)
        except Unreadable as why:
            outbox.reject(ACTIONS, record, why)
            if sender := sender_of(record, self._bus.format):
                self._receipt(outbox, sender, str(why), now)
            return
        reason = None
        try:
            for label in self._clerk.carry_out(action, now):
                self._send(outbox, LABELS, label.source, label)
        except Declined as why:
            reason = str(why)
        if (waiting := self._board.get(LabelState, action.id)) is None or waiting.state != "waiting":
            self._receipt(outbox, action, reason, now)

    def _latest_abnormal(self, incident: IncidentState) -> int:
        return self._history.latest_abnormal(incident, incident.reported)

    def _committed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        group = group_name(self._bus)
        found = self._admin.list_group_offsets({group: partitions})[group]
        return {each: max(found[each].offset, 0) if each in found else 0 for each in partitions}

    def _labels_judged(self) -> int:
        partition = self._feeds[LABELS.name].partition
        return self._committed([partition])[partition]

    def _follow_silence(self, now: int) -> None:
        """A source is not silent while its samples may be waiting, so the members' progress is the clock."""
        if not self._backlog:
            self._backlog, self._backlog_clock = self._cluster.ends(self._cluster.partitions(SENSORS)), now
        committed, starts = self._committed(list(self._backlog)), self._cluster.starts(self._backlog)
        # The last offset may be a transaction's marker, which no member commits.
        if all(max(committed[each], starts[each]) >= end - 1 for each, end in self._backlog.items()):
            self._scored_until, self._backlog = self._backlog_clock, {}
        start, end = self._cluster.extent(self._fleet)
        first = start if self._fleet_position > end else max(start, self._fleet_position)
        self._board.load(self._history.records(self._fleet, first, end))
        self._fleet_position = end
        # A large fleet's sources take turns to be reported.
        turn = min(ROUND_SECONDS * 1000, self._board.count(SourceState) * 20)
        silent_before = self._scored_until - self._silence - turn
        is_watched = silent_before > self._began  # No member may have run before this one.
        upkeep.follow_silence(self._board, now, silent_before if is_watched else 0, self._latest_abnormal)

    def _draw(self, now: int) -> None:
        if not (rate := self._desk.options.spot_checks):
            return
        period = round(DAY_MS / rate)
        last = max((check.drawn for check in self._board.all(SpotCheck)), default=None)
        is_due = last is None or now >= last + period
        if is_due and now >= self._tried_drawing + min(period, _FIRST_DRAW_MS):
            self._tried_drawing = now
            since = self._began - period if last is None else last
            if check := draw(self._history, self._bus.format, since, now, self._chance):
                self._board.put(check)
