"""From a labelled history to a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from hccp_engine._native.matrix import Floats
from hccp_engine.errors import InputError
from hccp_engine.features.fit import fit_features
from hccp_engine.features.pipeline import Features
from hccp_engine.live.calibration import WINDOW
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.live.score import score
from hccp_engine.model import Known, Method, Model, as_readings
from hccp_engine.paper.calibration import CAPACITY
from hccp_engine.proximity.forest import Forest
from hccp_engine.table import Table
from hccp_engine.training.folds import FOLDS, apart, spread_by_class
from hccp_engine.training.history import History
from hccp_engine.training.synthetic_faults import decoys

Progress = Callable[[str, float], None]
Rows = NDArray[np.int64]

DEFAULT_TREES = {"live": 128, "paper": 1_000}
MAX_TREES = 10_000
_ROWS, _NORMAL_ROWS = 320, 1_600
_SEEDS = WINDOW * 3 // 4
_PAPER_ROWS = 50_000
_LEAF_SIZE, _SHARE_TRIED, _MOST_TRIED = 5, 0.06, 128


def train(
    table: Table,
    *,
    method: Method = "live",
    normal_label: str = "normal",
    n_trees: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    progress: Progress | None = None,
) -> Model:
    """Fit a model to the labelled rows of a table. Unlabelled rows only fill the look-back.

    Args:
        method: "live" for samples in time order, or "paper" for independent ones.
        normal_label: the class of normal running, in any letter case.
        n_jobs: how many cores to use, or -1 for all. The model is the same.
        progress: called now and then with the name of the step and the share of the work done.
    """
    if method not in get_args(Method):
        raise InputError(f"The method must be 'live' or 'paper', not {method!r}.")
    trees = DEFAULT_TREES[method] if n_trees is None else n_trees
    if not 0 < trees <= MAX_TREES or not 0 <= seed < 1 << 32:
        raise InputError(
            f"The number of trees must be from 1 to {MAX_TREES:,}, and the seed from 0 to 2³² − 1."
        )
    report = progress or (lambda step, done: None)
    report("Fitting the features", 0)
    history = History.of(table, normal_label)
    labels = history.labels
    rows = np.sort(spread_by_class(labels, labels >= 0, _SEEDS, 2 * _SEEDS))
    features, matrix = fit_features(
        history.table.values, history.sources, history.steps, labels, history.folds, rows
    )
    trainer = _Trainer(history, features, rows, matrix, seed, n_jobs, report)
    forest, neighbours, held_out, seeds = (trainer.live if method == "live" else trainer.paper)(trees)
    report("Done", 1)
    return Model(
        method=method,
        sensors=tuple(table.sensors),
        classes=history.classes,
        descriptions=dict(table.descriptions),
        features=features,
        forest=forest,
        neighbours=neighbours,
        held_out=held_out,
        seeds=seeds,
        examples=tuple(np.bincount(labels[labels >= 0], minlength=len(history.classes)).tolist()),
        episodes=history.episode_counts(),
        spans=history.spans(),
        seed=seed,
    )


Trained = tuple[Forest, Known, Known, list[NDArray[np.float32]]]


@dataclass
class _Trainer:
    """`matrix` holds the features of the history's `rows`. Every other index counts along those."""

    history: History
    features: Features
    rows: Rows
    matrix: Floats
    seed: int
    n_jobs: int
    report: Progress

    def __post_init__(self) -> None:
        self.labels = self.history.labels[self.rows]
        self.random = np.random.default_rng(self.seed)

    def live(self, trees: int) -> Trained:
        """The forest, and for each fold a smaller one whose scores of that fold seed the calibration."""
        history, labels = self.history, self.labels
        extra = decoys(self.features, history, self.random)
        per_class, overall = np.empty((2, len(labels)), np.float32)
        for fold in range(FOLDS):
            held = history.folds == fold
            seen = spread_by_class(labels, apart(history.episodes, held)[self.rows], _ROWS, _NORMAL_ROWS)
            forest = self._extra_trees(seen, extra, (trees + 1) // 2, "Calibrating", 0.2 + fold / 6, 1 / 6)
            neighbours = Neighbours(forest, self._known(seen, forest, self.matrix), len(history.classes))
            unseen = self._known(np.flatnonzero(held[self.rows]), forest, self.matrix)
            for scores, flag in ((per_class, True), (overall, False)):
                scored = score(
                    neighbours, unseen.leaves, unseen.signatures, self.features.sensors, flag
                ).scores
                scores[held[self.rows]] = scored[np.arange(len(scored)), unseen.classes]
        seen = spread_by_class(labels, labels >= 0, _ROWS, _NORMAL_ROWS)
        forest = self._extra_trees(seen, extra, trees, "Growing the forest", 0.7, 0.3)
        # Seeds give way to live scores from the end, so they are shuffled.
        seeds = [
            self.random.permutation(per_class[labels == label])[:_SEEDS]
            for label in range(len(history.classes))
        ]
        weights = (np.bincount(history.labels + 1)[1:] / np.bincount(labels).clip(1))[labels]
        pooled = np.argsort(self.random.exponential(size=len(labels)) / weights)[:_SEEDS]
        members = self._known(seen, forest, self.matrix)
        return forest, members, members.take(slice(0)), [overall[pooled], *seeds]

    def paper(self, trees: int) -> Trained:
        """The paper's forest on the readings themselves, with a random quarter of the samples as V."""
        readings = as_readings(self.history.table.values[self.rows])
        order = self.random.permutation(len(self.labels))[:_PAPER_ROWS]
        held, seen = np.split(order, [min(len(order) // 4, CAPACITY // 2)])
        estimator = RandomForestClassifier(max_features="sqrt")
        forest = self._grow(
            estimator, readings[seen], self.labels[seen], trees, "Growing the forest", 0.1, 0.9
        )
        near = spread_by_class(
            self.labels, np.isin(np.arange(len(self.labels)), seen), _ROWS // 4, _NORMAL_ROWS // 4
        )
        no_seeds = [np.zeros(0, np.float32)] * (len(self.history.classes) + 1)
        return forest, self._known(near, forest, readings), self._known(held, forest, readings), no_seeds

    def _extra_trees(self, seen: Rows, extra: tuple[Floats, Rows], trees: int, *stage: Any) -> Forest:
        tried = max(round(_SHARE_TRIED * self.features.width), 1)
        estimator = ExtraTreesClassifier(min_samples_leaf=_LEAF_SIZE, max_features=min(tried, _MOST_TRIED))
        inputs, targets = np.vstack([self.matrix[seen], extra[0]]), np.append(self.labels[seen], extra[1])
        return self._grow(estimator, inputs, targets, trees, *stage)

    def _grow(
        self, estimator: Any, inputs: Floats, targets: Rows, trees: int, step: str, start: float, share: float
    ) -> Forest:
        inputs = np.asfortranarray(inputs)
        estimator.set_params(warm_start=True, n_jobs=self.n_jobs, random_state=self.seed)
        batch = max(32, trees // 10)
        for grown in range(0, trees, batch):
            self.report(step, start + share * grown / trees)
            estimator.set_params(n_estimators=min(grown + batch, trees)).fit(inputs, targets)
        return Forest.from_sklearn(estimator)

    def _known(self, which: Rows, forest: Forest, inputs: Floats) -> Known:
        table, rows = self.history.table, self.rows[which]
        signatures = self.features.signatures(self.matrix[which])
        return Known(
            table.sources[rows],
            table.times[rows],
            self.labels[which],
            forest.leaves(inputs[which]),
            signatures,
        )
