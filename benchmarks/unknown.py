"""Faults that training never saw: are they found, called unknown, and learnt from one labelled run?"""

from dataclasses import replace

import numpy as np

from benchmarks.timing import print_table
from benchmarks.workbench import Plant, Workbench
from hccp_engine import Monitor, train
from hccp_engine.evaluation.backtest import backtest

_LEFT_OUT = ("fault_01", "fault_02", "fault_04", "fault_06", "fault_07", "fault_14")


def run(bench: Workbench) -> None:
    for plant in filter(None, (bench.tep, bench.campaign)):
        known = backtest(plant.model, plant.live, label_delay="never")
        doubted = {event.incident for event in known.events if event.unknown}
        print_table(
            f"Unknown faults ({plant.name})",
            f"With every fault known, {len(doubted)} of {len(known.incidents())} incidents were ever marked "
            "unknown. Below, each fault is left out of training in turn, and its first live run is played. "
            "That run is then labelled, and the fault's first training run is played as its next occurrence.",
            (
                "Left out",
                "Samples to incident",
                "Samples to unknown",
                "Unknown at the end",
                "In the set next time",
            ),
            [_leave_out(plant, fault) for fault in _LEFT_OUT[: 1 if bench.quick else None]],
        )


def _leave_out(plant: Plant, fault: str) -> tuple[object, ...]:
    history = plant.history
    first, again = (
        next(table.take(run) for run in table.runs() if fault in table.labels[run])
        for table in (plant.live, history)
    )
    labels = np.where(history.labels == fault, None, history.labels)
    monitor = Monitor(train(replace(history, labels=labels), n_trees=plant.model.forest.n_trees))
    answers = monitor.score(first.sources, first.times, first.values)
    faulty = first.times[first.labels == fault]
    events = [event for event in answers.incidents if event.time >= faulty[0]]
    delays = [
        np.searchsorted(faulty, chosen[0].time) if chosen else "never"
        for chosen in (events, [event for event in events if event.unknown])
    ]
    monitor.learn(answers, first.labels)
    sets = monitor.score(again.sources, again.times, again.values).sets[again.labels == fault]
    still = "yes" if events and events[-1].unknown else "no"
    return fault, *delays, still, f"{sets[:, monitor.classes.index(fault)].mean():.0%}"
