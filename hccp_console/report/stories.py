"""Each fault, incident and source of a backtest, with what its panel of trends draws."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_console import series, words
from hccp_engine.answers import missed
from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.evaluation.faults import Fault
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.names import fold

MAX_FAULTS, MAX_TRENDS, MAX_INCIDENTS, MAX_SOURCES = 1_000, 150, 300, 60

_SENSORS = 3
_ALL_POINTS, _ALL_MARKS = 150_000, 30_000
_LEAST_LEAD = 60  # samples

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Incident:
    """Attributes:
    number: its place in the order of opening, from 1.
    opening, last: its first and last events.
    diagnosis: the one that it held longest.
    truth: the label of the sample that opened it.
    """

    number: int
    opening: IncidentEvent
    last: IncidentEvent
    diagnosis: str
    truth: str | None
    is_false: bool


@dataclass(frozen=True)
class FaultRow:
    """`panel` is an index in `Stories.panels`. `sketch` is the first sensor's line in a box of 100 by 30."""

    fault: Fault
    incident: Incident | None
    is_named_rightly: bool
    panel: int | None = None
    sensor: str = ""
    sketch: str = ""
    shade: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class SourceRow:
    name: str
    panel: int
    faults: int
    found: int
    incidents: int
    error: float | None


class Stories:
    """Where there are too many of a kind, the worst are kept: missed faults, and false incidents."""

    def __init__(self, run: Backtest) -> None:
        self._run = run
        self._rows = {run.table.sources[rows[0]]: rows for rows in run.table.runs()}
        self.panels: list[dict[str, Any]] = []
        self.source_count = len(self._rows)
        every = self._incidents()
        kept = sorted(every, key=lambda each: not each.is_false)[:MAX_INCIDENTS]
        self.incidents = sorted(kept, key=lambda each: each.number)
        self._listed = {each.number for each in kept}
        self._incidents_of: dict[str, list[Incident]] = defaultdict(list)
        self._faults_of: dict[str, list[Fault]] = defaultdict(list)
        for incident in every:
            self._incidents_of[incident.opening.source].append(incident)
        for fault in run.faults():
            self._faults_of[fault.source].append(fault)
        by_id = {each.opening.incident: each for each in every}
        rows, trained = [], set(map(fold, run.model.classes))
        for fault in sorted(run.faults(), key=lambda each: (each.found, each.start, each.source)):
            found = by_id.get(fault.incident or "")
            # To call a fault unknown is right if the history had none like it.
            right = {fold(fault.label), *[fold(words.UNKNOWN)] * (fold(fault.label) not in trained)}
            rows.append(FaultRow(fault, found, found is not None and fold(found.diagnosis) in right))
        self.named_rightly = sum(row.is_named_rightly for row in rows)
        points = min(_ALL_POINTS // (_SENSORS * max(len(rows[:MAX_TRENDS]), 1)), 2_000)
        self.faults = [self._with_trends(row, points) for row in rows[:MAX_TRENDS]] + rows[
            MAX_TRENDS:MAX_FAULTS
        ]
        self.sources = self._sources()

    def _incidents(self) -> list[Incident]:
        run, stories = self._run, defaultdict(list)
        for event in run.events:
            stories[event.incident].append(event)
        times = {source: run.table.times[rows] for source, rows in self._rows.items()}
        false, found = {event.incident for event in run.false_incidents()}, []
        for number, events in enumerate(sorted(stories.values(), key=lambda e: (e[0].time, e[0].source)), 1):
            first, held = events[0], Counter[str]()
            ends = [*(event.time for event in events[1:]), int(times[first.source][-1]) + 1]
            for event, end in zip(events, ends, strict=True):
                held[words.headline(event)] += (end - event.time) * (event.event != "closed")
            row = self._rows[first.source][times[first.source].searchsorted(first.opened)]
            truth = run.classes[run.truth[row]] if run.truth[row] >= 0 else None
            found.append(
                Incident(number, first, events[-1], held.most_common(1)[0][0], truth, first.incident in false)
            )
        return found

    def _with_trends(self, row: FaultRow, points: int) -> FaultRow:
        table, model, fault = self._run.table, self._run.model, row.fault
        own = self._rows[fault.source]
        first, last = table.times[own].searchsorted([fault.start, fault.end]).tolist()
        lead = max((last - first) // 2, _LEAST_LEAD)
        rows = own[max(first - lead, 0) : last + lead // 2 + 1]
        times, values = table.times[rows], table.values[rows]
        centre, deviation = model.normal_band(fault.source)
        named = (
            [table.sensors.index(each.name) for each in row.incident.opening.sensors] if row.incident else []
        )
        telling = series.most_telling(
            values, (times >= fault.start) & (times <= fault.end), centre, deviation
        )
        is_read = np.isfinite(values).sum(axis=0) > 0
        ranked = sorted(dict.fromkeys([telling[0], *named[:1], *telling]), key=lambda j: not is_read[j])
        charts = [
            series.chart(
                name, model.descriptions.get(name, ""), times, values[:, j], (centre[j], deviation[j]), points
            )
            for j in ranked[:_SENSORS]
            for name in [table.sensors[j]]
        ]
        panel = self._add_panel(rows, points // 4, charts=charts, shade=[fault.start, fault.end])
        scale = 100 / max(int(times[-1] - times[0]), 1)
        shade = round(float(fault.start - times[0]) * scale, 1), round((fault.end - fault.start) * scale, 1)
        sensor = charts[0]["name"]
        sketch = _sketch((times - times[0]) * scale, values[:, table.sensors.index(sensor)])
        return FaultRow(fault, row.incident, row.is_named_rightly, panel, sensor, sketch, shade)

    def _sources(self) -> list[SourceRow]:
        run = self._run
        errors = missed(run.sets, run.truth) & (run.truth >= 0)

        def badness(source: str) -> tuple[int, int, int]:
            incidents = self._incidents_of[source]
            wrong = sum(not each.found for each in self._faults_of[source]) + sum(
                i.is_false for i in incidents
            )
            return wrong, len(incidents), int(errors[self._rows[source]].sum())

        shown, found = sorted(sorted(self._rows, key=badness, reverse=True)[:MAX_SOURCES]), []
        for source in shown:
            rows, faults = self._rows[source], self._faults_of[source]
            labelled = int((run.truth[rows] >= 0).sum())
            error = float(errors[rows].sum() / labelled) if labelled else None
            panel = self._add_panel(rows, min(_ALL_MARKS // len(shown), 3_000))
            counts = len(faults), sum(each.found for each in faults), len(self._incidents_of[source])
            found.append(SourceRow(source, panel, *counts, error))
        return found

    def _add_panel(self, rows: Rows, marks: int, **more: Any) -> int:
        run = self._run
        times, source = run.table.times[rows], run.table.sources[rows[0]]
        step = series.usual_step(times)
        start, end = int(times[0]), int(times[-1]) + step
        lanes = {
            "Faults": [
                [each.start, each.end + step, "label", each.label] for each in self._faults_of[source]
            ],
            "Incidents": [self._mark(each, end) for each in self._incidents_of[source]],
            "Answers": series.status_marks(times, run.status[rows], marks),
        }
        if not run.faults():
            del lanes["Faults"]
        drawn = [
            {"name": name, "marks": _merged([m for m in each if m[1] >= start and m[0] <= end], marks)}
            for name, each in lanes.items()
        ]
        self.panels.append({"start": start, "end": end, "lanes": drawn, "charts": []} | more)
        return len(self.panels) - 1

    def _mark(self, incident: Incident, end: int) -> series.Mark:
        last = incident.last
        style = f"incident {'false' if incident.is_false else last.kind}"
        mark = [last.opened, last.time if last.event == "closed" else end, style, incident.diagnosis]
        return mark + [f"#incident-{incident.number}"] * (incident.number in self._listed)


def _merged(marks: list[series.Mark], most: int) -> list[series.Mark]:
    """At most this many, by joining those that are closest. None is left out."""
    if len(marks) <= most:
        return marks
    gaps = np.array([later[0] - earlier[1] for earlier, later in pairwise(marks)])
    firsts = [0, *np.sort(np.argsort(-gaps, kind="stable")[: most - 1] + 1).tolist(), len(marks)]
    return [
        marks[a]
        if b == a + 1
        else [marks[a][0], max(m[1] for m in marks[a:b]), marks[a][2], f"{b - a} in a row"]
        for a, b in pairwise(firsts)
    ]


def _sketch(x: NDArray[np.float64], values: NDArray[np.float64]) -> str:
    rows = series.extremes(values, 120)
    rows = rows[np.isfinite(values[rows])]
    if not len(rows):
        return ""
    low, span = values[rows].min(), np.ptp(values[rows])
    y = 28 - 26 * (values[rows] - low) / span if span else np.full(len(rows), 15)
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x[rows], y, strict=True))
