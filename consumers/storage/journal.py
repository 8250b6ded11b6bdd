"""Blocks of answers, as the journal keeps them for labels that come later."""

from bisect import bisect_left
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from kafka import TopicPartition
from msgspec.structs import replace
from numpy.typing import NDArray

from consumers.storage.intervals import Intervals
from consumers.storage.records import (
    RECORD_WEIGHT,
    Block,
    JournalRecord,
    Parcel,
    decode,
    make_address,
    read_address,
)
from hccp_bus.reader import Cursor
from hccp_engine.answers import Issued
from hccp_engine.errors import InputError
from hccp_engine.io.numbered import rows_by_name

_SOURCE_WEIGHT = 200


@dataclass(frozen=True)
class Entry:
    """A block, with its answers decoded.

    Attributes:
        rows: each source's rows of `answers`. Their serials count up from the block's `first_serials`.
    """

    block: Block
    answers: Issued
    rows: dict[str, NDArray[np.int64]]

    @classmethod
    def of(cls, block: Block) -> Entry:
        answers, rows = Issued.from_bytes(block.answers), {}
        with suppress(TypeError):
            rows = rows_by_name(answers.sources)
        if not rows or rows.keys() != block.first_serials.keys() or len(answers) != len(block.offsets):
            raise InputError("a block of the journal is damaged; let only members write there")
        return cls(replace(block, answers=b""), answers, rows)

    @cached_property
    def weight(self) -> int:
        """What it costs to keep, in bytes."""
        return self.answers.nbytes + _SOURCE_WEIGHT * len(self.rows) + RECORD_WEIGHT


class Cache:
    """A partition's latest blocks, with none left out, so that prompt labels need no fetch."""

    def __init__(self) -> None:
        self._addresses: list[int] = []
        self._entries: list[Entry] = []
        self._weight = 0

    def add(self, address: int, entry: Entry, limit: int) -> None:
        self._addresses.append(address)
        self._entries.append(entry)
        self._weight += entry.weight
        while self._weight > limit:
            self._weight -= self._entries.pop(0).weight
            del self._addresses[0]

    def first(self, start: int, end: int) -> tuple[int, Entry] | None:
        """The first block in a range of addresses, unless the range reaches outside the cache."""
        if not self._addresses or start < self._addresses[0] or end > self._addresses[-1]:
            return None
        index = bisect_left(self._addresses, start)
        return self._addresses[index], self._entries[index]


class Journal:
    """Reads the journal topic."""

    def __init__(self, topic: str, cursor: Cursor) -> None:
        self._topic, self.cursor = topic, cursor

    def partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._topic, number)

    def fetch(self, start: int, end: int) -> tuple[list[Block], int]:
        """The first few blocks in a range of addresses, and the last address that has now been read."""
        number, offset = read_address(start)
        raws, position = self.cursor.read_kept(self.partition(number), offset)
        records = [
            decode(raw.value, JournalRecord) for raw in raws if make_address(number, raw.offset) <= end
        ]
        blocks = [record for record in records if isinstance(record, Block)]
        return blocks, min(make_address(number, position) - 1, end)

    def find_snapshot(
        self, number: int, key: bytes, start: int, end: int
    ) -> Generator[None, None, int | None]:
        """Search a partition backwards for the last snapshot with this key, yielding often.

        Returns its offset, or else that of the key's first record, or else None.
        """
        width, earliest = 16, None
        while end > start:
            low, own, snapshot = max(start, end - width), [], None
            for batch in self.cursor.batches(self.partition(number), low, end):
                for raw in batch:
                    if raw.key == key:
                        own.append(raw.offset)
                        record = decode(raw.value, JournalRecord)
                        snapshot = raw.offset if isinstance(record, Parcel) and record.first else snapshot
                yield
            if snapshot is not None:
                return int(snapshot)
            earliest, end, width = own[0] if own else earliest, low, 2 * width
        return earliest


class BlockReader:
    """Hands out the blocks in some ranges of addresses, from a cache where it can, and uses the ranges up."""

    def __init__(self) -> None:
        self.addresses = Intervals()
        self._fetched: deque[Block] = deque()

    @property
    def done(self) -> bool:
        return not self.addresses and not self._fetched

    def needs_fetch(self, cache: Cache) -> bool:
        return not self._fetched and not cache.first(self.addresses.starts[0], self.addresses.ends[0])

    def next(self, cache: Cache, journal: Journal) -> Entry | None:
        """The next block, or None if this call only fetched."""
        if self._fetched:
            return Entry.of(self._fetched.popleft())
        start, end = self.addresses.starts[0], self.addresses.ends[0]
        if cached := cache.first(start, end):
            reached, entry = cached
            self.addresses.erase(start, reached)
            return entry
        blocks, reached = journal.fetch(start, end)
        self._fetched.extend(blocks)
        self.addresses.erase(start, reached)
        return None
