"""Why an incident is open, in terms that a control room can check."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.health import DEFECTS
from hccp_engine.features.pipeline import SIGNATURE_STEP
from hccp_engine.features.smoothing import in_deviations
from hccp_engine.features.trends import DEVIATION_GAIN, MEANS, unsquash
from hccp_engine.incidents.events import Contribution, Direction, IncidentEvent, Likely
from hccp_engine.live.learned_state import LearnedState
from hccp_engine.model import Model
from hccp_engine.proximity.forest import Leaves

_MOST_FAULTS, _LEAST_SHARE = 3, 0.1
_MOST_SIMILAR = 3
_MOST_SENSORS, _LEAST_STRENGTH = 5, 3.0
_MOST_BROKEN = 100
_LARGEST_SIZE = 1_000.0

# For each of `Features.recent_columns`' kinds: whether it is a level, the kind that is the spread of the same
# channel, and its weight. A residual also moves when the sensors that predict it do, so it counts for less.
_IS_LEVEL = np.array([True, True, False, False, True, False])
_SPREAD = np.array([2, 3, 2, 3, 5, 5])
_WEIGHTS = np.array([1, 0.6, 1, 0.6, 1, 1])


def explained(
    event: IncidentEvent,
    model: Model,
    learned: LearnedState,
    features: Floats,
    leaves: Leaves,
    shares: NDArray[np.float64],
) -> IncidentEvent:
    """The event with its reasons, from the features, leaves and shares of the sample that raised it."""
    usual, deviation = learned.neighbours.profiles()
    return replace(
        event,
        faults=_likely_faults(model, learned.classes.names, shares),
        sensors=_contributions(model, features, usual[0], deviation[0]),
        similar=learned.neighbours.similar(leaves, learned.classes.names, _MOST_SIMILAR),
    )


def with_defects(event: IncidentEvent, model: Model, defects: NDArray[np.int8]) -> IncidentEvent:
    """The event of a sensor incident, naming the broken sensors."""
    names = [(model.sensors[j], DEFECTS[defects[j]]) for j in np.flatnonzero(defects)[:_MOST_BROKEN]]
    sensors = [
        Contribution(name, cast(Direction, how), 0.0, model.descriptions.get(name, "")) for name, how in names
    ]
    return replace(event, sensors=sensors)


def _likely_faults(model: Model, classes: tuple[str, ...], all_shares: NDArray[np.float64]) -> list[Likely]:
    shares = all_shares[1:] / all_shares[1:].sum()
    order = np.argsort(-shares, kind="stable")[:_MOST_FAULTS]
    return [
        Likely(classes[i + 1], round(float(shares[i]), 3), model.descriptions.get(classes[i + 1], ""))
        for i in order
        if shares[i] >= _LEAST_SHARE or i == order[0]
    ]


def _contributions(model: Model, features: Floats, usual: Floats, deviation: Floats) -> list[Contribution]:
    """The sensors whose recent level or spread is furthest from normal running's signature."""
    columns = model.features.recent_columns
    usual, deviation = (
        row[: columns.size].reshape(columns.shape) * SIGNATURE_STEP for row in (usual, deviation)
    )
    change = (features[columns] - usual) * ~model.features.steady
    strength, sizes = np.abs(change) / deviation * _WEIGHTS[: len(columns), None], _sizes(model, features)
    # A level that has just moved also widens the spread. The level is the plainer thing to say.
    spread, is_level = _SPREAD[: len(columns)], _IS_LEVEL[: len(columns), None]
    moved = is_level & (np.abs(sizes) > np.maximum(sizes[spread], 3))
    strength = np.where(moved & (change[spread] > 0), np.maximum(strength, strength[spread]), strength)
    kinds, best = np.where(moved[0], 0, strength.argmax(axis=0)), strength.max(axis=0)
    found: list[Contribution] = []
    for j in np.argsort(-best, kind="stable")[:_MOST_SENSORS]:
        if found and best[j] < _LEAST_STRENGTH:
            break
        kind, name = kinds[j], model.sensors[j]
        direction: Direction
        if _IS_LEVEL[kind]:
            direction = "high" if sizes[kind, j] > 0 else "low"
        else:
            direction = "unsteady" if change[kind, j] > 0 else "stuck"
        size = round(min(abs(float(sizes[kind, j])), _LARGEST_SIZE), 1)
        if not found or size >= 1 or direction == "stuck":
            found.append(Contribution(name, direction, size, model.descriptions.get(name, "")))
    return found


def _sizes(model: Model, row: Floats) -> NDArray[np.floating]:
    """`recent_columns` in deviations, with the levels over the shortest span."""
    features = model.features
    sizes = in_deviations(
        model.parameters, row[np.vstack([features.mean_columns(0), features.recent_columns[2:4]])]
    )
    if not features.modes:
        return sizes
    level, spread = row[features.trend_columns[MEANS, -1]], row[features.recent_columns[-1]]
    return np.vstack([sizes, unsquash(level), unsquash(unsquash(spread) / DEVIATION_GAIN)])
