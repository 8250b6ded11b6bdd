"""The live method's calibration: ranks among the scores that labelled samples got when they were issued."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import Keys
from hccp_engine._native.jit import kernel
from hccp_engine.examples import Examples
from hccp_engine.io.packing import require
from hccp_engine.model import Model
from hccp_engine.proximity.forest import Leaves
from hccp_engine.proximity.reference_set import grown
from hccp_engine.training.folds import FOLDS

Guarantee = Literal["per-class", "overall"]
Scores = NDArray[np.float32]

WINDOW = 4_000
"""How many scores each class keeps, and all classes together."""

# The steering's step sizes: of the term that all classes share and of each class's own, or of the one term of
# the overall guarantee. A label has its full step if at most _PROMPT others came since its sample was scored.
_SHARED_STEP, _CLASS_STEP, _OVERALL_STEP = 2.5e-4, 1e-3, 2e-4
_PROMPT = 400

# Until a class's own scores can be trusted, its share times _CAUTION stands in as a p-value. It makes up half
# of the p-value of a class with _FEW scores. Seeds from one or two episodes are too hopeful about the next:
# for such a class it is also a floor, which sinks to nothing over the first _TRIAL scores that labels bring.
_CAUTION, _FEW, _TRIAL = 0.6, 20, 400


class Window:
    """The latest labelled samples' scores. The seeds from training fill whatever room they leave."""

    def __init__(self, seeds: Scores) -> None:
        self._seeds = seeds
        self.keys, self.scores = np.zeros(0, np.uint64), np.zeros(0, np.float32)

    def __len__(self) -> int:
        return min(len(self.keys) + len(self._seeds), WINDOW)

    def add(self, keys: Keys, scores: Scores) -> None:
        self.keys = np.concatenate([self.keys, keys])[-WINDOW:]
        self.scores = np.concatenate([self.scores, scores])[-WINDOW:]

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
    """Window 0 pools all classes, for the overall guarantee, and window c + 1 is class c's."""

    def __init__(self, model: Model, epsilon: float, guarantee: Guarantee) -> None:
        self._epsilon, self._per_class = epsilon, guarantee == "per-class"
        self._untried = np.array([0, *(count < FOLDS for count in model.episodes)], np.float64)
        self._windows = [Window(scores) for scores in model.seeds]
        self._steering = np.zeros(len(self._windows))
        self._sorted = np.zeros((len(self._windows), WINDOW), np.float32)
        self._sizes = np.zeros((len(self._windows), 2), np.int64)
        self._stale = set(range(len(self._windows)))

    def __len__(self) -> int:
        return sum(map(len, self._windows[1:]))

    def make_room(self, n_classes: int) -> None:
        self._windows += [Window(np.zeros(0, np.float32)) for _ in range(len(self._windows), n_classes + 1)]
        size = n_classes + 1
        self._steering, self._untried = grown(self._steering, size, 0), grown(self._untried, size, 1)
        self._sorted, self._sizes = grown(self._sorted, size, 0), grown(self._sizes, size, 0)

    def thresholds(self) -> NDArray[np.float64]:
        """ε, moved by the steering. They near 0 without reaching it, where a class would be in every set."""
        steering = self._steering[0] + self._steering[1:]
        factor = np.square(1 + np.abs(steering) / (2 * self._epsilon))
        return np.asarray(np.where(steering < 0, self._epsilon / factor, self._epsilon * factor))

    def p_values(
        self, scores: Scores, leaves: Leaves, taus: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(samples, classes) p-values, and the share of normal running that is at least as strange."""
        while self._stale:
            index = self._stale.pop()
            self._sizes[index] = self._windows[index].write_sorted(self._sorted[index])
        return _rank(self._sorted, self._sizes, self._untried, scores, taus, self._per_class)

    def apply(self, examples: Examples, classes: NDArray[np.int64], keys: Keys, seen: int) -> None:
        usable = examples.usable
        for index, rows in self._shares(classes, usable):
            self._windows[index].add(keys[rows], examples.scores[rows])
        # Labels that come in bulk or late tell of thresholds that have since moved. At full weight they
        # would steer far past the mark, into sets of every class.
        lateness = seen + np.arange(len(examples)) - examples.seen
        self._steering += self._steps(examples, classes, _PROMPT / np.maximum(lateness, _PROMPT))

    def retract(self, examples: Examples, classes: NDArray[np.int64], keys: Keys, seen: int) -> None:
        for index, rows in self._shares(classes, examples.usable):
            self._windows[index].remove(keys[rows])
        undone = self._steering - self._steps(examples, classes, np.ones(len(examples)))
        if seen - examples.seen.min() > _PROMPT:
            # The steps may have been shortened, by a weight that is no longer known. So stop at ε.
            undone = undone.clip(np.minimum(self._steering, 0), np.maximum(self._steering, 0))
        self._steering = undone

    def dump(self) -> dict[str, Any]:
        return {
            "steering": self._steering,
            "windows": [(window.keys, window.scores) for window in self._windows],
        }

    def load(self, dump: dict[str, Any]) -> None:
        """Take over a dump, having learnt nothing yet."""
        self._steering[:] = dump["steering"]
        for window, (keys, scores) in zip(self._windows, dump["windows"], strict=True):
            require(keys.shape == scores.shape, "window")
            window.add(keys, scores)
        self._stale = set(range(len(self._windows)))

    def _shares(
        self, classes: NDArray[np.int64], usable: NDArray[np.bool_]
    ) -> list[tuple[int, NDArray[np.bool_]]]:
        """The windows that these examples change, each with its rows."""
        shares = [(label + 1, usable & (classes == label)) for label in set(classes.tolist())]
        shares += [] if self._per_class else [(0, usable)]
        self._stale.update(index for index, _ in shares)
        return shares

    def _steps(
        self, examples: Examples, classes: NDArray[np.int64], weights: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Adaptive conformal inference (Gibbs and Candès, 2021): each label adds γ(ε − miss)."""
        pull = weights * (self._epsilon - examples.missed) * (examples.usable & np.isfinite(examples.scores))
        shared, own = (_SHARED_STEP, _CLASS_STEP) if self._per_class else (_OVERALL_STEP, 0.0)
        pulls = np.bincount(classes, pull, len(self._windows) - 1)
        return np.append(shared * pulls.cumsum()[-1], own * pulls)


@kernel
def _p_value(ordered: Scores, score: float, tau: float) -> tuple[float, int]:
    """The smoothed p-value, and how many scores are at least as high."""
    below, not_above, size = 0, 0, len(ordered)
    if size and score > ordered[-1]:
        return tau / (size + 1), 0
    while size:
        half = (size + 1) // 2
        below += half * (ordered[below + half - 1] < score)
        not_above += half * (ordered[not_above + half - 1] <= score)
        size -= half
    n = len(ordered)
    return (n - not_above + tau * (not_above - below + 1)) / (n + 1), n - below


@kernel
def _rank(
    ordered: Scores,
    sizes: NDArray[np.int64],
    untried: NDArray[np.float64],
    scores: Scores,
    taus: NDArray[np.float64],
    per_class: bool,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    p_values, normal = np.empty(scores.shape), np.empty(len(scores))
    pool = ordered[0, : sizes[0, 0]]
    for label in range(scores.shape[1]):
        count, live = sizes[label + 1]
        own, weight = ordered[label + 1, :count], _FEW / (_FEW + count)
        floor = untried[label + 1] * max(1 - live / _TRIAL, 0)
        for row in range(len(scores)):
            score, tau = scores[row, label], taus[row]
            p, as_high = _p_value(own, score, tau)
            stand_in = _CAUTION / score
            ranked = p + weight * (stand_in - p) if per_class else _p_value(pool, score, tau)[0]
            p_values[row, label] = max(ranked, floor * stand_in)
            if label == 0:
                normal[row] = as_high / count if count else 1.0
    return p_values, normal
