"""The paper's calibration, served: transductive p-values on the latest labelled samples, against plain ε."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import Keys
from hccp_engine.examples import Examples
from hccp_engine.io.packing import require
from hccp_engine.paper.transductive import CalibrationSet
from hccp_engine.proximity.forest import Forest, Leaves

CAPACITY = 20_000
"""The most that V holds. When it is full, the oldest twentieth goes."""


class PaperCalibration:
    def __init__(self, forest: Forest, epsilon: float) -> None:
        self._epsilon, self._n_classes = epsilon, 0
        self._set = CalibrationSet(forest)
        self._slots: NDArray[np.int64] = np.zeros(0, np.int64)  # oldest first
        self._keys: Keys = np.zeros(0, np.uint64)

    def __len__(self) -> int:
        return len(self._keys)

    def make_room(self, n_classes: int) -> None:
        self._n_classes = n_classes

    def thresholds(self) -> NDArray[np.float64]:
        return np.full(self._n_classes, self._epsilon)

    def p_values(
        self, scores: NDArray[np.float32], leaves: Leaves, taus: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return self._set.p_values(leaves, taus, self._n_classes)

    def add(self, leaves: Leaves, classes: NDArray[np.int64], keys: Keys) -> None:
        self._slots = np.concatenate([self._slots, self._set.learn(leaves[-CAPACITY:], classes[-CAPACITY:])])
        self._keys = np.concatenate([self._keys, keys[-CAPACITY:]])
        if len(self) > CAPACITY:
            self._drop(np.arange(len(self)) < len(self) - CAPACITY * 19 // 20)

    def apply(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None:
        self.add(examples.leaves, classes[examples.kept], keys[examples.kept])

    def retract(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None:
        self._drop(np.isin(self._keys, keys))

    def drop_class(self, label: int) -> None:
        dump = self.dump()
        dump = {name: column[dump["classes"] != label] for name, column in dump.items()}
        self._n_classes -= 1
        self.load(dump | {"classes": dump["classes"] - (dump["classes"] > label)})

    def dump(self) -> dict[str, Any]:
        members = self._set.members
        return {
            "leaves": members.leaves(self._slots),
            "classes": members.classes[self._slots],
            "keys": self._keys,
        }

    def load(self, dump: dict[str, Any]) -> None:
        require(len(dump["keys"]) == len(dump["classes"]) and (dump["classes"] < self._n_classes).all(), "V")
        self._set = CalibrationSet(self._set.members.forest)
        self._slots, self._keys = self._slots[:0], self._keys[:0]
        self.add(dump["leaves"], dump["classes"], dump["keys"])

    def _drop(self, gone: NDArray[np.bool_]) -> None:
        self._set.drop(self._slots[gone])
        self._slots, self._keys = self._slots[~gone], self._keys[~gone]
