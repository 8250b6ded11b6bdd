"""Turning the difference between wanted and applied labels into examples, one block of answers at a time."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from consumers.ops.metrics import Metrics
from consumers.state.replicated import Shared
from consumers.storage.intervals import NO_CODE, Intervals
from consumers.storage.journal import Entry
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import TARGET_BYTES, Checked, Learnt, make_layout
from hccp_engine.answers import Answers, missed
from hccp_engine.examples import Examples
from hccp_engine.live.source_state import SourceStates
from hccp_engine.model import Model

_NONE = Intervals()


class Lessons:
    """Collects the examples of one transaction, in few records. A block must be studied at most once in it.

    Attributes:
        marks: how far each source has been compared, which the log must learn only after its examples.
    """

    def __init__(self, outbox: StateOutbox, shared: Shared, model: Model, metrics: Metrics) -> None:
        self._outbox, self._shared, self._model, self._metrics = outbox, shared, model, metrics
        self._names = np.array(shared.class_names(), object)
        self.marks: dict[str, tuple[int, int]] = {}
        self._clear()

    def study(self, entry: Entry, serials: Mapping[str, range], scratch: SourceStates) -> None:
        """Bring these serials of each source in line with their labels.

        `scratch` holds the look-back with which another model's samples are scored again.
        """
        rows, (wanted, applied, counted) = self._compare(entry, serials)
        if not len(rows):
            return
        if (recount := wanted != counted).any():
            self._count(entry, rows[recount], counted[recount], wanted[recount])
        changed = wanted != applied
        issued = entry.block.tag == self._shared.tag
        answers = entry.answers
        if not issued:
            if entry.block.layout != make_layout(self._shared.sensors):
                return
            sources, times, values = answers.sources[rows].tolist(), answers.times[rows], answers.values[rows]
            changed &= ~self._model.trained_on(sources, times)
            if not changed.any():
                scratch.warm(sources, times, values)
                return
            answers = self._shared.monitor.score(sources, times, values, states=scratch)
            rows = np.arange(len(rows))
        for codes, examples in ((applied, self._retracted), (wanted, self._examples)):
            if (chosen := changed & (codes != NO_CODE)).any():
                names = self._names[codes[chosen]].tolist()
                made = self._shared.monitor.examples(answers.take(rows[chosen]), names, issued=issued)
                examples.append(made)
                # A row's names have at most four bytes a character.
                text = sum(map(len, made.sources)) + sum(map(len, names))
                self._size += made.leaves.nbytes + made.signatures.nbytes + 32 * len(made) + 4 * text
        if self._size > TARGET_BYTES:
            self._flush()

    def finish(self) -> None:
        self._flush()
        if self.marks:
            self._outbox.share(Checked(self._shared.tag, self.marks))

    def _flush(self) -> None:
        if self._runs:
            retracted, examples = (
                [Examples.joined(parts).to_bytes()] if parts else []
                for parts in (self._retracted, self._examples)
            )
            self._outbox.share(Learnt(self._shared.tag, self._runs, retracted, examples))
            self._clear()

    def _clear(self) -> None:
        self._runs: list[tuple[str, int, int, int]] = []
        self._retracted: list[Examples] = []
        self._examples: list[Examples] = []
        self._size = 0

    def _compare(
        self, entry: Entry, serials: Mapping[str, range]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows with these serials in the block's order, and their wanted, applied and counted codes."""
        ledger, progress = self._shared.ledger, self._shared.progress
        times = entry.answers.times.tolist()
        rows: list[int] = []
        columns: tuple[list[int], list[int], list[int]] = [], [], []
        for source in sorted(entry.rows.keys() & serials.keys()):
            first = entry.block.first_serials[source]
            start = max(serials[source].start, first)
            own = entry.rows[source][start - first : max(serials[source].stop - first, 0)]
            numbers = range(start, start + len(own))
            wanted = ledger.wanted.get(source, _NONE).at(map(times.__getitem__, own))
            applied = progress.applied.get(source, _NONE).at(numbers)
            counted = ledger.counted.get(source, _NONE).at(numbers)
            if not wanted == applied == counted:
                self._add_runs(source, start, wanted, applied, counted)
            rows += own
            for column, codes in zip(columns, (wanted, applied, counted), strict=True):
                column += codes
        order = np.argsort(rows)
        return np.array(rows, np.intp)[order], np.array(columns, np.intp)[:, order]

    def _add_runs(self, source: str, serial: int, *columns: list[int]) -> None:
        for (wanted, applied, counted), run in groupby(zip(*columns, strict=True)):
            length = len(list(run))
            if not wanted == applied == counted:
                self._runs.append((source, serial, serial + length - 1, wanted))
                self._size += len(source) + 24
            serial += length

    def _count(
        self, entry: Entry, rows: NDArray[np.intp], old: NDArray[np.intp], new: NDArray[np.intp]
    ) -> None:
        """Judge the sets as they were issued, by whichever model."""
        delay = max(time.time() - entry.block.issued, 0)
        counters: list[Callable[..., None]] = [
            self._metrics.count_retracted,
            partial(self._metrics.count_labelled, delay=delay),
        ]
        for codes, count in zip((old, new), counters, strict=True):
            if (chosen := codes != NO_CODE).any():
                misses = self._missed(entry.answers, rows[chosen], codes[chosen])
                self._outbox.afterwards.append(partial(count, self._names[codes[chosen]].tolist(), misses))

    def _missed(self, answers: Answers, rows: NDArray[np.intp], codes: NDArray[np.intp]) -> list[bool]:
        known = {name.casefold(): column for column, name in enumerate(answers.classes)}
        columns = np.array([known.get(name.casefold(), -1) for name in self._names])[codes]
        return list(missed(answers.sets[rows], columns).tolist())
