"""Labelled samples in the form in which they serve as neighbours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine.features.pipeline import Features, Signatures
from hccp_engine.io.packing import require
from hccp_engine.proximity.forest import Forest, Leaves


class Known(NamedTuple):
    """Labelled samples as the forest sees them, in columns. Classes are indices."""

    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    classes: NDArray[np.int64]
    leaves: Leaves
    signatures: Signatures

    def take(self, rows: Any) -> Known:
        return Known(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: Sequence[Known]) -> Known:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def checked(cls, columns: Sequence[Any], n_classes: int, forest: Forest, features: Features) -> Known:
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
