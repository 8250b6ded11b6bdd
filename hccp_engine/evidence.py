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


class Evidence(NamedTuple):
    """Columns, with a row a sample.

    Attributes:
        scores: (rows, classes) how strange the sample would be as each class.
        candidates: whether some label would make the sample a neighbour.
        leaves, signatures: of the candidates alone. See `Features.signatures`.
        usable: whether a label can teach anything.
        picked: whether it is among the one in `thinning` that may become neighbours.
        signs: of `SIGNS`.
        levels, leads: see `Examples`.
    """

    scores: NDArray[np.float32]
    candidates: NDArray[np.bool_]
    usable: NDArray[np.bool_]
    picked: NDArray[np.bool_]
    signs: NDArray[Any]
    levels: NDArray[np.int8]
    leads: NDArray[np.int32]
    leaves: NDArray[np.unsignedinteger[Any]]
    signatures: NDArray[np.int8]

    def take(self, rows: Any) -> Evidence:
        places = (self.candidates.cumsum() - 1)[rows][self.candidates[rows]]
        columns: list[Any] = [column[rows] for column in self[:-2]]
        columns += self.leaves[places], self.signatures[places]
        return Evidence(*columns)

    @classmethod
    def checked(cls, stored: dict[str, Any], rows: int) -> Evidence:
        """From stored columns, inside `unpacked`."""
        evidence = cls(**stored | {"signs": as_records(stored["signs"], SIGNS)})
        require([column.ndim for column in evidence] == [2, 1, 1, 1, 1, 1, 1, 2, 2], "evidence")
        require(evidence.candidates.dtype == np.bool_, "evidence")
        require(list(map(len, evidence)) == [rows] * 7 + [evidence.candidates.sum()] * 2, "evidence")
        return evidence
