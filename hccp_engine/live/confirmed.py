"""Samples that were doubted and then confirmed as normal. They speak for their own source alone.

So a stop, a new set point or a lasting new state can be accepted on one machine, and hides nothing on
another.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, first_least
from hccp_engine.features.pipeline import SIGNATURE_STEP, Signatures
from hccp_engine.io.numbered import rows_by_name
from hccp_engine.known import Known
from hccp_engine.live.novelty import novelty, surprise
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Leaves


class Likeness(NamedTuple):
    """(rows,) how near each sample is to what its source has had confirmed.

    The last two are infinite where the first is too low for them to count, and a surprise that costs
    nothing may not be the least.
    """

    closeness: NDArray[np.float64]
    novelty: NDArray[np.float64]
    surprise: NDArray[np.float64]

    @classmethod
    def none(cls, rows: int) -> Likeness:
        return cls(np.zeros(rows), np.full(rows, np.inf), np.full(rows, np.inf))


class Confirmed:
    def __init__(self, p: Parameters) -> None:
        self._p = p
        self._by_source: dict[str, Known] = {}  # the source that was labelled last comes last
        self._size = 0

    def learn(self, samples: Known) -> None:
        """A source that is full gives up every other one of its older samples, so each state keeps a few."""
        most = self._p.confirmed
        for source, rows in rows_by_name(samples.sources).items():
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
        for source, rows in rows_by_name(sources).items():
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
            for source, rows in rows_by_name(sources).items():
                if own := self._by_source.get(source):
                    arguments = leaves, signatures, own.leaves, own.signatures, *usual, recent
                    _compare(self._p.record, rows, *arguments, *found)
        return found

    def dump(self, empty: Known) -> Known:
        return Known.joined([empty, *self._by_source.values()])

    def load(self, samples: Known) -> None:
        for source, rows in rows_by_name(samples.sources).items():
            self._put(source, samples.take(rows))

    def _take_out(self, source: str) -> Known | None:
        own = self._by_source.pop(source, None)
        self._size -= len(own.times) if own else 0
        return own

    def _put(self, source: str, samples: Known) -> None:
        if len(samples.times):
            self._by_source[source] = samples
            self._size += len(samples.times)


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
    k, counts = min(p.confirmed_k, len(own_leaves)), np.empty(len(own_leaves), np.int32)
    nearest, centres = np.empty(k, np.int64), np.empty(own_signatures.shape, np.float32)
    spreads, is_ready = np.empty_like(centres), np.zeros(len(centres), np.bool_)
    for row in rows:
        own = leaves[row]
        for i in range(len(counts)):
            other, shared = own_leaves[i], np.int16(0)
            for tree in range(len(own)):
                shared = np.int16(shared + np.int16(own[tree] == other[tree]))
            counts[i] = -shared
        for turn in range(k):
            nearest[turn] = first_least(counts)
            closeness[row] -= counts[nearest[turn]] / (k * len(own))
            counts[nearest[turn]] = 1
        for i in nearest[: k if closeness[row] > p.confirmed_closeness else 0]:
            signature, centre, spread = signatures[row], centres[i], spreads[i]
            for j in range(0 if is_ready[i] else len(spread)):
                # Signatures are squeezed far from normal, and so is the noise in them.
                centre[j] = own_signatures[i, j]
                away = max(abs(centre[j] - mean[j]) * np.float32(SIGNATURE_STEP) - 1, 0)
                spread[j] = max(deviation[j] * 1.4 / (1 + away), 2)
            is_ready[i] = True
            if novelties[row]:
                novelties[row] = min(novelties[row], novelty(p, signature[:recent], centre, spread))
            if surprises[row] > p.free_surprise:
                found = surprise(signature[recent:], centre[recent:], spread[recent:])
                surprises[row] = min(surprises[row], found)
