"""Each source's own normal running, from the history."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.fleet import ALWAYS, IF_NEW, NEVER, Fleet, standardise
from hccp_engine.features.pipeline import blank_fleet
from hccp_engine.parameters import Parameters
from hccp_engine.training.folds import spread, stretches
from hccp_engine.training.history import History

_LEAST_ROWS, _MOST_ROWS = 20, 5_000
_MOST_FAULTS = 512
_TEACHING_SHARE = 0.7
_UNLIKE = 2.0


def starts_normal(history: History) -> bool:
    """Whether a new source's first samples can be taken for its normal running."""
    first = [
        labels[labels >= 0][:_LEAST_ROWS]
        for labels in (history.labels[rows] for rows in stretches(history.sources))
    ]
    return bool(np.mean([not labels.any() for labels in first if len(labels)]) > 0.5)


def fit_fleet(history: History, inverse_scale: NDArray[np.float64]) -> tuple[tuple[str, ...], Fleet]:
    """The sources that have enough normal running, and the fleet of those."""
    values, d, names, centres, deviations = history.values, len(inverse_scale), [], [], []
    faulty = [rows for rows in stretches(history.episodes) if history.labels[rows.start] > 0]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a sensor with no reading
        for rows in stretches(history.sources):
            if len(normal := rows.start + np.flatnonzero(history.clean[rows])) >= _LEAST_ROWS:
                own = values[spread(normal, _MOST_ROWS)]
                low, high = np.nanquantile(own, [0.01, 0.99], axis=0, method="nearest")
                own = own.clip(2 * low - high, 2 * high - low)
                names.append(history.names[rows.start])
                centres.append(np.nanmean(own, axis=0))
                deviations.append(np.nanstd(own, axis=0))
        faults = [np.nanmean(values[faulty[i]], axis=0) for i in spread(np.arange(len(faulty)), _MOST_FAULTS)]
        of_fleet = 1 / np.where(inverse_scale == 0, 1, inverse_scale)
        spreads = np.reshape(deviations, (-1, d))
        typical = np.nanmedian(np.where(spreads > 1e-9 * of_fleet, spreads, np.nan), axis=0)
    typical = np.where(np.isnan(typical), of_fleet, typical)
    return tuple(names), Fleet(np.reshape(centres, (-1, d)), spreads, np.reshape(faults, (-1, d)), typical)


def are_unlike(fleet: Fleet) -> bool:
    """Whether, in some sensor, the sources differ by more than each one varies."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return bool((np.nanstd(fleet.centres, axis=0) > _UNLIKE * fleet.typical).any())


def own_z_scores(
    p: Parameters, history: History, fleet: Fleet, inverse_scale: NDArray[np.float64]
) -> Iterator[tuple[slice, Floats]]:
    """All rows in turn, against the normal running that each row's source has had so far.

    The end of each stretch of normal running adds nothing, so that the forest also sees normal running that a
    baseline has not followed, as all is in service.
    """
    teaches = np.full(len(history.labels), IF_NEW, np.int8)
    for rows in stretches(history.sources):
        if history.clean[rows][: _LEAST_ROWS * 2].sum() >= _LEAST_ROWS:
            teaches[rows] = NEVER
    for rows in stretches(history.episodes):
        length = max(round(_TEACHING_SHARE * (rows.stop - rows.start)), _LEAST_ROWS)
        teaches[rows][:length][history.clean[rows][:length]] = ALWAYS
    nobody = fleet._replace(centres=fleet.centres[:0], deviations=fleet.deviations[:0])
    state = blank_fleet(history.sources[-1] + 1, len(inverse_scale))
    for rows, values in history.values.parts():
        timing = history.sources[rows], history.steps[rows]
        yield rows, standardise(p.record, nobody, inverse_scale, values, *timing, teaches[rows], *state)
