"""Training a model again with what has been confirmed since, and telling whether that helped."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.evaluation.backtest import backtest
from hccp_engine.model import Model
from hccp_engine.names import ClassNames, portable
from hccp_engine.table import Table, ranks
from hccp_engine.training.archive import restore
from hccp_engine.training.folds import episodes, stretches
from hccp_engine.training.readings import in_parts
from hccp_engine.training.train import Reporter, train

Verdict = Literal["new", "old", "same", "untested"]

_LEAST_ROWS = 30
_FIGURES = (
    "faults",
    "faults_found",
    "false_incidents",
    "normal_in_incident",
    "labelled",
    "error_rate",
    "accuracy",
)
_NOTICEABLE = 0.03


@dataclass(frozen=True)
class Retrained:
    """Attributes:
    model: trained on everything.
    added: the labelled samples that the old model had not seen.
    old, new: figures on episodes that were held back, of the old model and of one trained on the rest. Both
        are
        empty if nothing could be held back.
    """

    model: Model
    added: int
    old: dict[str, Any]
    new: dict[str, Any]

    @property
    def better(self) -> Verdict:
        """Faults found less false incidents decide. Failing that, the share of best guesses and of errors."""
        if not self.old:
            return "untested"
        old, new = (
            np.array([it["faults_found"] - it["false_incidents"], it["accuracy"] - it["error_rate"]])
            for it in (self.old, self.new)
        )
        lead = next((lead for lead in new - old if abs(lead) > _NOTICEABLE), 0)
        return "new" if lead > 0 else "old" if lead < 0 else "same"


def history_of(model: Model) -> Table:
    if not model.history:
        raise InputError("this model is of format 1, and holds no history; name its files with --history")
    return restore(model.history, model.sensors, model.descriptions)


def retrain(
    model: Model,
    history: Table,
    confirmed: Iterable[Table],
    *,
    n_jobs: int = 1,
    progress: Reporter | None = None,
) -> Retrained:
    """Train with the model's own options. Where a sample is given twice, its last label holds."""
    table, is_recent = _merged(model, history, confirmed)
    is_new = is_recent & table.labels.astype(bool) & ~model.trained_on(table.sources, table.times)
    if not (is_recent & table.labels.astype(bool)).any():
        raise InputError(
            "nothing has been confirmed, so the model would be the same; send labels with `hccp label`"
        )

    def trained(table: Table, first: float) -> Model:
        return train(
            table,
            method=model.method,
            normal_label=portable(model.normal),
            running=model.running,
            n_trees=model.forest.n_trees,
            seed=model.seed,
            n_jobs=n_jobs,
            progress=progress and (lambda step, done: progress(step, first + done / 2)),
        )

    old: dict[str, Any] = {}
    new: dict[str, Any] = {}
    if (held := _held_back(table, is_new, portable(model.normal))).any():
        trial = trained(table.take(~held), 0)
        # The other recent rows of the same sources fill the look-back, and are not judged.
        played = is_recent & np.isin(table.sources, list(set(table.sources[held])))
        test = replace(table, labels=np.where(held, table.labels, np.array(None))).take(played)
        old, new = (_figures(each, test) for each in (model, trial))
        del test, trial
    return Retrained(trained(table, 0.5), int(is_new.sum()), old, new)


def _merged(model: Model, history: Table, confirmed: Iterable[Table]) -> tuple[Table, NDArray[np.bool_]]:
    """One table in order of source, then time, and which of its rows came from `confirmed`."""
    tables = [history, *confirmed]
    if any(tuple(each.sensors) != model.sensors for each in tables):
        raise InputError(
            "the confirmed samples have other sensors than the model; check the file and --prefix"
        )
    sources, times, labels = (
        np.concatenate([getattr(each, name) for each in tables]) for name in ("sources", "times", "labels")
    )
    known = ClassNames(model.classes)
    spelling = {name: name and portable(known.find(name) or name) for name in set(labels.tolist())}
    labels = np.array([spelling[name] for name in labels.tolist()], object)
    numbers = ranks(sources)
    order = np.lexsort((labels.astype(bool), times, numbers))
    order = order[np.append((np.diff(numbers[order]) != 0) | (np.diff(times[order]) != 0), True)]
    values, first = np.empty((len(order), len(model.sensors))), 0
    places = np.full(len(times), -1)
    places[order] = np.arange(len(order))
    for each in tables:
        for rows in in_parts(len(each)):
            own = places[first:][rows]
            values[own[own >= 0]] = each.values[rows][own >= 0]
        first += len(each)
    table = Table(model.sensors, sources[order], times[order], values, labels[order], model.descriptions)
    return table, order >= len(history)


def _held_back(table: Table, is_new: NDArray[np.bool_], normal: str) -> NDArray[np.bool_]:
    """The latest third of each class's new episodes, or of a lone stretch of normal running."""
    sources, classes = ranks(table.sources), ranks(table.labels)
    by_class: dict[str, list[slice]] = {}
    for rows in stretches(episodes(sources, np.where(is_new, classes, -1))):
        if is_new[rows.start]:
            by_class.setdefault(table.labels[rows.start], []).append(rows)
    held, has_older = np.zeros(len(table), np.bool_), set(table.labels[~is_new].tolist())
    for name, own in by_class.items():
        own.sort(key=lambda rows: table.times[rows.start])
        if len(own) > 1 or (name != normal and name in has_older):
            for rows in own[-max(len(own) // 3, 1) :]:
                held[rows] = True
        elif name == normal and (third := (own[0].stop - own[0].start) // 3) >= _LEAST_ROWS:
            held[own[0].stop - third : own[0].stop] = True
    return held


def _figures(model: Model, test: Table) -> dict[str, Any]:
    result = backtest(model, test)
    summary, judged = result.summary(), result.truth >= 0
    return {name: summary[name] or 0 for name in _FIGURES} | {
        "mean_set_size": float(result.sets[judged].sum(axis=1).mean())
    }
