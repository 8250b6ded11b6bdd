"""Checking labels and putting them in the calibration log, which gives them one order for all members."""

import heapq
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Any

from consumers.clock import Clock
from consumers.labels.rules import Rules
from consumers.ops.metrics import Metrics
from consumers.state.replica import Replica
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import ClassChanged, Labelled, LabelRange, TimeRange
from consumers.transport.group import Feed
from hccp_bus.class_changes import ClassChange
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.settings import Format
from hccp_bus.topics import LABELS

MANY_LABELS = 50
"""A batch of this many is read back from the log at once. A smaller one is read with whatever follows it."""
_CROWDED_LEDGER = 100_000

Verdict = LabelRange | ClassChanged | Unreadable


class Intake:
    """Takes records from the feeds of the labels topic.

    Args:
        catch_up: tries to read the log to its end, and says whether it did.
    """

    def __init__(
        self, replica: Replica, format: Format, catch_up: Callable[[], bool], metrics: Metrics, clock: Clock
    ) -> None:
        self._replica, self._format, self._catch_up = replica, format, catch_up
        self._metrics, self._clock = metrics, clock
        self._must_catch_up = False
        self._recorded: set[int] = set()
        self._spot_checks: list[TimeRange] = []  # among the records last judged

    def take(self, outbox: StateOutbox, feeds: Sequence[Feed], most: int, samples_from: int | None) -> int:
        """Accept or reject up to `most` records of each feed. Returns how many labels were accepted.

        `samples_from` is the Kafka timestamp of the oldest sample that waits to be scored, if any does.
        """
        feeds = [
            feed
            for feed in feeds
            if feed.waiting or (feed.position and feed.partition.partition not in self._recorded)
        ]
        if not feeds or (self._must_catch_up and not self._catch_up()):
            return 0
        batches = [list(feed.waiting[:most]) for feed in feeds]
        if samples_from is not None and self._replica.ledger.label_ranges() > _CROWDED_LEDGER:
            # Labels that are ahead of a backlog of samples wait in Kafka, not in every member's memory.
            batches = [
                list(takewhile(lambda label: label.timestamp <= samples_from, each)) for each in batches
            ]
        records = (
            batches[0] if len(batches) == 1 else list(heapq.merge(*batches, key=attrgetter("timestamp")))
        )
        verdicts = self._judge(records)
        # What the ledger refuses may be allowed by a record that this member hasn't read yet.
        if any(
            isinstance(why, Unreadable) and why.kind in ("unknown_class", "past_retention")
            for why in verdicts
        ):
            if not self._catch_up():
                return 0
            verdicts = self._judge(records)
        for feed, batch in zip(feeds, batches, strict=True):
            feed.gives_way = bool(feed.waiting) and not batch
            feed.take(len(batch))
        return self._write(outbox, feeds, records, verdicts)

    def _judge(self, records: list[Any]) -> list[Verdict]:
        rules, verdicts = Rules(self._replica), list[Verdict]()
        self._spot_checks = []
        for record in records:
            try:
                verdicts.append(self._accept(rules, record))
            except Unreadable as why:
                verdicts.append(why)
        return verdicts

    def _accept(self, rules: Rules, record: Any) -> LabelRange | ClassChanged:
        try:
            label = codec.decode_label(record, self._format)
        except Unreadable:
            change = None
            with suppress(Unreadable):
                change = codec.decode(record.value, ClassChange, self._format)
            if change is None:
                raise
            return rules.change(change, self._clock.now())
        accepted = rules.accept(label)
        if label.spot_check:
            self._spot_checks.append(TimeRange(label.source, label.start, label.end))
        return accepted

    def _write(
        self, outbox: StateOutbox, feeds: Sequence[Feed], records: list[Any], verdicts: list[Verdict]
    ) -> int:
        passed: list[Any] = []
        for record, verdict in zip(records, verdicts, strict=True):
            if isinstance(verdict, Unreadable):
                outbox.reject(LABELS, record, verdict)
            else:
                passed.append(verdict)
        # The offsets go in the log too, which outlives the group's: no label is ever judged twice.
        offsets = {feed.partition.partition: feed.position or 0 for feed in feeds}
        if not records and self._recorded.issuperset(offsets):
            return 0
        self._recorded.update(offsets)
        accepted, self._must_catch_up = 0, False

        def record_of(labels: Sequence[LabelRange]) -> Labelled:
            return Labelled(list(labels), feeds[0].topic_id, offsets)

        # These go first, so that the labels that follow them are compared with them in the ledger.
        outbox.share_all(
            self._spot_checks, lambda times: Labelled([], spot_checks=list(times)), awaited=False
        )
        for kind, group in groupby(passed, type):
            if kind is ClassChanged:
                self._must_catch_up = True
                for change in group:
                    outbox.share(change)
            else:
                accepted += len(labels := list(group))
                outbox.share_all(labels, record_of, awaited=len(labels) >= MANY_LABELS)
        if not accepted:
            outbox.share(record_of([]), awaited=False)
        outbox.afterwards.append(lambda: self._metrics.labels.inc(accepted))
        return accepted
