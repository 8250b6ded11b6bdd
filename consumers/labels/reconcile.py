"""Turning the difference between wanted and applied labels into examples, one block of answers at a time."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from consumers.ops.metrics import Metrics
from consumers.state.replica import Replica
from consumers.storage.intervals import NO_CODE, Intervals, Ints
from consumers.storage.journal import Entry
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import FITTING_BYTES, Checked, Learnt, Mark, SerialRun
from hccp_engine.answers import OFF, Issued, missed
from hccp_engine.examples import Examples
from hccp_engine.limits import MAX_NAME_LENGTH
from hccp_engine.live.source_state import SourceStates
from hccp_engine.names import ClassNames

_NONE = Intervals()
_NO_ROWS: tuple[Ints, ...] = (np.zeros(0, np.int64),) * 5
_EXAMPLE_BYTES = 200
_PARTS = 32


class Reconciler:
    """Collects the examples of one transaction, in few records. A block must be studied at most once in it.

    Attributes:
        marks: how far each source has been compared, which the log must learn only after its examples.
        size: about how many bytes it has collected.
    """

    def __init__(self, outbox: StateOutbox, replica: Replica, metrics: Metrics, now: float) -> None:
        self._outbox, self._replica, self._metrics, self._now = outbox, replica, metrics, now
        self._names = np.array(replica.class_names(), object)
        self.marks: dict[str, Mark] = {}
        self.size = 0
        self._runs: list[SerialRun] = []
        self._spot_runs: list[SerialRun] = []
        self._retracted: list[Examples] = []
        self._examples: list[Examples] = []

    def study(self, entry: Entry, serials: Mapping[str, range], scratch: SourceStates) -> None:
        """Bring these serials of each source in line with their labels.

        `scratch` holds the look-back with which another model's samples are scored again.
        """
        rows, (wanted, applied, counted) = self._compare(entry, serials)
        if not len(rows):
            return
        if (recount := (wanted != counted) & (entry.answers.status[rows] != OFF)).any():
            self._count(entry, rows[recount], counted[recount], wanted[recount])
        is_spot, was_spot = self._spot_checks(entry, rows)
        changed = (wanted != applied) | (is_spot != was_spot)
        issued = entry.block.tag == self._replica.tag
        answers = entry.answers
        if not issued:
            if entry.block.layout != self._replica.layout:
                return
            sources, times, values = answers.sources[rows].tolist(), answers.times[rows], answers.values[rows]
            changed &= ~self._replica.model.trained_on(sources, times)
            if not changed.any():
                scratch.warm(sources, times, values)
                return
            answers = self._replica.monitor.score(sources, times, values, states=scratch)
            rows = np.arange(len(rows))
        # An example is no larger than its answer with a class's name, so any part this long fits a record.
        most = max(FITTING_BYTES // (entry.weight // len(entry.answers) + 4 * MAX_NAME_LENGTH) // 2, 1)
        for codes, spot, examples in (
            (applied, was_spot, self._retracted),
            (wanted, is_spot, self._examples),
        ):
            chosen = np.flatnonzero(changed & (codes != NO_CODE))
            for start in range(0, len(chosen), most):
                part = chosen[start : start + most]
                names = self._names[codes[part]].tolist()
                own = answers if len(part) == len(answers) else answers.take(rows[part])
                examples.append(
                    self._replica.monitor.examples(own, names, issued=issued, spot_checks=spot[part])
                )
            self.size += len(chosen) * _EXAMPLE_BYTES

    def finish(self) -> None:
        tag, share_all = self._replica.tag, self._outbox.share_all
        share_all(
            self._retracted,
            lambda parts: Learnt(tag, retracted=[Examples.joined(parts).to_bytes()]),
            most=_PARTS,
        )
        share_all(
            self._examples,
            lambda parts: Learnt(tag, examples=[Examples.joined(parts).to_bytes()]),
            most=_PARTS,
        )
        share_all(self._runs, lambda runs: Learnt(tag, list(runs)))
        share_all(self._spot_runs, lambda runs: Learnt(tag, spot_checks=list(runs)))
        share_all(self.marks.items(), lambda marks: Checked(tag, dict(marks)))

    def _compare(
        self, entry: Entry, serials: Mapping[str, range]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows with these serials in the block's order, and their wanted, applied and counted codes."""
        ledger, uptake = self._replica.ledger, self._replica.uptake
        sources, parts = sorted(entry.rows.keys() & serials.keys()), [_NO_ROWS]
        for source in sources:
            first = entry.block.first_serials[source]
            start = max(serials[source].start, first)
            rows = entry.rows[source][start - first : max(serials[source].stop - first, 0)]
            numbers = np.arange(start, start + len(rows))
            wanted = ledger.wanted.get(source, _NONE).at(entry.answers.times[rows])
            applied = uptake.applied.get(source, _NONE).at(numbers)
            parts.append((rows, numbers, wanted, applied, ledger.counted.get(source, _NONE).at(numbers)))
        columns = np.array([np.concatenate(column) for column in zip(*parts, strict=True)])
        owners = np.repeat(np.arange(len(sources)), [len(part[0]) for part in parts[1:]])
        self._add_runs(sources, owners, *columns[1:])
        order = columns[0].argsort()
        return columns[0, order], columns[2:, order]

    def _spot_checks(self, entry: Entry, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Whether each of these rows answers a spot check, and whether V held it as one until now."""
        asked, known = self._replica.ledger.spot_checks, self._replica.uptake.spot_checks
        flags = np.zeros((2, len(entry.answers)), bool)
        for source in entry.rows.keys() & asked.keys():
            own, first = entry.rows[source], entry.block.first_serials[source]
            flags[0, own] = asked[source].at(entry.answers.times[own]) != NO_CODE
            flags[1, own] = known.get(source, _NONE).at(first + np.arange(len(own))) != NO_CODE
            new = np.flatnonzero(flags[0, own] & ~flags[1, own] & np.isin(own, rows)) + first
            self._spot_runs += [SerialRun(source, serial, serial, 0) for serial in new.tolist()]
        return flags[:, rows]

    def _add_runs(
        self, sources: list[str], owners: Ints, serials: Ints, wanted: Ints, applied: Ints, counted: Ints
    ) -> None:
        """Note the stretches whose label changes. `owners` says which source each serial is of."""
        differs = (wanted != applied) | (wanted != counted)
        goes_on = differs[1:] & differs[:-1] & (owners[1:] == owners[:-1]) & (wanted[1:] == wanted[:-1])
        firsts, lasts = differs & np.append(True, ~goes_on), differs & np.append(~goes_on, True)
        names = map(sources.__getitem__, owners[firsts].tolist())
        ends = serials[firsts].tolist(), serials[lasts].tolist()
        self._runs += map(SerialRun, names, *ends, wanted[firsts].tolist(), strict=True)

    def _count(
        self, entry: Entry, rows: NDArray[np.intp], old: NDArray[np.intp], new: NDArray[np.intp]
    ) -> None:
        """Judge the sets as they were issued, by whichever model. A source that was off has none to judge."""
        delay = max(self._now - entry.block.issued, 0)
        counters: list[Callable[..., None]] = [
            self._metrics.count_retracted,
            partial(self._metrics.count_labelled, delay=delay),
        ]
        for codes, count in zip((old, new), counters, strict=True):
            if (chosen := codes != NO_CODE).any():
                misses = self._missed(entry.answers, rows[chosen], codes[chosen])
                self._outbox.afterwards.append(partial(count, self._names[codes[chosen]].tolist(), misses))

    def _missed(self, answers: Issued, rows: NDArray[np.intp], codes: NDArray[np.intp]) -> list[bool]:
        columns = _columns(answers.classes, tuple(self._names))[codes]
        return list(missed(answers.sets[rows], columns).tolist())


@lru_cache(maxsize=16)
def _columns(classes: tuple[str, ...], names: tuple[str, ...]) -> NDArray[np.intp]:
    """Where each name stands among the classes, or -1."""
    found = map(ClassNames(classes).index, names)
    return np.array([-1 if column is None else column for column in found], np.intp)
