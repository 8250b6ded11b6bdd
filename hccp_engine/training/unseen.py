"""The history's channels, each row's from a fit without its fold.

Otherwise the forest would learn from residuals that are smaller, and faults that are plainer, than any that
it will meet in service.
"""

import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Features
from hccp_engine.io.spool import Spool
from hccp_engine.training.history import History
from hccp_engine.training.readings import in_parts, picked


class Unseen:
    """The channels take up to three times the room of the readings, and training passes over them three
    times. So those of a long history wait in a temporary file.

    Args:
        parts: the signals, the compared channels and the glitches of the rows of `in_parts`.
    """

    def __init__(self, history: History, parts: Iterable[tuple[Floats, Floats, NDArray[np.bool_]]]) -> None:
        self.history, self._file = history, Spool()
        weakref.finalize(self, self._file.close)
        self._glitches = []
        for signals, compared, glitches in parts:
            self._file.write(signals.tobytes())
            self._file.write(compared.tobytes())
            self._glitches.append(glitches)
            self._widths = signals.shape[1], compared.shape[1]

    def parts(self, features: Features) -> Iterator[tuple[slice, Floats, NDArray[np.int8]]]:
        """All rows in turn, with their features and marks."""
        history, state = self.history, features.look_back(self.history.sources[-1] + 1)
        for rows, signals, compared, glitches in self._stored():
            compared = np.ascontiguousarray(compared[:, : features.trend_channels])
            timing = history.sources[rows], history.steps[rows], glitches
            yield rows, *features.smoothed(signals, compared, *timing, state)

    def at(self, features: Features, wanted: NDArray[np.int64]) -> Floats:
        """The features of these rows."""
        return picked(((rows, matrix) for rows, matrix, _ in self.parts(features)), wanted, features.width)

    def signals(self, wanted: NDArray[np.int64]) -> Floats:
        return picked(((rows, signals) for rows, signals, *_ in self._stored()), wanted, self._widths[0])

    def _stored(self) -> Iterator[tuple[slice, Floats, Floats, NDArray[np.bool_]]]:
        position = 0
        for rows, glitches in zip(in_parts(len(self.history.labels)), self._glitches, strict=True):
            signals, compared = (np.empty((len(glitches), width), np.float32) for width in self._widths)
            self._file.seek(position)
            position += self._file.readinto(signals.data) + self._file.readinto(compared.data)
            yield rows, signals, compared, glitches
