"""Fitting the baseline, the projection and the scaling. Class 0 is normal."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri
from sklearn.utils.extmath import randomized_svd

from hccp_engine._native.matrix import Floats
from hccp_engine.features.baseline import BLOCKS, Baseline
from hccp_engine.features.channels import DIRECTIONS, RANK, Projection
from hccp_engine.features.smoothing import N_SPANS, Scaling, scaled
from hccp_engine.parameters import Parameters
from hccp_engine.training.folds import spread

Matrix = NDArray[np.float64]
Ints = NDArray[np.int64]

_RIDGES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3)
_RIDGE_SENSORS = 500
_DONORS = 256


def fit_baseline(
    normal: Iterable[Matrix], contexts_under: Callable[[Baseline], Matrix], y: Ints, fold: Ints
) -> tuple[Baseline, float]:
    """Start from independent sensors whose past is like their present, and refine that on the contexts.

    `normal` has each sensor's readings of normal running. `contexts_under` gives the contexts whose classes
    are `y`.
    """
    centre, inverse_scale = np.array([_standardise(column) for column in normal]).T.copy()
    d = len(centre)
    identity = np.eye(3 * d, BLOCKS * d)
    alike = np.kron(np.triu(np.ones((3, BLOCKS))), np.eye(d))
    residuals, donors = np.zeros((BLOCKS * d, d)), np.zeros((1, BLOCKS * d))
    baseline = _baseline(centre, inverse_scale, identity, alike, residuals, donors)
    for _ in range(2):
        context = contexts_under(baseline)
        ridge = _choose_ridge(context[y == 0], fold[y == 0])
        covariance = _noise(context, y, ridge)
        precision = _precision(_whitener(covariance), 3 * d)
        factor = cholesky(covariance, check_finite=False)[: 3 * d]
        donors = _tamed(context[spread(np.flatnonzero(y == 0), _DONORS)])
        baseline = _baseline(centre, inverse_scale, precision, factor, _residuals(precision, d), donors)
    return baseline, ridge


def _baseline(centre: Matrix, inverse_scale: Matrix, *rest: NDArray[np.floating]) -> Baseline:
    return Baseline(centre, inverse_scale, *(np.ascontiguousarray(array, np.float32) for array in rest))


def _whitener(covariance: Matrix) -> Matrix:
    """The lower Cholesky factor of the inverse. Factoring in reverse order spares inverting all of it."""
    inverse, _ = dtrtri(cholesky(covariance[::-1, ::-1], check_finite=False), overwrite_c=True)
    return np.ascontiguousarray(inverse[::-1, ::-1])


def _precision(whiten: Matrix, rows: int) -> Matrix:
    """The first rows of the inverse covariance."""
    return whiten[:rows, :rows] @ whiten[:, :rows].T


def _residuals(precision: NDArray[np.floating], sensors: int) -> Matrix:
    return np.asarray(precision[:sensors].T / np.sqrt(np.diag(precision)[:sensors]))


def _standardise(readings: Matrix) -> tuple[float, float]:
    """A sensor's centre and inverse scale, unmoved by a few wild readings such as a historian's -9999."""
    readings = readings[~np.isnan(readings)].clip(-1e150, 1e150)  # whose squares are finite
    if len(readings) == 0:
        return 0.0, 0.0
    low, high = np.quantile(readings, [0.01, 0.99], method="nearest")
    kept = readings[(readings >= low - 3 * (high - low)) & (readings <= high + 3 * (high - low))]
    centre = float(kept.mean())
    scale = float(kept.std()) if high > low else float(readings.std())
    # A constant sensor has no scale of its own: a change of 1%, or 0.01 from zero, counts as one deviation.
    return centre, 1 / (scale if scale > 1e-9 * abs(centre) else abs(centre) / 100 or 0.01)


def _choose_ridge(normal: Matrix, fold: Ints) -> float:
    """The ridge under which held-out normal running is the most likely.

    It depends mostly on the rows for each sensor, so a wide plant's is chosen on a like share of both.
    """
    if (d := normal.shape[1] // BLOCKS) > _RIDGE_SENSORS:
        by_fold = (np.flatnonzero(fold == k) for k in np.unique(fold))
        rows = np.concatenate([spread(own, max(len(own) * _RIDGE_SENSORS // d, 100)) for own in by_fold])
        columns = d * np.arange(BLOCKS)[:, None] + np.arange(_RIDGE_SENSORS)
        normal, fold = normal[np.ix_(rows, columns.ravel())], fold[rows]
    loss = np.zeros(len(_RIDGES))
    for k in np.unique(fold):
        kept = _tamed(normal[fold != k])
        variances, axes = np.linalg.eigh(np.cov(kept.T))
        seen = np.mean(((_tamed(normal[fold == k]) - kept.mean(0)) @ axes) ** 2, axis=0)
        loss += [np.sum(seen / (variances + ridge) + np.log(variances + ridge)) for ridge in _RIDGES]
    return _RIDGES[int(loss.argmin())]


def _tamed(normal: Matrix) -> Matrix:
    return normal.clip(-8, 8)


def _noise(context: Matrix, y: Ints, ridge: float) -> Matrix:
    """The covariance of normal running.

    Where normal rows are few for so many sensors, it borrows from the spread of fault rows around their own
    class's mean, as far as that spread is like normal running's.
    """
    groups = [context[y == label] if label else _tamed(context[y == 0]) for label in np.unique(y)]
    for rows in groups:
        rows -= rows.mean(0)
    normal, faulty, ridged = (
        groups[0],
        np.vstack([context[:0], *groups[1:]]),
        ridge * np.eye(context.shape[1]),
    )
    del groups
    squares = normal.T @ normal
    covariance: Matrix = squares / (len(normal) - 1) + ridged
    borrowed = min(1, 10 * len(squares) / len(normal)) ** 2
    for tolerance in (1.8, 1.2) if len(faulty) else ():
        factor = cholesky(covariance, lower=True, check_finite=False)
        usual, distances = (_squared_distances(factor, rows) for rows in (normal, faulty))
        weights = borrowed * np.minimum(1, tolerance * np.median(usual) / distances) ** 2
        weighted = faulty * np.sqrt(weights)[:, None]
        covariance = (squares + weighted.T @ weighted) / (len(normal) + weights.sum()) + ridged
    return covariance if len(faulty) else squares / len(normal) + ridged


def _squared_distances(factor: Matrix, rows: Matrix) -> Matrix:
    """Mahalanobis's, given the covariance's lower Cholesky factor."""
    white = solve_triangular(factor, rows.T, lower=True, check_finite=False)
    return np.asarray(np.einsum("ij,ij->j", white, white) + 1e-9)


def fit_projection(
    context: Matrix, y: Ints, faults: int, ridge: float, like: Matrix | None
) -> tuple[Projection, Matrix]:
    """Also returns each fault's axes of greatest spread, to which a later fit's are turned as `like`."""
    d = context.shape[1] // BLOCKS
    covariance, centre = _noise(context, y, ridge), _tamed(context[y == 0]).mean(0)
    whiten = _whitener(covariance)
    weights = np.zeros((BLOCKS * d, d + faults * RANK))
    weights[:, :d] = _residuals(_precision(whiten, d), d)
    directions, axes = np.zeros((faults, DIRECTIONS, RANK)), np.zeros((faults, BLOCKS * d, DIRECTIONS - 1))
    means, variances = np.zeros((faults, RANK)), np.ones((faults, RANK))
    for fault in range(faults):
        if not (y == fault + 1).any():
            continue
        white = (context[y == fault + 1] - centre) @ whiten
        mean = white.mean(0)
        white -= mean
        # Zero rows change no axis, and let a class of a few rows have as many axes as any other.
        padded = np.vstack([white, np.zeros((RANK, BLOCKS * d))])
        widest = randomized_svd(padded, RANK - 1, n_iter=4, random_state=0)[2].T
        shift, spreads = mean / (np.linalg.norm(mean) + 1e-12), widest[:, : DIRECTIONS - 1]
        if like is not None:
            left, _, right = np.linalg.svd(spreads.T @ whiten.T @ covariance @ like[fault])
            spreads = spreads @ left @ right
        basis = np.linalg.qr(np.column_stack([shift, widest]))[0]
        rank, inside = basis.shape[1], white @ basis
        variance, turn = np.linalg.eigh(inside.T @ inside / len(inside))
        basis = basis @ turn
        weights[:, d + fault * RANK :][:, :rank] = whiten @ basis
        directions[fault, :, :rank] = np.column_stack([shift, spreads]).T @ basis
        means[fault, :rank], variances[fault, :rank] = mean @ basis, np.maximum(variance, 1)
        axes[fault] = whiten @ spreads
    arrays = weights, centre @ weights, directions, means, variances, np.log(variances).sum(1)
    return Projection(*(np.ascontiguousarray(array, np.float32) for array in arrays)), axes


def fit_scaling(p: Parameters, normal: Floats, linear: int) -> Scaling:
    centre, inverse_scale = np.zeros(normal.shape[1], np.float32), np.ones(normal.shape[1], np.float32)
    kept = normal[:, :linear].clip(*np.quantile(normal[:, :linear], [0.002, 0.998], axis=0))
    # A channel with heavy tails, such as an analyser's that reports now and then, is scaled by its tails.
    tails = np.abs(kept - kept.mean(0)).max(0) / 3.3
    centre[:linear], inverse_scale[:linear] = kept.mean(0), 1 / np.maximum(kept.std(0), tails).clip(0.1)
    none = np.zeros((N_SPANS, len(centre)), np.float32)
    signals = scaled(p.record, Scaling(centre, inverse_scale, centre, none, none), normal)
    variances = np.tile(signals[:, :linear].var(0), (N_SPANS - 1, 1))
    return Scaling(centre, inverse_scale, signals.mean(0), none, variances)


def fit_start(scaling: Scaling, normal: NDArray[np.floating]) -> Scaling:
    """From features of normal running. A slow sensor's windows follow it, and are far steadier than it is."""
    total = len(scaling.means)
    levels, deviations = np.split(normal, [(1 + N_SPANS) * total], axis=1)
    levels = levels.reshape(len(normal), -1, total) - scaling.means
    latest, means = levels[:, :1], levels[:, 1:]
    persistence = ((means * latest).mean(0) / ((latest**2).mean(0) + 1e-6)).clip(0, 1)
    variances = np.median(deviations, axis=0).reshape(N_SPANS - 1, -1) ** 2
    return scaling._replace(
        persistence=persistence.astype(np.float32), variances=variances.astype(np.float32)
    )
