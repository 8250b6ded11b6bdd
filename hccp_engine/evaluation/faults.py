"""Which labelled faults the incidents found, and which incidents were false.

A fault is a stretch of one source's faulty rows. It is found if an incident opens inside it. An incident is
false if it opens on a row of normal running. Incidents about a broken sensor count as neither.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.table import Table


@dataclass(frozen=True)
class Fault:
    """A stretch of faulty rows.

    Attributes:
        label: its commonest class.
        start, end: the times of its first and last rows.
        delay: milliseconds from `start` until an incident opened; None if none did.
        incident: that incident's id.
        covered: whether an incident was open already when it began.
    """

    source: str
    label: str
    start: int
    end: int
    delay: int | None
    incident: str | None
    covered: bool

    @property
    def found(self) -> bool:
        return self.delay is not None


@dataclass(frozen=True)
class Findings:
    """Attributes:
    false: the last event of each false incident.
    normal_rows, alarmed_rows: the rows of normal running, and those of them under an incident.
    normal_time, alarmed_time: the same in milliseconds, at each source's usual interval.
    """

    faults: list[Fault]
    false: list[IncidentEvent]
    normal_rows: int
    alarmed_rows: int
    normal_time: int
    alarmed_time: int


def judge(table: Table, truth: NDArray[np.int64], incidents: Iterable[IncidentEvent]) -> Findings:
    """`truth` is 0 for normal running and -1 for no label. `incidents` has the last event of each."""
    by_source: dict[str, list[IncidentEvent]] = {}
    for incident in incidents:
        if incident.kind == "process":
            by_source.setdefault(incident.source, []).append(incident)
    faults: list[Fault] = []
    false: list[IncidentEvent] = []
    totals = np.zeros(4, np.int64)
    for run in table.runs() if len(table) else ():
        source, times, classes = table.sources[run[0]], table.times[run], truth[run]
        is_open, openings = np.zeros(len(run), np.bool_), {}
        for incident in by_source.get(source, ()):
            first, last = np.searchsorted(times, [incident.opened, incident.time]).tolist()
            is_open[first : last if incident.event == "closed" else None] = True
            openings[first] = incident
        false += [incident for row, incident in openings.items() if classes[row] == 0]
        edges = np.flatnonzero(np.diff(classes > 0, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            opening = min((row for row in openings if first <= row < stop), default=None)
            faults.append(
                Fault(
                    source,
                    Counter(table.labels[run[first:stop]]).most_common(1)[0][0],
                    int(times[first]),
                    int(times[stop - 1]),
                    None if opening is None else int(times[opening] - times[first]),
                    None if opening is None else openings[opening].incident,
                    bool(first and is_open[first - 1]),
                )
            )
        rows = np.array([(classes == 0).sum(), is_open[classes == 0].sum()])
        totals += [*rows, *rows * int(np.median(np.diff(times)) if len(run) > 1 else 0)]
    return Findings(faults, false, *totals.tolist())
