"""From a labelled history to a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from hccp_engine._native.matrix import Floats
from hccp_engine.errors import InputError
from hccp_engine.features.pipeline import Features
from hccp_engine.incidents.budget import LEVELS, HeldOutNormal
from hccp_engine.io.memory import check_memory
from hccp_engine.known import Known
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.live.score import nonconformity
from hccp_engine.methods import METHODS, MethodName
from hccp_engine.model import Model
from hccp_engine.paper.calibration import CAPACITY
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Forest
from hccp_engine.table import Table, as_table
from hccp_engine.training.archive import archive
from hccp_engine.training.fit_features import fit_features
from hccp_engine.training.folds import FOLDS, apart, spread_by_class
from hccp_engine.training.held_out import HeldOut
from hccp_engine.training.history import History
from hccp_engine.training.synthetic_faults import decoys
from hccp_engine.training.views import PAST, Grower, share_out, views_of, weigh_views

Reporter = Callable[[str, float], None]
Rows = NDArray[np.int64]

DEFAULT_TREES = {"live": 128, "paper": 1_000}
MAX_TREES = 10_000
_ROWS, _NORMAL_ROWS = 320, 1_600
_SEEDS = 3_000
_TRIAL_TREES = 12
_PAPER_ROWS = 50_000


def train(
    table: Table,
    *,
    method: MethodName = "live",
    normal_label: str = "normal",
    running: str = "",
    n_trees: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    progress: Reporter | None = None,
) -> Model:
    """Fit a model to the labelled rows of a table. Unlabelled rows only fill the look-back.

    Args:
        method: "live" for samples in time order, or "paper" for independent ones.
        normal_label: the class of normal running, in any letter case.
        running: when a source runs, such as "flow > 5". By default it always does.
        n_jobs: how many cores to use, or -1 for all. The model is the same.
        progress: called now and then with the name of the step and the share of the work done.
    """
    if method not in METHODS:
        raise InputError(f"The method must be 'live' or 'paper', not {method!r}.")
    trees = DEFAULT_TREES[method] if n_trees is None else n_trees
    if not 0 < trees <= MAX_TREES or not 0 <= seed < 1 << 32:
        raise InputError(
            f"The number of trees must be from 1 to {MAX_TREES:,}, and the seed from 0 to 2³² − 1."
        )
    report = progress or (lambda step, done: None)
    report("Fitting the features", 0)
    trainer = _TRAINERS[method](as_table(table), normal_label, running, seed, n_jobs, report)
    trained, history = trainer.train(trees), trainer.history
    del trainer  # Its features make way for the archive.
    report("Done", 1)
    return Model(
        method=method,
        sensors=tuple(history.table.sensors),
        classes=history.classes,
        descriptions=dict(history.table.descriptions),
        examples=tuple(np.bincount(history.labels + 1, minlength=len(history.classes) + 1)[1:].tolist()),
        episodes=history.episode_counts(),
        spans=history.spans(),
        seed=seed,
        running=running.strip(),
        fault_length=history.fault_length,
        history=archive(history),
        **trained._asdict(),
    )


class _Trained(NamedTuple):
    """The fields of `Model` that depend on the method."""

    features: Features
    forest: Forest
    neighbours: Known
    held_out: Known
    seeds: list[NDArray[np.float32]]
    views: dict[str, int]
    held_out_normal: HeldOutNormal


class _Trainer:
    """It learns from some of the history's rows, `rows`. Every other index counts along those."""

    in_time_order: bool
    parameters: Parameters

    def __init__(
        self, table: Table, normal_label: str, running: str, seed: int, n_jobs: int, report: Reporter
    ) -> None:
        self.history = History.of(
            table, normal_label, running, self.parameters, in_time_order=self.in_time_order
        )
        self.seed, self.n_jobs, self.report, self.random = seed, n_jobs, report, np.random.default_rng(seed)
        self.features, self.unseen = fit_features(self.history, by_source=self.in_time_order)
        labels = self.history.labels
        self.rows = np.sort(spread_by_class(labels, labels >= 0, _SEEDS, 2 * _SEEDS))
        self.labels = labels[self.rows]

    def train(self, trees: int) -> _Trained:
        raise NotImplementedError

    def known(self, which: Rows, forest: Forest, inputs: Floats, features: Floats) -> Known:
        """`inputs` and `features` are of these rows alone."""
        history, rows = self.history, self.rows[which]
        leaves, signatures = forest.leaves(inputs), self.features.signatures(features)
        return Known(history.names[rows], history.times[rows], self.labels[which], leaves, signatures)


@dataclass
class _Fold:
    """The rows that a forest may see, and its trees so far."""

    seen: Rows
    grower: Grower


class _Live(_Trainer):
    """`matrix` holds the features of the rows that are `needed`: those that a forest sees or is judged on."""

    in_time_order, parameters = True, Parameters()

    def train(self, trees: int) -> _Trained:
        """The forest, and for each fold a smaller one that seeds the calibration and sets the levels."""
        history, extra = self.history, decoys(self.features, self.history, self.random)
        among = [apart(history.episodes, history.folds == k)[self.rows] for k in range(FOLDS)]
        seen = [
            spread_by_class(self.labels, each, _ROWS, _NORMAL_ROWS) for each in (*among, self.labels >= 0)
        ]
        judged = spread_by_class(self.labels, self.labels >= 0, 2 * _ROWS, _NORMAL_ROWS)
        self.needed = np.unique(np.concatenate([*seen, judged]))
        check_memory(
            4 * len(self.needed) * self.features.width + 8 * len(history.labels) * len(history.classes),
            f"training on {len(history.labels):,} rows of {len(history.classes):,} classes",
            "merge classes that look alike, or keep fewer rows with --since",
        )
        self.matrix = self.unseen.at(self.features, self.rows[self.needed])
        folds = [self._fold(rows, extra) for rows in seen[:FOLDS]]
        self.report("Choosing what the trees look at", 0.2)
        weights = self._weigh_views(folds, judged, min(_TRIAL_TREES, trees))
        if list(weights) == [PAST] and len(self.features.modes) == 1:
            self.features = replace(
                self.features, modes=(), usual_variances=self.features.usual_variances[:, :0]
            )
            self.matrix = self.matrix[:, : self.features.width]
        p, forests = self.features.parameters, []
        for number, fold in enumerate(folds):
            self.report("Calibrating", 0.35 + number / 10)
            forest = fold.grower.forest(share_out((trees + 1) // 2, weights), self.features.width)
            members = self._members(fold, forest)
            forests.append((forest, Neighbours(p, forest, members, len(history.classes))))
        del folds, fold
        held_out = HeldOut(self.features, self.unseen, forests)
        p = held_out.with_levels(p)
        self.report("Growing the forest", 0.7)
        whole, views = self._fold(seen[FOLDS], extra), share_out(trees, weights)
        forest = whole.grower.forest(views, self.features.width)
        members = self._members(whole, forest)
        seeds = self._seeds(p, held_out.scored.shares[self.rows])
        features = replace(self.features, parameters=p)
        return _Trained(
            features, forest, members, members.take(slice(0)), seeds, views, held_out.normal_running(p)
        )

    def _members(self, fold: _Fold, forest: Forest) -> Known:
        features = self.matrix[self.needed.searchsorted(fold.seen)]
        return self.known(fold.seen, forest, features, features)

    def _fold(self, seen: Rows, extra: tuple[Floats, Rows]) -> _Fold:
        places = self.needed.searchsorted(seen)

        def inputs(columns: Rows) -> Floats:
            return np.vstack([self.matrix[np.ix_(places, columns)], extra[0][:, columns]])

        targets = np.append(self.labels[seen], extra[1])
        return _Fold(seen, Grower(views_of(self.features), inputs, targets, self.seed, self.n_jobs))

    def _weigh_views(self, folds: list[_Fold], judged: Rows, trees: int) -> dict[str, float]:
        views = views_of(self.features)
        if len(self.history.classes) == 1:  # Nothing held out could tell them apart.
            return dict.fromkeys(views, 1.0)
        fold_of, votes = (
            self.history.folds[self.rows[judged]],
            {view: np.zeros(len(judged)) for view in views},
        )
        for number, fold in enumerate(folds):
            own = judged[fold_of == number]
            for view in views:
                votes[view][fold_of == number] = fold.grower.votes(
                    view, trees, self.matrix[self.needed.searchsorted(own)], self.labels[own]
                )
        # Normal running has many more episodes than any fault, and counts as one a fold.
        episodes = np.where(self.labels[judged] > 0, self.history.episodes[self.rows[judged]], -1)
        return weigh_views(votes, episodes * FOLDS + fold_of)

    def _seeds(self, p: Parameters, shares: NDArray[np.float64]) -> list[NDArray[np.float32]]:
        """Seeds give way to live scores from the end, so they are shuffled."""
        labels, own = self.labels, (np.arange(len(self.labels)), self.labels)
        per_class, overall = (nonconformity(p.record, shares, flag)[own] for flag in (True, False))
        seeds = [
            self.random.permutation(per_class[labels == c])[:_SEEDS] for c in range(len(self.history.classes))
        ]
        weights = (np.bincount(self.history.labels + 1)[1:] / np.bincount(labels).clip(1))[labels]
        pooled = np.argsort(self.random.exponential(size=len(labels)) / weights)[:_SEEDS]
        return [overall[pooled], *seeds]


class _Paper(_Trainer):
    # Nothing is held out in time, so the detector waits for a sample that is far from normal running.
    in_time_order, parameters = False, Parameters(k=10, normal_weight=2.5, alarm_limit=4.5)

    def train(self, trees: int) -> _Trained:
        """The paper's forest on the readings themselves, with a random quarter of the samples as V."""
        matrix = self.unseen.at(self.features, self.rows)
        readings = METHODS["paper"].inputs(matrix, self.history.table.values[self.history.order[self.rows]])
        order = self.random.permutation(len(self.labels))[:_PAPER_ROWS]
        held, seen = np.split(order, [min(len(order) // 4, CAPACITY // 2)])
        estimator = RandomForestClassifier(
            max_features="sqrt", warm_start=True, n_jobs=self.n_jobs, random_state=self.seed
        )
        inputs, batch = np.asfortranarray(readings[seen]), max(32, trees // 10)
        for grown in range(0, trees, batch):
            self.report("Growing the forest", 0.1 + 0.9 * grown / trees)
            estimator.set_params(n_estimators=min(grown + batch, trees)).fit(inputs, self.labels[seen])
        forest = Forest.from_sklearn(estimator)
        near = spread_by_class(
            self.labels, np.isin(np.arange(len(self.labels)), seen), _ROWS // 4, _NORMAL_ROWS // 4
        )
        no_seeds = [np.zeros(0, np.float32)] * (len(self.history.classes) + 1)
        members = [self.known(which, forest, readings[which], matrix[which]) for which in (near, held)]
        return _Trained(
            self.features,
            forest,
            members[0],
            members[1],
            no_seeds,
            {},
            HeldOutNormal(np.zeros(len(LEVELS), np.int64), 0.0),
        )


_TRAINERS: dict[MethodName, type[_Trainer]] = {"live": _Live, "paper": _Paper}
