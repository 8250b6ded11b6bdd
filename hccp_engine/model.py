"""What training produces. It never changes: what is learnt from labels lives in a Monitor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine import format_1
from hccp_engine.features.pipeline import Features
from hccp_engine.incidents.budget import LEVELS, HeldOutNormal
from hccp_engine.io.packing import format_of, pack, require, unpacked
from hccp_engine.known import Known
from hccp_engine.limits import MAX_CLASSES
from hccp_engine.live.steering import most_debt
from hccp_engine.methods import METHODS, MethodName
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Forest


@dataclass(frozen=True, eq=False)
class Model:
    """Attributes:
    classes: names, with normal running first.
    descriptions: plain words for the sensors and classes that have them.
    neighbours: samples of T.
    held_out: the first V of the paper's method, and empty for the live method.
    seeds: for the live method, scores from forests that had not seen the samples: those of all classes
        together, and then each class's.
    examples, episodes: how many labelled samples of each class the history had, and in how many stretches.
    spans: for each source of the history, the (first, last) times of its labelled stretches.
    running: the condition under which a source runs, as the user wrote it; blank if it always does.
    views: how many of the trees look at each part of the features.
    fault_length: the ticks that a typical fault of the history lasted; 0 if it had none.
    held_out_normal: what a budget for false incidents starts from.
    history: see `training/archive.py`. Blank if the model has none.
    """

    method: MethodName
    sensors: tuple[str, ...]
    classes: tuple[str, ...]
    descriptions: dict[str, str]
    features: Features
    forest: Forest
    neighbours: Known
    held_out: Known
    seeds: list[NDArray[np.float32]]
    examples: tuple[int, ...]
    episodes: tuple[int, ...]
    spans: dict[str, NDArray[np.int64]]
    seed: int
    running: str
    views: dict[str, int]
    fault_length: int
    held_out_normal: HeldOutNormal
    history: bytes

    @property
    def parameters(self) -> Parameters:
        return self.features.parameters

    @property
    def format(self) -> int:
        return format_of(self.to_bytes())

    @property
    def normal(self) -> str:
        return self.classes[0]

    @cached_property
    def id(self) -> str:
        """The start of the checksum of the bytes that the model was read from, or would be written as."""
        return sha256(self.to_bytes()).hexdigest()[:12]

    @property
    def interval(self) -> int:
        """The usual time between a source's samples, in milliseconds; 0 if the model doesn't know it."""
        return round(self.parameters.interval)

    def normal_band(self, source: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(sensors,) the centre and the deviation of a source's normal running. NaN for an ignored sensor."""
        features, baseline = self.features, self.features.baseline
        if (row := features.source_rows.get(source)) is not None:
            return features.fleet.centres[row], features.fleet.deviations[row]
        deviation = 1 / np.where(features.in_use, baseline.inverse_scale, np.nan)
        return np.where(features.in_use, baseline.centre, np.nan), deviation

    def tolerated_burst(self, epsilon: float) -> float:
        """How many errors beyond 1.25 ε n, among any n labels in a row, a healthy plant may show.

        The steering lets a debt build up before it acts in full, and one fault may be missed whole.
        """
        return most_debt(self.parameters, epsilon) + max(self.fault_length, 150)

    def cautions(self, epsilon: float, false_incidents: float | None = None) -> list[str]:
        """What the history is too short to promise at this ε and this budget a day, in a line each."""
        needed = math.ceil(1 / epsilon) - 1
        lines = [
            f"{name!r} has {count} labelled samples, and a promise of its own at ε = {epsilon:g} "
            f"needs at least {needed}. Until more labels come, it is judged by its proximity alone, "
            "and may be missed more often."
            for name, count in zip(self.classes, self.examples, strict=True)
            if count < needed
        ]
        if len(self.classes) == 1:
            lines.append(
                "the history has only normal running, so every fault is unknown until it is labelled."
            )
        if false_incidents is not None:
            lines += self.held_out_normal.cautions(false_incidents)
        return lines

    def trained_on(self, sources: Sequence[str] | NDArray[np.object_], times: ArrayLike) -> NDArray[np.bool_]:
        """Which of these samples were labelled in the history."""
        names, moments = np.asarray(sources, object), np.asarray(times, np.int64)
        result = np.zeros(len(moments), np.bool_)
        for source in self.spans.keys() & set(names):
            rows, (first, last) = names == source, self.spans[source].T
            result[rows] = np.searchsorted(first, moments[rows], "right") > np.searchsorted(
                last, moments[rows]
            )
        return result

    def to_bytes(self) -> bytes:
        """A model that was read gives back the same bytes, so that saving it again keeps its id."""
        return self._bytes

    @cached_property
    def _bytes(self) -> bytes:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return pack(
            "model", fields | {"features": self.features.to_dict(), "forest": self.forest.to_arrays()}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        with unpacked("model", data, format_1.model) as fields:
            features = fields["features"] = Features.from_dict(fields["features"])
            fields["held_out_normal"] = HeldOutNormal(*fields["held_out_normal"])
            forest = fields["forest"] = Forest.from_arrays(fields["forest"])
            for name in ("sensors", "classes", "examples", "episodes"):
                fields[name] = tuple(fields[name])
            for name in ("neighbours", "held_out"):
                fields[name] = Known.checked(fields[name], len(fields["classes"]), forest, features)
            model = cls(**fields)
            model._check()
            vars(model)["_bytes"] = data
            return model

    def _check(self) -> None:
        names = (*self.sensors, *self.classes, *self.descriptions, *self.descriptions.values(), *self.spans)
        require(all(isinstance(name, str) for name in names), "names")
        require(self.method in METHODS, "method")
        require(isinstance(self.seed, int) and 0 <= self.seed < 1 << 32, "seed")
        require(
            0 < len(set(self.classes)) == len(self.classes) == len(self.examples) <= MAX_CLASSES, "classes"
        )
        require(all(isinstance(count, int) for count in self.examples + self.episodes), "examples")
        require(len(self.episodes) == len(self.classes), "episodes")
        require(len(self.sensors) == self.features.sensors, "sensors")
        require(self.forest.n_features == METHODS[self.method].width(self.features), "forest")
        require(isinstance(self.running, str) and isinstance(self.history, bytes), "history")
        require(isinstance(self.fault_length, int) and isinstance(self.views, dict), "views")
        normal = self.held_out_normal
        require(normal.false.shape == LEVELS.shape and normal.days >= 0, "held-out normal running")
        require(len(self.seeds) == len(self.classes) + 1, "seeds")
        require(
            all(s.ndim == 1 and s.dtype == np.float32 and np.isfinite(s).all() for s in self.seeds), "seeds"
        )
        require(all(span.ndim == 2 and span.shape[1] == 2 for span in self.spans.values()), "spans")
