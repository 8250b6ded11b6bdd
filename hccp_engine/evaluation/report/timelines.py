"""Each source's statuses, sets and incidents over time, as SVG paths on a grid of `BINS` columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hccp_engine.answers import STATUSES
from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.incidents.events import IncidentEvent

BINS = 240
MAX_SOURCES = 100
MAX_LANES = 8
MAX_MARKS = 50
MAX_INCIDENTS = 200


@dataclass(frozen=True)
class Incident:
    """Attributes:
    number: its place in the order of opening, from 1.
    opening, latest: its first event, and the last before it closed.
    label: the commonest label of its samples, a fault if any has one; None if they have no label.
    """

    number: int
    opening: IncidentEvent
    latest: IncidentEvent
    closed: int | None
    label: str | None


@dataclass(frozen=True)
class Lane:
    """Where a class was in some of the sets, in most of them, and in the labels."""

    name: str
    sometimes: str
    mostly: str
    labelled: str


@dataclass(frozen=True)
class Timeline:
    source: str
    start: int
    end: int
    faults: list[str]
    error: float | None
    size: float
    statuses: dict[str, str]
    faulty: str
    marks: list[tuple[Incident, int, int]]
    lanes: list[Lane]


def incidents(run: Backtest) -> list[Incident]:
    stories: dict[str, list[IncidentEvent]] = {}
    for event in run.events:
        stories.setdefault(event.incident, []).append(event)
    runs = {run.table.sources[rows[0]]: (rows, run.table.times[rows]) for rows in run.table.runs()}
    found = []
    in_order = sorted(stories.values(), key=lambda events: (events[0].time, events[0].source))
    for number, events in enumerate(in_order, 1):
        last = events[-1]
        closed = last.time if last.event == "closed" else None
        rows, times = runs[last.source]
        stop = len(rows) if closed is None else times.searchsorted(last.end, "right")
        truth = run.truth[rows[times.searchsorted(last.start) : stop]]
        labels = _by_frequency(run, truth)
        label = min(labels, key=lambda name: name == run.model.normal, default=None)
        latest = next(event for event in reversed(events) if event.event != "closed")
        found.append(Incident(number, events[0], latest, closed, label))
    return found


def timelines(run: Backtest, all_incidents: Sequence[Incident]) -> list[Timeline]:
    """Of many sources, those with the most incidents, and then those with the most errors."""
    by_source: dict[str, list[Incident]] = {}
    for incident in all_incidents:
        by_source.setdefault(incident.opening.source, []).append(incident)
    missed = (run.truth >= 0) & ~run.sets[np.arange(len(run.truth)), run.truth]
    runs = {run.table.sources[rows[0]]: rows for rows in run.table.runs()}
    ranked = sorted(runs, key=lambda source: (-len(by_source.get(source, ())), -missed[runs[source]].sum()))
    return [
        _timeline(run, runs[source], missed, by_source.get(source, []))
        for source in sorted(ranked[:MAX_SOURCES])
    ]


def _timeline(
    run: Backtest, rows: NDArray[np.intp], missed: NDArray[np.bool_], own: list[Incident]
) -> Timeline:
    times, truth, sets = run.table.times[rows], run.truth[rows], run.sets[rows]
    step = max(int(np.median(np.diff(times))), 1) if len(rows) > 1 else 1
    scale = BINS / (times[-1] + step - times[0])
    # A column draws the samples in it. One without any draws the sample before it, unless that is long past.
    edges = times[0] + np.arange(BINS + 1) / scale
    bounds = np.searchsorted(times, edges)
    firsts, stops = np.minimum(bounds[:-1], bounds[1:] - 1), bounds[1:]
    drawn = edges[:-1] - times[stops - 1] < 2 * step

    def share(flags: NDArray[np.bool_]) -> NDArray[np.float64]:
        total = np.concatenate([[0], np.cumsum(flags)])
        return np.where(drawn, (total[stops] - total[firsts]) / (stops - firsts), 0)

    status = np.argmax([share(run.status[rows] == index) for index in range(len(STATUSES))], axis=0)
    labels = _by_frequency(run, truth)
    frequent = [run.classes[i] for i in np.argsort(-sets.sum(axis=0), kind="stable") if sets[:, i].any()]
    lanes = []
    for name in list(dict.fromkeys([run.model.normal, *labels, *frequent]))[:MAX_LANES]:
        index = run.classes.index(name)
        held = share(sets[:, index])
        lanes.append(Lane(name, _path(held > 0), _path(held > 0.5), _path(share(truth == index) > 0)))
    marks = []
    for incident in own[:MAX_MARKS]:
        ended = times[-1] + step if incident.closed is None else incident.closed
        left, right = (int((time - times[0]) * scale) for time in (incident.opening.time, ended))
        marks.append((incident, left, max(right - left, 1)))
    return Timeline(
        source=run.table.sources[rows[0]],
        start=int(times[0]),
        end=int(times[-1]),
        faults=[name for name in labels if name != run.model.normal],
        error=float(missed[rows][truth >= 0].mean()) if labels else None,
        size=float(sets.sum(axis=1).mean()),
        statuses={name: _path(drawn & (status == index)) for index, name in enumerate(STATUSES)},
        faulty=_path(share((truth >= 0) & (truth != run.classes.index(run.model.normal))) > 0),
        marks=marks,
        lanes=lanes,
    )


def _by_frequency(run: Backtest, truth: NDArray[np.intp]) -> list[str]:
    return [run.classes[index] for index, _ in Counter(truth[truth >= 0].tolist()).most_common()]


def _path(columns: NDArray[np.bool_]) -> str:
    """A horizontal line over each stretch of true columns."""
    stretches = np.flatnonzero(np.diff(columns, prepend=False, append=False)).reshape(-1, 2)
    return "".join(f"M{start} 0H{stop}" for start, stop in stretches.tolist())
