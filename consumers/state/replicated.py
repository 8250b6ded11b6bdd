"""The state that all members share. It is a function of the model and a position in the calibration log."""

import logging

from msgspec import Struct, field

from consumers.storage.intervals import LOWEST, NO_CODE, Intervals
from consumers.storage.records import (
    Adopted,
    Checked,
    Claimed,
    HandedOver,
    Horizon,
    Joined,
    Labelled,
    Learnt,
    LogRecord,
    decode,
    encode,
)
from hccp_engine.errors import InputError
from hccp_engine.examples import Examples
from hccp_engine.monitor import Monitor

log = logging.getLogger(__name__)

MAX_SOURCES = 20_000
_MAX_DUE = 64


class Ledger(Struct, array_like=True):
    """The part that doesn't depend on the model.

    Attributes:
        classes: the names that codes stand for.
        wanted: each source's labels, by time. The latest label wins, and a retraction has NO_CODE.
        counted: each source's labels, by serial, as far as the metrics have counted them.
        oldest: each source's earliest time that can still be labelled.
        homes: the sensors partition that holds each source's state.
        claims: the other partitions that wait for a source, with the timestamp at which each waits.
        in_transit: sources between two homes, by the offset of their handover.
    """

    classes: list[str] = []
    wanted: dict[str, Intervals] = {}
    counted: dict[str, Intervals] = {}
    oldest: dict[str, int] = {}
    homes: dict[str, int] = {}
    claims: dict[str, dict[int, int]] = {}
    in_transit: dict[int, HandedOver] = {}

    def apply(self, offset: int, record: LogRecord) -> None:
        match record:
            case Labelled():
                self._want(record)
            case Learnt():
                _assign_runs(self.counted, record)
            case Joined():
                for source, start, end in record.ranges:
                    self.wanted.get(source, Intervals()).join(start, end)
            case Horizon():
                self._move_horizon(record)
            case Claimed():
                for source, timestamp in record.sources.items():
                    if self.homes.setdefault(source, record.partition) != record.partition:
                        self.claims.setdefault(source, {})[record.partition] = timestamp
            case HandedOver():
                self.in_transit[offset] = record
                for source in record.sources:
                    self.homes[source] = record.partition
                    others = self.claims.pop(source, {})
                    others.pop(record.partition, None)
                    if others:
                        self.claims[source] = others
            case Adopted():
                self.in_transit.pop(record.offset, None)

    def label_ranges(self) -> int:
        return sum(map(len, self.wanted.values()))

    def _want(self, record: Labelled) -> None:
        codes: dict[str | None, int] = {None: NO_CODE}
        for source, start, end, name in record.labels:
            if name is not None and name not in codes:
                codes[name] = self._code(name)
            if source not in self.wanted:
                self.wanted[source] = Intervals()
            self.wanted[source].assign(start, end, codes[name])

    def _code(self, name: str) -> int:
        for code, known in enumerate(self.classes):
            if known.casefold() == name.casefold():
                return code
        self.classes.append(name)
        return len(self.classes) - 1

    def _move_horizon(self, record: Horizon) -> None:
        for source, time in record.oldest.items():
            self.oldest.pop(source, None)  # The dictionary's order says which source to forget first.
            self.oldest[source] = time
        while len(self.oldest) > 2 * MAX_SOURCES:
            del self.oldest[next(iter(self.oldest))]
        for source, serial in record.first_serials.items():
            _erase_before(self.wanted, source, record.oldest[source])
            _erase_before(self.counted, source, serial)
        for source in record.gone:
            self.homes.pop(source, None)
            self.claims.pop(source, None)


class Progress(Struct, array_like=True):
    """How far the wanted labels have reached one model.

    Attributes:
        applied: each source's labels, by serial, that V holds.
        due: log offsets of labels that may not have met their samples yet, with the times that they span.
        checked: each source's first serial that may not have met its labels yet.
    """

    applied: dict[str, Intervals] = {}
    due: dict[str, list[tuple[int, int, int]]] = {}
    checked: dict[str, int] = {}

    def add_due(self, offset: int, record: Labelled) -> None:
        hulls: dict[str, list[int]] = {}
        for source, start, end, _ in record.labels:
            hulls.setdefault(source, []).extend((start, end))
        for source, times in hulls.items():
            due = self.due.setdefault(source, [])
            if len(due) == _MAX_DUE:
                pairs = zip(due[::2], due[1::2], strict=True)
                due[:] = [(new[0], min(old[1], new[1]), max(old[2], new[2])) for old, new in pairs]
            due.append((offset, min(times), max(times)))

    def check(self, record: Checked) -> None:
        for source, (position, serial) in record.marks.items():
            self.checked[source] = serial
            if due := [each for each in self.due.pop(source, ()) if each[0] >= position]:
                self.due[source] = due

    def move_horizon(self, record: Horizon) -> None:
        for source, serial in record.first_serials.items():
            _erase_before(self.applied, source, serial)
        for source in record.gone:
            self.due.pop(source, None)
            self.checked.pop(source, None)


class Snapshot(Struct, array_like=True):
    tag: str = ""
    sensors: tuple[str, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)
    progress: Progress = field(default_factory=Progress)
    calibration: bytes = b""


class Shared:
    """The ledger, and V for one model with its settings. Examples of any other never reach the monitor."""

    def __init__(self, monitor: Monitor, tag: str, sensors: tuple[str, ...]) -> None:
        self.monitor, self.tag, self.sensors = monitor, tag, sensors
        self.ledger, self.progress = Ledger(), Progress()

    def apply(self, offset: int, record: LogRecord) -> None:
        self.ledger.apply(offset, record)
        match record:
            case Labelled():
                self.progress.add_due(offset, record)
            case Learnt(tag=self.tag):
                _assign_runs(self.progress.applied, record)
                self._learn(record)
            case Checked(tag=self.tag):
                self.progress.check(record)
            case Horizon():
                self.progress.move_horizon(record)

    def class_names(self) -> list[str]:
        """The name of each of the ledger's codes, as this model spells it."""
        return [self.monitor.find_class(name) or name for name in self.ledger.classes]

    def dump(self) -> bytes:
        calibration = self.monitor.dump_calibration()
        return encode(Snapshot(self.tag, self.sensors, self.ledger, self.progress, calibration))

    def load(self, data: bytes) -> None:
        """From another model's snapshot only the ledger is taken, which leaves every label still to apply."""
        snapshot: Snapshot = decode(data, Snapshot)
        self.ledger = snapshot.ledger
        if snapshot.tag == self.tag:
            self.progress = snapshot.progress
            self.monitor.load_calibration(snapshot.calibration)

    def _learn(self, record: Learnt) -> None:
        for data in record.retracted:
            self.monitor.retract(Examples.from_bytes(data))
        for examples in map(Examples.from_bytes, record.examples):
            try:
                self.monitor.apply(examples)
            except InputError as error:  # One class too many, which every member refuses alike.
                log.error("examples were not learnt: %s", error)


def _assign_runs(labels: dict[str, Intervals], record: Learnt) -> None:
    for source, first, last, code in record.runs:
        if source not in labels:
            labels[source] = Intervals()
        labels[source].assign(first, last, code)


def _erase_before(labels: dict[str, Intervals], source: str, point: int) -> None:
    if source in labels:
        labels[source].erase(LOWEST, point - 1)
        if not labels[source]:
            del labels[source]
