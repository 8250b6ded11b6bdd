"""The live method's calibration: ranks among the scores that labelled samples got when they were issued."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import Keys
from hccp_engine._native.jit import kernel
from hccp_engine.examples import Examples
from hccp_engine.io.packing import as_records, require
from hccp_engine.live.steering import TALLY, steered
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Leaves
from hccp_engine.proximity.reference_set import grown

Guarantee = Literal["per-class", "overall"]
Scores = NDArray[np.float32]


class Window:
    """The latest labelled samples' scores. The seeds from training fill whatever room they leave."""

    def __init__(self, seeds: Scores, size: int) -> None:
        self._seeds, self._size = seeds, size
        self.keys, self.scores = np.zeros(0, np.uint64), np.zeros(0, np.float32)

    def __len__(self) -> int:
        return min(len(self.keys) + len(self._seeds), self._size)

    def add(self, keys: Keys, scores: Scores) -> None:
        self.keys = np.concatenate([self.keys, keys])[-self._size :]
        self.scores = np.concatenate([self.scores, scores])[-self._size :]

    def remove(self, keys: Keys) -> None:
        stay = ~np.isin(self.keys, keys)
        self.keys, self.scores = self.keys[stay], self.scores[stay]

    def write_sorted(self, out: Scores) -> tuple[int, int]:
        """Sort the scores into the start of `out`. Returns how many there are, and how many are not seeds.

        A label that has no score as issued is NaN, which sorts last and isn't counted.
        """
        live, size = len(self.scores), len(self)
        out[:live], out[live:size] = self.scores, self._seeds[: size - live]
        out[:size].sort()
        count = int(out[:size].searchsorted(np.float32(np.inf)))
        return count, count - (size - live)


class LiveCalibration:
    """Row 0 of each array pools all classes, for the overall guarantee, and row c + 1 is class c's."""

    def __init__(
        self,
        p: Parameters,
        seeds: Sequence[Scores],
        episodes: Sequence[int],
        epsilon: float,
        guarantee: Guarantee,
    ) -> None:
        self._p, self._epsilon, self._per_class = p, epsilon, guarantee == "per-class"
        self._episodes = np.array([0, *episodes], np.float64)
        self._windows = [Window(scores, p.window) for scores in seeds]
        self._tallies = np.zeros(len(seeds), TALLY)
        # Spot checks stand for all the samples that nobody labels, but are few beside an incident's labels.
        # So they have a tally of their own too, whose debt lowers every threshold.
        self._spot_checks = np.zeros(1, TALLY)
        self._sorted = np.zeros((len(seeds), p.window), np.float32)
        self._sizes = np.zeros((len(seeds), 2), np.int64)
        self._stale = set(range(len(seeds)))
        self._thresholds: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return sum(map(len, self._windows[1:]))

    def make_room(self, n_classes: int) -> None:
        size, self._thresholds = n_classes + 1, None
        self._windows += [
            Window(np.zeros(0, np.float32), self._p.window) for _ in range(len(self._windows), size)
        ]
        self._tallies, self._episodes = grown(self._tallies, size, 0), grown(self._episodes, size, 0)
        self._sorted, self._sizes = grown(self._sorted, size, 0), grown(self._sizes, size, 0)

    def drop_class(self, label: int) -> None:
        self._windows[0].remove(self._windows.pop(label + 1).keys)
        stays = np.arange(len(self._tallies)) != label + 1
        self._tallies, self._episodes = self._tallies[stays], self._episodes[stays]
        self._sorted, self._sizes = self._sorted[stays], self._sizes[stays]
        self._stale, self._thresholds = set(range(len(self._windows))), None

    def thresholds(self) -> NDArray[np.float64]:
        if self._thresholds is None:
            each = steered(self._p, self._epsilon, self._tallies)
            each *= min(steered(self._p, self._epsilon, self._spot_checks)[0] / self._epsilon, 1)
            self._thresholds = each[1:] if self._per_class else np.full(len(each) - 1, each[0])
        return self._thresholds.copy()

    def p_values(self, scores: Scores, leaves: Leaves, taus: NDArray[np.float64]) -> NDArray[np.float64]:
        """(samples, classes) all above 0."""
        while self._stale:
            index = self._stale.pop()
            self._sizes[index] = self._windows[index].write_sorted(self._sorted[index])
        return _rank(self._p.record, self._sorted, self._sizes, self._episodes, scores, taus, self._per_class)

    def apply(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None:
        for index, rows in self._shares(classes, examples.usable):
            self._windows[index].add(keys[rows], examples.scores[rows])
        self._count(examples, classes, 1)

    def retract(self, examples: Examples, classes: NDArray[np.int64], keys: Keys) -> None:
        for index, rows in self._shares(classes, examples.usable):
            self._windows[index].remove(keys[rows])
        self._count(examples, classes, -1)

    def dump(self) -> dict[str, Any]:
        return {
            "tallies": self._tallies,
            "spot_checks": self._spot_checks,
            "windows": [(window.keys, window.scores) for window in self._windows],
        }

    def load(self, dump: dict[str, Any]) -> None:
        """Take over a dump, having learnt nothing yet."""
        self._tallies[:] = as_records(dump["tallies"], TALLY)
        self._spot_checks[:] = as_records(dump["spot_checks"], TALLY)
        for window, (keys, scores) in zip(self._windows, dump["windows"], strict=True):
            require(
                keys.shape == scores.shape and keys.dtype == np.uint64 and scores.dtype == np.float32,
                "window",
            )
            window.add(keys, scores)
        self._stale, self._thresholds = set(range(len(self._windows))), None

    def _shares(
        self, classes: NDArray[np.int64], usable: NDArray[np.bool_]
    ) -> list[tuple[int, NDArray[np.bool_]]]:
        """The windows that these examples change, each with its rows."""
        shares = [(label + 1, usable & (classes == label)) for label in set(classes.tolist())]
        shares += [] if self._per_class else [(0, usable)]
        self._stale.update(index for index, _ in shares)
        return shares

    def _count(self, examples: Examples, classes: NDArray[np.int64], sign: int) -> None:
        """A label counts if this model issued a set that could have held it."""
        labels, self._thresholds = examples.usable & np.isfinite(examples.scores), None
        errors = labels & examples.missed
        for name, rows in (
            ("labels", labels),
            ("errors", errors),
            ("pinned_errors", errors & examples.pinned),
        ):
            counts = sign * np.bincount(classes[rows] + 1, minlength=len(self._tallies))
            counts[0] = counts.sum()
            self._tallies[name] += counts
            self._spot_checks[name] += sign * np.count_nonzero(rows & examples.spot_checks)


@kernel
def _p_value(ordered: Scores, score: float, tau: float) -> float:
    """The smoothed p-value."""
    below, not_above, size = 0, 0, len(ordered)
    if size and score > ordered[-1]:
        return tau / (size + 1)
    while size:
        half = (size + 1) // 2
        below += half * (ordered[below + half - 1] < score)
        not_above += half * (ordered[not_above + half - 1] <= score)
        size -= half
    n = len(ordered)
    return (n - not_above + tau * (not_above - below + 1)) / (n + 1)


@kernel
def _rank(
    p: Parameters,
    ordered: Scores,
    sizes: NDArray[np.int64],
    episodes: NDArray[np.float64],
    scores: Scores,
    taus: NDArray[np.float64],
    per_class: bool,
) -> NDArray[np.float64]:
    """Ranks among the scores of a few episodes say little of the next one, so a class's share stands in.

    It makes up half of the p-value while the scores are worth `few` independent ones. For a class with under
    `enough_episodes` it is also a floor, which sinks to nothing over its first `trial` labels.
    """
    p_values, pool = np.empty(scores.shape), ordered[0, : sizes[0, 0]]
    for label in range(scores.shape[1]):
        count, live = sizes[label + 1]
        worth = min(count - live, p.episode_worth * episodes[label + 1]) + p.label_worth * live
        own, weight = ordered[label + 1, :count], p.few / (p.few + worth)
        floor = (episodes[label + 1] < p.enough_episodes) * max(1 - live / p.trial, 0)
        for row in range(len(scores)):
            score, tau = scores[row, label], taus[row]
            stand_in = p.caution / score
            ranked = _p_value(own if per_class else pool, score, tau)
            if per_class:
                ranked += weight * (stand_in - ranked)
            p_values[row, label] = max(ranked, floor * stand_in)
    return p_values
