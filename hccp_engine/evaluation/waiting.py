"""What a backtest keeps of each answer until its label comes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.examples import Examples

Rows = NDArray[np.intp]

_OF_KEPT = ("leaves", "signatures")


class Waiting:
    """Examples by their rows in the table. Few become neighbours, and only those have their wide columns.

    The wide columns fill from the top, so the system never has to grant the rest of their memory.
    """

    def __init__(self, rows: int) -> None:
        self._places, self._kept = np.zeros(rows, np.intp), 0
        self._model = ""
        self._columns: dict[str, NDArray[Any]] = {}

    def add(self, rows: Rows, examples: Examples) -> None:
        columns = dict(vars(examples))
        self._model = columns.pop("model")
        if not self._columns:
            for name, column in columns.items():
                self._columns[name] = np.empty((len(self._places), *column.shape[1:]), column.dtype)
        places = np.arange(self._kept, self._kept + len(examples.leaves))
        self._places[rows[examples.kept]] = places
        self._kept += len(places)
        for name, column in columns.items():
            self._columns[name][places if name in _OF_KEPT else rows] = column

    def take(self, rows: Rows) -> Examples:
        places = self._places[rows[self._columns["kept"][rows]]]
        columns = {name: each[places if name in _OF_KEPT else rows] for name, each in self._columns.items()}
        return Examples(self._model, **columns)
