"""Playing a table through a monitor, as the service would see it, and keeping every answer."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.answers import OFF, Answers
from hccp_engine.errors import InputError
from hccp_engine.evaluation.faults import Fault, Findings, judge
from hccp_engine.evaluation.schedule import LabelDelay, schedule
from hccp_engine.evaluation.summary import summarise
from hccp_engine.evaluation.waiting import Waiting
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.io.memory import check_memory
from hccp_engine.limits import MAX_CLASSES
from hccp_engine.live.calibration import Guarantee
from hccp_engine.model import Model
from hccp_engine.monitor import Monitor
from hccp_engine.names import fold
from hccp_engine.table import Table, as_table

_BATCH = 8_192


@dataclass(frozen=True)
class Backtest:
    """The arrays have a row for each of the table's, in its order.

    Attributes:
        classes: the model's, then the table's others. Until a label brings one of those, its p-value is 0.
        truth: an index in `classes`, or -1 where there is no label.
        staleness: each source's at its end; see `Monitor.staleness`.
    """

    model: Model
    table: Table
    classes: tuple[str, ...]
    epsilon: float
    guarantee: Guarantee
    label_delay: LabelDelay
    p_values: NDArray[np.float64]
    sets: NDArray[np.bool_]
    prediction: NDArray[np.intp]
    status: NDArray[np.int8]
    truth: NDArray[np.int64]
    events: list[IncidentEvent]
    staleness: dict[str, float]

    def incidents(self) -> list[IncidentEvent]:
        """The last event of each incident, in the order of opening."""
        return list({event.incident: event for event in self.events}.values())

    @cached_property
    def findings(self) -> Findings:
        return judge(self.table, self.truth, self.incidents())

    def faults(self) -> list[Fault]:
        """The labelled faults, found or missed."""
        return self.findings.faults

    def false_incidents(self) -> list[IncidentEvent]:
        return self.findings.false

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        found, incidents = self.findings, self.incidents()
        return {
            "faults": len(found.faults),
            "faults_found": sum(fault.found for fault in found.faults),
            "false_incidents": len(found.false),
            "sensor_incidents": sum(incident.kind == "sensor" for incident in incidents),
            "incidents": len(incidents),
            "normal_in_incident": found.alarmed_rows / found.normal_rows if found.normal_rows else None,
            "normal_seconds": found.normal_time / 1000,
            "normal_in_incident_seconds": found.alarmed_time / 1000,
            "each_fault": [asdict(fault) | {"found": fault.found} for fault in found.faults],
            "stale_sources": sorted(name for name, value in self.staleness.items() if value >= 1),
            "epsilon": self.epsilon,
            "guarantee": self.guarantee,
            **summarise(
                self.classes, self.sets, self.prediction, np.where(self.status == OFF, -1, self.truth)
            ),
        }


def backtest(
    model: Model,
    table: Table,
    *,
    label_delay: LabelDelay = "never",
    epsilon: float = 0.05,
    guarantee: Guarantee = "per-class",
    false_incidents: float | None = None,
    spot_checks: NDArray[np.bool_] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Backtest:
    """Play a table in time order, with each label arriving after the delay.

    `spot_checks` marks the rows whose labels answer one. `progress` is called with the number of rows just
    scored.
    """
    table = as_table(table, model.sensors)
    if tuple(table.sensors) != model.sensors:
        raise InputError("The table's sensors are not the model's. Read it with `sensors=model.sensors`.")
    monitor = Monitor(model, epsilon=epsilon, guarantee=guarantee, false_incidents=false_incidents)
    classes, truth = _classes(model, table, label_delay)
    n, names = len(table), np.array(classes, object)
    check_memory(
        9 * n * len(classes),
        f"a backtest of {n:,} rows and {len(classes):,} classes",
        "keep fewer rows with --since or --before",
    )
    p_values, sets = np.zeros((n, len(classes))), np.zeros((n, len(classes)), np.bool_)
    prediction, status = np.zeros(n, np.intp), np.zeros(n, np.int8)
    waiting = Waiting(n)
    events: list[IncidentEvent] = []
    for rows, labelled in schedule(table, label_delay):
        for start in range(0, len(rows), _BATCH):
            part = rows[start : start + _BATCH]
            answers = monitor.score(table.sources[part], table.times[part], table.values[part])
            known = len(answers.classes)
            p_values[part, :known], sets[part, :known] = answers.p_values, answers.sets
            prediction[part], status[part] = answers.prediction, answers.status
            events += answers.incidents
            if label_delay != "never" and (has_label := truth[part] >= 0).any():
                # Making examples teaches the monitor nothing. Applying them does, once their labels are due.
                own, answers = (
                    (part, answers) if has_label.all() else (part[has_label], answers.take(has_label))
                )
                drawn = False if spot_checks is None else spot_checks[own]
                waiting.add(
                    own, monitor.examples(_widened(answers, classes), names[truth[own]], spot_checks=drawn)
                )
            if progress:
                progress(len(part))
        if len(labelled):
            monitor.apply(waiting.take(labelled))
    return Backtest(
        model,
        table,
        classes,
        epsilon,
        monitor.guarantee,
        label_delay,
        p_values,
        sets,
        prediction,
        status,
        truth,
        events,
        monitor.staleness(),
    )


def _widened(answers: Answers, classes: tuple[str, ...]) -> Answers:
    """For `Monitor.examples`. A class that no label has brought yet has no score, and is in no set."""
    if not (more := len(classes) - len(answers.classes)):
        return answers
    scores = np.pad(answers.evidence.scores, ((0, 0), (0, more)), constant_values=np.nan)
    return replace(
        answers,
        classes=classes,
        sets=np.pad(answers.sets, ((0, 0), (0, more))),
        thresholds=np.append(answers.thresholds, np.ones(more)),
        evidence=answers.evidence._replace(scores=scores),
    )


def _classes(model: Model, table: Table, delay: LabelDelay) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """All classes, with the new ones in the order in which the monitor meets them; and each row's."""
    spellings = {fold(name): name for name in model.classes}
    if any(name and fold(name) not in spellings for name in set(table.labels)):
        for _, rows in schedule(table, 0 if delay == "never" else delay):
            for name in table.labels[rows]:
                spellings.setdefault(fold(name), name)
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"With the table's labels there are {len(spellings):,} classes. The limit is {MAX_CLASSES}."
        )
    index = {folded: i for i, folded in enumerate(spellings)}
    truth = np.array([index[fold(name)] if name else -1 for name in table.labels], np.int64)
    return tuple(spellings.values()), truth
