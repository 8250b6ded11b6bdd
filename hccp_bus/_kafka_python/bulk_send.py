"""Sending many small records through a kafka-python producer, a whole record batch at a time.

`producer.send` costs more than scoring a sample does: it validates, locks and makes a future for each record.
This encodes the records itself and queues finished batches. Sequence numbers, retries and the transaction
stay the producer's. It reaches into the producer, so the tests compare its bytes with the library's own.
"""

import functools
import gzip
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.record.util import encode_varint

from hccp_bus.keys import partition_of

_BATCH_BYTES = 400_000
_COMPRESS_FROM_BYTES = 4_096


def prepare(producer: Any, topic: str, records: Sequence[tuple[str, bytes]], timestamp: int) -> list[Any]:
    """Keys with values as batches for `send`, each key in its own partition."""
    count = len(producer.partitions_for(topic))
    by_partition: list[list[tuple[str, bytes]]] = [[] for _ in range(count)]
    for record in records:
        by_partition[partition_of(record[0], count)].append(record)
    return [
        ProducerBatch(TopicPartition(topic, number), builder)
        for number, own in enumerate(by_partition)
        for builder in build(own, timestamp)
    ]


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


def build(records: Sequence[tuple[str, bytes]], timestamp: int) -> Iterator[MemoryRecordsBuilder]:
    """Record batches, in Kafka's format 2, that hold these keys and values."""
    ends = list(accumulate((len(key) + len(value) for key, value in records), initial=0))
    start = 0
    while start < len(records):
        stop = max(bisect_right(ends, ends[start] + _BATCH_BYTES) - 1, start + 1)
        batch = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=_BATCH_BYTES)
        batch.append(timestamp, records[start][0].encode(), records[start][1])
        pieces: list[bytes] = []
        for delta, (key, value) in enumerate(records[start + 1 : stop], 1):
            # No attributes, the batch's timestamp, the offset, the key, the value and no headers.
            head = b"\0\0" + _varint(delta) + _sized(key) + _varint(len(value))
            pieces += _varint(len(head) + len(value) + 1), head, value, b"\0"
        batch.skip(stop - start - 1)
        inner = batch._builder
        inner._buffer += b"".join(pieces)
        inner._num_records, inner._last_offset = stop - start, stop - start - 1
        inner._batch_size = 0  # Full, so that the producer appends nothing to it.
        if ends[stop] - ends[start] >= _COMPRESS_FROM_BYTES:
            inner.__class__ = _Gzipped
            inner.compress()
        yield batch
        start = stop


class _Gzipped(DefaultRecordBatchBuilder):  # type: ignore[misc]
    """Every client reads gzip. The library would use its slowest level, and hold up the producer's thread."""

    __slots__ = ()

    def compress(self) -> None:
        header = self.HEADER_STRUCT.size
        self._buffer[header:] = gzip.compress(bytes(self._buffer[header:]), compresslevel=1, mtime=0)
        self._compression_type = self.CODEC_GZIP  # type: ignore[misc]

    def _maybe_compress(self) -> bool:
        return True


@functools.lru_cache(maxsize=1 << 15)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


@functools.lru_cache(maxsize=1 << 15)
def _sized(key: str) -> bytes:
    return _varint(len(key.encode())) + key.encode()
