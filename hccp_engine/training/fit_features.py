"""Fitting the features to a history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.baseline import Baseline
from hccp_engine.features.channels import channel_counts, channels
from hccp_engine.features.context import contexts
from hccp_engine.features.modes import REACH, Modes, mode_residuals
from hccp_engine.features.pipeline import Features, blank_context, z_scores
from hccp_engine.features.smoothing import N_SPANS, harden
from hccp_engine.features.trends import DEVIATION_GAIN, DEVIATIONS, TREND, unsquash
from hccp_engine.parameters import Parameters
from hccp_engine.training.fit_fleet import are_unlike, fit_fleet, own_z_scores, starts_normal
from hccp_engine.training.fit_linear import fit_baseline, fit_projection, fit_scaling, fit_start
from hccp_engine.training.folds import FOLDS, spread, spread_by_class
from hccp_engine.training.history import History

Ints = NDArray[np.int64]

_MOST_ROWS, _MOST_NORMAL_ROWS = 1_500, 12_000
_MODE_POINTS = 256
_AT_ONCE = 4_096


@dataclass(frozen=True)
class Unseen:
    """The history's channels, each row's from a fit without its fold.

    Otherwise the forest would learn from residuals that are smaller, and faults that are plainer, than any
    that it will meet in service.
    """

    history: History
    signals: Floats
    compared: Floats
    glitches: NDArray[np.bool_]

    def parts(self, features: Features) -> Iterator[tuple[slice, Floats, NDArray[np.int8]]]:
        """All rows in turn, with their features and marks."""
        history, state = self.history, features.look_back(self.history.sources[-1] + 1)
        for start in range(0, len(self.signals), _AT_ONCE):
            rows = slice(start, min(start + _AT_ONCE, len(self.signals)))
            compared = np.ascontiguousarray(self.compared[rows, : features.trend_channels])
            timing = history.sources[rows], history.steps[rows], self.glitches[rows]
            yield rows, *features.smoothed(self.signals[rows], compared, *timing, state)

    def at(self, features: Features, wanted: Ints) -> Floats:
        """The features of these rows, which are in order."""
        result = np.empty((len(wanted), features.width), np.float32)
        for rows, matrix, _ in self.parts(features):
            chosen = slice(*np.searchsorted(wanted, [rows.start, rows.stop]))
            result[chosen] = matrix[wanted[chosen] - rows.start]
        return result


def fit_features(history: History, *, by_source: bool) -> tuple[Features, Unseen]:
    """`by_source` says whether samples may be compared with their source's own normal running and modes."""
    p, labels, folds, d = history.parameters, history.labels, history.folds, history.values.shape[1]
    rows = spread_by_class(labels, folds >= 0, _MOST_ROWS, _MOST_NORMAL_ROWS)
    y, fold, faults = labels[rows], folds[rows], len(history.classes) - 1
    baseline, ridge = fit_baseline(
        history.values[labels == 0],
        lambda baseline: _contexts(history, baseline)[0][rows].astype(np.float64),
        y,
        fold,
    )
    context, glitches = _contexts(history, baseline)
    fitted = context[rows].astype(np.float64)
    projection, axes = fit_projection(fitted, y, faults, ridge, None)
    signals = channels(projection, context)
    for k in range(FOLDS):
        without, _ = fit_projection(fitted[fold != k], y[fold != k], faults, ridge, axes)
        signals[folds == k] = channels(without, context[folds == k])
    del context

    sources, fleet = fit_fleet(history, baseline.inverse_scale)
    p = p if by_source and starts_normal(history) else replace(p, warm_up=0)
    modes, compared = [], [np.zeros((len(labels), 0), np.float32)]
    if by_source:
        of_fleet, residuals = _fit_modes(p, history, z_scores(baseline, history.values))
        modes, compared = [of_fleet], [residuals]
    if p.warm_up and are_unlike(fleet):
        own = own_z_scores(p, history, fleet, baseline.inverse_scale)
        of_own, residuals = _fit_modes(p, history, own)
        modes, compared = [*modes, of_own], [*compared, own, residuals]
    unseen = Unseen(history, signals, np.hstack(compared), glitches)

    scaling = fit_scaling(p, signals[rows[y == 0]], channel_counts(d, faults)[0])
    variances = np.zeros((N_SPANS - 1, unseen.compared.shape[1]), np.float32)
    parts = history.running, history.limits, sources, fleet, baseline, projection
    features = Features(p, *parts, scaling, tuple(modes), variances)
    normal = unseen.at(features, spread(rows[y == 0], 4_000))
    scaling = fit_start(scaling, harden(normal[:, : features.smoothed_width], 1.0))
    deviations = (
        unsquash(np.median(normal[:, features.trend_columns[DEVIATIONS:TREND]], axis=0)) / DEVIATION_GAIN
    )
    variances = np.square(deviations, dtype=np.float32).reshape(variances.shape)
    return replace(features, scaling=scaling, usual_variances=variances), unseen


def _contexts(history: History, baseline: Baseline) -> tuple[Floats, NDArray[np.bool_]]:
    state = blank_context(history.sources[-1] + 1, history.values.shape[1])
    return contexts(
        history.parameters.record, baseline, history.values, history.sources, history.steps, *state
    )


def _fit_modes(p: Parameters, history: History, z: Floats) -> tuple[Modes, Floats]:
    """The modes, and each row's residuals against the normal running of the other folds."""

    def modes_of(rows: NDArray[np.bool_]) -> Modes:
        points = np.nan_to_num(z[spread(np.flatnonzero(rows), _MODE_POINTS)]).clip(-REACH, REACH)
        return Modes(np.ascontiguousarray(points.T), np.ones(z.shape[1], np.float32))

    normal, residuals = history.labels == 0, np.empty_like(z)
    for fold in range(-1, FOLDS):
        modes, rows = modes_of(normal & (history.folds != fold)), np.flatnonzero(history.folds == fold)
        for part in np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE)):
            residuals[part] = mode_residuals(modes, p.mode_neighbours, z[part])
    sizes = np.abs(residuals[spread(np.flatnonzero(normal), _MOST_NORMAL_ROWS)])
    medians = np.array([np.median(own) if len(own := column[~np.isnan(column)]) else 1 for column in sizes.T])
    inverse_scale = (0.67 / medians.clip(0.02)).astype(np.float32)  # 0.67 is the median size of unit noise
    return modes_of(normal)._replace(inverse_scale=inverse_scale), residuals * inverse_scale
