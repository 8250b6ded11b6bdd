"""What labels have taught a monitor. It is a function of the model and the sequence of changes alone."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from hccp_engine import format_1
from hccp_engine._native.hashing import Keys, name_codes, sample_keys
from hccp_engine.errors import InputError
from hccp_engine.examples import Examples
from hccp_engine.incidents.budget import Budget
from hccp_engine.io.packing import pack, require, unpacked
from hccp_engine.known import Known
from hccp_engine.limits import MAX_CLASSES, MAX_NAME_LENGTH
from hccp_engine.live.calibration import Guarantee
from hccp_engine.live.confirmed import Confirmed
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.methods import METHODS
from hccp_engine.model import Model
from hccp_engine.names import ClassNames


class LearnedState:
    """Attributes:
    classes: the model's, then those that labels brought.
    codes: their `name_code`s, which mean the same to every model.
    """

    def __init__(self, model: Model, epsilon: float, guarantee: Guarantee) -> None:
        if not 0 < epsilon < 1:
            raise InputError(f"epsilon must be between 0 and 1, not {epsilon}")
        if guarantee not in get_args(Guarantee):
            raise InputError(f"the guarantee must be 'per-class' or 'overall', not {guarantee!r}")
        self._model, self._settings = model, [model.id, epsilon, guarantee]
        self._labelled = [0] * len(model.classes)
        self.neighbours = self._new_neighbours()
        self.confirmed = Confirmed(model.parameters)
        self.budget = Budget(model.held_out_normal, model.parameters.interval)
        self.calibration = METHODS[model.method].calibration(model, epsilon, guarantee)
        self._name_classes(model.classes)

    def _keys(self, sources: NDArray[np.object_], times: NDArray[np.int64]) -> Keys:
        return sample_keys(self._model.seed, name_codes(sources), times)[0]

    def add_class(self, name: str) -> int:
        """The class's index, whether or not it is new."""
        if (index := self.classes.index(name)) is not None:
            return index
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"a class's name must have 1 to {MAX_NAME_LENGTH} characters")
        if len(self.classes) == MAX_CLASSES:
            raise InputError(f"there are {MAX_CLASSES} classes already, which is the limit")
        self._name_classes([*self.classes.names, name])
        return len(self.classes) - 1

    def rename_class(self, old: str, new: str | None) -> None:
        """Only a class that labels brought can change."""
        label, names = self.classes.index(old), list(self.classes.names)
        if label is None or label < len(self._model.classes):
            return
        into = None if new is None else self.classes.index(new)
        if new is not None and into in (None, label):
            self._name_classes([*names[:label], new, *names[label + 1 :]])
        else:
            self._drop_class(label, into)

    def apply(self, examples: Examples) -> None:
        classes = self._classes_of(examples)
        if not len(examples):
            return
        if (kept := examples.kept).any():
            samples = Known(
                examples.sources[kept],
                examples.times[kept],
                classes[kept],
                examples.leaves,
                examples.signatures,
            )
            self._learn(samples, examples.doubted[kept])
        self.calibration.apply(examples, classes, self._keys(examples.sources, examples.times))
        self._count(examples, classes, 1)

    def retract(self, examples: Examples) -> None:
        """A class that labels brought goes with its last label."""
        classes = self._classes_of(examples)
        if not len(examples):
            return
        self.neighbours.forget(examples.sources, examples.times)
        self.confirmed.forget(examples.sources[classes == 0], examples.times[classes == 0])
        self.calibration.retract(examples, classes, self._keys(examples.sources, examples.times))
        self._count(examples, classes, -1)
        for label in np.unique(classes)[::-1].tolist():
            if label >= len(self._model.classes) and self._labelled[label] <= 0:
                self._drop_class(label, None)

    def dump(self) -> bytes:
        content = {
            "settings": self._settings,
            "classes": self.classes.names,
            "labelled": self._labelled,
            "confirmed": self.confirmed.dump(self._model.neighbours.take(slice(0))),
            "budget": self.budget.tallies,
            "V": self.calibration.dump(),
        }
        return pack("calibration", content | self.neighbours.dump())

    def load(self, data: bytes) -> None:
        """Take over a dump, having learnt nothing yet."""
        model = self._model
        with unpacked("calibration", data, partial(format_1.calibration, model.parameters)) as content:
            if content["settings"] != self._settings:
                raise InputError(
                    f"this calibration is for {_describe(content['settings'])}, "
                    f"not {_describe(self._settings)}"
                )
            names, labelled = tuple(content["classes"]), list(map(int, content["labelled"]))
            require(names[: len(model.classes)] == model.classes, "classes")
            require(len(labelled) == len(names) <= MAX_CLASSES, "classes")
            self._name_classes(names)
            self._labelled = labelled
            learnt, confirmed = (
                Known.checked(content[name], len(names), model.forest, model.features)
                for name in ("learnt", "confirmed")
            )
            self.neighbours.load(content["cursors"], content["places"], learnt)
            self.confirmed.load(confirmed)
            self.budget.load(content["budget"])
            self.calibration.load(content["V"])

    def _new_neighbours(self) -> Neighbours:
        model = self._model
        return Neighbours(model.parameters, model.forest, model.neighbours, len(model.classes))

    def _name_classes(self, names: Sequence[str]) -> None:
        self.classes, self.codes = ClassNames(names), name_codes(names)
        self._labelled += [0] * (len(names) - len(self._labelled))
        self.neighbours.make_room(len(names))
        self.calibration.make_room(len(names))

    def _learn(self, samples: Known, doubted: NDArray[np.bool_]) -> None:
        """What is learnt of faults is shared, and what is learnt of normal running is not."""
        is_fault = samples.classes > 0
        if is_fault.any():
            self.neighbours.learn(samples.take(is_fault))
        if (doubted := doubted & ~is_fault).any():
            self.confirmed.learn(samples.take(doubted))

    def _count(self, examples: Examples, classes: NDArray[np.int64], sign: int) -> None:
        for label, count in enumerate(np.bincount(classes).tolist()):
            self._labelled[label] += sign * count
        if (normal := classes == 0).any():
            self.budget.count(examples.levels[normal], examples.leads[normal], sign)

    def _drop_class(self, label: int, into: int | None) -> None:
        """Its neighbours go to the class `into`, if there is one. Later classes move up."""
        dump, names = self.neighbours.dump(), list(self.classes.names)
        learnt, is_dropped = dump["learnt"], dump["learnt"].classes == label
        if into is not None:
            self._labelled[into] += self._labelled[label]
        del names[label], self._labelled[label]
        self.calibration.drop_class(label)
        self.neighbours = self._new_neighbours()
        self._name_classes(names)
        others, moves_up = learnt.take(~is_dropped), learnt.classes[~is_dropped] > label
        places = dump["places"][~is_dropped] - moves_up * self._model.parameters.recent
        self.neighbours.load(
            np.delete(dump["cursors"], label), places, others._replace(classes=others.classes - moves_up)
        )
        if into is not None:
            own = learnt.take(is_dropped)
            classes = np.full(len(own.times), into - (into > label))
            self._learn(own._replace(classes=classes), np.ones(len(classes), np.bool_))

    def _classes_of(self, examples: Examples) -> NDArray[np.int64]:
        model = self._model
        if examples.model != model.id:
            raise InputError(f"these examples are of model {examples.model}, and this is model {model.id}")
        if examples.signatures.shape[1:] != model.neighbours.signatures.shape[1:]:
            raise InputError("these examples are damaged")
        if examples.leaves.shape[1:] != model.neighbours.leaves.shape[1:]:
            raise InputError("these examples are damaged")
        indices = {name: self.add_class(name) for name in dict.fromkeys(examples.labels)}
        return np.fromiter(map(indices.__getitem__, examples.labels), np.int64, len(examples))


def _describe(settings: Sequence[object]) -> str:
    return "model {}, epsilon {}, guarantee {}".format(*settings)
