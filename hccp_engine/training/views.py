"""The forest: each tree sees one view of the features, and held-out episodes decide how many see which.

A tree that may split on anything takes whatever tells the history's few episodes apart, such as which machine
they were on. Trees that see different things make different mistakes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Features
from hccp_engine.features.smoothing import N_SPANS
from hccp_engine.proximity.forest import Forest

Ints = NDArray[np.int64]

PAST = "recent past"
_LEAF_SIZE, _SHARE_TRIED, _LEAST_TRIED, _MOST_TRIED = 5, 0.06, 3, 128
_LEAST_VOTE = 0.02
_LEAST_WEIGHT = 0.1
_TOLERANCE = 6.0


def views_of(features: Features) -> dict[str, Ints]:
    """The columns of each view."""
    views = {PAST: np.arange(features.smoothed_width)}
    if not features.modes:
        return views
    spans = [features.mean_columns(span) for span in range(-1, N_SPANS)]
    levels, residuals = np.hstack(spans + [features.deviation_columns(span) for span in range(1, N_SPANS)])
    of_mode, own = features.trend_columns[:, 0].ravel(), features.trend_columns[:, 1:].ravel()
    views["residuals"] = np.append(residuals, of_mode)
    if len(own):
        views |= {"source and fleet": np.append(levels, own), "source": own}
    return views


@dataclass
class Grower:
    """Grows each view's trees on the same rows, and keeps them for when more are wanted.

    Attributes:
        inputs: gives these columns of the rows. Growers share many rows, so none keeps a copy.
    """

    views: dict[str, Ints]
    inputs: Callable[[Ints], Floats]
    targets: Ints
    seed: int
    n_jobs: int

    def __post_init__(self) -> None:
        self._estimators: dict[str, ExtraTreesClassifier] = {}

    def votes(self, view: str, trees: int, inputs: Floats, classes: Ints) -> NDArray[np.float64]:
        """Each row's vote for its class, which is 0 for a class that the trees have not seen."""
        estimator = self._grown(view, trees).set_params(n_jobs=1)  # Threads would add the votes in any order.
        votes = np.zeros((len(inputs), max(estimator.classes_.max(), classes.max()) + 1))
        votes[:, estimator.classes_] = estimator.predict_proba(inputs[:, self.views[view]])
        return np.asarray(votes[np.arange(len(votes)), classes])

    def forest(self, counts: dict[str, int], width: int) -> Forest:
        parts = [
            (Forest.from_sklearn(self._grown(view, n), n), self.views[view]) for view, n in counts.items()
        ]
        return Forest.joined(parts, width)

    def _grown(self, view: str, trees: int) -> ExtraTreesClassifier:
        columns = self.views[view]
        if view not in self._estimators:
            tried = min(max(round(_SHARE_TRIED * len(columns)), _LEAST_TRIED), _MOST_TRIED)
            self._estimators[view] = ExtraTreesClassifier(
                0, min_samples_leaf=_LEAF_SIZE, max_features=tried, warm_start=True, random_state=self.seed
            )
        estimator = self._estimators[view]
        if trees > estimator.n_estimators:
            estimator.set_params(n_estimators=trees, n_jobs=self.n_jobs)
            estimator.fit(np.asfortranarray(self.inputs(columns)), self.targets)
        return estimator


def weigh_views(votes: dict[str, NDArray[np.float64]], groups: Ints) -> dict[str, float]:
    """Views keep an equal weight but as far as the held-out votes show that they are worse than the best.

    `groups` numbers stretches that are as good as independent, and each counts once.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    losses = np.array([np.bincount(groups, -np.log(own + _LEAST_VOTE)) / sizes for own in votes.values()])
    excess = losses - losses[losses.mean(axis=1).argmin()]
    t = excess.mean(axis=1) / (excess.std(axis=1) + 1e-9) * np.sqrt(len(sizes))
    weights = np.exp(-np.square(t / _TOLERANCE))
    return {
        view: float(weight) for view, weight in zip(votes, weights, strict=True) if weight > _LEAST_WEIGHT
    }


def share_out(trees: int, weights: dict[str, float]) -> dict[str, int]:
    ends = np.rint(np.cumsum([0, *weights.values()]) / sum(weights.values()) * trees).astype(int)
    return {view: count for view, count in zip(weights, np.diff(ends).tolist(), strict=True) if count}
