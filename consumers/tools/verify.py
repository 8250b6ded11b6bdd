"""Recomputing alarms and incidents from the samples, the calibration log and the model.

The journal says only which samples were scored in which order, and at which log position. A source's
look-back is computed straight through restarts and rebalances, so a state that was restored wrongly shows.
"""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition

from consumers.options import Options
from consumers.storage.connection import Connection
from consumers.storage.intervals import HIGHEST, LOWEST
from consumers.storage.records import Block, JournalRecord, Left, Parcel, Saved, decode, read_tag
from consumers.storage.topics import JOURNAL
from consumers.tools.compare import Published, Report, Selection
from consumers.tools.scope import Stream, selected_part, whole_journal
from consumers.transport.cluster import same_id
from hccp_bus.codecs import codec
from hccp_bus.codecs.alarms import encode_alarms
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import Records
from hccp_bus.errors import Unreadable
from hccp_bus.reader import Cursor
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, INCIDENTS, REJECTED, SENSORS
from hccp_engine import SCORING
from hccp_engine.answers import Issued
from hccp_engine.errors import InputError
from hccp_engine.live.source_state import SourceStates
from hccp_engine.model import Model

# An alarm and its block are written in one transaction, so their timestamps are this close.
_COMMIT_MS = 1_000


def verify(bus: Settings, models: Sequence[Model], selection: Selection) -> Report:
    with ExitStack() as stack:
        connection = Connection(stack, bus)
        verification = _Verification(connection, models, selection)
        verification.run(search_everywhere=selection == Selection())
        if verification.may_have_overlooked:
            verification = _Verification(connection, models, selection)
            verification.run(search_everywhere=True)
        return verification.report


class _Replay:
    """One model's replica, moved along the log from a snapshot."""

    def __init__(
        self, connection: Connection, model: Model, saved: Saved, data: bytes, false_incidents: float | None
    ) -> None:
        tag = read_tag(saved.tag)
        self.replica = Options(
            epsilon=tag.epsilon, guarantee=tag.guarantee, false_incidents=false_incidents
        ).new_replica(model)
        self.replica.load(data)
        self.decoder = SampleDecoder(model.sensors, connection.bus.format)
        self.start = saved.position
        self._records = connection.catalog.read_log(saved.position)
        self._next = next(self._records, None)

    def move_to(self, position: int) -> None:
        while self._next and self._next[0].offset < position:
            self.replica.apply(self._next[0].offset, self._next[1])
            self._next = next(self._records, None)


class _Read(NamedTuple):
    scored: list[Any]
    passed: list[Any]


class _Journalled(NamedTuple):
    """A journal record, a log position that never falls, and whether its alarms have surely been read."""

    position: int
    record: JournalRecord
    sure: bool


class _Partition:
    """One sensors partition: its records, and the state of its sources under the model that has it now."""

    def __init__(self, connection: Connection, cursor: Cursor, number: int) -> None:
        self._cursor = cursor
        self.name = TopicPartition(connection.bus.topic(SENSORS.name), number)
        exists = self.name in connection.cluster.partitions(SENSORS)
        self._start, self._end = connection.cluster.extent(self.name) if exists else (HIGHEST, HIGHEST)
        self._records: Iterator[Any] = iter(())
        self._offset = LOWEST
        self.states: SourceStates | None = None
        self._writer, self._skips_parcels = ("", 0), False

    def read(self, offsets: Sequence[int]) -> _Read | None:
        """The records at these offsets and those passed over on the way; None if retention has any."""
        if offsets[0] < self._start:
            return None
        if not 0 <= self._offset < offsets[0]:
            self._records = self._cursor.records(self.name, offsets[0], self._end)
        wanted, last, read = set(offsets), offsets[-1], _Read([], [])
        for record in self._records:
            (read.scored if record.offset in wanted else read.passed).append(record)
            if record.offset >= last:
                break
        self._offset = last
        return read

    def take_parcel(self, parcel: Parcel, model: Model | None) -> None:
        """A snapshot is trusted only where there is nothing to continue from."""
        if parcel.first:
            self._skips_parcels = (parcel.tag, parcel.scoring) == self._writer
            if not self._skips_parcels:
                self._writer = parcel.tag, parcel.scoring
                self.states = SourceStates(model) if model and parcel.scoring == SCORING else None
        if self.states is not None and not self._skips_parcels:
            self.states.load(parcel.states)
        if parcel.last:
            self._skips_parcels = False


class _Verification:
    def __init__(self, connection: Connection, models: Sequence[Model], selection: Selection) -> None:
        self._connection, self._selection, self.report = connection, selection, Report()
        self._models = {model.id: model for model in models}
        self._snapshots = connection.catalog.snapshots()
        used = {read_tag(saved.tag).model for saved in self._snapshots}
        if not used & self._models.keys():
            had = ", ".join(sorted(used)) or "no model yet"
            raise InputError(
                f"no member has run model {', '.join(self._models)} here; these topics have had {had}"
            )
        # While members run, a block after these ends may or may not have had its alarms read.
        self._sure_ends = connection.cluster.ends(connection.cluster.partitions(JOURNAL))
        self._alarms = Published(connection, ALARMS, "alarm", selection, self.report)
        self._incidents = Published(connection, INCIDENTS, "incident event", selection, self.report)
        self._replays: dict[tuple[str, float | None], _Replay | None] = {}
        self._first_position = 0
        self.may_have_overlooked = False

    def run(self, *, search_everywhere: bool) -> None:
        connection, is_whole = self._connection, self._selection == Selection()
        streams = whole_journal(connection) if is_whole else selected_part(connection, self._selection)
        self._first_position = min((stream.position for stream in streams), default=0)
        moments = [moment for stream in streams for moment in stream.timestamps]
        for topic in (self._alarms, self._incidents):
            topic.read(None if search_everywhere or not moments else (min(moments), max(moments)))
        # A cursor that turns to another topic must wait for that topic's metadata.
        sensors = connection.stack.enter_context(closing(Cursor(connection.bus, bulk=True)))
        merged = [
            zip(self._journal(each), repeat(_Partition(connection, sensors, int(each.key))))
            for each in streams
        ]
        for (_, record, sure), partition in heapq.merge(*merged, key=lambda item: item[0].position):
            match record:
                case Parcel():
                    partition.take_parcel(record, self._models.get(read_tag(record.tag).model))
                case Left() if partition.states is not None:
                    partition.states.drop(record.sources)
                case Block() if self._selection.source in (None, *record.first_serials):
                    self._check(partition, record, sure)
        kept_since = self._kept_since()
        for topic in (self._alarms, self._incidents):
            topic.report_unexpected(kept_since)
            self.may_have_overlooked |= bool(topic.missing) and not search_everywhere

    def _replay(self, tag: str, false_incidents: float | None) -> _Replay | None:
        """From this release's last snapshot before the selected samples, or else its first."""
        if (tag, false_incidents) not in self._replays:
            model = self._models.get(read_tag(tag).model)
            own = [
                saved for saved in self._snapshots if model and (saved.tag, saved.scoring) == (tag, SCORING)
            ]
            before = [saved for saved in own if saved.position <= self._first_position]
            found = self._connection.catalog.first_readable([*before[-1:], *own])
            self._replays[tag, false_incidents] = (
                _Replay(self._connection, model, *found, false_incidents) if model and found else None
            )
        return self._replays[tag, false_incidents]

    def _kept_since(self) -> int:
        """The Kafka timestamp from which the journal is whole."""
        cluster, cut, whole = self._connection.cluster, list[int](), list[int]()
        for journal in self._sure_ends:
            start, end = cluster.extent(journal)
            if first := next(self._connection.cursor.records(journal, start, end), None):
                (cut if start else whole).append(first.timestamp)
        return max(cut) + _COMMIT_MS if cut else min(whole, default=0)

    def _journal(self, stream: Stream) -> Iterator[_Journalled]:
        position = 0
        for raw in self._connection.cursor.records(stream.journal, stream.start, stream.end):
            if raw.key == stream.key:
                record = decode(raw.value, JournalRecord)
                if isinstance(record, Block) and same_id(record.log_id, self._connection.catalog.log_id):
                    position = record.position
                yield _Journalled(position, record, raw.offset < self._sure_ends.get(stream.journal, 0))

    def _check(self, partition: _Partition, block: Block, sure: bool) -> None:
        journalled, offsets = Issued.from_bytes(block.answers), list(block.offsets)
        if self._selection.source is not None:
            rows = np.flatnonzero(journalled.sources == self._selection.source)
            journalled, offsets = journalled.take(rows), [offsets[row] for row in rows]
        chosen = int(self._selection.mask(journalled.sources, journalled.times).sum())
        since, connection = block.issued if sure else None, self._connection
        read = (
            partition.read(offsets)
            if same_id(block.sensors_id, connection.cluster.topic_id(SENSORS))
            else None
        )
        self._check_passed(read.passed if read else [])
        replay, states = self._replay(block.tag, block.false_incidents) if chosen else None, partition.states
        has_log = (
            replay and same_id(block.log_id, connection.catalog.log_id) and block.position >= replay.start
        )
        if not (chosen and read and replay and has_log and states is not None and block.scoring == SCORING):
            if states is not None:
                states.resume(journalled)
            self._expect(journalled, None, None, since)
            self._count_unchecked(block, chosen)
            return
        replay.move_to(block.position)
        samples, format = replay.decoder.decode(Records.of(read.scored)), connection.bus.format
        answers = replay.replica.monitor.score(
            samples.sources.tolist(), samples.times, samples.values, states
        )
        alarms = encode_alarms(answers, replay.replica.sensors, block.position, format).tolist()
        self._expect(
            answers, alarms, [codec.encode_incident(event, format) for event in answers.incidents], since
        )
        self.report.checked += chosen

    def _expect(
        self, answers: Issued, alarms: list[bytes] | None, events: list[bytes] | None, since: float | None
    ) -> None:
        self._alarms.expect(
            list(zip(answers.sources.tolist(), answers.times.tolist(), strict=True)), alarms, since
        )
        self._incidents.expect([(event.source, event.time) for event in answers.incidents], events, since)

    def _count_unchecked(self, block: Block, count: int) -> None:
        if read_tag(block.tag).model not in self._models:
            self.report.other_models += count
        elif block.scoring != SCORING:
            self.report.other_releases += count
        else:
            self.report.too_old += count

    def _check_passed(self, records: list[Any]) -> None:
        key = self._selection.source and self._selection.source.encode()
        for record in records:
            if (key is None or record.key == key) and (record.partition, record.offset) not in self._rejected:
                with suppress(Unreadable):
                    sample = codec.identify_sample(record.value, self._connection.bus.format)
                    if self._selection.has(sample.source, sample.time):
                        self.report.add(
                            sample.source, sample.time, "the sample was neither scored nor rejected"
                        )

    @cached_property
    def _rejected(self) -> set[tuple[int, int]]:
        """The partitions and offsets of the samples that were rejected."""
        bus, cluster = self._connection.bus, self._connection.cluster
        with closing(Cursor(bus)) as cursor:
            rejections = [
                Rejection.of(record)
                for partition in cluster.partitions(REJECTED)
                for record in cursor.records(partition, *cluster.extent(partition))
            ]
        return {(each.partition, each.offset) for each in rejections if each.topic == bus.topic(SENSORS.name)}
