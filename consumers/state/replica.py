"""The replica: the state of which every member has a copy, a function of the model and a log position."""

import logging
from typing import NamedTuple

from msgspec import Struct, field

from consumers.state.ledger import Ledger, assign_runs, erase_before
from consumers.storage.intervals import Intervals
from consumers.storage.records import (
    Checked,
    ClassChanged,
    Horizon,
    Labelled,
    Learnt,
    LogRecord,
    Swept,
    decode,
    encode_plain,
    make_layout,
    make_tag,
)
from hccp_engine.errors import InputError
from hccp_engine.examples import Examples
from hccp_engine.monitor import Monitor

log = logging.getLogger(__name__)

_MAX_DUE = 64


class Due(NamedTuple):
    """Labels at a log offset that may not have met their samples yet, and the times that they span."""

    offset: int
    start: int
    end: int


class Uptake(Struct, array_like=True):
    """How far the ledger's labels have reached one model.

    Attributes:
        applied: each source's labels, by serial, that V holds.
        checked: each source's first serial that may not have met its labels yet.
        dropped: the retired codes of which the monitor holds nothing any more.
        spot_checks: each source's serials that V holds as answers to spot checks.
    """

    applied: dict[str, Intervals] = {}
    due: dict[str, list[Due]] = {}
    checked: dict[str, int] = {}
    dropped: list[int] = []
    spot_checks: dict[str, Intervals] = {}

    def add_labels(self, offset: int, record: Labelled) -> None:
        hulls: dict[str, list[int]] = {}
        for source, start, end, _ in record.labels:
            hulls.setdefault(source, []).extend((start, end))
        for source, times in hulls.items():
            self.add_due(source, Due(offset, min(times), max(times)))

    def add_due(self, source: str, latest: Due) -> None:
        due = self.due.setdefault(source, [])
        if len(due) == _MAX_DUE:
            pairs = zip(due[::2], due[1::2], strict=True)
            due[:] = [Due(new.offset, min(old.start, new.start), max(old.end, new.end)) for old, new in pairs]
        due.append(latest)

    def check(self, record: Checked) -> None:
        for source, mark in record.marks.items():
            self.checked[source] = mark.serial
            if due := [each for each in self.due.pop(source, ()) if each.offset >= mark.position]:
                self.due[source] = due

    def move_horizon(self, record: Horizon) -> None:
        for source, serial in record.first_serials.items():
            erase_before(self.applied, source, serial)
            erase_before(self.spot_checks, source, serial)
        for source in record.gone:
            self.due.pop(source, None)
            self.checked.pop(source, None)


class Snapshot(Struct, array_like=True):
    """A stored replica. `classes` are the model's own, with normal running first; format 1 has none."""

    tag: str = ""
    sensors: tuple[str, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)
    uptake: Uptake = field(default_factory=Uptake)
    calibration: bytes = b""
    classes: tuple[str, ...] = ()


class Replica:
    """The ledger, and V for one model with its settings. Examples of any other never reach the monitor."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.model = monitor, monitor.model
        self.tag = make_tag(self.model.id, monitor.epsilon, monitor.guarantee)
        self.sensors = tuple(self.model.sensors)
        self.layout = make_layout(self.sensors)
        self.ledger, self.uptake = Ledger(), Uptake()

    def apply(self, offset: int, record: LogRecord) -> None:
        match record:
            case Labelled():
                self.uptake.add_labels(offset, record)
            case ClassChanged():
                self._revisit(offset, record.name)
            case Learnt(tag=self.tag):
                assign_runs(self.uptake.applied, record.runs)
                assign_runs(self.uptake.spot_checks, record.spot_checks)
                self._learn(record)
            case Checked(tag=self.tag):
                self.uptake.check(record)
            case Horizon():
                self.uptake.move_horizon(record)
            case Swept():
                for source in self.ledger.expiring(record):
                    self.uptake.due.pop(source, None)
        self.ledger.apply(offset, record)
        if isinstance(record, ClassChanged) and record.name.casefold() == (record.becomes or "").casefold():
            self.monitor.rename_class(record.name, record.becomes)
        if isinstance(record, ClassChanged | Learnt | Horizon):
            self._drop_retired()

    def class_names(self) -> list[str]:
        """The name of each of the ledger's codes, as this model spells it."""
        return [self.monitor.find_class(name) or name for name in self.ledger.classes]

    def dump(self) -> bytes:
        calibration = self.monitor.dump_calibration()
        snapshot = Snapshot(self.tag, self.sensors, self.ledger, self.uptake, calibration, self.model.classes)
        return encode_plain(snapshot)

    def load(self, data: bytes) -> None:
        """From another model's snapshot only the ledger is taken, which leaves every label still to apply."""
        snapshot: Snapshot = decode(data, Snapshot)
        self.ledger = snapshot.ledger
        if snapshot.tag == self.tag:
            self.uptake = snapshot.uptake
            self.monitor.load_calibration(snapshot.calibration)

    def _revisit(self, offset: int, name: str) -> None:
        """Have the samples of a class compared with their labels again."""
        if (code := self.ledger.code_of(name)) is not None:
            for source, labels in self.ledger.wanted.items():
                if extent := labels.extent_of(code):
                    self.uptake.add_due(source, Due(offset, *extent))

    def _drop_retired(self) -> None:
        """Once a class's samples are relabelled, do the same with what it taught that is past retention."""
        for code, becomes in self.ledger.retired.items():
            if code not in self.uptake.dropped and not any(
                code in runs.codes for runs in self.uptake.applied.values()
            ):
                self.uptake.dropped.append(code)
                if self.ledger.code_of(name := self.ledger.classes[code]) is None:
                    self.monitor.rename_class(name, becomes)

    def _learn(self, record: Learnt) -> None:
        for data in record.retracted:
            self.monitor.retract(Examples.from_bytes(data))
        for examples in map(Examples.from_bytes, record.examples):
            try:
                self.monitor.apply(examples)
            except InputError as error:  # One class too many, which every member refuses alike.
                log.error("examples were not learnt: %s", error)
