"""Faults found, false incidents and sets on real plants, beside the usual detectors, crepes and MAPIE."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from benchmarks.environments import named
from benchmarks.monitors import PCA_METHOD, incidents_of, isolated, pca_abnormal
from benchmarks.timing import print_table
from benchmarks.workbench import Workbench, held_back
from hccp_engine import Backtest, Table, backtest, read_table, train
from hccp_engine.answers import missed
from hccp_engine.evaluation.faults import Findings, judge

_LATE = 600
_COLUMNS = ("Faults found", "False incidents", "Normal under an incident", "Error", "Mean set", "Best guess")


class Figures(NamedTuple):
    """The last three are NaN for a method that makes no sets."""

    faults: int
    found: int
    false: int
    share: float
    error: float
    size: float
    best: float

    def cells(self) -> tuple[str, ...]:
        rates = f"{self.share:.3f}", f"{self.error:.3f}", f"{self.size:.2f}", f"{self.best:.3f}"
        return f"{self.found} of {self.faults}", str(self.false), *(rate.replace("nan", "") for rate in rates)


def run(bench: Workbench) -> None:
    assert bench.plants_folder
    results: dict[str, dict[str, Figures]] = {}
    for folder in sorted(path.parent for path in bench.plants_folder.glob("*/live.csv.gz")):
        history = read_table(folder / "history.csv.gz")
        live = read_table(folder / "live.csv.gz", sensors=history.sensors)
        for method, figures in _methods(bench, history, live):
            results.setdefault(method, {})[folder.name] = figures
    print_table(
        "All plants",
        "Default settings, ε = 0.05. Counts are summed and the rest averaged over the plants; the best guess "
        f"is first averaged over classes. {PCA_METHOD} The isolation forest and the peers' sets open "
        "incidents alike, the sets when they lack normal running. crepes and MAPIE get a random forest of "
        "128 trees on the readings, and no labels. A missing or huge reading is the median for all four.",
        ("Method", *_COLUMNS),
        [(method, *_together(list(by_plant.values())).cells()) for method, by_plant in results.items()],
    )
    for method in ("hccp, seed 0", f"hccp, seed 0, labels {_LATE} late"):
        print_table(
            method,
            "",
            ("Plant", *_COLUMNS),
            [(name, *each.cells()) for name, each in results[method].items()],
        )


def _methods(bench: Workbench, history: Table, live: Table) -> Iterator[tuple[str, Figures]]:
    for seed in range(bench.runs):
        model = train(history, seed=seed, n_trees=10 if bench.quick else None, n_jobs=-1)
        ours = backtest(model, live)
        for name, result in (
            ("", ours),
            (f", labels {_LATE} late", backtest(model, live, label_delay=_LATE)),
        ):
            yield (
                f"hccp, seed {seed}{name}",
                _figures(result.findings, result.truth, result.sets, result.prediction),
            )
    yield from _peers(bench, history, ours)


def _peers(bench: Workbench, history: Table, ours: Backtest) -> Iterator[tuple[str, Figures]]:
    live, held = ours.table, held_back(history)
    medians = np.nan_to_num(np.nanmedian(history.values, axis=0))
    past, present = (
        np.where(np.abs(table.values) < 1e30, table.values, medians) for table in (history, live)
    )
    classes = np.array([ours.classes.index(label) if label else -1 for label in history.labels])

    def findings(abnormal: NDArray[np.bool_]) -> Findings:
        return judge(live, ours.truth, incidents_of(live, abnormal))

    for name, detector in (("PCA", pca_abnormal), ("Isolation forest", isolated)):
        abnormal = detector(past[(classes == 0) & ~held], past[(classes == 0) & held], present)
        yield name, _figures(findings(abnormal), ours.truth, None, None)
    fitted, calibrating = (classes >= 0) & ~held, (classes >= 0) & held
    forest = RandomForestClassifier(128, n_jobs=-1, random_state=0).fit(past[fitted], classes[fitted])

    def votes(values: NDArray[np.float64]) -> NDArray[np.float64]:
        result = np.zeros((len(values), len(ours.classes)))
        result[:, forest.classes_] = forest.predict_proba(values)
        return result

    question: dict[str, Any] = {
        "votes": votes(present),
        "truth": ours.truth,
        "calibration": (votes(past[calibrating]), classes[calibrating]),
        "schedule": [(np.arange(len(live)), np.arange(0))],
    }
    for peer, guarantee in (("crepes", "per-class"), ("MAPIE", "overall")):
        sets = bench.ask_peer("split_sets", question | {"peer": peer, "guarantee": guarantee})
        yield (
            f"{named(peer)}, {guarantee}",
            _figures(findings(~sets[:, 0]), ours.truth, sets, question["votes"].argmax(axis=1)),
        )


def _figures(found: Findings, truth: NDArray[np.int64], sets: Any, prediction: Any) -> Figures:
    counts = len(found.faults), sum(fault.found for fault in found.faults), len(found.false)
    share, labelled = found.alarmed_rows / max(found.normal_rows, 1), truth >= 0
    if sets is None:
        return Figures(*counts, share, np.nan, np.nan, np.nan)
    best = np.mean([(prediction[truth == label] == label).mean() for label in np.unique(truth[labelled])])
    return Figures(
        *counts, share, missed(sets, truth)[labelled].mean(), sets[labelled].sum(axis=1).mean(), best
    )


def _together(plants: list[Figures]) -> Figures:
    table = np.array(plants)
    return Figures(*table[:, :3].sum(axis=0).astype(int).tolist(), *table[:, 3:].mean(axis=0))
