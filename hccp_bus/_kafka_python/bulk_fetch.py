"""Unpacking fetched records several times faster than kafka-python does.

The library still checks each batch, steps over aborted transactions and markers, and keeps the position.
Only the loop over a batch's records is ours. It doesn't read headers, so a broken one can't stop a member.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel


class Fetched(NamedTuple):
    """The fields of a `ConsumerRecord` that a member uses."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def speed_up(consumer: Any) -> None:
    """Make `poll` return `Fetched` records. The consumer's `max_poll_records` must be unlimited."""
    consumer._fetcher.PartitionRecords = _PartitionRecords
    _scan(np.frombuffer(b"", np.uint8), 0, 0, 0)  # Compile before the group waits for this member.


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: Any, batches: Any, *deserializers: Any) -> Iterator[Any]:
        diverted = _Diverted(partition, batches)
        for record in super()._unpack_records(partition, diverted, *deserializers):
            diverted.records.append(record)  # from a batch in an old format
        yield from diverted.records


class _Diverted:
    """Stands for the library's list of batches. Each looks empty to it, and fills `records` instead."""

    def __init__(self, partition: Any, batches: Any) -> None:
        self._partition, self._batches = partition, batches
        self.records: list[Any] = []

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if batch is None or batch.magic != 2 or batch.is_control_batch:
            return batch
        return _Batch(batch, self._partition, self.records)


class _Batch:
    def __init__(self, batch: Any, partition: Any, records: list[Any]) -> None:
        self._batch, self._partition, self._records = batch, partition, records

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        self._records += unpack(self._batch, *self._partition)
        return iter(())


def unpack(batch: Any, topic: str, partition: int) -> list[Fetched]:
    """The records of a `DefaultRecordBatch`."""
    batch._maybe_uncompress()
    data = bytes(memoryview(batch._buffer)[batch._pos :])
    count = min(max(batch.records_count, 0), len(data))
    table = _scan(np.frombuffer(data, np.uint8), count, batch.base_offset, batch.first_timestamp)
    if len(table) != batch.records_count:
        raise CorruptRecordError(f"a batch at offset {batch.base_offset} of {topic}-{partition} is damaged")
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        table[:, 1] = batch.max_timestamp
    new = tuple.__new__
    return [
        new(
            Fetched,
            (topic, partition, offset, time, data[a:b] if a <= b else None, data[c:d] if c <= d else None),
        )
        for offset, time, a, b, c, d in zip(*table.T.tolist(), strict=True)
    ]


@kernel
def _varint(data: NDArray[np.uint8], at: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past the data's end if the number is cut short."""
    number = 0
    for shift in range(0, 64, 7):
        if at >= len(data):
            break
        number |= (int(data[at]) & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return (number >> 1 & (2**63 - 1)) ^ -(number & 1), at
    return 0, len(data) + 1


@kernel
def _scan(data: NDArray[np.uint8], count: int, base_offset: int, base_time: int) -> NDArray[np.int64]:
    """Each record's offset, time, and the start and end of its key and value. It stops at a damaged one."""
    table, at = np.empty((count, 6), np.int64), 0
    for row in range(count):
        size, at = _varint(data, at)
        if not 0 < size <= len(data) - at:
            return table[:row]
        end = at + size
        time, at = _varint(data, at + 1)
        offset, at = _varint(data, at)
        table[row, 0], table[row, 1] = base_offset + offset, base_time + time
        for column in (2, 4):
            size, at = _varint(data, at)
            if not -1 <= size < end - at:
                return table[:row]
            table[row, column], table[row, column + 1] = at, at + size
            at += max(size, 0)
        at = end
    return table
