"""What training produces. It never changes: what is learnt from labels lives in a Monitor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine.features.baseline import Baseline
from hccp_engine.features.channels import Projection
from hccp_engine.features.pipeline import Features, Signatures
from hccp_engine.features.smoothing import Scaling
from hccp_engine.io.packing import pack, require, unpacked
from hccp_engine.limits import MAX_CLASSES
from hccp_engine.proximity.forest import Forest, Leaves

Method = Literal["live", "paper"]


class Known(NamedTuple):
    """Labelled samples as the forest sees them, in columns. Classes are indices."""

    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    classes: NDArray[np.int64]
    leaves: Leaves
    signatures: Signatures

    def take(self, rows: Any) -> "Known":
        return Known(*(column[rows] for column in self))

    @classmethod
    def checked(cls, columns: Sequence[Any], n_classes: int, forest: Forest, features: Features) -> "Known":
        """From stored columns, inside `unpacked`."""
        known = cls(np.array(columns[0], object), *columns[1:])
        n = len(known.sources)
        require(all(isinstance(source, str) for source in known.sources), "sources")
        require(known.times.shape == known.classes.shape == (n,), "samples")
        require(known.times.dtype == known.classes.dtype == np.int64, "samples")
        require(((known.classes >= 0) & (known.classes < n_classes)).all(), "classes")
        require(
            known.leaves.shape == (n, forest.n_trees) and known.leaves.dtype == forest.leaf_dtype, "leaves"
        )
        require((known.leaves < forest.leaf_counts).all(), "leaves")
        require(known.signatures.shape == (n, len(features.signature_columns)), "signatures")
        require(known.signatures.dtype == np.int8, "signatures")
        return known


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
    """

    method: Method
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
        return 0

    def normal_band(self, source: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(sensors,) the centre and the deviation of a source's normal running. NaN for an ignored sensor."""
        baseline = self.features.baseline
        deviation = 1 / np.where(baseline.inverse_scale == 0, np.nan, baseline.inverse_scale)
        return baseline.centre + 0 * deviation, deviation

    def tolerated_burst(self, epsilon: float) -> float:
        """How many errors beyond 1.25 ε n, among any n labels in a row, a healthy plant may show."""
        return 200 + 3000 * epsilon

    def cautions(self, epsilon: float) -> list[str]:
        """What the history is too short to promise at this ε, in a line each."""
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
        features = [self.features.baseline, self.features.projection, self.features.scaling]
        return pack("model", fields | {"features": features, "forest": self.forest.to_arrays()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        with unpacked("model", data) as fields:
            baseline, projection, scaling = fields["features"]
            features = fields["features"] = Features(
                Baseline(*baseline), Projection(*projection), Scaling(*scaling)
            )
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
        require(self.method in get_args(Method), "method")
        require(isinstance(self.seed, int) and 0 <= self.seed < 1 << 32, "seed")
        require(
            0 < len(set(self.classes)) == len(self.classes) == len(self.examples) <= MAX_CLASSES, "classes"
        )
        require(all(isinstance(count, int) for count in self.examples + self.episodes), "examples")
        require(len(self.episodes) == len(self.classes), "episodes")
        require(len(self.sensors) == self.features.sensors, "sensors")
        require(
            self.forest.n_features == (self.features.width if self.method == "live" else len(self.sensors)),
            "forest",
        )
        require(len(self.seeds) == len(self.classes) + 1, "seeds")
        require(
            all(s.ndim == 1 and s.dtype == np.float32 and np.isfinite(s).all() for s in self.seeds), "seeds"
        )
        require(all(span.ndim == 2 and span.shape[1] == 2 for span in self.spans.values()), "spans")


def as_readings(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """Readings as the paper's forest takes them."""
    return values.clip(-1e30, 1e30).astype(np.float32)
