"""The two methods behind one interface: all in which scoring with one differs from scoring with the other."""

from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import Keys, name_codes, sample_keys
from hccp_engine._native.matrix import Floats
from hccp_engine.examples import Examples
from hccp_engine.features.pipeline import Features
from hccp_engine.live.calibration import Guarantee, LiveCalibration
from hccp_engine.paper.calibration import PaperCalibration
from hccp_engine.proximity.forest import Leaves

if TYPE_CHECKING:
    from hccp_engine.model import Model

MethodName = Literal["live", "paper"]
Matrix = NDArray[np.float64]


class Calibration(Protocol):
    """V: what turns scores into p-values, and what they must exceed. Classes are indices."""

    def __len__(self) -> int: ...
    def make_room(self, n_classes: int) -> None: ...
    def thresholds(self) -> Matrix: ...
    def p_values(self, scores: Floats, leaves: Leaves, taus: Matrix) -> Matrix: ...
    def apply(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None: ...
    def retract(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None: ...
    def drop_class(self, label: int) -> None: ...
    def dump(self) -> dict[str, Any]: ...
    def load(self, dump: dict[str, Any]) -> None: ...


class Method(Protocol):
    def guarantee(self, wanted: Guarantee) -> Guarantee:
        """The guarantee that it gives when asked for this one."""

    def width(self, features: Features) -> int:
        """How many inputs its forest has."""

    def inputs(self, features: Floats, readings: Matrix) -> Floats:
        """(rows, width) what its forest sees."""

    def best_guess(self, shares: Matrix, p_values: Matrix) -> NDArray[np.intp]: ...

    def needs_leaves(self, neighbours: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which labelled samples must travel with their leaves, given those that are to be neighbours."""

    def calibration(self, model: Model, epsilon: float, guarantee: Guarantee) -> Calibration: ...


class Live:
    def guarantee(self, wanted: Guarantee) -> Guarantee:
        return wanted

    def width(self, features: Features) -> int:
        return features.width

    def inputs(self, features: Floats, readings: Matrix) -> Floats:
        return features

    def best_guess(self, shares: Matrix, p_values: Matrix) -> NDArray[np.intp]:
        return np.asarray(shares.argmax(axis=1))

    def needs_leaves(self, neighbours: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return neighbours

    def calibration(self, model: Model, epsilon: float, guarantee: Guarantee) -> Calibration:
        return LiveCalibration(model.parameters, model.seeds, model.episodes, epsilon, guarantee)


class Paper:
    def guarantee(self, wanted: Guarantee) -> Guarantee:
        return "overall"

    def width(self, features: Features) -> int:
        return features.sensors

    def inputs(self, features: Floats, readings: Matrix) -> Floats:
        return readings.clip(-1e30, 1e30).astype(np.float32)

    def best_guess(self, shares: Matrix, p_values: Matrix) -> NDArray[np.intp]:
        return np.asarray(p_values.argmax(axis=1))

    def needs_leaves(self, neighbours: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.ones_like(neighbours)

    def calibration(self, model: Model, epsilon: float, guarantee: Guarantee) -> Calibration:
        calibration, first = PaperCalibration(model.forest, epsilon), model.held_out
        keys, _ = sample_keys(model.seed, name_codes(first.sources), first.times)
        calibration.add(first.leaves, first.classes, keys)
        return calibration


METHODS: dict[MethodName, Method] = {"live": Live(), "paper": Paper()}
