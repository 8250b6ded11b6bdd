"""Sending many small records through a kafka-python producer, a whole record batch at a time.

`producer.send` costs more than scoring a sample does: it validates, locks and makes a future for each record.
This encodes the records itself and queues finished batches. Sequence numbers, retries and the transaction
stay the producer's. It reaches into the producer, so the tests compare its bytes with the library's own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from isal import igzip
from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecordsBuilder

from hccp_bus.columns import Bytes, Ints, Packed
from hccp_bus.keys import partition_of
from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import copy
from hccp_engine.io.numbered import numbered

_BATCH_BYTES = 900_000
_COMPRESS_FROM_BYTES = 4_096
_MOST_FRAMING_BYTES = 24


def warm_up() -> None:
    list(build(Packed.of([b"key"]), np.zeros(1, np.int64), Packed.of([b"value"]), np.arange(1), 0))


def prepare(producer: Any, topic: str, keys: Sequence[str], values: Packed, timestamp: int) -> list[Any]:
    """Keys with values as batches for `send`, each key in its own partition."""
    count, (names, codes) = len(producer.partitions_for(topic)), numbered(keys)
    encoded, homes = Packed.of([key.encode() for key in names]), [partition_of(key, count) for key in names]
    partitions = np.array(homes)[codes]
    return [
        ProducerBatch(TopicPartition(topic, number), builder)
        for number in sorted(set(homes))
        for builder in build(encoded, codes, values, np.flatnonzero(partitions == number), timestamp)
    ]


def announce(producer: Any, partitions: Sequence[TopicPartition]) -> None:
    """Add partitions to the open transaction. Left to the sends, each might take a round trip of its own."""
    for partition in partitions:
        producer._transaction_manager.maybe_add_partition_to_transaction(partition)


def send(producer: Any, batch: Any) -> None:
    """Queue a batch in the open transaction, for the next flush."""
    accumulator = producer._accumulator
    producer._transaction_manager.maybe_add_partition_to_transaction(batch.topic_partition)
    with accumulator._tp_lock(batch.topic_partition):
        accumulator._incomplete.add(batch)
        accumulator._batches[batch.topic_partition].append(batch)


def check(batch: Any) -> None:
    """Raise the error of a batch that has been flushed, if it had one."""
    future = batch.produce_future
    if not future.is_done:
        raise KafkaTimeoutError("a batch of records was not acknowledged")
    if error_of := future.value[2]:
        raise error_of(0)


def build(keys: Packed, codes: Ints, values: Packed, rows: Ints, timestamp: int) -> Iterator[Any]:
    """Record batches, in Kafka's format 2, that hold these rows. A row's code says which key it has."""
    while len(rows):
        framed, count = _frame(keys, codes, values, rows)
        batch = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=_BATCH_BYTES)
        batch.append(timestamp, b"", b"")
        batch.skip(count - 1)
        inner, content = batch._builder, framed.data
        if len(framed) >= _COMPRESS_FROM_BYTES:
            content = memoryview(igzip.compress(content, compresslevel=1, mtime=0))
            inner.__class__, inner._compression_type = _Compressed, inner.CODEC_GZIP
        inner._buffer[inner.HEADER_STRUCT.size :] = content
        inner._num_records, inner._last_offset = count, count - 1
        inner._batch_size = 0  # Full, so that the producer appends nothing to it.
        yield batch
        rows = rows[count:]


class _Compressed(DefaultRecordBatchBuilder):  # type: ignore[misc]
    """Every client reads gzip, but the library's own would take longer than scoring does."""

    __slots__ = ()

    def _maybe_compress(self) -> bool:
        return True


@kernel
def _frame(keys: Packed, codes: Ints, values: Packed, rows: Ints) -> tuple[Bytes, int]:
    """The records of the first rows, as many as fit a batch, and their number."""
    count, room = 0, 0
    for row in rows:
        size = keys.bounds[codes[row] + 1] - keys.bounds[codes[row]]
        size += values.bounds[row + 1] - values.bounds[row]
        if count and room + size > _BATCH_BYTES:
            break
        count, room = count + 1, room + size + _MOST_FRAMING_BYTES
    out, at = np.empty(room, np.uint8), 0
    for delta, row in enumerate(rows[:count]):
        key, key_end = keys.bounds[codes[row]], keys.bounds[codes[row] + 1]
        value, value_end = values.bounds[row], values.bounds[row + 1]
        size = 3 + _length(delta) + _length(key_end - key) + _length(value_end - value)
        at = _put(out, at, size + key_end - key + value_end - value)
        at = _put(out, _put(out, _put(out, at, 0), 0), delta)  # no attributes, and the batch's timestamp
        at = copy(out, _put(out, at, key_end - key), keys.data, key, key_end)
        at = copy(out, _put(out, at, value_end - value), values.data, value, value_end)
        at = _put(out, at, 0)  # no headers
    return out[:at], count


@kernel
def _length(number: int) -> int:
    """Of its varint."""
    return 1 + (number >= 1 << 6) + (number >= 1 << 13) + (number >= 1 << 20) + (number >= 1 << 27)


@kernel
def _put(out: Bytes, at: int, number: int) -> int:
    """Write a number that is not negative as a zigzag varint."""
    number *= 2
    while number >= 0x80:
        out[at], at, number = number & 0x7F | 0x80, at + 1, number >> 7
    out[at] = number
    return at + 1
