"""A share in Kafka: restoring it, sending each of its samples once, and saving it now and then.

The note that is committed with the share's offset says where its latest snapshot stands, and how many of the
samples up to that offset have yet to be sent.
"""

import logging
from collections import deque
from collections.abc import Iterator
from typing import Any

from consumers.clock import Clock
from consumers.transport.group import Feed
from consumers.transport.outbox import Outbox
from hccp_bus.codecs import codec
from hccp_bus.columns import Packed
from hccp_bus.messages import AnySample, sample_time
from hccp_bus.reader import Cursor
from hccp_bus.settings import Format
from hccp_ingest import records
from hccp_ingest.mapping import Plan
from hccp_ingest.records import SNAPSHOT_KEY, Parcel, SnapshotPart
from hccp_ingest.share import Share
from hccp_ingest.topics import READINGS
from hccp_ingest.windows import Made

log = logging.getLogger(__name__)

_SNAPSHOT_SECONDS = 300
_LEAST_SNAPSHOT_BYTES = 2 << 20
_LARGE_SNAPSHOT_BYTES = 8 << 20


class Keeper:
    """Attributes:
    base: the offset from which the share can be rebuilt. Nothing before it is needed.
    """

    def __init__(self, plan: Plan, feed: Feed, format: Format, clock: Clock) -> None:
        self._plan, self.feed, self._clock, self._encode = plan, feed, clock, codec.encoder(format)
        self.share = Share(plan, feed.partition.partition)
        self._unsent: deque[Made] = deque()
        self.base, self._has_snapshot = 0, False
        self._read_bytes, self._saved = 0, clock.monotonic()

    @property
    def unsent(self) -> int:
        return sum(len(made.times) for made in self._unsent)

    def restore(self, cursor: Cursor, start: int, end: int) -> Iterator[None]:
        """Rebuild the share as it was at the committed offset, a fetch at a time."""
        self.base = start
        if not (self.feed.committed and self.feed.committed_note) or self.feed.committed.offset > end:
            return
        committed = self.feed.committed.offset
        self.base, has_snapshot, unsent = map(int, self.feed.committed_note.split())
        parts: list[bytes] | None = [] if has_snapshot else None
        early: deque[Any] = deque()
        for batch in cursor.batches(
            self.feed.partition, max(self.base, start), end if has_snapshot else committed
        ):
            early += (record for record in batch if record.offset < committed)
            if parts is not None and self._load(batch, parts):
                parts = None
            while early and parts is None:
                self._take(early.popleft())
                self._drop(self.unsent - unsent)
            if parts is None and batch and batch[-1].offset >= committed:
                break
            yield
        if parts is not None or start > self.base:
            log.warning(
                "retention has deleted held values of some sources, which start afresh",
                extra={"partition": self.feed.partition.partition},
            )
        self.base = self.base if parts is None else max(start, min(committed, end))
        self.share.counts.clear()

    def _load(self, batch: list[Any], parts: list[bytes]) -> bool:
        """Look for the snapshot's parts, which stand after its position, and say whether it is whole."""
        for record in batch:
            part = records.decode(record.value) if record.key == SNAPSHOT_KEY else None
            if isinstance(part, SnapshotPart) and (part.position, part.index) == (self.base, len(parts)):
                parts.append(part.data)
                if len(parts) == part.count:
                    self.share, self._has_snapshot = (
                        Share(self._plan, self.feed.partition.partition, b"".join(parts)),
                        True,
                    )
                    return True
        return False

    def advance(self, outbox: Outbox, most: int) -> dict[str, int]:
        """Read on, and send samples with up to about `most` values. Gives their number by prefix."""
        taken = 0
        while taken < len(self.feed.waiting) and sum(made.values.size for made in self._unsent) < most:
            self._take(self.feed.waiting[taken])
            taken += 1
        self.feed.take(taken)
        sent: dict[str, int] = {}
        while self._unsent and most > 0:
            made = self._unsent[0].part(slice(most // len(self._unsent[0].route.sensors) + 1))
            outbox.send_many(made.route.topic, made.sources.tolist(), Packed.of(self._messages(made)))
            self._drop(len(made.times))
            sent[made.route.prefix] = sent.get(made.route.prefix, 0) + len(made.times)
            most -= made.values.size
        self._note()
        return sent

    def wants_snapshot(self) -> bool:
        """Snapshots take at most a fifth of the topic, and a smaller part while they are large."""
        if self._unsent or self.feed.position in (None, self.base):
            return False
        size = self.share.size()
        if size > _LARGE_SNAPSHOT_BYTES:
            return self._read_bytes > 16 * size
        is_old = self._clock.monotonic() > self._saved + _SNAPSHOT_SECONDS
        return is_old or self._read_bytes > max(4 * size, _LEAST_SNAPSHOT_BYTES)

    def save(self, outbox: Outbox) -> None:
        assert self.feed.position is not None and not self._unsent
        number, data, counts = self.feed.partition.partition, self.share.dump(), self.share.counts
        for value in records.snapshot_parts(self.feed.position, data):
            outbox.send(READINGS, partition=number, key=SNAPSHOT_KEY, value=value)
        self.share = Share(self._plan, number, data)
        self.share.counts = counts
        self.base, self._has_snapshot = self.feed.position, True
        self._read_bytes, self._saved = 0, self._clock.monotonic()
        self._note()

    def _note(self) -> None:
        self.feed.note = f"{self.base} {self._has_snapshot:d} {self.unsent}"

    def _take(self, record: Any) -> None:
        if record.key != SNAPSHOT_KEY and isinstance(parcel := records.decode(record.value), Parcel):
            self._unsent += self.share.take(parcel)
            self._read_bytes += len(record.value)

    def _drop(self, count: int) -> None:
        while count > 0 and self._unsent:
            made = self._unsent.popleft()
            if count < len(made.times):
                self._unsent.appendleft(made.part(slice(count, None)))
            count -= len(made.times)

    def _messages(self, made: Made) -> list[bytes]:
        """Readings go by name, so that members with another model of the same sensors read them rightly."""
        sensors = made.route.sensors
        columns = made.sources.tolist(), map(sample_time, made.times.tolist()), made.values.tolist()
        return [
            self._encode(AnySample(source, time, dict(zip(sensors, row, strict=True))))
            for source, time, row in zip(*columns, strict=True)
        ]
