"""Fitting the features to a history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.baseline import BLOCKS, Baseline
from hccp_engine.features.channels import Projection, channel_counts, channels
from hccp_engine.features.context import contexts
from hccp_engine.features.modes import REACH, Modes, mode_residuals
from hccp_engine.features.pipeline import Features, blank_context, z_scores
from hccp_engine.features.smoothing import N_SPANS, harden
from hccp_engine.features.trends import DEVIATION_GAIN, DEVIATIONS, TREND, unsquash
from hccp_engine.io.memory import check_memory
from hccp_engine.parameters import Parameters
from hccp_engine.training.fit_fleet import are_unlike, fit_fleet, own_z_scores, starts_normal
from hccp_engine.training.fit_linear import fit_baseline, fit_projection, fit_scaling, fit_start
from hccp_engine.training.folds import FOLDS, spread, spread_by_class
from hccp_engine.training.history import History
from hccp_engine.training.readings import picked
from hccp_engine.training.unseen import Unseen

Ints = NDArray[np.int64]

_MOST_ROWS, _MOST_NORMAL_ROWS = 1_500, 12_000
_MODE_POINTS = 256
# The linear fits hold at least so many matrices of a context by a context, and copies of their rows.
_SQUARES, _COPIES = 6, 3


class _FoldModes(NamedTuple):
    """The model's modes, and for each fold from -1 on, those of the other folds' normal running."""

    modes: Modes
    without: list[Modes]

    def residuals(self, p: Parameters, folds: Ints, z: Floats) -> Floats:
        """Each row's, against the normal running of the other folds."""
        steps = [partial(mode_residuals, modes, p.mode_neighbours) for modes in self.without]
        return _by_fold(steps, folds, z, z.shape[1]) * self.modes.inverse_scale


def fit_features(history: History, *, by_source: bool) -> tuple[Features, Unseen]:
    """`by_source` says whether samples may be compared with their source's own normal running and modes."""
    p, labels, folds, d = history.parameters, history.labels, history.folds, history.values.sensors
    rows = spread_by_class(labels, folds >= 0, _MOST_ROWS, _MOST_NORMAL_ROWS)
    y, fold, faults = labels[rows], folds[rows], len(history.classes) - 1
    check_memory(
        8 * BLOCKS * d * (_SQUARES * BLOCKS * d + _COPIES * len(rows)),
        f"training on {d:,} sensors",
        "leave some out with --ignore, or train a model for each part of the plant",
    )

    def contexts_under(baseline: Baseline) -> NDArray[np.float64]:
        parts = ((part, context) for part, _, context, _ in _contexts(history, baseline))
        return picked(parts, rows, BLOCKS * d).astype(np.float64)

    is_normal = labels == 0
    baseline, ridge = fit_baseline(
        (history.values.column(j)[is_normal] for j in range(d)), contexts_under, y, fold
    )
    projections = _fit_projections(contexts_under(baseline), y, fold, faults, ridge)
    sources, fleet = fit_fleet(history, baseline.inverse_scale)
    p = p if by_source and starts_normal(history) else replace(p, warm_up=0)
    own_parts, modes = partial(own_z_scores, p, history, fleet, baseline.inverse_scale), []
    if by_source:
        modes.append(_fit_modes(p, history, lambda wanted: z_scores(baseline, history.values[wanted])))
    if p.warm_up and are_unlike(fleet):
        modes.append(_fit_modes(p, history, lambda wanted: picked(own_parts(), wanted, d)))
    unseen = Unseen(history, _channels(history, baseline, projections, modes, own_parts()))

    scaling = fit_scaling(p, unseen.signals(rows[y == 0]), channel_counts(d, faults)[0])
    variances = np.zeros((N_SPANS - 1, max(2 * len(modes) - 1, 0) * d), np.float32)
    parts = history.running, history.limits, sources, fleet, baseline, projections[0]
    features = Features(p, *parts, scaling, tuple(each.modes for each in modes), variances)
    normal = unseen.at(features, spread(rows[y == 0], 4_000))
    scaling = fit_start(scaling, harden(normal[:, : features.smoothed_width], 1.0))
    deviations = (
        unsquash(np.median(normal[:, features.trend_columns[DEVIATIONS:TREND]], axis=0)) / DEVIATION_GAIN
    )
    variances = np.square(deviations, dtype=np.float32).reshape(variances.shape)
    return replace(features, scaling=scaling, usual_variances=variances), unseen


def _contexts(
    history: History, baseline: Baseline
) -> Iterator[tuple[slice, NDArray[np.float64], Floats, NDArray[np.bool_]]]:
    """All rows in turn, with their readings, contexts and glitches."""
    p, state = history.parameters.record, blank_context(history.sources[-1] + 1, history.values.sensors)
    for rows, values in history.values.parts():
        yield rows, values, *contexts(p, baseline, values, history.sources[rows], history.steps[rows], *state)


def _fit_projections(
    context: NDArray[np.float64], y: Ints, fold: Ints, faults: int, ridge: float
) -> list[Projection]:
    """The model's, and then one without each fold."""
    whole, axes = fit_projection(context, y, faults, ridge, None)
    others = (fit_projection(context[fold != k], y[fold != k], faults, ridge, axes)[0] for k in range(FOLDS))
    return [whole, *others]


def _fit_modes(p: Parameters, history: History, z_at: Callable[[Ints], Floats]) -> _FoldModes:
    """`z_at` gives the z-scores of some rows. It may pass over all the history, so it is asked once."""
    normal = np.flatnonzero(history.labels == 0)
    others = [normal[history.folds[normal] != fold] for fold in range(-1, FOLDS)]
    wanted = [spread(normal, _MOST_NORMAL_ROWS), *(spread(rows, _MODE_POINTS) for rows in (normal, *others))]
    usual, *points = np.split(z_at(np.concatenate(wanted)), np.cumsum([len(rows) for rows in wanted[:-1]]))
    ones = np.ones(usual.shape[1], np.float32)
    whole, *without = (
        Modes(np.ascontiguousarray(np.nan_to_num(z).clip(-REACH, REACH).T), ones) for z in points
    )
    sizes = np.abs(_FoldModes(whole, without).residuals(p, history.folds[wanted[0]], usual))
    medians = np.array([np.median(own) if len(own := column[~np.isnan(column)]) else 1 for column in sizes.T])
    inverse_scale = (0.67 / medians.clip(0.02)).astype(np.float32)  # 0.67 is the median size of unit noise
    return _FoldModes(whole._replace(inverse_scale=inverse_scale), without)


def _channels(
    history: History,
    baseline: Baseline,
    projections: list[Projection],
    modes: list[_FoldModes],
    own_parts: Iterator[tuple[slice, Floats]],
) -> Iterator[tuple[Floats, Floats, NDArray[np.bool_]]]:
    """The parts of `Unseen`."""
    p, steps = history.parameters, [partial(channels, projection) for projection in projections]
    _, width = channel_counts(history.values.sensors, len(history.classes) - 1)
    for rows, values, context, glitches in _contexts(history, baseline):
        folds, compared = history.folds[rows], [np.zeros((len(values), 0), np.float32)]
        if modes:
            compared.append(modes[0].residuals(p, folds, z_scores(baseline, values)))
        if len(modes) == 2:
            _, own = next(own_parts)
            compared += [own, modes[1].residuals(p, folds, own)]
        yield _by_fold(steps, folds, context, width), np.hstack(compared), glitches


def _by_fold(steps: Sequence[Callable[[Floats], Floats]], folds: Ints, inputs: Floats, width: int) -> Floats:
    """Each row through the step of its fold. The first step is for the rows that have none."""
    result = np.empty((len(inputs), width), np.float32)
    for fold in np.unique(folds):
        result[folds == fold] = steps[fold + 1](inputs[folds == fold])
    return result
