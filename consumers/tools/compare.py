"""Comparing what a topic holds with what it should hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from kafka import TopicPartition
from msgspec import Struct, json, msgpack
from numpy.typing import NDArray

from consumers.storage.connection import Connection
from consumers.storage.intervals import HIGHEST, LOWEST
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.keys import partition_of
from hccp_bus.messages import Name, Time
from hccp_bus.topics import TopicSpec

_MOST_EXAMPLES = 20
_SPARE_MS, _SPARE_OFFSETS = 2_000, 10_000


@dataclass(frozen=True)
class Selection:
    """Samples of one source or all, between two inclusive times."""

    source: str | None = None
    start: int = LOWEST
    end: int = HIGHEST

    def has(self, source: str, time: int) -> bool:
        return self.source in (None, source) and self.start <= time <= self.end

    def mask(self, sources: NDArray[np.object_], times: NDArray[np.int64]) -> NDArray[np.bool_]:
        within = (times >= self.start) & (times <= self.end)
        return within if self.source is None else within & (sources == self.source)


@dataclass(frozen=True)
class Difference:
    source: str
    time: int
    what: str


@dataclass
class Report:
    """What a verification found.

    Attributes:
        checked: alarms recomputed.
        other_models: alarms of models that were not given. They are only checked to be there, once.
        other_releases: the same for alarms of a release that answers differently from this one.
        too_old: the same for alarms whose samples or calibration Kafka no longer has.
        examples: the first few of the differences.
    """

    checked: int = 0
    other_models: int = 0
    other_releases: int = 0
    too_old: int = 0
    differences: int = 0
    examples: list[Difference] = field(default_factory=list)

    def add(self, source: str, time: int, what: str) -> None:
        self.differences += 1
        if len(self.examples) < _MOST_EXAMPLES:
            self.examples.append(Difference(source, time, what))


class _Key(Struct):
    source: Name
    time: Time


class _Found(Struct, gc=False):
    digest: int
    partition: int
    offset: int
    timestamp: int


class Published:
    """The selected records of a topic that has at most one a sample, up to its end when this is made.

    Only their digests are kept.
    """

    def __init__(
        self, connection: Connection, spec: TopicSpec, noun: str, selection: Selection, report: Report
    ) -> None:
        self._connection, self._noun, self._selection, self._report = connection, noun, selection, report
        self._topic = connection.bus.topic(spec.name)
        self._partitions = partitions = connection.cluster.partitions(spec)
        self._starts, self._ends = connection.cluster.starts(partitions), connection.cluster.ends(partitions)
        self._found: dict[tuple[str, int], _Found] = {}
        self._kept_since = 0
        self.missing = 0

    def read(self, timestamps: tuple[int, int] | None) -> None:
        """All of it, or only where members would have put the selection between two Kafka timestamps."""
        source, partitions = self._selection.source, self._partitions
        if timestamps and source is not None:
            partitions = [partitions[partition_of(source, len(partitions))]]
        for partition in partitions:
            if self._starts[partition]:
                # Retention cuts each topic on its own, so this one may start later than the journal.
                first = next(self._records(partition, None), None)
                self._kept_since = max(self._kept_since, first.timestamp if first else HIGHEST)
            key = None if source is None else source.encode()
            for record in self._records(partition, timestamps):
                if key is None or record.key == key:
                    self._note(record)

    def _records(self, partition: TopicPartition, timestamps: tuple[int, int] | None) -> Iterator[Any]:
        cursor, start, end = self._connection.cursor, self._starts[partition], self._ends[partition]
        if timestamps:
            first = cursor.offset_at(partition, max(timestamps[0] - _SPARE_MS, 0))
            after = cursor.offset_at(partition, timestamps[1] + _SPARE_MS)
            start = max(start, (end if first is None else first) - _SPARE_OFFSETS)
            end = end if after is None else min(end, after + _SPARE_OFFSETS)
        return cursor.records(partition, start, end)

    def expect(
        self, keys: Sequence[tuple[str, int]], values: Sequence[bytes] | None, since: float | None
    ) -> None:
        """These samples should have records, with these values if given.

        `since` is when they were issued, in seconds; None if that may be after the topic was read.
        """
        for row, key in enumerate(keys):
            found = self._found.pop(key, None)
            if found is None:
                if since is not None and since * 1000 > self._kept_since and self._selection.has(*key):
                    self.missing += 1
                    self._report.add(*key, f"the {self._noun} is missing")
            elif values and found.digest != hash(values[row]):
                self._report.add(*key, f"the {self._noun} differs{self._details(found, values[row])}")

    def report_unexpected(self, kept_since: int) -> None:
        """Whatever is left, and is no older than the journal, was not written by a member."""
        for key, found in self._found.items():
            if found.timestamp >= kept_since:
                self._report.add(*key, f"no member issued the {self._noun} at {self._place(found)}")

    def _note(self, record: Any) -> None:
        found = _Found(hash(record.value), record.partition, record.offset, record.timestamp)
        try:
            key = codec.decode(record.value, _Key, self._connection.bus.format)
        except Unreadable as why:
            if self._selection == Selection():
                self._report.add(
                    "", record.timestamp, f"can't read the record at {self._place(found)}: {why}"
                )
            return
        sample = key.source, key.time
        if sample in self._found:
            self._report.add(*sample, f"a second {self._noun} is at {self._place(found)}")
        elif self._selection.has(*sample):
            self._found[sample] = found

    def _place(self, found: _Found) -> str:
        return f"{self._topic} partition {found.partition} offset {found.offset}"

    def _details(self, found: _Found, expected: bytes) -> str:
        if len(self._report.examples) >= _MOST_EXAMPLES:
            return ""
        partition = TopicPartition(self._topic, found.partition)
        decode = json.decode if self._connection.bus.format == "json" else msgpack.decode
        for record in self._connection.cursor.records(partition, found.offset, found.offset + 1):
            theirs, ours = decode(record.value), decode(expected)
            names = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
            return f" in {', '.join(map(str, names)) or 'its encoding'}, at {self._place(found)}"
        return ""
