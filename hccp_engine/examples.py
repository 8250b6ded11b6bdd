"""Labelled samples, in the form in which they travel to every member of a group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine import format_1
from hccp_engine.io.packing import pack, require, unpacked


@dataclass(frozen=True)
class Examples:
    """Columns, with a row a labelled sample.

    Attributes:
        model: the id of the model whose scores and leaves these are.
        labels: class names.
        missed: whether the label was missing from the set as issued.
        usable: False where the sample had too few readings to learn from.
        scores: the label's score as issued, or NaN where none was.
        pinned: whether the label's threshold was at its lowest then. See `live/steering.py`.
        spot_checks: whether the sample was drawn at random to be labelled.
        doubted: whether the sample was not taken for normal running.
        levels: the level of `incidents/budget.py` in force, or -1 if the sample was no tick.
        leads: if the sample opened an incident, the ticks since the source's last one; otherwise 0.
        kept: whether the sample is to be a neighbour.
        leaves, signatures: of the kept samples alone.
    """

    model: str
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    labels: NDArray[np.object_]
    missed: NDArray[np.bool_]
    usable: NDArray[np.bool_]
    scores: NDArray[np.float32]
    pinned: NDArray[np.bool_]
    spot_checks: NDArray[np.bool_]
    doubted: NDArray[np.bool_]
    levels: NDArray[np.int8]
    leads: NDArray[np.int32]
    kept: NDArray[np.bool_]
    leaves: NDArray[np.unsignedinteger]
    signatures: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        """One model's examples, one part after another."""
        names = cls.__dataclass_fields__.keys() - {"model"}
        return cls(
            parts[0].model, **{name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        )

    def to_bytes(self) -> bytes:
        return pack("examples", vars(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> Examples:
        with unpacked("examples", data, format_1.examples) as fields:
            for name in ("sources", "labels"):
                fields[name] = np.array(fields[name], object)
            it = cls(**fields)
            columns: tuple[NDArray[Any], ...] = (
                it.sources,
                it.times,
                it.labels,
                it.missed,
                it.usable,
                it.scores,
                it.kept,
            )
            columns += (it.pinned, it.spot_checks, it.doubted, it.levels, it.leads)
            require(len({column.shape for column in columns}) == 1, "columns of unequal length")
            require(len(it.leaves) == len(it.signatures) == it.kept.sum(), "kept samples")
            return it
