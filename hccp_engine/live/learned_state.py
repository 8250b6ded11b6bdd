"""What labels have taught a monitor. It is a function of the model and the sequence of changes alone."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import Keys, name_codes, sample_keys
from hccp_engine.errors import InputError
from hccp_engine.examples import Examples
from hccp_engine.io.packing import pack, require, unpacked
from hccp_engine.limits import MAX_CLASSES, MAX_NAME_LENGTH
from hccp_engine.live.calibration import Guarantee, LiveCalibration
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.model import Known, Model
from hccp_engine.paper.calibration import PaperCalibration


class Knowledge:
    """Attributes:
    classes: the model's, then those that labels brought.
    codes: their `name_code`s, which mean the same to every model.
    seen: how many examples have been applied.
    """

    def __init__(self, model: Model, epsilon: float, guarantee: Guarantee) -> None:
        if not 0 < epsilon < 1:
            raise InputError(f"epsilon must be between 0 and 1, not {epsilon}")
        if guarantee not in get_args(Guarantee):
            raise InputError(f"the guarantee must be 'per-class' or 'overall', not {guarantee!r}")
        self._model, self._settings = model, [model.id, epsilon, guarantee]
        self.classes: tuple[str, ...] = model.classes
        self._indices = {name.casefold(): index for index, name in enumerate(model.classes)}
        self.codes = name_codes(self.classes)
        self.seen = 0
        self.neighbours = Neighbours(model.forest, model.neighbours, len(model.classes))
        self.calibration: LiveCalibration | PaperCalibration
        if model.method == "live":
            self.calibration = LiveCalibration(model, epsilon, guarantee)
        else:
            self.calibration, first = PaperCalibration(model.forest, epsilon), model.held_out
            self.calibration.add(first.leaves, first.classes, self.keys(first.sources, first.times))
        self.calibration.make_room(len(self.classes))

    def keys(self, sources: NDArray[np.object_], times: NDArray[np.int64]) -> Keys:
        return sample_keys(self._model.seed, name_codes(sources), times)[0]

    def find_class(self, name: str) -> str | None:
        index = self._indices.get(name.casefold())
        return None if index is None else self.classes[index]

    def add_class(self, name: str) -> int:
        """The class's index, whether or not it is new."""
        if name.casefold() not in self._indices:
            if not 0 < len(name) <= MAX_NAME_LENGTH:
                raise InputError(f"a class's name must have 1 to {MAX_NAME_LENGTH} characters")
            if len(self.classes) == MAX_CLASSES:
                raise InputError(f"there are {MAX_CLASSES} classes already, which is the limit")
            self._indices[name.casefold()] = len(self.classes)
            self.classes += (name,)
            self.codes = name_codes(self.classes)
            self.neighbours.make_room(len(self.classes))
            self.calibration.make_room(len(self.classes))
        return self._indices[name.casefold()]

    def apply(self, examples: Examples) -> None:
        classes, kept = self._classes_of(examples), examples.kept
        if kept.any():
            self.neighbours.learn(
                Known(
                    examples.sources[kept],
                    examples.times[kept],
                    classes[kept],
                    examples.leaves,
                    examples.signatures,
                )
            )
        if len(examples):
            self.calibration.apply(examples, classes, self.keys(examples.sources, examples.times), self.seen)
        self.seen += len(examples)

    def retract(self, examples: Examples) -> None:
        classes = self._classes_of(examples)
        if len(examples):
            self.neighbours.forget(examples.sources, examples.times)
            self.calibration.retract(
                examples, classes, self.keys(examples.sources, examples.times), self.seen
            )

    def dump(self) -> bytes:
        content = {"settings": self._settings, "classes": self.classes, "seen": self.seen}
        return pack("calibration", content | self.neighbours.dump() | {"V": self.calibration.dump()})

    def load(self, data: bytes) -> None:
        """Take over a dump, having learnt nothing yet."""
        model = self._model
        with unpacked("calibration", data) as content:
            if content["settings"] != self._settings:
                raise InputError(
                    f"this calibration is for {_describe(content['settings'])}, "
                    f"not {_describe(self._settings)}"
                )
            for name in content["classes"]:
                self.add_class(name)
            require(self.classes == tuple(content["classes"]), "classes")
            self.seen = int(content["seen"])
            learnt = Known.checked(content["learnt"], len(self.classes), model.forest, model.features)
            self.neighbours.load(content["cursors"], content["places"], learnt)
            self.calibration.load(content["V"])

    def _classes_of(self, examples: Examples) -> NDArray[np.int64]:
        model = self._model
        if examples.model != model.id:
            raise InputError(f"these examples are of model {examples.model}, and this is model {model.id}")
        if examples.signatures.shape[1:] != model.neighbours.signatures.shape[1:]:
            raise InputError("these examples are damaged")
        indices = {name: self.add_class(name) for name in dict.fromkeys(examples.labels)}
        return np.fromiter(map(indices.__getitem__, examples.labels), np.int64, len(examples))


def _describe(settings: Sequence[object]) -> str:
    return "model {}, epsilon {}, guarantee {}".format(*settings)
