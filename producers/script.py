"""What a replay sends and in which order, worked out without Kafka or a clock."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hccp_bus.messages import Label, Sample
from hccp_engine.evaluation.schedule import LabelDelay, schedule
from hccp_engine.table import Table

_SECOND = 1_000


class Script:
    """A table's samples in playing order, and the labels that fall due as the samples are answered.

    Args:
        lead: how many samples of one source may be unanswered. A label is at most this many samples later
            than `delay` says.
        new_classes: whether labels may introduce classes.
    """

    def __init__(self, table: Table, delay: LabelDelay, lead: int, *, new_classes: bool = False) -> None:
        self._table = table
        self._new_classes = new_classes
        steps = list(schedule(table, delay))
        self._order = np.concatenate([rows for rows, _ in steps])
        stops = np.cumsum([len(rows) for rows, _ in steps]).tolist()
        self._due = deque((stop, rows) for stop, (_, rows) in zip(stops, steps, strict=True) if len(rows))
        place = np.argsort(self._order)
        runs = table.runs()
        # Rows of one source are neighbours in this ranking, so a label can cover a stretch of them.
        self._rank = np.argsort(np.concatenate(runs))
        needs = np.zeros(len(table), np.intp)
        for run in runs:
            needs[place[run[lead:]]] = place[run[:-lead]] + 1
        self._needs = np.maximum.accumulate(needs)

    def __len__(self) -> int:
        return len(self._order)

    @property
    def has_labels(self) -> bool:
        """Whether any label is still to come."""
        return bool(self._due)

    def sendable(self, answered: int) -> int:
        """How many samples may be out once the first `answered` have their answers."""
        return int(np.searchsorted(self._needs, answered, side="right"))

    def samples(self, start: int, stop: int) -> list[Sample]:
        """Readings go by name, so the file's columns need not be in the model's order."""
        table, rows = self._table, self._order[start:stop]
        values = table.values[rows]
        readings = np.where(np.isnan(values), np.array(None), values).tolist()
        return [
            Sample(source, time, dict(zip(table.sensors, row, strict=True)))
            for source, time, row in zip(
                table.sources[rows], table.times[rows].tolist(), readings, strict=True
            )
        ]

    def take_labels(self, answered: int) -> list[Label]:
        """The labels that fall due once the first `answered` samples have their answers, each given once."""
        due = []
        while self._due and self._due[0][0] <= answered:
            due.append(self._due.popleft()[1])
        if not due:
            return []
        table, rows = self._table, np.concatenate(due)
        rows = rows[np.argsort(self._rank[rows])]
        sources, labels, times = table.sources[rows], table.labels[rows], table.times[rows].tolist()
        breaks = (
            (np.diff(self._rank[rows]) != 1) | (sources[1:] != sources[:-1]) | (labels[1:] != labels[:-1])
        )
        starts = [0, *(np.flatnonzero(breaks) + 1).tolist()]
        return [
            Label(sources[start], times[start], times[stop - 1], labels[start], self._new_classes)
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)
        ]


def shuffled(table: Table, seed: int) -> Table:
    """The rows in random order, as in the paper, with new times a second apart that keep that order."""
    rows = np.random.default_rng(seed).permutation(len(table))
    return replace(table.take(rows), times=table.times.min() + _SECOND * np.arange(len(table)))


def after(table: Table, latest: Mapping[str, int]) -> Table:
    """The table moved in time, so that each source goes on after its `latest` sample."""
    shift = 0
    for run in table.runs():
        times, source = table.times[run], table.sources[run[0]]
        if source in latest:
            interval = int(np.median(np.diff(times))) if len(run) > 1 else _SECOND
            shift = max(shift, latest[source] + interval - int(times[0]))
    return replace(table, times=table.times + shift)


def unplayed(table: Table, latest: Mapping[str, int]) -> Table:
    """The rows that an earlier replay, which reached each source's `latest` time, did not send.

    A latest time that is not one of the source's rows came from elsewhere, and hides nothing.
    """
    keep = np.ones(len(table), bool)
    for run in table.runs():
        times, reached = table.times[run], latest.get(table.sources[run[0]])
        if reached is not None and reached in times:
            keep[run] = times > reached
    return table.take(keep)
