"""Each source's own normal running: from the history or, for a new source, from its first samples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.baseline import LARGEST_Z
from hccp_engine.features.clock import STARTING, Steps
from hccp_engine.parameters import Parameters

Matrix = NDArray[np.float64]

# Whether a row adds to its source's baseline. Training knows; in service it is the first few that do.
IF_NEW, ALWAYS, NEVER = range(3)

MOMENTS = np.dtype([("count", np.float64), ("mean", np.float64), ("squares", np.float64)])
"""Of one sensor of one source. `squares` is the sum of squared differences from the mean."""

KINSHIP = np.dtype([("looks", np.int64), ("twin", np.int64)])
"""How many ticks a source has been looked at, and the known source onto which it is mapped, or -1."""

_PRIOR = 5  # the typical source's deviation counts as this many samples of a new one's


class Fleet(NamedTuple):
    """In the sensors' own units, with NaN where a source lacks a sensor.

    Attributes:
        centres, deviations: (known sources, sensors) of normal running.
        faults: (episodes, sensors) the mean of each episode of a fault.
        typical: (sensors,) the median source's deviation.
    """

    centres: Matrix
    deviations: Matrix
    faults: Matrix
    typical: Matrix


def known_moments(p: Parameters, fleet: Fleet, source: int) -> NDArray[Any]:
    """The moments that give a known source its stored baseline, and add no more to it."""
    moments, has = np.zeros(len(fleet.typical), MOMENTS), ~np.isnan(fleet.centres[source])
    moments["count"] = count = has * 1e3 * max(p.warm_up, 1)
    moments["mean"] = np.where(has, fleet.centres[source], 0)
    moments["squares"] = np.where(has, fleet.deviations[source], 0) ** 2 * count
    return moments


@kernel
def scale_of(p: Parameters, moments: Any, typical: float) -> float:
    variance = (moments.squares + _PRIOR * typical**2) / (moments.count + _PRIOR)
    return float(np.sqrt(variance + (p.least_scale * typical) ** 2))


@kernel
def standardise(
    p: Parameters,
    fleet: Fleet,
    inverse_scale: Matrix,
    values: Matrix,
    slots: NDArray[np.int64],
    steps: Steps,
    teaches: NDArray[np.int8],
    all_moments: NDArray[Any],
    kinships: NDArray[Any],
) -> Floats:
    """(rows, sensors) z-scores against each source's own baseline, NaN where a reading is missing.

    A new source that is like no known one is mapped onto the nearest, so that what the model knows applies
    to it. That changes its rows of `values`.
    """
    result = np.zeros(values.shape, np.float32)
    for row in range(len(values)):
        if steps[row] > STARTING:
            continue
        readings, moments, kinship = values[row], all_moments[slots[row]], kinships[slots[row]]
        if teaches[row] != NEVER and steps[row] != STARTING:
            _learn(p, fleet, inverse_scale, readings, teaches[row] == ALWAYS, moments, kinship)
        for j in range(len(readings)):
            own = moments[j]
            if not own.count:
                result[row, j] = np.nan
                continue
            z = (readings[j] - own.mean) / scale_of(p, own, fleet.typical[j])
            result[row, j] = z if np.isnan(z) else min(max(z, -LARGEST_Z), LARGEST_Z)
            if kinship.twin >= 0:
                readings[j] = fleet.centres[kinship.twin, j] + z * fleet.deviations[kinship.twin, j]
    return result


@kernel
def _learn(
    p: Parameters,
    fleet: Fleet,
    inverse_scale: Matrix,
    readings: Matrix,
    is_normal: bool,
    moments: NDArray[Any],
    kinship: Any,
) -> None:
    """Add a tick to a baseline that is still young, unless it looks like a fault."""
    if not is_normal:
        young, strays = 0, 0
        for j in range(len(readings)):
            young += moments[j].count < p.warm_up and not np.isnan(readings[j])
        if not young:
            return
        for j in range(len(readings)):
            if moments[j].count >= p.first_look:
                scale = scale_of(p, moments[j], fleet.typical[j])
                strays += abs(readings[j] - moments[j].mean) > p.stray * scale
        if strays:
            return
        if kinship.looks < p.first_look:
            to_normal = _nearest(fleet.centres, readings, inverse_scale)[1]
            if 4 * _nearest(fleet.faults, readings, inverse_scale)[1] < to_normal:
                return
    for j in range(len(readings)):
        own = moments[j]
        if not np.isnan(readings[j]) and (is_normal or own.count < p.warm_up):
            own.count += 1
            step = readings[j] - own.mean
            own.mean += step / own.count
            own.squares += step * (readings[j] - own.mean)
    if kinship.looks < p.first_look and not is_normal and len(fleet.centres):
        kinship.looks += 1
        centre = np.array([own.mean if own.count else np.nan for own in moments])
        twin = _nearest(fleet.centres, centre, inverse_scale)[0]
        is_foreign = (np.abs(centre - fleet.centres[twin]) * inverse_scale > p.foreign).any()
        kinship.twin = twin if is_foreign else -1


@kernel
def _nearest(points: Matrix, readings: Matrix, inverse_scale: Matrix) -> tuple[int, float]:
    """The nearest point, and the mean squared distance to it over the sensors that both have."""
    best, least = 0, np.inf
    for i in range(len(points)):
        total, count = 0.0, 0
        for j in range(len(readings)):
            z = (readings[j] - points[i, j]) * inverse_scale[j]
            if not np.isnan(z):
                total, count = total + z * z, count + 1
        if count and total / count < least:
            best, least = i, total / count
    return best, least
