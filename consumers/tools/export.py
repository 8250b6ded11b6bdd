"""The journal's samples with their present labels, as tables to train on."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from consumers.state.replicated import Snapshot
from consumers.storage.connection import Connection
from consumers.storage.intervals import Intervals
from consumers.storage.journal import Entry
from consumers.storage.records import Block, JournalRecord, LogRecord, decode, make_layout
from consumers.storage.topics import JOURNAL
from consumers.tools.compare import Selection
from hccp_bus.settings import Settings
from hccp_engine.errors import InputError
from hccp_engine.table import Table

_READINGS_AT_ONCE = 1_000_000


def export(bus: Settings, selection: Selection, *, unlabelled: bool) -> Iterator[Table]:
    """Parts of one table. Samples scored with other sensors than the latest model's are left out."""
    with ExitStack() as stack:
        connection = Connection(stack, bus)
        snapshot = _latest(connection)
        layout = make_layout(snapshot.sensors)
        parts: list[Table] = []
        readings = 0
        for raw in connection.read_topic(JOURNAL):
            block = decode(raw.value, JournalRecord)
            if isinstance(block, Block) and block.layout == layout:
                parts.append(_labelled(Entry.of(block), snapshot, selection, unlabelled))
                readings += parts[-1].values.size + 100
            if readings > _READINGS_AT_ONCE:
                yield _joined(parts)
                parts, readings = [], 0
        if parts:
            yield _joined(parts)


def _latest(connection: Connection) -> Snapshot:
    """The last snapshot, with its ledger brought up to the end of the log."""
    entries = connection.catalog.latest()
    if not entries:
        raise InputError(
            "no member has run on these topics yet, so there is nothing to export; check --prefix"
        )
    snapshot: Snapshot = decode(connection.catalog.fetch(entries[-1]), Snapshot)
    log = connection.catalog.log
    for raw in connection.cursor.records(log, entries[-1].position, connection.cluster.extent(log)[1]):
        snapshot.ledger.apply(raw.offset, decode(raw.value, LogRecord))
    return snapshot


def _labelled(entry: Entry, snapshot: Snapshot, selection: Selection, unlabelled: bool) -> Table:
    answers, ledger = entry.answers, snapshot.ledger
    names = np.array([*ledger.classes, None], object)  # NO_CODE is the last index
    labels = np.full(len(answers), None, object)
    chosen = (answers.times >= selection.start) & (answers.times <= selection.end)
    for source, rows in entry.rows.items():
        labels[rows] = names[ledger.wanted.get(source, Intervals()).at(answers.times[rows].tolist())]
        chosen[rows] &= selection.source in (None, source)
    table = Table(snapshot.sensors, answers.sources, answers.times, answers.values, labels)
    return table.take(chosen if unlabelled else chosen & labels.astype(bool))


def _joined(parts: list[Table]) -> Table:
    sources, times, values, labels = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("sources", "times", "values", "labels")
    )
    return Table(parts[0].sensors, sources, times, values, labels)
