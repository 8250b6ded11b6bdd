"""Made-up faults, for a history that has few real ones.

A forest splits only where its classes differ, so one grown on little but normal running would put every new
fault in the same leaves. Decoys give it reasons to split on all the sensors. They shape the trees and nothing
else: none is a class, a neighbour or a calibration score.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Features
from hccp_engine.training.history import History

_ENOUGH_CLASSES = 3
_DECOYS, _LENGTH, _SETTLING = 32, 48, 8


def decoys(
    features: Features, history: History, random: np.random.Generator
) -> tuple[Floats, NDArray[np.int64]]:
    """Features and class numbers of stretches of normal running with a few sensors shifted or shaken."""
    count, d = _DECOYS if len(history.classes) < _ENOUGH_CLASSES else 0, features.sensors
    normal = np.flatnonzero(history.clean)
    first = random.integers(len(normal), size=(count, 1))
    rows = normal[(first + np.arange(_LENGTH)) % len(normal)]
    touched = random.random((count, 1, d)) < max(0.05, 1.5 / d)
    touched[np.arange(count), 0, random.integers(d, size=count)] = True
    shifted = random.choice([-1, 1], (count, 1, d)) * random.uniform(2, 8, (count, 1, d))
    shaken = random.normal(0, 3, (count, _LENGTH, d))
    change = touched * np.where(random.random((count, 1, 1)) < 0.7, shifted, shaken)
    state, scales = features.look_back(count), np.tile(features.fleet.typical, (count, 1))
    for slot, source in enumerate(history.names[rows[:, 0]]):
        features.recognise(source, state, slot)
        if (known := features.source_rows.get(source)) is not None:
            scales[slot] = np.fmax(
                features.fleet.deviations[known], scales[slot] * features.parameters.least_scale
            )
    values = history.values[rows] + change * (scales * ~features.steady)[:, None]
    slots, position = np.divmod(np.arange(count * _LENGTH), _LENGTH)
    times = position * max(round(features.parameters.interval), 1)
    always = replace(features, running=features.running[:0])
    matrix = always.advance(values.reshape(-1, d), times, slots, state).features
    return matrix[position >= _SETTLING], len(history.classes) + slots[position >= _SETTLING]
