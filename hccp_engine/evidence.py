"""What a monitor keeps of each answer, to learn from its label and to rebuild its source's incidents."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine.io.packing import as_records, require

# What a sample means to its source's incidents. A QUIET one can close an incident but not open one. One that
# ENDS closes it at once: the source has stopped, or has come back after a long silence.
COUNTS, QUIET, IGNORED, ENDS = range(4)

SIGNS = np.dtype(
    [
        ("role", np.int8),
        ("doubt", np.float32),  # the larger of its leaning to a fault and its novelty; 1 is the limit
        ("alarm", np.float32),  # the two together, against a limit for opening at once
        ("fault", np.int64),  # the `name_code` of the nearest fault
        ("misfit", np.int16),  # by how much it fails to fit that, in thousandths of closeness
        ("stirred", np.int64),  # a bit for each sensor that is somewhat out of line
        ("loud", np.int64),  # and for each that is far out
        ("broken", np.int32),  # see `features/admission.py`
        ("unfamiliar", np.bool_),  # it is like no class
    ]
)
"""All that the incident detector is told of a sample. It means the same under any model."""

_WIDEST = 1 << 15


class Evidence(NamedTuple):
    """Columns, with a row a sample.

    Attributes:
        scores: (rows, classes) how strange the sample would be as each class.
        leaves: (rows, trees)
        signatures: see `Features.signatures`.
        candidates: whether some label would need those two. No other row's are stored.
        usable: whether a label can teach anything.
        picked: whether it is among the one in `thinning` that may become neighbours.
        signs: of `SIGNS`.
        levels, leads: see `Examples`.
    """

    scores: NDArray[np.float32]
    leaves: NDArray[np.unsignedinteger[Any]]
    signatures: NDArray[np.int8]
    candidates: NDArray[np.bool_]
    usable: NDArray[np.bool_]
    picked: NDArray[np.bool_]
    signs: NDArray[Any]
    levels: NDArray[np.int8]
    leads: NDArray[np.int32]

    def take(self, rows: Any) -> "Evidence":
        return Evidence(*(column[rows] for column in self))

    def to_dict(self) -> dict[str, Any]:
        leaves = self.leaves[self.candidates]
        return self._asdict() | {
            "leaves": leaves.astype(np.min_scalar_type(leaves.max(initial=0))),
            "leaf_bytes": leaves.itemsize,
            "signatures": self.signatures[self.candidates],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Evidence":
        """Inside `unpacked`."""
        candidates, columns = stored["candidates"], stored | {"signs": as_records(stored["signs"], SIGNS)}
        for name, kind in (("leaves", f"u{columns.pop('leaf_bytes')}"), ("signatures", "i1")):
            require(candidates.dtype == np.bool_ and stored[name].shape[1] <= _WIDEST, name)
            columns[name] = np.zeros((len(candidates), stored[name].shape[1]), kind)
            columns[name][candidates] = stored[name]
        evidence = cls(**columns)
        require([column.ndim for column in evidence] == [2, 2, 2, 1, 1, 1, 1, 1, 1], "evidence")
        return evidence
