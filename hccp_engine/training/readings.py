"""A history's readings, a part at a time. The table holds the only whole copy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats

_AT_ONCE = 1_024


@dataclass(frozen=True)
class Readings:
    """Attributes:
    values: the table's, in its own order.
    order: the table's row for each of the history's.
    blanks: (rows, bytes) a bit for each reading that counts as missing, in the history's order.
    """

    values: NDArray[np.float64]
    order: NDArray[np.intp]
    blanks: NDArray[np.uint8]

    @classmethod
    def of(cls, values: NDArray[np.float64], order: NDArray[np.intp]) -> Readings:
        """With nothing blanked."""
        return cls(values, order, np.zeros((len(order), (values.shape[1] + 7) // 8), np.uint8))

    @property
    def sensors(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, rows: slice | NDArray[Any]) -> NDArray[np.float64]:
        """A copy of these rows."""
        values = self.values[self.order[rows]]
        values[np.unpackbits(self.blanks[rows], axis=-1, count=self.sensors).view(np.bool_)] = np.nan
        return values

    def column(self, sensor: int) -> NDArray[np.float64]:
        """A copy of one sensor's."""
        values = self.values[:, sensor][self.order]
        values[self.blanks[:, sensor // 8] & (128 >> sensor % 8) > 0] = np.nan
        return values

    def present(self, rows: slice, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which sensors have a reading that is not blanked, in those of the rows that `among` marks."""
        return ~np.unpackbits(np.bitwise_and.reduce(self.blanks[rows][among]), count=self.sensors).view(
            np.bool_
        )

    def parts(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """All rows in turn."""
        return ((rows, self[rows]) for rows in in_parts(len(self.order)))


def in_parts(rows: int) -> list[slice]:
    return [slice(start, min(start + _AT_ONCE, rows)) for start in range(0, rows, _AT_ONCE)]


def picked(parts: Iterable[tuple[slice, Floats]], wanted: NDArray[np.int64], width: int) -> Floats:
    """The wanted rows of a matrix that comes in parts."""
    result, places = np.empty((len(wanted), width), np.float32), np.argsort(wanted)
    ascending = wanted[places]
    for rows, matrix in parts:
        chosen = slice(*np.searchsorted(ascending, [rows.start, rows.stop]))
        result[places[chosen]] = matrix[ascending[chosen] - rows.start]
    return result
