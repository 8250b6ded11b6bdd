"""Finding out what the members made of each label that has an id, and of each change of a class.

The members commit their offset in the labels topic and a label's rejection in one transaction. So a label
before that offset with no rejection was accepted.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from consumers.transport.cluster import Cluster
from consumers.transport.group import Feed, Group
from hccp_bus.class_changes import ClassChange
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Label, Name
from hccp_bus.reader import Cursor
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Format
from hccp_bus.topics import REJECTED

_OF_INTEREST = re.compile(rb"id|becomes")
_MOST_AT_ONCE = 1_000


class Sender(Struct):
    """Enough of a label or an action to address its receipt, whatever is wrong with the rest."""

    id: Name
    author: Name | None = None


def sender_of(record: Any, format: Format) -> Sender | None:
    try:
        return codec.decode(record.value, Sender, format)
    except Unreadable:
        return None


Judged = Label | ClassChange | Sender


class Verdicts:
    """The feed's note is an offset of the rejected topic, before which no label still to come is rejected."""

    def __init__(self, feed: Feed, cluster: Cluster, cursor: Cursor, format: Format) -> None:
        self._feed, self._cluster, self._cursor, self._format = feed, cluster, cursor, format
        self._rejected = cluster.partitions(REJECTED)[0]
        feed.note = feed.committed_note
        self._read = int(feed.note or 0)
        self._reasons: dict[int, str] = {}

    def take(self, judged_before: Callable[[], int]) -> list[tuple[Judged, str | None]]:
        """The labels that the members have judged by now, each with the reason if it was rejected."""
        feed, found, reached = self._feed, list[tuple[Judged, str | None]](), None
        count = len(feed.waiting)
        # Labels that come with every sample have no id, and are not worth decoding.
        rows = feed.waiting.search(_OF_INTEREST)
        for row, record in zip(rows.tolist(), feed.waiting[rows], strict=True):
            if label := self._of_interest(record):
                if reached is None:
                    reached = judged_before()
                    if record.offset < reached:
                        self._read_rejections()
                if record.offset >= reached or len(found) == _MOST_AT_ONCE:
                    count = row
                    break
                found.append((label, self._reasons.pop(record.offset, None)))
        feed.take(count)
        return found

    def skip_ahead(self, group: Group) -> None:
        """Samples may be rejected by the million, and none of that need be read while no label waits."""
        feed, end = self._feed, self._cluster.ends([self._rejected])[self._rejected]
        if not group.lag(feed, self._cluster.ends([feed.partition])[feed.partition]):
            self._read, feed.note = end, str(end)
            self._reasons.clear()

    def _of_interest(self, record: Any) -> Judged | None:
        if b"id" in (record.value or b"") and (sender := sender_of(record, self._format)):
            try:
                return codec.decode_label(record, self._format)
            except Unreadable:
                return sender
        if b"becomes" in (record.value or b""):
            with suppress(Unreadable):
                return codec.decode(record.value, ClassChange, self._format)
        return None

    def _read_rejections(self) -> None:
        start, end = self._cluster.extent(self._rejected)
        first = start if self._read > end else max(self._read, start)
        for rejection in map(Rejection.of, self._cursor.records(self._rejected, first, end)):
            if rejection.topic == self._feed.partition.topic:
                self._reasons[rejection.offset] = rejection.reason
        self._read = end
