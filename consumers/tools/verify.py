"""Recomputing alarms and incidents from the samples, the calibration log and the model.

The journal says only which samples were scored in which order, and at which log position. A source's
look-back is computed straight through restarts and rebalances, so a state that was restored wrongly shows.
"""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import repeat
from typing import Any

from kafka import TopicPartition

from consumers.options import Options
from consumers.storage.connection import Connection
from consumers.storage.intervals import LOWEST
from consumers.storage.records import Block, JournalRecord, Left, LogRecord, Parcel, Saved, decode, read_tag
from consumers.storage.topics import JOURNAL
from consumers.tools.compare import Published, Report, Selection
from hccp_bus.codecs import codec
from hccp_bus.codecs.batches import SampleDecoder, encode_alarms
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Sample
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, INCIDENTS, REJECTED, SENSORS
from hccp_engine.answers import Answers
from hccp_engine.errors import InputError
from hccp_engine.live.source_state import SourceStates
from hccp_engine.model import Model

# An alarm and its block are written in one transaction, so their timestamps are this close.
_COMMIT_MS = 1_000


def verify(bus: Settings, models: Sequence[Model], selection: Selection) -> Report:
    with ExitStack() as stack:
        return _Verification(Connection(stack, bus), models, selection).run()


class _Replica:
    """One model's shared state, moved along the log from its oldest snapshot."""

    def __init__(self, connection: Connection, model: Model, saved: Saved) -> None:
        _, epsilon, guarantee = read_tag(saved.tag)
        self.shared = Options(epsilon=epsilon, guarantee=guarantee).new_shared(model)
        self.shared.load(connection.catalog.fetch(saved))
        self.decoder = SampleDecoder(model.sensors, connection.bus.format)
        self.start = saved.position
        log = connection.catalog.log
        self._records = connection.cursor.records(log, saved.position, connection.cluster.extent(log)[1])
        self._next = next(self._records, None)

    def move_to(self, position: int) -> None:
        while self._next and self._next.offset < position:
            self.shared.apply(self._next.offset, decode(self._next.value, LogRecord))
            self._next = next(self._records, None)


class _Partition:
    """One sensors partition: its records, and the state of its sources under the model that has it now."""

    def __init__(self, connection: Connection, number: int) -> None:
        self._connection = connection
        self.name = TopicPartition(connection.bus.topic(SENSORS.name), number)
        self._start, self._end = connection.cluster.extent(self.name)
        self._records: Iterator[Any] = iter(())
        self._offset = LOWEST
        self.replica: _Replica | None = None
        self.states: SourceStates | None = None
        self._tag, self._skips_parcels = "", False

    def read(self, offsets: Sequence[int]) -> tuple[list[Any], list[Any]] | None:
        """The records at these offsets and those passed over on the way; None if retention has any."""
        if offsets[0] < self._start:
            return None
        if not 0 <= self._offset < offsets[0]:
            self._records = self._connection.cursor.records(self.name, offsets[0], self._end)
        wanted, read = set(offsets), []
        for record in self._records:
            read.append(record)
            self._offset = record.offset
            if record.offset >= offsets[-1]:
                break
        return [r for r in read if r.offset in wanted], [r for r in read if r.offset not in wanted]

    def take_parcel(self, parcel: Parcel, replica: _Replica | None) -> None:
        """A snapshot is trusted only where there is nothing to continue from."""
        if parcel.first:
            self._skips_parcels = parcel.tag == self._tag
            if parcel.tag != self._tag:
                self._tag, self.replica = parcel.tag, replica
                self.states = replica.shared.monitor.new_states() if replica else None
        if self.states and not self._skips_parcels:
            self.states.load(parcel.states)
        if parcel.last:
            self._skips_parcels = False


class _Verification:
    def __init__(self, connection: Connection, models: Sequence[Model], selection: Selection) -> None:
        self._connection, self._selection, self._report = connection, selection, Report()
        cluster, journals = connection.cluster, connection.cluster.partitions(JOURNAL)
        # While members run, a block between these two ends may or may not have had its alarms read.
        self._sure_ends = cluster.ends(journals)
        self._alarms = Published(connection, ALARMS, "alarm", selection, self._report)
        self._incidents = Published(connection, INCIDENTS, "incident event", selection, self._report)
        self._starts, self._ends = cluster.starts(journals), cluster.ends(journals)
        self._rejected = set(self._rejected_samples())
        self._models = {model.id: model for model in models}
        self._replicas: dict[str, _Replica] = {}
        snapshots = sorted(
            (saved for _, saved in connection.catalog.entries()), key=lambda saved: saved.position
        )
        for saved in snapshots:
            model = self._models.get(read_tag(saved.tag)[0])
            if model and saved.tag not in self._replicas:
                self._replicas[saved.tag] = _Replica(connection, model, saved)
        if not self._replicas:
            used = ", ".join(sorted({read_tag(saved.tag)[0] for saved in snapshots})) or "no model yet"
            raise InputError(
                f"no member has run model {', '.join(self._models)} here; these topics have had {used}"
            )
        self._kept_since = 0

    def run(self) -> Report:
        streams = [
            zip(self._journal(journal, key), repeat(_Partition(self._connection, int(key))))
            for journal in self._ends
            for key in self._writers(journal)
        ]
        for (_, record, sure), partition in heapq.merge(*streams, key=lambda item: item[0][0]):
            match record:
                case Parcel():
                    partition.take_parcel(record, self._replicas.get(record.tag))
                case Left() if partition.states:
                    partition.states.drop(record.sources)
                case Block():
                    self._check(partition, record, sure)
        self._alarms.report_unexpected(self._kept_since)
        self._incidents.report_unexpected(self._kept_since)
        return self._report

    def _writers(self, journal: TopicPartition) -> set[bytes]:
        """The keys of the sensors partitions that share a journal partition."""
        keys: set[bytes] = set()
        for raw in self._connection.cursor.records(journal, self._starts[journal], self._ends[journal]):
            if not keys and self._starts[journal]:
                self._kept_since = max(self._kept_since, raw.timestamp + _COMMIT_MS)
            keys.add(raw.key)
        return keys

    def _journal(self, partition: TopicPartition, key: bytes) -> Iterator[tuple[int, JournalRecord, bool]]:
        """One sensors partition's records, each with a log position that never falls."""
        position, start = 0, self._starts[partition]
        for raw in self._connection.cursor.records(partition, start, self._ends[partition]):
            if raw.key == key:
                record = decode(raw.value, JournalRecord)
                position = record.position if isinstance(record, Block) else position
                yield position, record, raw.offset < self._sure_ends[partition]

    def _check(self, partition: _Partition, block: Block, sure: bool) -> None:
        journalled, since = Answers.from_bytes(block.answers), block.issued if sure else None
        keys = list(zip(journalled.sources.tolist(), journalled.times.tolist(), strict=True))
        chosen = [self._selection.has(*key) for key in keys]
        read = partition.read(block.offsets)
        for record in read[1] if read else ():
            self._check_passed(record)
        replica, states = partition.replica, partition.states
        if not (any(chosen) and read and replica and states and block.position >= replica.start):
            if states:
                states.resume(journalled)
            self._alarms.expect(keys, None, since)
            self._incidents.expect([(each.source, each.time) for each in journalled.incidents], None, since)
            if read_tag(block.tag)[0] in self._models:
                self._report.too_old += sum(chosen)
            else:
                self._report.other_models += sum(chosen)
            return
        replica.move_to(block.position)
        samples, format = replica.decoder.decode(read[0]), self._connection.bus.format
        answers = replica.shared.monitor.score(
            samples.sources.tolist(), samples.times, samples.values, states
        )
        keys = list(zip(answers.sources.tolist(), answers.times.tolist(), strict=True))
        self._alarms.expect(
            keys, encode_alarms(answers, replica.shared.sensors, block.position, format), since
        )
        events = [codec.encode_incident(event, format) for event in answers.incidents]
        self._incidents.expect([(event.source, event.time) for event in answers.incidents], events, since)
        self._report.checked += sum(chosen)

    def _check_passed(self, record: Any) -> None:
        if (record.partition, record.offset) not in self._rejected:
            with suppress(Unreadable):
                sample = codec.decode(record.value, Sample, self._connection.bus.format)
                if self._selection.has(sample.source, sample.time):
                    self._report.add(sample.source, sample.time, "the sample was neither scored nor rejected")

    def _rejected_samples(self) -> Iterator[tuple[int, int]]:
        sensors = self._connection.bus.topic(SENSORS.name)
        for record in self._connection.read_topic(REJECTED):
            if (rejection := Rejection.of(record)).topic == sensors:
                yield rejection.partition, rejection.offset
