"""Why an incident is open, in terms that a control room can check."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import SIGNATURE_STEP
from hccp_engine.features.smoothing import in_deviations
from hccp_engine.incidents.events import Contribution, IncidentEvent, Likely
from hccp_engine.live.learned_state import Knowledge
from hccp_engine.model import Model
from hccp_engine.proximity.forest import Leaves

_MOST_FAULTS, _LEAST_SHARE = 3, 0.1
_MOST_SIMILAR = 3
_MOST_SENSORS, _LEAST_STRENGTH = 5, 3.0
_LARGEST_SIZE = 1_000.0
# A residual also moves when the sensors that predict it do, so it counts for less than the reading itself.
_RESIDUAL_WEIGHT = 0.6


def explained(
    event: IncidentEvent,
    model: Model,
    knowledge: Knowledge,
    features: Floats,
    leaves: Leaves,
    shares: NDArray[np.float64],
) -> IncidentEvent:
    """The event with its reasons, from the features, leaves and shares of the sample that raised it."""
    usual, deviation = knowledge.neighbours.profiles()
    return replace(
        event,
        faults=_likely_faults(model, knowledge.classes, shares),
        sensors=_contributions(model, features, usual[0], deviation[0]),
        similar=knowledge.neighbours.similar(leaves, knowledge.classes, _MOST_SIMILAR),
    )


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
    shape = (4, len(model.sensors))  # the levels of z-scores and of residuals, then their spreads
    recent, usual, deviation = (
        row[: 4 * len(model.sensors)].reshape(shape)
        for row in (
            features[model.features.signature_columns],
            usual * SIGNATURE_STEP,
            deviation * SIGNATURE_STEP,
        )
    )
    change = recent - usual
    strength = np.abs(change) / deviation
    strength[1::2] *= _RESIDUAL_WEIGHT
    levels = in_deviations(features[model.features.mean_columns(3)])
    sizes = np.vstack([levels, in_deviations(recent[2:])])
    # A level that has just moved also widens the spread. The level is the plainer thing to say.
    moved = (np.abs(levels) > np.maximum(sizes[2:], 3)) & (change[2:] > 0)
    strength[:2] = np.where(moved, np.maximum(strength[:2], strength[2:]), strength[:2])
    kinds = np.where(np.abs(levels[0]) > np.maximum(sizes[2], 3), 0, strength.argmax(axis=0))
    best = strength.max(axis=0)
    found: list[Contribution] = []
    for j in np.argsort(-best, kind="stable")[:_MOST_SENSORS]:
        if found and best[j] < _LEAST_STRENGTH:
            break
        kind, name = kinds[j], model.sensors[j]
        direction: Literal["high", "low", "unsteady", "stuck"]
        if kind < 2:
            direction = "high" if sizes[kind, j] > 0 else "low"
        else:
            direction = "unsteady" if change[kind, j] > 0 else "stuck"
        size = round(min(abs(float(sizes[kind, j])), _LARGEST_SIZE), 1)
        if not found or size >= 1 or direction == "stuck":
            found.append(Contribution(name, direction, size, model.descriptions.get(name, "")))
    return found
