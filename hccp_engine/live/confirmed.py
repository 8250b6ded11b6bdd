"""Samples that were doubted and then confirmed as normal. They speak for their own source alone.

So a stop, a new set point or a lasting new state can be accepted on one machine, and hides nothing on
another.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import SIGNATURE_STEP, Signatures
from hccp_engine.known import Known
from hccp_engine.live.novelty import novelty, surprise
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Leaves


class Likeness(NamedTuple):
    """(rows,) how near each sample is to what its source has had confirmed."""

    closeness: NDArray[np.float64]
    novelty: NDArray[np.float64]
    surprise: NDArray[np.float64]

    @classmethod
    def none(cls, rows: int) -> "Likeness":
        return cls(np.zeros(rows), np.full(rows, np.inf), np.full(rows, np.inf))


class Confirmed:
    def __init__(self, p: Parameters) -> None:
        self._p = p
        self._by_source: dict[str, Known] = {}  # the source that was labelled last comes last
        self._size = 0

    def learn(self, samples: Known) -> None:
        """A source that is full gives up every other one of its older samples, so each state keeps a few."""
        most = self._p.confirmed
        for source, rows in _rows_by_source(samples.sources).items():
            new = samples.take(rows[:: -(-2 * len(rows) // most)])
            if (old := self._take_out(source)) is not None:
                if len(old.times) + len(new.times) > most:
                    half = 0 if len(new.times) > most // 4 else len(old.times) // 2
                    old = old.take(
                        np.r_[0 : len(old.times) - half : 2, len(old.times) - half : len(old.times)]
                    )
                new = Known.joined([old, new]).take(slice(-most, None))
            self._put(source, new)
        while self._size > self._p.all_confirmed:
            self._take_out(next(iter(self._by_source)))

    def forget(self, sources: NDArray[np.object_], times: NDArray[np.int64]) -> None:
        for source, rows in _rows_by_source(sources).items():
            if (own := self._take_out(source)) is not None:
                self._put(source, own.take(~np.isin(own.times, times[rows])))

    def likeness(
        self,
        sources: NDArray[np.object_],
        leaves: Leaves,
        signatures: Signatures,
        usual: tuple[Floats, Floats],
        recent: int,
    ) -> Likeness:
        """`usual` is the profile of normal running, and `recent` the number of recent columns."""
        found = Likeness.none(len(sources))
        if not self._by_source.keys().isdisjoint(sources.tolist()):
            for source, rows in _rows_by_source(sources).items():
                if own := self._by_source.get(source):
                    arguments = leaves, signatures, own.leaves, own.signatures, *usual, recent
                    _compare(self._p.record, np.array(rows), *arguments, *found)
        return found

    def dump(self, empty: Known) -> Known:
        return Known.joined([empty, *self._by_source.values()])

    def load(self, samples: Known) -> None:
        for source, rows in _rows_by_source(samples.sources).items():
            self._put(source, samples.take(rows))

    def _take_out(self, source: str) -> Known | None:
        own = self._by_source.pop(source, None)
        self._size -= len(own.times) if own else 0
        return own

    def _put(self, source: str, samples: Known) -> None:
        if len(samples.times):
            self._by_source[source] = samples
            self._size += len(samples.times)


def _rows_by_source(sources: NDArray[np.object_]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, source in enumerate(sources.tolist()):
        rows.setdefault(source, []).append(row)
    return rows


@kernel
def _compare(
    p: Parameters,
    rows: NDArray[np.int64],
    leaves: Leaves,
    signatures: Signatures,
    own_leaves: Leaves,
    own_signatures: Signatures,
    mean: Floats,
    deviation: Floats,
    recent: int,
    closeness: NDArray[np.float64],
    novelties: NDArray[np.float64],
    surprises: NDArray[np.float64],
) -> None:
    """The signature is compared with those of the nearest few, each standing for the mean of its state."""
    k, counts = min(p.confirmed_k, len(own_leaves)), np.empty(len(own_leaves), np.int64)
    spread = np.empty_like(deviation)
    for row in rows:
        own = leaves[row]
        for i in range(len(counts)):
            other, shared = own_leaves[i], np.int32(0)
            for tree in range(len(own)):
                shared = np.int32(shared + np.int32(own[tree] == other[tree]))
            counts[i] = shared
        for _ in range(k):
            nearest = counts.argmax()
            closeness[row] += counts[nearest] / (k * len(own))
            counts[nearest], centre = -1, own_signatures[nearest].astype(np.float32)
            for j in range(len(spread)):
                # Signatures are squeezed far from normal, and so is the noise in them.
                away = max(abs(centre[j] - mean[j]) * np.float32(SIGNATURE_STEP) - 1, 0)
                spread[j] = max(deviation[j] * 1.4 / (1 + away), 2)
            signature = signatures[row]
            novelties[row] = min(novelties[row], novelty(p, signature[:recent], centre, spread))
            surprises[row] = min(
                surprises[row], surprise(signature[recent:], centre[recent:], spread[recent:])
            )
