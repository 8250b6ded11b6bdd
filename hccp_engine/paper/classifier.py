"""The paper's method as a scikit-learn estimator."""

from collections import Counter
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import check_random_state, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from hccp_engine._native.threads import in_parts
from hccp_engine.errors import InputError
from hccp_engine.paper.transductive import CalibrationSet
from hccp_engine.proximity.forest import Forest

_READINGS = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}


class HCCPClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hybrid-compression conformal predictor, HCCP-KNN (Wang, Lin, Yang and Zhuang, 2009).

    A random forest is fitted on a training set T. Samples are then judged by full conformal prediction
    against a calibration set V, with the share of trees in which two samples meet as their proximity. If V
    and the new sample are exchangeable, the true class is missing from the set with probability ε.
    Consecutive samples of a process are not exchangeable: use `Monitor` for those.

    NaN is a missing reading.

    Args:
        n_estimators: the number of trees.
        k: how many neighbours of the class, and of the other classes, a score sums over.
        calibration_size: how many rows `fit` holds back for V, at random: a share below 1, or a count.
            With 0, V starts empty.
        max_features: candidate features at a split, as in `RandomForestClassifier`.
        n_jobs: threads for fitting and for calls with many rows; -1 is one a core.
        random_state: seeds the forest, the rows held back and τ.

    Attributes:
        classes_: the names seen by `fit` and `learn`, sorted.
        forest_: the fitted `RandomForestClassifier`.
        n_calibration_: the size of V.
    """

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        k: int = 1,
        calibration_size: float = 0.4,
        max_features: str | float | None = "sqrt",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.k = k
        self.calibration_size = calibration_size
        self.max_features = max_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def n_calibration_(self) -> int:
        return len(self._calibration)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the forest, and start V afresh with the rows held back."""
        check_scalar(self.k, "k", Integral, min_val=1)
        values, labels = validate_data(self, X, y, **_READINGS)
        check_classification_targets(labels)
        random = check_random_state(self.random_state)
        held = np.zeros(len(labels), np.bool_)
        held[random.permutation(len(labels))[: self._rows_to_hold(len(labels))]] = True
        self.forest_ = RandomForestClassifier(
            self.n_estimators,
            max_features=self.max_features,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        ).fit(values[~held], labels[~held])
        self._tau_key = random.bytes(16)
        self._forest = Forest.from_sklearn(self.forest_)
        self._calibration = CalibrationSet(self._forest, int(self.k))
        self._numbers: dict[Any, int] = {}
        self._set_classes(np.unique(labels))
        self._learn(values[held], labels[held])
        return self

    def learn(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Extend V. A new class takes its sorted place in `classes_`, and so in later answers' columns."""
        values = self._readings(X)
        labels = np.asarray(y)
        if labels.ndim != 1:
            labels = column_or_1d(y, warn=True)
        if len(labels) != len(values):
            raise InputError(f"X has {len(values)} rows, but y has {len(labels)} labels.")
        if not self._numbers.keys() >= set(labels.tolist()):
            unique_labels(self.classes_, labels)  # refuses measurements, and names mixed with numbers
            self._set_classes(np.union1d(self.classes_, labels))
        self._learn(values, labels)
        return self

    def p_values(self, X: ArrayLike, tau: ArrayLike | None = None) -> NDArray[np.float64]:
        """(rows, classes) p-values, in the order of `classes_`. Each row is judged against V alone.

        Args:
            X: (rows, features) readings.
            tau: the share of equal scores that count, from 0 to 1: one number, or one a row. By default
                each row gets a uniform draw, and the same call gets the same draws until V grows.
        """
        values = self._readings(X)
        return self._p_values(
            values, self._draw_tau(values) if tau is None else _checked_tau(tau, len(values))
        )

    def predict_set(
        self, X: ArrayLike, epsilon: float = 0.05, tau: ArrayLike | None = None
    ) -> NDArray[np.bool_]:
        """(rows, classes) whether each class is in the set: whether its p-value exceeds `epsilon`."""
        if not 0 <= epsilon <= 1:
            raise InputError(f"epsilon is an error rate from 0 to 1, such as 0.05, not {epsilon}.")
        return self.p_values(X, tau) > epsilon

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(rows,) the class with the highest p-value at τ = ½. The forest's vote settles ties."""
        values = self._readings(X)
        p_values = self._p_values(values, np.full(len(values), 0.5))
        highest = p_values == p_values.max(axis=1, keepdims=True)
        votes = np.zeros(highest.shape)
        tied = np.flatnonzero(highest.sum(axis=1) > 1)
        if len(tied):
            columns = np.searchsorted(self.classes_, self.forest_.classes_)
            votes[np.ix_(tied, columns)] = self.forest_.predict_proba(values[tied])
        return np.asarray(self.classes_[np.where(highest, votes, -1).argmax(axis=1)])

    def _rows_to_hold(self, n_rows: int) -> int:
        size: Any = self.calibration_size
        if isinstance(size, Integral) and 0 <= int(size) < n_rows:
            return int(size)
        if isinstance(size, Real) and 0 <= float(size) < 1:
            return int(float(size) * n_rows)
        raise InputError(
            f"calibration_size must be a share below 1 or a count below the {n_rows} rows, not {size!r}."
        )

    def _set_classes(self, classes: NDArray[Any]) -> None:
        """V numbers classes in order of arrival, so that a new one renumbers no member."""
        self.classes_ = classes
        self._columns = np.array(
            [self._numbers.setdefault(name, len(self._numbers)) for name in classes.tolist()]
        )

    def _readings(self, X: ArrayLike) -> NDArray[np.float32]:
        # scikit-learn's validation costs as much as a prediction, so an array that is plainly right skips it.
        if (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and hasattr(self, "_calibration")
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == (self.n_features_in_,)
            and not (np.abs(X) > np.finfo(np.float32).max).any()
        ):
            return np.ascontiguousarray(X, np.float32)
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, **_READINGS))

    def _threads(self) -> int:
        return 1 if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _learn(self, values: NDArray[np.float32], labels: NDArray[Any]) -> None:
        threads = self._threads()
        leaves = np.concatenate(
            in_parts(lambda part: self._forest.leaves(values[part]), len(values), threads)
        )
        self._calibration.learn(leaves, [self._numbers[name] for name in labels.tolist()], threads)

    def _p_values(self, values: NDArray[np.float32], tau: NDArray[np.float64]) -> NDArray[np.float64]:
        def work(part: slice) -> NDArray[np.float64]:
            return self._calibration.p_values(
                self._forest.leaves(values[part]), tau[part], len(self.classes_)
            )

        return np.concatenate(in_parts(work, len(values), self._threads())).take(self._columns, axis=1)

    def _draw_tau(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """A keyed hash of each row, of |V|, and of how often the row has occurred in this call.

        Asking changes no state, so sets at several ε are nested and agree with the p-values. Yet equal rows,
        in one call or learnt in turn, get independent draws.
        """
        seen: Counter[bytes] = Counter()
        digests = []
        for row in map(np.ndarray.tobytes, values):
            seen[row] += 1
            draw = b"%d %d " % (self.n_calibration_, seen[row])
            digests.append(blake2b(self._tau_key + draw + row, digest_size=8).digest())
        return np.frombuffer(b"".join(digests), "<u8").astype(np.float64) / 2.0**64


def _checked_tau(tau: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    share = np.asarray(tau, np.float64)
    if share.shape not in ((), (n_rows,)) or not ((share >= 0) & (share <= 1)).all():
        raise InputError(f"tau must be from 0 to 1: one number, or one for each of the {n_rows} rows.")
    return np.full(n_rows, share)
