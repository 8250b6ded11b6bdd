"""Errors, set sizes, incidents and accuracy, against crepes, MAPIE, PCA and QDA."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.environments import named
from benchmarks.monitors import PCA_METHOD, incidents_of, pca_abnormal, qda_predictions
from benchmarks.timing import print_table
from benchmarks.workbench import Plant, Workbench
from hccp_engine import Model, Table, train
from hccp_engine.evaluation.backtest import Backtest, backtest
from hccp_engine.evaluation.faults import judge
from hccp_engine.evaluation.schedule import schedule
from hccp_engine.evaluation.summary import summarise
from hccp_engine.live.source_state import SourceStates

# These barely move any sensor, and the literature on TEP leaves them out of detection delays.
_FAINT = ("fault_03", "fault_09", "fault_15")
_DAY_MS = 86_400_000


def run(bench: Workbench) -> None:
    for plant in filter(None, (bench.tep, bench.campaign)):
        if bench.quick:
            plant = replace(plant, live=plant.live.take(np.concatenate(plant.live.runs()[:3])))
        ours = {
            guarantee: backtest(plant.model, plant.live, label_delay="end", guarantee=guarantee)
            for guarantee in ("per-class", "overall")
        }
        # Features are fitted to labels, so the peers' must not have seen the rows that calibrate them.
        blind = train(plant.history.take(~plant.held_back), n_trees=1)
        inputs: dict[str, Any] = {
            "sensors": (plant.history.values, plant.live.values),
            "hccp's features": (_features(blind, plant.history), _features(blind, plant.live)),
        }
        votes = {name: _votes(plant, *values) for name, values in inputs.items()}
        print_table(
            f"Sets ({plant.name})",
            f"{len(plant.live):,} samples at ε = 0.05, with labels when each run ends. Peers get a random "
            f"forest of {plant.model.forest.n_trees} trees, and calibrate on the last run of each class (or "
            "its last third, if it is the only one) and on labels as they arrive. Where they get hccp's "
            "features, those are fitted without the calibration rows.",
            ("Guarantee", "Method", "Error", "Worst class", "Mean set size", "Single sets"),
            [row for result in ours.values() for row in _set_rows(bench, result, votes)],
        )
        _incidents(plant, ours["per-class"])
        _accuracy(plant, votes)


def _features(model: Model, table: Table) -> NDArray[np.float32]:
    states, order = SourceStates(model), np.concatenate(table.runs())
    computed = states.advance(states.slots(table.sources[order]), table.times[order], table.values[order])
    return computed.features[np.argsort(order)]


def _votes(plant: Plant, history: NDArray[Any], live: NDArray[Any]) -> dict[str, Any]:
    """A peer forest's votes on the live rows and on its calibration rows, with hccp's order of classes."""
    model, classes = plant.peer_model(history), plant.model.classes
    forest, (values, labels) = model["forest"], model["calibration"]
    columns = np.searchsorted(forest.classes_, classes)
    return {
        "votes": forest.predict_proba(live)[:, columns],
        "calibration": (forest.predict_proba(values)[:, columns], np.array([*map(classes.index, labels)])),
    }


def _set_rows(
    bench: Workbench, ours: Backtest, votes: dict[str, dict[str, Any]]
) -> Iterator[tuple[str, ...]]:
    def row(method: str, sets: NDArray[np.bool_]) -> tuple[str, ...]:
        found = summarise(ours.classes, sets, ours.prediction, ours.truth)
        worst = max(each["error_rate"] for each in found["per_class"].values())
        figures = (
            f"{found['error_rate']:.3f} {worst:.2f} {found['mean_set_size']:.2f} {found['single_rate']:.0%}"
        )
        return ours.guarantee, method, *figures.split()

    yield row("hccp", ours.sets)
    stream = {"truth": ours.truth, "schedule": list(schedule(ours.table, "end")), "guarantee": ours.guarantee}
    for peer in ("crepes", "MAPIE") if ours.guarantee == "overall" else ("crepes",):
        for name, given in votes.items():
            yield row(
                f"{named(peer)} on {name}", bench.ask_peer("split_sets", given | stream | {"peer": peer})
            )


def _incidents(plant: Plant, ours: Backtest) -> None:
    live, history, normal = plant.live, plant.history.values, plant.history.labels == plant.model.normal
    abnormal = pca_abnormal(
        history[normal & ~plant.held_back], history[normal & plant.held_back], live.values
    )
    days, rows = ours.findings.normal_time / _DAY_MS, []
    for name, incidents in (("hccp", ours.incidents()), ("PCA, T² or Q", incidents_of(live, abnormal))):
        found = judge(live, ours.truth, incidents)
        faults, false = [fault for fault in found.faults if fault.label not in _FAINT], len(found.false)
        delays = [fault.delay / plant.model.interval for fault in faults if fault.delay is not None]
        rows.append(
            (name, false, f"{false / days:.2f}", f"{len(delays)} of {len(faults)}", f"{np.mean(delays):.1f}")
        )
    print_table(
        f"Incidents ({plant.name})",
        f"There are {days:.1f} days of normal running. Faults 3, 9 and 15 are left out, and the delay is the "
        f"mean over the faults at which an incident opened after the onset. {PCA_METHOD}",
        ("Method", "False incidents", "A day", "Faults found", "Samples from onset to incident"),
        rows,
    )


def _accuracy(plant: Plant, votes: dict[str, dict[str, Any]]) -> None:
    classes, labels = np.array(plant.model.classes), plant.live.labels
    predictions = {
        "hccp": classes[backtest(plant.model, plant.live, label_delay="never").prediction],
        "QDA with two lags": qda_predictions(plant),
        **{
            f"Random forest on {name}": classes[given["votes"].argmax(axis=1)]
            for name, given in votes.items()
        },
    }
    faulty = labels != plant.model.normal
    print_table(
        f"The best single class ({plant.name})",
        "With no labels after training. The random forests are the peers', so they lack the held-back rows.",
        ("Method", "Right, after a fault's onset", "Right, in normal running"),
        [
            (name, *(f"{np.mean((predicted == labels)[rows]):.3f}" for rows in (faulty, ~faulty)))
            for name, predicted in predictions.items()
        ],
    )
