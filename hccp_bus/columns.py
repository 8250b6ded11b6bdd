"""Many records as columns over one buffer, so that a batch needs no Python object for each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

OFFSET, TIMESTAMP, KEY, KEY_END, VALUE, VALUE_END = range(6)
_AT_ONCE = 512


class Fetched(NamedTuple):
    """The fields of a `ConsumerRecord` that a member uses."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Records(Sequence[Fetched]):
    """Fetched records of one partition, in order.

    Attributes:
        table: a row a record, with the columns `OFFSET` to `VALUE_END`. The last four are places in `data`,
            and a null key or value ends before it starts.
    """

    def __init__(self, topic: str, partition: int, data: bytes, table: Ints) -> None:
        self.topic, self.partition, self.data, self.table = topic, partition, data, table

    @classmethod
    def of(cls, records: Iterable[Any]) -> Records:
        """From objects with the fields of `Fetched`."""
        topic, partition, data, rows = "", 0, bytearray(), []
        for record in records:
            topic, partition, row = record.topic, record.partition, [record.offset, record.timestamp or 0]
            for field in (record.key, record.value):
                row += len(data), len(data) + (-1 if field is None else len(field))
                data += field or b""
            rows.append(row)
        return cls(topic, partition, bytes(data), np.array(rows, np.int64).reshape(-1, 6))

    @classmethod
    def joined(cls, parts: Iterable[Records]) -> Records:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else NO_RECORDS
        spans = [part.span() for part in parts]
        starts, ends = np.array(spans).T
        table = np.concatenate([part.table for part in parts])
        table[:, KEY:] += np.repeat(np.cumsum(ends - starts) - ends, list(map(len, parts)))[:, None]
        data = b"".join([memoryview(part.data)[a:b] for part, (a, b) in zip(parts, spans, strict=True)])
        return cls(parts[0].topic, parts[0].partition, data, table)

    @property
    def offsets(self) -> Ints:
        return self.table[:, OFFSET]

    @property
    def timestamps(self) -> Ints:
        return self.table[:, TIMESTAMP]

    @property
    def size(self) -> int:
        """The bytes from the first key to the last value."""
        start, end = self.span()
        return end - start

    def span(self) -> tuple[int, int]:
        table = self.table
        return (table.item(0, KEY), max(table.item(-1, VALUE), table.item(-1, VALUE_END))) if self else (0, 0)

    def search(self, pattern: re.Pattern[bytes]) -> Ints:
        """The rows in whose bytes a match starts. A few others may be among them."""
        places = [match.start() for match in pattern.finditer(self.data, *self.span())]
        return np.unique(self.table[:, KEY].searchsorted(places, "right") - 1)

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, rows: int) -> Fetched: ...
    @overload
    def __getitem__(self, rows: slice | Ints) -> Records: ...
    def __getitem__(self, rows: int | slice | Ints) -> Fetched | Records:
        if isinstance(rows, slice | np.ndarray):
            return Records(self.topic, self.partition, self.data, self.table[rows])
        return self._objects([self.table[rows].tolist()])[0]

    def __iter__(self) -> Iterator[Fetched]:
        for start in range(0, len(self), _AT_ONCE):
            yield from self._objects(self.table[start : start + _AT_ONCE].tolist())

    def _objects(self, rows: list[list[int]]) -> list[Fetched]:
        topic, partition, data, new = self.topic, self.partition, self.data, tuple.__new__
        return [
            new(
                Fetched,
                (topic, partition, at, time, data[a:b] if a <= b else None, data[c:d] if c <= d else None),
            )
            for at, time, a, b, c, d in rows
        ]


NO_RECORDS = Records.of(())


class Packed(NamedTuple):
    """Strings of bytes, one after another. `bounds` has the start of each, and then the end of the last."""

    data: Bytes
    bounds: Ints

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> Packed:
        bounds = np.fromiter([0, *map(len, strings)], np.int64).cumsum()
        return cls(np.frombuffer(bytearray().join(strings), np.uint8), bounds)

    @classmethod
    def joined(cls, parts: Sequence[Packed]) -> Packed:
        if len(parts) == 1:
            return parts[0]
        bounds = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]).cumsum()
        return cls(np.concatenate([part.data for part in parts]), bounds)

    def tolist(self) -> list[bytes]:
        data, bounds = self.data.tobytes(), self.bounds.tolist()
        return list(map(data.__getitem__, map(slice, bounds, bounds[1:], strict=False)))
