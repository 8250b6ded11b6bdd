"""The records of one Kafka record batch, a slice at a time, so that a compressed one needs little memory.

Headers aren't read, so a broken one can't stop a reader.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import lz4.frame  # type: ignore[import-untyped, unused-ignore]
import numpy as np
import zstandard
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel

SLICE_BYTES = 2 << 20
LONGEST_RECORD_BYTES = 16 << 20
"""A longer record, which only compression lets a topic hold, comes with its key and value cut to this."""

_OFFSET, _TIME, _KEY, _KEY_END, _VALUE, _VALUE_END = range(6)
_SMALLEST_RECORD_BYTES = 7


class Fetched(NamedTuple):
    """The fields of a `ConsumerRecord` that a member uses."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Slice(NamedTuple):
    records: list[Any]
    size: int


def warm_up() -> None:
    _scan(np.frombuffer(b"", np.uint8), 0, False)


def slices(batch: Any, topic: str, partition: int) -> Iterator[Slice]:
    """The records of a `DefaultRecordBatch`, and the bytes that they take."""
    damaged = CorruptRecordError(f"a batch at offset {batch.base_offset} of {topic}-{partition} is damaged")
    left, data, new = batch.records_count, b"", tuple.__new__
    try:
        stream = _open(batch)
        while left > 0:
            data += (more := stream.read(SLICE_BYTES))
            table, used = _scan(np.frombuffer(data, np.uint8), left, False)
            if not len(table) and len(data) > LONGEST_RECORD_BYTES:
                table, used = _scan(np.frombuffer(data, np.uint8), 1, True)
            if used < 0 or not (len(table) or more):
                raise damaged
            if not len(table):
                continue
            table[:, _OFFSET] += batch.base_offset
            table[:, _TIME] += batch.first_timestamp
            if batch.timestamp_type == batch.LOG_APPEND_TIME:
                table[:, _TIME] = batch.max_timestamp
            records = [
                new(
                    Fetched,
                    (
                        topic,
                        partition,
                        at,
                        time,
                        data[a:b] if a <= b else None,
                        data[c:d] if c <= d else None,
                    ),
                )
                for at, time, a, b, c, d in zip(*table.T.tolist(), strict=True)
            ]
            unread, size = used - len(data), min(used, len(data))
            data, left = data[used:], left - len(table)
            while unread > 0 and (skipped := len(stream.read(min(unread, SLICE_BYTES)))):
                unread -= skipped
            yield Slice(records, size)
    except (OSError, EOFError, RuntimeError, zlib.error, zstandard.ZstdError):
        raise damaged from None


def _open(batch: Any) -> Any:
    """The batch's records as a file."""
    if batch.compression_type == batch.CODEC_SNAPPY:  # It expands about twentyfold at most.
        try:
            batch._maybe_uncompress()
        except Exception as error:
            raise OSError from error
    raw = io.BytesIO(memoryview(batch._buffer)[batch._pos :])
    match batch.compression_type:
        case batch.CODEC_GZIP:
            return gzip.GzipFile(fileobj=raw)
        case batch.CODEC_LZ4:
            return lz4.frame.LZ4FrameFile(raw)
        case batch.CODEC_ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
    return raw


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
def _scan(data: NDArray[np.uint8], most: int, cut: bool) -> tuple[NDArray[np.int64], int]:
    """A row for each whole record, and where the last of them ends; -1 for that if one is damaged.

    With `cut`, a record may end past the data.
    """
    table, start = np.empty((min(most, len(data) // _SMALLEST_RECORD_BYTES), 6), np.int64), 0
    for row in range(len(table)):
        size, at = _varint(data, start)
        if at > len(data) or (size > len(data) - at and not cut):
            return table[:row], start
        if not 0 < size < 2**31:
            return table[:row], -1
        start = end = at + size
        table[row, _TIME], at = _varint(data, at + 1)
        table[row, _OFFSET], at = _varint(data, at)
        for column in (_KEY, _VALUE):
            size, at = _varint(data, at)
            if not -1 <= size < end - at:
                return table[:row], -1
            table[row, column], table[row, column + 1] = at, at + size
            at += max(size, 0)
    return table, start
