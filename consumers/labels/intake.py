"""Checking labels and putting them in the calibration log, which gives them one order for all members."""

import heapq
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from consumers.state.replicated import MAX_SOURCES, Shared
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Labelled, encode, fitted
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Label
from hccp_bus.settings import Format
from hccp_bus.topics import LABELS
from hccp_engine.limits import MAX_CLASSES

MAX_LABEL_RANGES = 2_000_000
# This many are read back and learnt at once. Fewer can wait for company.
MANY_LABELS = 50

Accepted = tuple[str, int, int, str | None]


def submit(
    outbox: StateOutbox,
    batches: Sequence[Sequence[Any]],
    shared: Shared,
    format: Format,
    catch_up: Callable[[], bool],
) -> int | None:
    """Accept or reject a batch from each labels partition. Return how many passed, or None to try later."""
    records = list(heapq.merge(*batches, key=attrgetter("timestamp")))
    accepted, rejected = _judge(records, shared, format)
    # What the ledger refuses may be allowed by a record that this member hasn't read yet.
    if any(why.kind in ("unknown_class", "past_retention") for _, why in rejected):
        if not catch_up():
            return None
        accepted, rejected = _judge(records, shared, format)
    for record, why in rejected:
        outbox.reject(LABELS, record, why)
    for _, data in fitted(accepted, 20_000, lambda labels: encode(Labelled(list(labels)))):
        outbox.share(data, awaited=len(accepted) >= MANY_LABELS)
    return len(accepted)


def _judge(
    records: list[Any], shared: Shared, format: Format
) -> tuple[list[Accepted], list[tuple[Any, Unreadable]]]:
    accepted, rejected, rules = [], [], Rules(shared)
    for record in records:
        try:
            accepted.append(rules.accept(codec.decode_label(record, format)))
        except Unreadable as why:
            rejected.append((record, why))
    return accepted, rejected


class Rules:
    """Judges labels in order, so that a class that one introduces is known to the next."""

    def __init__(self, shared: Shared) -> None:
        self._ledger = shared.ledger
        self._classes = {name.casefold(): name for name in (*shared.ledger.classes, *shared.monitor.classes)}
        self._full = shared.ledger.label_ranges() >= MAX_LABEL_RANGES
        self._unseen: set[str] | None = None

    def accept(self, label: Label) -> Accepted:
        if label.end < self._ledger.oldest.get(label.source, label.end):
            raise Unreadable(
                "past_retention", "the samples are past retention: none this old is kept for this source"
            )
        if self._full:
            raise Unreadable("limit", f"{MAX_LABEL_RANGES} separate labels are kept already, the limit")
        if label.source not in self._ledger.wanted and label.source not in self._ledger.homes:
            self._expect(label.source)
        name = None if label.label is None else self._class(label.label, label.new_class)
        return label.source, label.start, label.end, name

    def _expect(self, source: str) -> None:
        if self._unseen is None:
            self._unseen = self._ledger.wanted.keys() - self._ledger.homes.keys()
        if source not in self._unseen and len(self._unseen) >= MAX_SOURCES:
            raise Unreadable("limit", f"labels already wait for {MAX_SOURCES} sources that have sent nothing")
        self._unseen.add(source)

    def _class(self, name: str, new: bool) -> str:
        if known := self._classes.get(name.casefold()):
            return known
        if not new:
            names = ", ".join(sorted(self._classes.values()))
            raise Unreadable(
                "unknown_class", f"unknown class {name!r}; set new_class to add it. Known classes: {names}"
            )
        if len(self._classes) >= MAX_CLASSES:
            raise Unreadable("limit", f"there are {MAX_CLASSES} classes already, which is the limit")
        self._classes[name.casefold()] = name
        return name
