"""Labelled samples, in the form in which they travel to every member of a group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
        seen: how many labels the monitor had taken in when it issued the score.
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
    seen: NDArray[np.int64]
    kept: NDArray[np.bool_]
    leaves: NDArray[np.unsignedinteger]
    signatures: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        """One model's examples, one part after another."""
        names = cls.__dataclass_fields__.keys() - {"model"}
        return cls(
            parts[0].model, **{name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        )

    def to_bytes(self) -> bytes:
        return pack("examples", vars(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Examples":
        with unpacked("examples", data) as fields:
            for name in ("sources", "labels"):
                fields[name] = np.array(fields[name], object)
            it = cls(**fields)
            columns = (it.sources, it.times, it.labels, it.missed, it.usable, it.scores, it.seen, it.kept)
            require(len({column.shape for column in columns}) == 1, "columns of unequal length")
            require(len(it.leaves) == len(it.signatures) == it.kept.sum(), "kept samples")
            return it
