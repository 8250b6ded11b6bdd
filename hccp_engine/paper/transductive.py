"""The paper's calibration set V, and its p-values (formula 2).

The paper adds the new sample to V under each class and scores every member again. Here each member keeps its
K best counts, to its own class and to the others, and a sample changes only the members whose K-th count it
beats (Cherubin, Chatzikokolakis and Jaggi, 2021). A p-value is then a rank among the kept scores, corrected
for those members. The result is the same.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import LANES, above, lowest_bit
from hccp_engine._native.threads import in_parts
from hccp_engine.errors import InputError
from hccp_engine.paper.nonconformity import MAX_DISTANCE, ratio, sum_distances
from hccp_engine.proximity.forest import Forest, Leaves
from hccp_engine.proximity.leaf_index import Counts, Lists, count
from hccp_engine.proximity.reference_set import Members, grown, in_blocks, select

_SAME, _OTHER = range(2)

# By position: the two lists of K best counts; their distances; the score (NaN where there is no member); and
# the lower of the two K-th counts, which a sample must beat to matter.
Neighbours = tuple[Counts, NDArray[np.int64], NDArray[np.float64], Counts]


class CalibrationSet:
    """Members are in slots, as in `Members`, and classes are numbers from 0.

    Any number of threads may ask for p-values at once, while none changes the set.
    """

    def __init__(self, forest: Forest, k: int = 1) -> None:
        if not 0 < k * forest.n_trees <= MAX_DISTANCE:
            raise InputError(f"k must be from 1 to {MAX_DISTANCE // forest.n_trees:,} with this many trees.")
        self.k = k
        self.members = Members(forest)
        dtype = self.members.count_dtype
        self._neighbours: Neighbours = (
            np.zeros((0, 2, k), dtype),
            np.zeros((0, 2), np.int64),
            np.zeros(0),
            np.zeros(0, dtype),
        )
        self._sorted: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.members)

    def learn(self, leaves: Leaves, classes: ArrayLike, threads: int = 1) -> NDArray[np.int64]:
        """Extend V, and return the members' slots: the lowest empty ones."""
        members = self.members
        leaves = members.checked(leaves)
        end = len(members.positions)
        empty = np.flatnonzero(members.positions < 0) if len(members) < end else np.arange(0)
        slots = np.concatenate([empty, np.arange(end, end + len(leaves))])[: len(leaves)]
        members.put(slots, leaves, classes)
        self._make_room()
        if len(members) <= 2 * len(slots):  # then scoring the old members afresh is less work
            self._find_neighbours(np.flatnonzero(members.positions >= 0), threads)
        else:
            _introduce(*self._kernel_arguments(), leaves, members.positions[slots])
            self._find_neighbours(slots, threads)
        return slots

    def drop(self, slots: ArrayLike) -> None:
        """Take members out of V, which is then as if it had never learnt them. No slot is empty."""
        members = self.members
        slots = np.asarray(slots, np.int64)
        leaves, positions = members.leaves(slots), members.positions[slots]
        classes = members.block_classes[positions // LANES]
        members.remove(slots)
        self._neighbours[2][positions] = np.nan
        stale = _leaned_on(*self._kernel_arguments(), leaves, classes)
        self._find_neighbours(np.flatnonzero(stale[members.positions] & (members.positions >= 0)), threads=1)

    def p_values(self, leaves: Leaves, tau: ArrayLike, n_classes: int) -> NDArray[np.float64]:
        """(samples, classes) formula 2. `tau` is one number, or one a sample."""
        leaves = self.members.checked(leaves)
        if self._sorted is None:
            self._sorted = np.sort(self._neighbours[2])[: len(self)]
        best = self._room_for_best(n_classes)
        higher, equal = np.empty((2, len(leaves), len(best)), np.int64)
        _rank(*self._kernel_arguments(), self._sorted, leaves, best, higher, equal)
        share = np.asarray(tau, np.float64).reshape(-1, 1)
        return (higher[:, :n_classes] + share * equal[:, :n_classes]) / (len(self) + 1)

    def _kernel_arguments(self) -> tuple[Lists, NDArray[np.int64], Neighbours, Counts]:
        members = self.members
        return members.index.lists, members.block_classes, self._neighbours, members.scratch()

    def _room_for_best(self, n_classes: int) -> Counts:
        n_classes = max(n_classes, int(self.members.block_classes.max(initial=0)) + 1)
        return np.empty((n_classes, in_blocks(self.k)), self.members.count_dtype)

    def _make_room(self) -> None:
        length = len(self.members.block_classes) * LANES
        best, distances, scores, floors = self._neighbours
        if length > len(scores):
            length += length // 8
            self._neighbours = (
                grown(best, length, 0),
                grown(distances, length, 0),
                grown(scores, length, np.nan),
                grown(floors, length, 0),
            )

    def _find_neighbours(self, slots: NDArray[np.int64], threads: int) -> None:
        """Score these members against all of V."""

        def work(part: slice) -> None:
            leaves, positions = self.members.leaves(slots[part]), self.members.positions[slots[part]]
            _score_members(*self._kernel_arguments(), leaves, positions, self._room_for_best(1))

        self._sorted = None
        in_parts(work, len(slots), threads)


@kernel
def _offer(best: Counts, position: int, side: int, value: int) -> None:
    """Enter a count in one of a member's lists."""
    for j in range(best.shape[2]):
        best[position, side, j], value = (
            max(best[position, side, j], value),
            min(best[position, side, j], value),
        )


@kernel
def _settle(neighbours: Neighbours, position: int, n_trees: int) -> None:
    """Derive the rest of a member's record from its best counts."""
    best, distances, scores, floors = neighbours
    k = best.shape[2]
    for side in range(2):
        distances[position, side] = k * n_trees
        for j in range(k):
            distances[position, side] -= best[position, side, j]
    scores[position] = ratio(distances[position, _SAME], distances[position, _OTHER])
    floors[position] = min(best[position, _SAME, k - 1], best[position, _OTHER, k - 1])


@kernel
def _score_members(
    lists: Lists,
    block_classes: NDArray[np.int64],
    neighbours: Neighbours,
    counts: Counts,
    leaves: Leaves,
    positions: NDArray[np.int64],
    nearest: Counts,
) -> None:
    best = neighbours[0]
    k = best.shape[2]
    for row, position in enumerate(positions):
        count(lists, leaves, row, counts)
        counts[position] = 0  # a member is not its own neighbour
        select(counts, block_classes, nearest, k)
        best[position] = 0
        for label in range(len(nearest)):
            side = _SAME if label == block_classes[position // LANES] else _OTHER
            for j in range(k):
                if nearest[label, j] > best[position, side, k - 1]:
                    _offer(best, position, side, nearest[label, j])
        _settle(neighbours, position, leaves.shape[1])


@kernel
def _introduce(
    lists: Lists,
    block_classes: NDArray[np.int64],
    neighbours: Neighbours,
    counts: Counts,
    leaves: Leaves,
    positions: NDArray[np.int64],
) -> None:
    """Offer new members as neighbours to those that have a score already."""
    best, _, scores, floors = neighbours
    for row, new in enumerate(positions):
        count(lists, leaves, row, counts)
        for block, label in enumerate(block_classes):
            side = _SAME if label == block_classes[new // LANES] else _OTHER
            bits = np.int64(above(counts, block, floors))
            while bits:
                position = block * LANES + lowest_bit(bits)
                bits &= bits - 1
                if counts[position] > best[position, side, -1] and not np.isnan(scores[position]):
                    _offer(best, position, side, counts[position])
                    _settle(neighbours, position, leaves.shape[1])


@kernel
def _leaned_on(
    lists: Lists,
    block_classes: NDArray[np.int64],
    neighbours: Neighbours,
    counts: Counts,
    leaves: Leaves,
    classes: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """By position, the members that may have had one of these samples among their K best."""
    best, stale = neighbours[0], np.zeros(len(counts), np.bool_)
    floors = (np.maximum(neighbours[3], 1) - 1).astype(counts.dtype)  # A tie with the K-th counts too.
    for row in range(len(leaves)):
        count(lists, leaves, row, counts)
        for block, label in enumerate(block_classes):
            side = _SAME if label == classes[row] else _OTHER
            bits = np.int64(above(counts, block, floors))
            while bits:
                position = block * LANES + lowest_bit(bits)
                bits &= bits - 1
                stale[position] |= counts[position] >= best[position, side, -1]
    return stale


@kernel
def _bisect(ordered: NDArray[np.float64], value: float) -> tuple[int, int]:
    """How many are below the value, and how many are not above it."""
    below, not_above, size = 0, 0, len(ordered)
    while size:
        half = (size + 1) // 2
        below += half * (ordered[below + half - 1] < value)
        not_above += half * (ordered[not_above + half - 1] <= value)
        size -= half
    return below, not_above


@kernel
def _rank(
    lists: Lists,
    block_classes: NDArray[np.int64],
    neighbours: Neighbours,
    counts: Counts,
    ordered: NDArray[np.float64],
    leaves: Leaves,
    nearest: Counts,
    higher: NDArray[np.int64],
    equal: NDArray[np.int64],
) -> None:
    """For each sample and class, count the scores above the sample's and equal to it, its own included."""
    best, distances, scores, floors = neighbours
    n_classes, k = len(nearest), best.shape[2]
    top = np.empty(in_blocks(2 * k), counts.dtype)
    same, other = np.empty(n_classes, np.int64), np.empty(n_classes, np.int64)
    own = np.empty(n_classes)
    before, after = np.empty(len(counts)), np.empty(len(counts))
    for row in range(len(leaves)):
        count(lists, leaves, row, counts)
        select(counts, block_classes, nearest, k)
        sum_distances(nearest, k, leaves.shape[1], top, same, other)
        for label in range(n_classes):
            own[label] = ratio(same[label], other[label])
            below, not_above = _bisect(ordered, own[label])
            higher[row, label], equal[row, label] = len(ordered) - not_above, not_above - below + 1

        # A member that the sample comes near has one new score under its own class, and one under all others.
        # The second is listed, and applied below to every class, so here it is taken back for its own.
        changed = 0
        for block, label in enumerate(block_classes):
            bits = np.int64(above(counts, block, floors))
            while bits:
                at = np.uint64(block * LANES + lowest_bit(bits))
                bits &= bits - 1
                near, far = distances[at, _SAME], distances[at, _OTHER]
                as_same = ratio(near - max(0, np.int64(counts[at]) - best[at, _SAME, k - 1]), far)
                as_other = ratio(near, far - max(0, np.int64(counts[at]) - best[at, _OTHER, k - 1]))
                higher[row, label] += np.int64(as_same > own[label]) - np.int64(as_other > own[label])
                equal[row, label] += np.int64(as_same == own[label]) - np.int64(as_other == own[label])
                before[changed], after[changed] = scores[at], as_other
                changed += 1
        for label in range(n_classes):
            more_higher, more_equal, score = np.int64(0), np.int64(0), own[label]
            for i in range(changed):
                more_higher += np.int64(after[i] > score) - np.int64(before[i] > score)
                more_equal += np.int64(after[i] == score) - np.int64(before[i] == score)
            higher[row, label] += more_higher
            equal[row, label] += more_equal
