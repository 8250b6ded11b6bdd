"""The records of one Kafka record batch, a slice at a time, so that a compressed one needs little memory.

Headers aren't read, so a broken one can't stop a reader.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import cramjam
import crc32c
import lz4.frame  # type: ignore[import-untyped, unused-ignore]
import numpy as np
import zstandard
from isal import igzip, isal_zlib
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from hccp_bus.columns import KEY, OFFSET, TIMESTAMP, VALUE, Records
from hccp_engine._native.jit import kernel

SLICE_BYTES = 2 << 20
LONGEST_RECORD_BYTES = 16 << 20
"""A longer record, which only compression lets a topic hold, comes with its key and value cut to this."""

_SMALLEST_RECORD_BYTES = 7
# Places in a batch's header.
_LENGTH, _EPOCH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = 8, 12, 16, 17, 21, 23
_FIRST_TIME, _MAX_TIME, _COUNT, _RECORDS = 27, 35, 57, 61
_LOG_APPEND_TIME = 8
_DAMAGE: Any = (
    OSError,
    EOFError,
    RuntimeError,
    isal_zlib.error,
    zstandard.ZstdError,
    cramjam.DecompressionError,
)
_XERIAL, _XERIAL_BYTES = b"\x82SNAPPY\0", 16
_MOST_SNAPPY_RATIO = 22  # Three bytes stand for 64 at most.


def warm_up() -> None:
    _scan(np.frombuffer(b"", np.uint8), 0, False, 0, 0)
    plain_run(b"", 0, "", 0)


class Run(NamedTuple):
    """Successive batches that are neither compressed nor part of a transaction, read as one.

    A gateway that sends each sample at once makes a batch of each.
    """

    records: Records
    end: int
    next_offset: int
    leader_epoch: int


def plain_run(data: bytes, start: int, topic: str, partition: int) -> Run | None:
    """From the batch at `start`, if that is plain. It ends before any that is damaged."""
    headers, table = _scan_plain(np.frombuffer(data, np.uint8), start)
    view, good = memoryview(data), None
    for header in headers.tolist():
        if crc32c.crc32c(view[start + _ATTRIBUTES : header[0]]) != header[1]:
            break
        start, good = header[0], header
    if good is None:
        return None
    end, _, rows, next_offset, leader_epoch = good
    return Run(Records(topic, partition, data, table[:rows]), end, next_offset, leader_epoch)


def slices(batch: Any, topic: str, partition: int) -> Iterator[Records]:
    """The records of a `DefaultRecordBatch`."""
    left, data, origin = batch.records_count, b"", (batch.base_offset, batch.first_timestamp)
    try:
        stream = _open(batch)
        while left > 0:
            data += (more := stream.read(SLICE_BYTES))
            table, used = _scan(np.frombuffer(data, np.uint8), left, False, *origin)
            if not len(table) and len(data) > LONGEST_RECORD_BYTES:
                table, used = _scan(np.frombuffer(data, np.uint8), 1, True, *origin)
                table[:, KEY:] = table[:, KEY:].clip(max=len(data))
            if used < 0 or not (len(table) or more):
                raise EOFError
            if not len(table):
                continue
            if batch.timestamp_type == batch.LOG_APPEND_TIME:
                table[:, TIMESTAMP] = batch.max_timestamp
            records, unread = Records(topic, partition, data, table), used - len(data)
            data, left = data[used:], left - len(table)
            while unread > 0 and (skipped := len(stream.read(min(unread, SLICE_BYTES)))):
                unread -= skipped
            yield records
    except _DAMAGE:
        raise CorruptRecordError(
            f"a batch at offset {batch.base_offset} of {topic}-{partition} is damaged"
        ) from None


def _open(batch: Any) -> Any:
    """The batch's records as a file."""
    raw = io.BytesIO(memoryview(batch._buffer)[batch._pos :])
    match batch.compression_type:
        case batch.CODEC_GZIP:
            return igzip.open(raw)  # type: ignore[no-untyped-call]
        case batch.CODEC_SNAPPY:
            return io.BytesIO(b"".join(map(_unsnap, _snappy_blocks(raw))))
        case batch.CODEC_LZ4:
            return lz4.frame.LZ4FrameFile(raw)
        case batch.CODEC_ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
    return raw


def _snappy_blocks(raw: io.BytesIO) -> Iterator[bytes]:
    """Java's clients write a header and then blocks, each after its length. Others write one bare block."""
    if not raw.read(_XERIAL_BYTES).startswith(_XERIAL):
        yield raw.getvalue()
        return
    while length := raw.read(4):
        yield raw.read(int.from_bytes(length))


def _unsnap(block: bytes) -> bytes:
    """The library allocates whatever length a block claims, and ends the process if it can't."""
    if cramjam.snappy.decompress_raw_len(block) > _MOST_SNAPPY_RATIO * len(block):
        raise EOFError
    return bytes(cramjam.snappy.decompress_raw(block))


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
def _scan(
    data: NDArray[np.uint8], most: int, cut: bool, first_offset: int, first_time: int
) -> tuple[NDArray[np.int64], int]:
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
        time, at = _varint(data, at + 1)
        offset, at = _varint(data, at)
        table[row, OFFSET], table[row, TIMESTAMP] = first_offset + offset, first_time + time
        for column in (KEY, VALUE):
            size, at = _varint(data, at)
            if not -1 <= size < end - at:
                return table[:row], -1
            table[row, column], table[row, column + 1] = at, at + size
            at += max(size, 0)
    return table, start


@kernel
def _scan_plain(data: NDArray[np.uint8], start: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The plain batches from `start` on, and their records.

    A batch's row has its end, its checksum, the records up to there, the next offset and the leader's epoch.
    """
    batches, rows, at = 0, 0, start
    while at + _RECORDS <= len(data) and data[at + _MAGIC] == 2:
        end, count = at + _EPOCH + _field(data, at + _LENGTH, 4), _field(data, at + _COUNT, 4)
        is_plain = _field(data, at + _ATTRIBUTES, 2) & ~_LOG_APPEND_TIME == 0
        if not (is_plain and end <= len(data) and 0 < count * _SMALLEST_RECORD_BYTES <= end - at - _RECORDS):
            break
        batches, rows, at = batches + 1, rows + count, end
    headers, table, rows, at = np.empty((batches, 5), np.int64), np.empty((rows, 6), np.int64), 0, start
    for batch in range(batches):
        end, count = at + _EPOCH + _field(data, at + _LENGTH, 4), _field(data, at + _COUNT, 4)
        offset, time = _field(data, at, 8), _field(data, at + _FIRST_TIME, 8)
        own, used = _scan(data[at + _RECORDS : end], count, False, offset, time)
        if used < 0 or len(own) < count:
            return headers[:batch], table
        for row in range(count):
            for column in range(6):
                table[rows + row, column] = own[row, column] + (at + _RECORDS) * (column >= KEY)
            if data[at + _ATTRIBUTES + 1]:
                table[rows + row, TIMESTAMP] = _field(data, at + _MAX_TIME, 8)
        header, rows = headers[batch], rows + count
        header[0], header[1], header[2] = end, _field(data, at + _CRC, 4) & 0xFFFFFFFF, rows
        header[3], header[4] = offset + _field(data, at + _LAST_DELTA, 4) + 1, _field(data, at + _EPOCH, 4)
        at = end
    return headers, table


@kernel
def _field(data: NDArray[np.uint8], at: int, size: int) -> int:
    """A signed number, highest byte first."""
    number = np.int64(np.int8(data[at]))
    for i in range(1, size):
        number = number << 8 | data[at + i]
    return int(number)
