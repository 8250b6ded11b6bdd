"""The ledger: every source's labels and home. It is a function of the calibration log, whatever the model."""

from collections.abc import Iterable

from msgspec import Struct, field

from consumers.state.episode_index import EpisodeIndex
from consumers.storage.intervals import LOWEST, NO_CODE, Intervals
from consumers.storage.records import (
    Adopted,
    Archived,
    Bridged,
    Claimed,
    ClassChanged,
    HandedOver,
    Horizon,
    Joined,
    Labelled,
    Learnt,
    LogRecord,
    SerialRun,
    Swept,
    Unbridged,
)

MAX_SOURCES = 20_000


class Ledger(Struct, array_like=True):
    """Stored in snapshots, so new fields go at the end.

    Attributes:
        classes: the names that codes stand for. A code is never used again for another class.
        wanted: each source's labels, by time. The latest label wins, and a retraction has NO_CODE.
        counted: each source's labels, by serial, as far as the metrics have counted them.
        oldest: each source's earliest time that can still be labelled.
        homes: the sensors partition that holds each source's state.
        claims: the other partitions that wait for a source, with the timestamp at which each waits.
        in_transit: sources between two homes, by the offset of their handover.
        first_serials: each source's first serial that can still be labelled, once some can't.
        bridged: times in `wanted` that no label named. They lie between samples with the same label.
        unseen_since: for sources with labels and no sample, when a sweep first found them so.
        labels_id, labels_read: the labels topic, and the next offset to judge in each of its partitions.
        changes: every renaming, merging and removal of a class.
        retired: the codes that those put out of use, each with the name that it became.
        spot_checks: each source's times that a spot check has asked about.
    """

    classes: list[str] = []
    wanted: dict[str, Intervals] = {}
    counted: dict[str, Intervals] = {}
    oldest: dict[str, int] = {}
    homes: dict[str, int] = {}
    claims: dict[str, dict[int, int]] = {}
    in_transit: dict[int, HandedOver] = {}
    first_serials: dict[str, int] = {}
    bridged: dict[str, Intervals] = {}
    unseen_since: dict[str, float] = {}
    labels_id: str = ""
    labels_read: dict[int, int] = {}
    changes: list[ClassChanged] = []
    retired: dict[int, str | None] = {}
    episodes: EpisodeIndex = field(default_factory=EpisodeIndex)
    spot_checks: dict[str, Intervals] = {}

    def apply(self, offset: int, record: LogRecord) -> None:
        match record:
            case Labelled():
                self._want(record)
            case ClassChanged():
                self._change_class(record)
            case Learnt():
                assign_runs(self.counted, record.runs)
                if self.episodes.topic_id is not None:
                    assign_runs(self.episodes.changed, record.runs)
            case Joined():
                for source, start, end in record.ranges:
                    self.wanted.get(source, Intervals()).join(start, end)
            case Bridged():
                self._bridge(record)
            case Unbridged():
                self._unbridge(record)
            case Swept():
                self._sweep(record)
            case Archived():
                self.episodes.apply(record, self.counted)
            case Horizon():
                self._move_horizon(record)
            case Claimed():
                for source, timestamp in record.sources.items():
                    if self.homes.setdefault(source, record.partition) != record.partition:
                        self.claims.setdefault(source, {})[record.partition] = timestamp
            case HandedOver():
                self._move(offset, record)
            case Adopted():
                self.in_transit.pop(record.offset, None)

    def label_ranges(self) -> int:
        return sum(map(len, self.wanted.values()))

    def unseen(self) -> set[str]:
        """The sources that have labels and have sent no sample."""
        return self.wanted.keys() - self.homes.keys()

    def expiring(self, sweep: Swept) -> list[str]:
        """The sources whose labels this sweep drops."""
        cutoff = sweep.time - sweep.seconds
        return sorted(name for name in self.unseen() if self.unseen_since.get(name, sweep.time) < cutoff)

    def live_classes(self) -> dict[int, str]:
        return {code: name for code, name in enumerate(self.classes) if code not in self.retired}

    def code_of(self, name: str) -> int | None:
        """Only letter case is ignored, as in every format. Intake settles other spellings beforehand."""
        found = (code for code, known in self.live_classes().items() if known.casefold() == name.casefold())
        return next(found, None)

    def _want(self, record: Labelled) -> None:
        codes = {name: self._code(name) for name in dict.fromkeys(label.name for label in record.labels)}
        for source, start, end, name in record.labels:
            if source not in self.wanted:
                self.wanted[source] = Intervals()
            self.wanted[source].assign(start, end, codes[name])
            if (bridged := self.bridged.get(source)) and start <= bridged.ends[-1]:
                bridged.erase(start, end)
            if self.unseen_since:
                self.unseen_since.pop(source, None)
        for source, start, end in record.spot_checks:
            self.spot_checks.setdefault(source, Intervals()).assign(start, end)
        if record.next_offsets:
            earlier = self.labels_read if record.labels_id == self.labels_id else {}
            self.labels_id, self.labels_read = record.labels_id, earlier | record.next_offsets

    def _code(self, name: str | None) -> int:
        if name is None:
            return NO_CODE
        if (code := self.code_of(name)) is not None:
            return code
        self.classes.append(name)
        return len(self.classes) - 1

    def _change_class(self, record: ClassChanged) -> None:
        if (old := self.code_of(record.name)) is None:
            return
        self.changes.append(record)
        if (new := self._code(record.becomes)) == old:
            self.classes[old] = record.becomes or record.name
            return
        earlier = [code for code, name in self.retired.items() if name and self.code_of(name) == old]
        self.retired |= dict.fromkeys([*earlier, old], record.becomes)
        for labels in self.wanted.values():
            labels.recode(old, new)
        self.episodes.recode(old, new)

    def _bridge(self, record: Bridged) -> None:
        for source, times in record.times.items():
            for start, end in self.wanted.get(source, Intervals()).bridge(times):
                self.bridged.setdefault(source, Intervals()).assign(start, end)

    def _unbridge(self, record: Unbridged) -> None:
        for source, times in record.times.items():
            for time in times:
                if self.bridged.get(source, Intervals()).overlaps(time, time):
                    self.wanted[source].erase(time, time)

    def _sweep(self, record: Swept) -> None:
        for source in self.expiring(record):
            del self.wanted[source]
            self.bridged.pop(source, None)
            self.spot_checks.pop(source, None)
        self.unseen_since = {name: self.unseen_since.get(name, record.time) for name in sorted(self.unseen())}

    def _move(self, offset: int, record: HandedOver) -> None:
        self.in_transit[offset] = record
        for source in record.sources:
            self.homes[source] = record.partition
            others = self.claims.pop(source, {})
            others.pop(record.partition, None)
            if others:
                self.claims[source] = others

    def _move_horizon(self, record: Horizon) -> None:
        for source, time in record.oldest.items():
            serial = record.first_serials.get(source)
            if serial is not None and serial < self.first_serials.get(source, serial):
                continue  # Later labels than these have been sealed already.
            self.oldest.pop(source, None)  # The dictionary's order says which source to forget first.
            self.oldest[source] = time
            if serial is not None:
                self.first_serials[source] = serial
                for by_time in (self.wanted, self.bridged, self.spot_checks):
                    erase_before(by_time, source, time)
                for by_serial in (self.counted, self.episodes.changed):
                    erase_before(by_serial, source, serial)
        while len(self.oldest) > 2 * MAX_SOURCES:
            del self.oldest[next(iter(self.oldest))]
        for source in record.gone:
            for table in (self.homes, self.claims, self.first_serials):
                table.pop(source, None)


def assign_runs(labels: dict[str, Intervals], runs: Iterable[SerialRun]) -> None:
    for source, first, last, code in runs:
        if source not in labels:
            labels[source] = Intervals()
        labels[source].assign(first, last, code)


def erase_before(labels: dict[str, Intervals], source: str, point: int) -> None:
    if source in labels:
        labels[source].erase(LOWEST, point - 1)
        if not labels[source]:
            del labels[source]
