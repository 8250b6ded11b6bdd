"""Reading as a member of a consumer group, and writing exactly once in its name."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import islice

from kafka import TopicPartition

from consumers.clock import SYSTEM_CLOCK, Clock, Every
from consumers.transport.cluster import Cluster
from consumers.transport.group import Assignment, Feed, Group, GroupSpec
from consumers.transport.outbox import Outbox
from consumers.transport.transaction import Transactions
from consumers.transport.watchdog import Watchdog
from hccp_bus.settings import Settings

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 4  # A record that arrives during a survey waits for its round trips.
_AWAY_SECONDS = 0.5


class Session:
    """Poll it, take records from its feeds, fill an outbox and commit that. After any error, drop it.

    `on_assigned` runs within `poll` after each rebalance. The feeds are new then, and each stays empty until
    `group.start` is called for it. `poll` raises `TopicReplaced` once any of its topics has been made anew.
    """

    def __init__(
        self,
        stack: ExitStack,
        bus: Settings,
        cluster: Cluster,
        spec: GroupSpec,
        on_assigned: Callable[[], None],
        clock: Clock = SYSTEM_CLOCK,
        watchdog: Watchdog | None = None,
    ) -> None:
        cluster.check_version()
        cluster.require([*spec.reads, *spec.writes])
        self._clock, self._watchdog, self._surveys = clock, watchdog or Watchdog(clock), Every(clock)
        self._polled = clock.monotonic()
        self._ends: dict[TopicPartition, int] = {}
        self._bus, self._cluster, self._spec, self._on_assigned = bus, cluster, spec, on_assigned
        self.group = stack.enter_context(closing(Group(bus, cluster, spec, clock)))
        self._assignment: Assignment | None = None
        self._transactions: Transactions | None = None
        stack.callback(self._end_transactions)

    @property
    def feeds(self) -> list[Feed]:
        return list(self.group.feeds.values())

    @property
    def joined(self) -> bool:
        return self._assignment is not None and self._assignment is self.group.assignment

    def poll(self, seconds: float) -> bool:
        """Wait up to this long for records. False means that a rebalance is under way: do nothing else."""
        self.group.poll(seconds)
        # A member that was held up may have missed a topic's deletion altogether.
        was_away = (now := self._clock.monotonic()) > self._polled + seconds + _AWAY_SECONDS
        self._polled = now
        if (assignment := self.group.assignment) is None:
            return False
        if assignment is not self._assignment:
            self._take_up(assignment)
        elif self._surveys.due(_SURVEY_SECONDS) or was_away or self.group.doubts_topics():
            self._survey()
        for partition in self._watchdog.suspects:
            self._measure(self.group.feeds[partition])
        return True

    def commit(self, outbox: Outbox, meanwhile: Callable[[], None] = lambda: None) -> bool:
        """Write the outbox, and the offsets and notes of the feeds, as one. Say whether there was any.

        `meanwhile` runs while the brokers work. It may take records for another outbox, but must not poll.
        """
        assert self._transactions
        offsets = {feed.partition: feed.offset() for feed in self.feeds if feed.position is not None}
        moved = {key: offset for key, offset in offsets.items() if offset != self.group.feeds[key].committed}
        if not moved and outbox.is_empty():
            return False
        self._transactions.commit(outbox, moved or dict(islice(offsets.items(), 1)), meanwhile)
        for partition, offset in moved.items():
            feed = self.group.feeds[partition]
            if offset.offset != (feed.committed.offset if feed.committed else feed.started_at):
                self._watchdog.clear(partition)
            feed.committed = offset
        for action in outbox.afterwards:
            action()
        return True

    def abort_abandoned(self) -> None:
        """Call it now and then while a read waits, since a dead member's transaction may be the cause."""
        assert self._transactions
        self._transactions.abort_abandoned(self._cluster)

    def _take_up(self, assignment: Assignment) -> None:
        self._end_transactions()
        self._transactions = Transactions(self._bus, assignment.membership, self._spec.writes, self._clock)
        self.abort_abandoned()
        self.group.open_feeds(assignment)
        self._watchdog.keep_only(self.group.feeds)
        self._on_assigned()
        self._survey(first=self._assignment is None)
        self._assignment = assignment
        names = " ".join(f"{each.topic}-{each.partition}" for each in assignment.partitions)
        log.info("assigned", extra={"generation": assignment.membership.generation_id, "partitions": names})

    def _survey(self, *, first: bool = False) -> None:
        self._cluster.check_topics()
        self._ends = self._cluster.ends(self.group.feeds)
        for feed in self.feeds:
            self._measure(feed, suspect=first)

    def _measure(self, feed: Feed, *, suspect: bool = False) -> None:
        feed.lag = self.group.lag(feed, self._ends[feed.partition])
        if not feed.lag or feed.gives_way:
            self._watchdog.clear(feed.partition)
            return
        if feed.position is None:
            cause = "the partition's state is being restored"
        elif feed.waiting:
            cause = feed.waits_for or "no transaction that holds them has committed"
        else:
            cause = "Kafka doesn't hand them out; a producer's transaction may be open, or the leader away"
        self._watchdog.waiting(feed.partition, cause, suspect=suspect)

    def _end_transactions(self) -> None:
        if self._transactions:
            self._transactions.close()
        self._transactions = None
