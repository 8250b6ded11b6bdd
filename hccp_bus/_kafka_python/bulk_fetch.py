"""Unpacking fetched records several times faster than kafka-python does, and within a budget of bytes.

The library still checks each batch, steps over aborted transactions and markers, and keeps the position. To
it, each slice of a batch looks like one record, and a run of plain batches like one batch.
Its own limits count compressed bytes.
"""

from collections.abc import Iterator
from typing import Any

from kafka.consumer.fetcher import Fetcher
from kafka.record.memory_records import MemoryRecords

from hccp_bus._kafka_python.fetch_ahead import EagerFetcher
from hccp_bus._kafka_python.record_batch import Run, plain_run, slices, warm_up
from hccp_bus._kafka_python.sockets import read_in_large_pieces
from hccp_bus.columns import OFFSET, Records

POLL_BYTES = 16 << 20
RECORD_OVERHEAD_BYTES = 200


def speed_up(consumer: Any) -> None:
    """Make `poll` fetch ahead, and return lists of `Records` that take about POLL_BYTES of memory at most."""
    consumer._fetcher.__class__ = _Fetcher
    consumer.config["max_poll_records"] = POLL_BYTES
    read_in_large_pieces()
    warm_up()


class _Fetcher(EagerFetcher):
    class PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
        weight = 0

        def take(self, budget: int) -> list[Records]:
            parts = []
            while self and self.weight < budget and (taken := super().take(1)):
                # A batch in a format older than 2 comes record by record.
                part = taken[0].value if isinstance(taken[0].value, Records) else Records.of(taken)
                if part.table[0, OFFSET] < self.fetch_offset:  # A fetch may start within a batch.
                    part = part[part.offsets >= self.fetch_offset]
                parts.append(part)
                self.weight += part.size + RECORD_OVERHEAD_BYTES * len(part)
            return parts

        def _unpack_records(self, partition: Any, batches: Any, *deserializers: Any) -> Any:
            return super()._unpack_records(partition, _Batches(partition, batches), *deserializers)

    def _append(self, drained: Any, part: Any, budget: int, update_offsets: bool) -> int:
        """Return bytes where the library returns a count of records, which it takes from the budget."""
        part.weight = 0
        super()._append(drained, part, budget, update_offsets)
        return int(part.weight)


class _Batches:
    """Stands for the library's list of batches."""

    def __init__(self, partition: Any, batches: Any) -> None:
        self._partition, self._data, self._at = partition, bytes(batches._buffer), 0

    def next_batch(self) -> Any:
        if self._at == len(self._data):
            return None
        if run := plain_run(self._data, self._at, *self._partition):
            self._at = run.end
            return _RunAsBatch(run)
        batch = MemoryRecords(memoryview(self._data)[self._at :]).next_batch()
        if batch is None:  # A fetch may end within a batch.
            return None
        self._at += batch.size_in_bytes
        return batch if batch.magic != 2 or batch.is_control_batch else _Batch(batch, self._partition)


class _RunAsBatch:
    magic, is_control_batch = 2, False

    def __init__(self, run: Run) -> None:
        self._records, self.next_offset, self.leader_epoch = run.records, run.next_offset, run.leader_epoch

    def validate_crc(self) -> bool:
        return True  # A run has only batches that passed.

    def has_producer_id(self) -> bool:
        return False  # The library asks in order to find aborted transactions.

    def __iter__(self) -> Iterator[_SliceAsRecord]:
        yield _SliceAsRecord(self._records)


class _Batch:
    def __init__(self, batch: Any, partition: Any) -> None:
        self._batch, self._partition = batch, partition

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[_SliceAsRecord]:
        return map(_SliceAsRecord, slices(self._batch, *self._partition))


class _SliceAsRecord:
    key = headers = checksum = timestamp = timestamp_type = None
    size_in_bytes = 0

    def __init__(self, value: Records) -> None:
        self.value, self.offset = value, value.table.item(-1, OFFSET)

    def validate_crc(self) -> bool:
        return True  # The batch's covers its records.
