"""Samples with their present labels, from the journal and then the episodes topic, as tables to train on."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from consumers.state.episode_index import read_key
from consumers.state.replica import Snapshot
from consumers.storage.connection import Connection
from consumers.storage.intervals import HIGHEST, LOWEST, NO_CODE, Intervals
from consumers.storage.journal import Entry
from consumers.storage.records import Block, JournalRecord, Stretch, decode, make_layout
from consumers.storage.topics import EPISODES, JOURNAL
from consumers.tools.compare import Selection
from consumers.tools.ledger import read_ledger
from hccp_bus.settings import Settings
from hccp_engine.table import Table

_READINGS_AT_ONCE = 1_000_000


def export(bus: Settings, selection: Selection, *, unlabelled: bool) -> Iterator[Table]:
    """Parts of one table with the latest model's sensors, in no order of time."""
    with ExitStack() as stack:
        reading = _Export(Connection(stack, bus), selection, unlabelled)
        parts: list[Table] = []
        readings = 0
        for part in filter(len, chain(reading.journal(), reading.episodes())):
            parts.append(part)
            readings += part.values.size + 100
            if readings > _READINGS_AT_ONCE:
                yield _joined(parts)
                parts, readings = [], 0
        if parts:
            yield _joined(parts)


class _Export:
    """Where both topics have a sample, the journal's is taken for as long as the ledger has its label."""

    def __init__(self, connection: Connection, selection: Selection, unlabelled: bool) -> None:
        self._connection, self._selection, self._unlabelled = connection, selection, unlabelled
        self._snapshot: Snapshot = read_ledger(connection)
        self._taken: dict[str, Intervals] = defaultdict(Intervals)
        self._kept: dict[str, Intervals] = defaultdict(Intervals)
        self._ends: dict[
            int, int
        ] = {}  # by offset of a record that counts: the serial at which the next starts
        if connection.cluster.operations(EPISODES) != set():
            self._index_episodes()

    def journal(self) -> Iterator[Table]:
        """Samples that were scored with other sensors are left out."""
        layout, source = make_layout(self._snapshot.sensors), self._selection.source
        for raw in self._connection.read_topic(JOURNAL):
            block = decode(raw.value, JournalRecord)
            if isinstance(block, Block) and block.layout == layout and source in (None, *block.first_serials):
                yield self._from_block(Entry.of(block))

    def episodes(self) -> Iterator[Table]:
        for raw in self._connection.read_topic(EPISODES) if self._ends else ():
            if raw.offset in self._ends:
                yield self._from_stretch(decode(raw.value, Stretch), self._ends[raw.offset])

    def _index_episodes(self) -> None:
        latest: dict[tuple[str, int], tuple[int, int]] = {}
        for raw in self._connection.read_topic(EPISODES):
            key = read_key(raw.key.decode())
            if raw.value is None:
                latest.pop(key, None)
            elif self._selection.source in (None, key[0]):
                latest[key] = raw.offset, decode(raw.value, Stretch).serials[-1]
        for (source, first), (next_source, next_first) in pairwise([*sorted(latest), ("", 0)]):
            offset, last = latest[source, first]
            self._kept[source].assign(first, last)
            self._ends[offset] = next_first if next_source == source else HIGHEST

    def _from_block(self, entry: Entry) -> Table:
        answers, ledger = entry.answers, self._snapshot.ledger
        names = np.array([*ledger.classes, None], object)  # NO_CODE is the last index
        labels, chosen = np.full(len(answers), None, object), np.zeros(len(answers), bool)
        for source, rows in entry.rows.items():
            if self._selection.source not in (None, source):
                continue
            times, first = answers.times[rows], entry.block.first_serials[source]
            labels[rows], chosen[rows] = (
                names[ledger.wanted.get(source, Intervals()).at(times)],
                True,
            )
            if source in self._kept:
                serials = range(first, first + len(rows))
                is_kept = self._kept[source].at(serials) != NO_CODE
                chosen[rows] = own = ~is_kept | (times >= ledger.oldest.get(source, LOWEST))
                for row in np.flatnonzero(own & is_kept).tolist():
                    self._taken[source].assign(first + row, first + row)
        table = Table(self._snapshot.sensors, answers.sources, answers.times, answers.values, labels)
        return self._selected(table, chosen)

    def _from_stretch(self, stretch: Stretch, end: int) -> Table:
        """Its sensors are matched by name. It is left out if it lacks over half of them."""
        sensors, count = self._snapshot.sensors, len(stretch.times)
        stored = np.frombuffer(stretch.values, "<f8").reshape(count, len(stretch.sensors))
        places = {name: column for column, name in enumerate(stretch.sensors)}
        columns = np.array([places.get(name, -1) for name in sensors])
        values = np.where(columns >= 0, stored[:, columns], np.nan)
        names = {name: self._present_name(name, stretch.written) for name in set(stretch.labels)}
        labels = np.array([names[name] for name in stretch.labels], object)
        table = Table(
            sensors, np.full(count, stretch.source, object), np.array(stretch.times), values, labels
        )
        is_new = self._taken[stretch.source].at(stretch.serials) == NO_CODE
        return self._selected(
            table, is_new & (np.array(stretch.serials) < end) & ((columns >= 0).mean() >= 0.5)
        )

    def _present_name(self, name: str | None, written: float) -> str | None:
        for change in self._snapshot.ledger.changes:
            if name and change.time > written and change.name.casefold() == name.casefold():
                name = change.becomes
        return name

    def _selected(self, table: Table, chosen: NDArray[np.bool_]) -> Table:
        chosen = chosen & (table.times >= self._selection.start) & (table.times <= self._selection.end)
        return table.take(chosen if self._unlabelled else chosen & table.labels.astype(bool))


def _joined(parts: list[Table]) -> Table:
    sources, times, values, labels = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("sources", "times", "values", "labels")
    )
    return Table(parts[0].sensors, sources, times, values, labels)
