"""Reading committed records outside any consumer group. Every wait has a deadline."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from kafka import TopicPartition
from kafka.errors import AuthorizationError, OffsetOutOfRangeError

from hccp_bus import clients
from hccp_bus._kafka_python.fetch_ahead import fetch_ahead
from hccp_bus._kafka_python.handles import cached_topic_id
from hccp_bus.clients import REQUEST_MS
from hccp_bus.errors import Refused, Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec, partition_counts

STALL_SECONDS = 60

Offsets = Mapping[TopicPartition, int]


class Cursor:
    """Reads any partitions from any offsets.

    Args:
        follows: it will wait at the end for new records. That would hold up a jump to another partition.
        bulk: several times faster, but the records have no headers.
    """

    def __init__(self, bus: Settings, *, follows: bool = False, bulk: bool = False) -> None:
        self._consumer = clients.consumer(
            bus,
            auto_offset_reset="none",
            fetch_max_wait_ms=500 if follows else 10,
            max_partition_fetch_bytes=2 << 20,
            max_poll_records=20_000,
            request_timeout_ms=REQUEST_MS,
            retry_backoff_ms=20,
        )
        if bulk:
            from hccp_bus._kafka_python.bulk_fetch import speed_up  # It loads numba.

            speed_up(self._consumer)
        else:
            fetch_ahead(self._consumer)
        self._bulk = bulk
        self._positions: dict[TopicPartition, int] = {}

    def close(self) -> None:
        self._consumer.close(timeout_ms=1_000)

    def partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, n) for n in sorted(self._consumer.partitions_for_topic(topic) or ())]

    def topic_id(self, topic: str) -> str | None:
        """As last heard, for a topic that is being read."""
        return cached_topic_id(self._consumer, topic)

    def starts(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(self._consumer.beginning_offsets(partitions))

    def ends(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """How far one can read without waiting for an open transaction."""
        return dict(self._consumer.end_offsets(partitions))

    def offset_at(self, partition: TopicPartition, timestamp: int) -> int | None:
        """The first offset whose Kafka timestamp is this or later."""
        found = self._consumer.offsets_for_times({partition: timestamp})[partition]
        return found.offset if found else None

    def poll(self, offsets: Offsets, seconds: float) -> tuple[list[Any], dict[TopicPartition, int]]:
        """Some records from these offsets on, and the offsets to read next, which may be past markers."""
        if offsets.keys() != self._positions.keys():
            self._consumer.assign(list(offsets))
            self._positions = {}
        for partition, offset in offsets.items():
            if self._positions.get(partition) != offset:
                self._consumer.seek(partition, offset)
        self._positions = dict.fromkeys(offsets, -1)  # in case the poll fails
        fetched = self._consumer.poll(seconds * 1000)
        if self._bulk:
            fetched = {partition: list(chain.from_iterable(parts)) for partition, parts in fetched.items()}
        for partition, offset in offsets.items():
            position = self._consumer.position(partition, timeout_ms=0)
            if position is None:
                position = fetched[partition][-1].offset + 1 if partition in fetched else offset
            self._positions[partition] = position
        return [record for records in fetched.values() for record in records], dict(self._positions)

    def read(self, partition: TopicPartition, offset: int, seconds: float) -> tuple[list[Any], int]:
        """`poll`, for one partition."""
        records, offsets = self.poll({partition: offset}, seconds)
        return records, offsets[partition]

    def read_kept(self, partition: TopicPartition, offset: int) -> tuple[list[Any], int]:
        """`read`, stepping over whatever retention has deleted."""
        try:
            return self.read(partition, offset, 0.02)
        except OffsetOutOfRangeError:
            start = self.starts([partition])[partition]
            if start <= offset:
                raise
            return [], start

    def batches(self, partition: TopicPartition, start: int, end: int) -> Iterator[list[Any]]:
        """The records before `end`, a fetch at a time. An empty list means that it is waiting."""
        patience = _Patience(partition.topic)
        while start < end:
            began = time.monotonic()
            records, position = self.read_kept(partition, start)
            patience.note(position != start, began)
            start = position
            yield records if position <= end else [record for record in records if record.offset < end]

    def records(self, partition: TopicPartition, start: int, end: int) -> Iterator[Any]:
        for batch in self.batches(partition, start, end):
            yield from batch

    def committed(self, partition: TopicPartition, last: int | None = None) -> Iterator[Any]:
        """All the records that can be read without waiting for an open transaction, or the last offsets'."""
        start, end = self.starts([partition])[partition], self.ends([partition])[partition]
        return self.records(partition, start if last is None else max(start, end - last), end)


class Reader:
    """A cursor that keeps its place in all partitions of some topics, from the start or from now on."""

    def __init__(self, settings: Settings, *specs: TopicSpec, from_start: bool = True) -> None:
        counts = partition_counts(settings, specs)
        self._ids: dict[str, str | None] = dict.fromkeys(counts)
        self._offsets = {TopicPartition(topic, n): 0 for topic, count in counts.items() for n in range(count)}
        self._cursor = Cursor(settings, follows=True)
        if not from_start:
            self.rewind(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cursor.close()

    def rewind(self, offsets: int) -> None:
        """Go to this many offsets before the end of each partition."""
        starts, ends = self._cursor.starts(list(self._offsets)), self._cursor.ends(list(self._offsets))
        self._offsets = {partition: max(starts[partition], end - offsets) for partition, end in ends.items()}

    def poll(self, seconds: float) -> list[Any]:
        """The next records, waiting at most this long for the first."""
        try:
            records, self._offsets = self._cursor.poll(self._offsets, seconds)
        except OffsetOutOfRangeError as error:
            self._offsets |= self._cursor.starts(list(error.args[0]))
            return []
        except AuthorizationError:
            topics = " and ".join(self._ids)
            raise Refused(f"Kafka does not let this user read {topics}; check its ACLs") from None
        replaced = self._follow_topics()
        return [record for record in records if record.topic not in replaced] if replaced else records

    def catch_up(self) -> Iterator[Any]:
        """The records up to the present end of the topics."""
        ends, patience = self._cursor.ends(list(self._offsets)), _Patience(next(iter(self._ids)))
        # Transaction markers take offsets, so the last record's offset may never reach the end.
        while any(self._offsets.get(partition, end) < end for partition, end in ends.items()):
            before, began = dict(self._offsets), time.monotonic()
            records = self.poll(0.02)
            patience.note(self._offsets != before, began)
            yield from records

    def _follow_topics(self) -> set[str]:
        """Take in added partitions. Start again on the topics that have been replaced, and name them."""
        replaced = set()
        for topic, known in self._ids.items():
            if present := self._cursor.topic_id(topic):
                self._ids[topic] = present
                if known not in (None, present):
                    replaced.add(topic)
                    self._offsets = {each: at for each, at in self._offsets.items() if each.topic != topic}
                self._offsets = dict.fromkeys(self._cursor.partitions(topic), 0) | self._offsets
        return replaced


class _Patience:
    """Ends a read that has waited STALL_SECONDS without moving."""

    def __init__(self, topic: str) -> None:
        self._topic, self._waited = topic, 0.0

    def note(self, moved: bool, began: float) -> None:
        self._waited = 0 if moved else self._waited + time.monotonic() - began
        if self._waited > STALL_SECONDS:
            raise Unreachable(f"Kafka stopped answering while {self._topic} was read; try again")


def latest_records(settings: Settings, spec: TopicSpec, offsets: int) -> list[Any]:
    """The last record of each key that is within this many offsets of its partition's end."""
    with Reader(settings, spec) as reader:
        reader.rewind(offsets)
        return list({record.key: record for record in reader.catch_up()}.values())
