"""The numbers behind the report's charts of errors, set sizes and confusion."""

import math
from dataclasses import dataclass

import numpy as np

from hccp_engine.evaluation.backtest import Backtest

MAX_POINTS = 400
MAX_SIZE_BARS = 10
MAX_CONFUSED_CLASSES = 30
MAX_PAIRS = 8


@dataclass(frozen=True)
class Curve:
    """Errors so far against labelled samples so far, and round numbers for the axes."""

    points: list[tuple[int, int]]
    samples: int
    top: float
    x_ticks: list[int]
    y_ticks: list[int]


@dataclass(frozen=True)
class Confusion:
    """Attributes:
    rows: for each true class, the share of its sets that hold each class of `columns`.
    pairs: the true class, another that was the best single guess for it, and how often.
    """

    columns: list[str]
    rows: dict[str, list[float]]
    pairs: list[tuple[str, str, float]]


def cumulative_errors(run: Backtest) -> Curve | None:
    rows = np.flatnonzero(run.truth >= 0)
    if not len(rows):
        return None
    rows = rows[np.argsort(run.table.times[rows], kind="stable")]
    errors = np.concatenate([[0], np.cumsum(~run.sets[rows, run.truth[rows]])])
    shown = np.unique(np.linspace(0, len(rows), MAX_POINTS).astype(int))
    top = max(int(errors[-1]), run.epsilon * len(rows), 1) * 1.08
    points = list(zip(shown.tolist(), errors[shown].tolist(), strict=True))
    return Curve(points, len(rows), top, _ticks(len(rows)), _ticks(top))


def set_sizes(run: Backtest) -> list[tuple[str, float]]:
    """The share of sets of each size, with the largest sizes together."""
    counts = np.bincount(np.minimum(run.sets.sum(axis=1), MAX_SIZE_BARS), minlength=3)
    names = [*map(str, range(MAX_SIZE_BARS)), f"{MAX_SIZE_BARS}+"]
    return list(zip(names, (counts / counts.sum()).tolist(), strict=False))


def confusion(run: Backtest) -> Confusion | None:
    labelled = np.unique(run.truth[run.truth >= 0]).tolist()
    count = len(run.classes)
    if not labelled or count < 2:
        return None
    held, guessed = np.zeros((2, count, count))
    for index in labelled:
        rows = run.truth == index
        held[index] = run.sets[rows].mean(axis=0)
        guessed[index] = np.bincount(run.prediction[rows], minlength=count) / rows.sum()
    np.fill_diagonal(guessed, 0)
    others = held - np.diag(np.diag(held))
    involved = others.sum(axis=0) + others.sum(axis=1) + np.isin(np.arange(count), labelled)
    shown = sorted(np.argsort(-involved, kind="stable")[:MAX_CONFUSED_CLASSES].tolist())
    worst = (divmod(int(cell), count) for cell in np.argsort(-guessed, axis=None, kind="stable")[:MAX_PAIRS])
    return Confusion(
        [run.classes[index] for index in shown],
        {run.classes[index]: held[index, shown].tolist() for index in shown if index in labelled},
        [
            (run.classes[true], run.classes[guess], guessed[true, guess])
            for true, guess in worst
            if guessed[true, guess]
        ],
    )


def _ticks(top: float) -> list[int]:
    magnitude = 10 ** max(0, math.floor(math.log10(top / 5)))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if top / (factor * magnitude) <= 6)
    return list(range(0, int(top) + 1, step))
