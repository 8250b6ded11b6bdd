"""Comparing what a topic holds with what it should hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition
from msgspec import Struct, json, msgpack

from consumers.storage.connection import Connection
from consumers.storage.intervals import HIGHEST, LOWEST
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Name, Time
from hccp_bus.topics import TopicSpec

_MOST_EXAMPLES = 20


@dataclass(frozen=True)
class Selection:
    """Samples of one source or all, between two inclusive times."""

    source: str | None = None
    start: int = LOWEST
    end: int = HIGHEST

    def has(self, source: str, time: int) -> bool:
        return self.source in (None, source) and self.start <= time <= self.end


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
        too_old: the same for alarms whose samples or calibration are past retention.
        examples: the first few of the differences.
    """

    checked: int = 0
    other_models: int = 0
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
    """The selected records of a topic that has at most one a sample. Only their digests are kept."""

    def __init__(
        self, connection: Connection, spec: TopicSpec, noun: str, selection: Selection, report: Report
    ) -> None:
        self._connection, self._noun, self._selection, self._report = connection, noun, selection, report
        self._topic = connection.bus.topic(spec.name)
        self._found: dict[tuple[str, int], _Found] = {}
        # Retention cuts each topic on its own, so this one may start later than the journal.
        self._kept_since = 0
        starts = connection.cluster.starts(connection.cluster.partitions(spec))
        cut = {partition.partition for partition, start in starts.items() if start}
        for record in connection.read_topic(spec):
            if record.partition in cut:
                cut.remove(record.partition)
                self._kept_since = max(self._kept_since, record.timestamp)
            self._note(record)
        if cut:
            self._kept_since = HIGHEST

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
