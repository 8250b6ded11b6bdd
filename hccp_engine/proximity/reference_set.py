"""Forest proximity to labelled members, and the K nearest of each class.

Proximity is kept as a count: the number of trees in which two samples reach the same leaf.
"""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import LANES, above, count_bits, excess, insert, lowest_bit
from hccp_engine.errors import InputError
from hccp_engine.proximity.forest import Forest, Leaves
from hccp_engine.proximity.leaf_index import Counts, LeafIndex, Lists, count, recount

_FULL = (1 << LANES) - 1


class Members:
    """Labelled samples, known by their leaves. Each is in a slot, numbered from 0, that the caller chooses.

    Classes are numbers from 0. No result depends on the order in which members came and went. Any number of
    threads may read at once, while none writes.

    Attributes:
        positions: (slots,) where each member is in the index, or -1 for an empty slot.
        block_classes: the class of the members in each block of positions.
    """

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.count_dtype = np.min_scalar_type(forest.n_trees)
        self.index = LeafIndex(forest)
        self.positions = np.zeros(0, np.int64)
        self.block_classes = np.zeros(0, np.int64)
        self._taken = np.zeros(0, np.int64)  # for each block, a bit a position
        self._leaves = np.zeros((0, forest.n_trees), forest.leaf_dtype)  # by position
        self._last_leaf = (forest.leaf_counts - 1).astype(forest.leaf_dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def classes(self) -> NDArray[np.int64]:
        """(slots,) each member's class, or -1 for an empty slot."""
        return np.append(self.block_classes, -1)[self.positions // LANES]

    def leaves(self, slots: ArrayLike) -> Leaves:
        """(slots, trees) the leaves of the members in these slots, none of which is empty."""
        return self._leaves[self.positions[np.asarray(slots, np.int64)]]

    def add(self, leaves: Leaves, classes: ArrayLike) -> NDArray[np.int64]:
        """Put members in new slots after the last, and return those."""
        slots = np.arange(len(self.positions), len(self.positions) + len(leaves))
        self.put(slots, leaves, classes)
        return slots

    def put(self, slots: ArrayLike, leaves: Leaves, classes: ArrayLike) -> None:
        """Fill slots, replacing what they hold. Where a slot is named twice, the later member stays."""
        leaves = self.checked(leaves)
        slots, classes = np.asarray(slots, np.int64), np.asarray(classes, np.int64)
        if not slots.shape == classes.shape == (len(leaves),):
            raise ValueError("Each member needs one slot and one class.")
        if len(slots) == 0:
            return
        if min(slots.min(), classes.min()) < 0:
            raise ValueError("Slots and classes are numbered from 0.")
        if len(slots) > 1:
            slots, last = np.unique(slots[::-1], return_index=True)
            leaves, classes = leaves[::-1][last], classes[::-1][last]
        self.positions = grown(self.positions, slots[-1] + 1, -1)
        self.remove(slots)
        positions = self._allot(classes)
        self._leaves[positions] = leaves
        self.index.insert(self._leaves, positions)
        self.positions[slots] = positions
        self._size += len(slots)

    def remove(self, slots: ArrayLike) -> None:
        """Empty these slots, if they are not empty already."""
        slots = np.asarray(slots, np.int64)
        positions = self.positions[slots]
        positions = positions[positions >= 0]
        if len(positions):
            positions = np.unique(positions)
            self.index.delete(self._leaves, positions)
            np.bitwise_xor.at(self._taken, positions // LANES, 1 << positions % LANES)
            self.positions[slots] = -1
            self._size -= len(positions)

    def counts(self, leaves: Leaves) -> Counts:
        """(samples, slots) the proximity of each sample to each member, and 0 to an empty slot."""
        leaves = self.checked(leaves)
        counts = np.empty((len(leaves), len(self.positions)), self.count_dtype)
        _count_by_slot(self.index.lists, self.positions, leaves, self.scratch(), counts)
        return counts

    def nearest(
        self, leaves: Leaves, k: int, groups: NDArray[np.int64], order: NDArray[np.int64] | None = None
    ) -> NDArray[np.int64]:
        """(samples, groups) the sum of the k highest counts among each group's members.

        Args:
            groups: (groups, 2) the first and the last class of each, which are the same or successive.
            order: of the rows. It is quicker if each is then mostly like the one before it.
        """
        leaves, sums = self.checked(leaves), np.zeros((len(leaves), len(groups)), np.int64)
        if sums.size and len(self.block_classes):
            order, blocks = np.arange(len(leaves)) if order is None else order, self.block_classes.argsort()
            groups = np.hstack([groups, self.block_classes[blocks].searchsorted(groups + np.arange(2))])
            index = self.index.lists, self.block_classes.astype(np.uint32), blocks, groups
            _sum_nearest(*index, leaves[order], order, k, self.scratch(), sums)
        return sums

    def checked(self, leaves: Leaves) -> Leaves:
        """Leaves as kernels take them. Kernels check no bounds, and leaves may come from a stored record."""
        if (
            leaves.shape[1:] != (self.forest.n_trees,)
            or (leaves > self._last_leaf).any()
            or (leaves.dtype.kind != "u" and (leaves < 0).any())
        ):
            raise InputError("These leaves are not of this model's forest.")
        return np.require(leaves, self.forest.leaf_dtype, ("C", "A", "W"))

    def scratch(self) -> Counts:
        """Room for one sample's counts by position, with each block on a cache line of its own."""
        length = len(self.block_classes) * LANES
        room = np.empty(length + LANES, self.count_dtype)
        skip = -room.ctypes.data // room.itemsize % LANES
        return room[skip : skip + length]

    def _allot(self, classes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Take a free position for each class given, in a block of that class."""
        positions = np.empty(len(classes), np.int64)
        done = _take_positions(self.block_classes, self._taken, classes, positions)
        if done < len(classes):
            lacking = (np.bincount(classes[done:]) + LANES - 1) // LANES
            blocks = len(self._taken) + int(lacking.sum())
            self.block_classes = grown(self.block_classes, blocks, 0)
            self._taken = grown(self._taken, blocks, 0)
            if blocks * LANES > len(self._leaves):
                self._leaves = grown(self._leaves, blocks * LANES * 5 // 4, 0)
            _take_positions(self.block_classes, self._taken, classes[done:], positions[done:])
        return positions


def grown(array: NDArray[Any], length: int, fill: float) -> NDArray[Any]:
    """The array with at least `length` rows, the new ones holding `fill`."""
    if length <= len(array):
        return array
    return np.concatenate([array, np.full((length - len(array), *array.shape[1:]), fill, array.dtype)])


@kernel
def in_blocks(length: int) -> int:
    """The length rounded up to whole blocks."""
    return (length + LANES - 1) // LANES * LANES


@kernel
def select(counts: Counts, block_classes: NDArray[np.int64], ranked: Counts, k: int) -> None:
    """Start each row of `ranked`, which is (classes, `in_blocks(k)`), with that class's k highest counts."""
    ranked[:] = 0
    n_classes, parts = len(ranked), ranked.shape[1] // LANES
    for block in range(len(block_classes)):
        label = block_classes[block]
        if label < n_classes:
            bits = np.int64(above(counts, block, ranked[uint64(label), uint64(k - 1)]))
            while bits:
                value = counts[uint64(block * LANES + lowest_bit(bits))]
                bits &= bits - 1
                if parts == 1:
                    insert(ranked, label, value)
                else:
                    for part in range(label * parts, (label + 1) * parts):
                        value = insert(ranked, part, value)


@kernel
def _sum_nearest(
    lists: Lists,
    labels: NDArray[np.uint32],
    blocks: NDArray[np.int64],
    groups: NDArray[np.int64],
    leaves: Leaves,
    places: NDArray[np.int64],
    k: int,
    counts: Counts,
    sums: NDArray[np.int64],
) -> None:
    """A plant's next sample reaches nearly the same leaves, so its counts are the last ones, mended.

    Args:
        labels: each block's class.
        blocks: in order of class.
        groups: (groups, 4) each one's first and last class, and where its blocks start and end in `blocks`.
    """
    n_trees, stale = leaves.shape[1], np.empty(max(int(labels.max()), int(groups[:, 1].max())) + 1, np.bool_)
    kths, latest = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int64)
    moved = np.empty(n_trees, np.uint32)
    for row, place in enumerate(places):
        n_moved = uint64(0)
        for tree in range(n_trees):
            moved[n_moved] = tree
            n_moved += uint64(leaves[row, tree] != leaves[row - 1, tree])
        if row == 0 or 2 * n_moved > n_trees:
            count(lists, leaves, row, counts)
            stale[:] = True
        else:
            stale[:] = False
            recount(lists, leaves, row, moved[:n_moved], counts, labels, stale)
        for i in range(len(groups)):
            if stale[uint64(groups[i, 0])] | stale[uint64(groups[i, 1])]:
                latest[i], kths[i] = _sum_highest(
                    counts, blocks, groups[i, 2], groups[i, 3], k, kths[i], n_trees
                )
            sums[place, i] = latest[i]


@kernel
def _sum_highest(
    counts: Counts, blocks: NDArray[np.int64], start: int, end: int, k: int, kth: int, high: int
) -> tuple[int, int]:
    """The sum of the k highest counts in `blocks[start:end]`, and the k-th, of which `kth` is a guess."""
    low, step = 0, 1
    while True:
        over, level, beyond = 0, 0, 0
        for i in range(start, end):
            block = blocks[uint64(i)]
            over += count_bits(above(counts, block, kth))
            level += count_bits(above(counts, block, kth - 1))
            beyond += excess(counts, block, kth)
        if over > k:
            low, kth = kth + 1, min(kth + step, (kth + 1 + high) // 2)
        elif level < k and kth:
            high, kth = kth - 1, max(kth - step, (low + kth) // 2)
        else:
            return k * kth + beyond, kth
        step *= 2


@kernel
def _count_by_slot(
    lists: Lists, positions: NDArray[np.int64], leaves: Leaves, counts: Counts, by_slot: Counts
) -> None:
    for row in range(len(leaves)):
        count(lists, leaves, row, counts)
        for slot, position in enumerate(positions):
            by_slot[row, slot] = counts[position] if position >= 0 else 0


@kernel
def _take_positions(
    block_classes: NDArray[np.int64],
    taken: NDArray[np.int64],
    classes: NDArray[np.int64],
    positions: NDArray[np.int64],
) -> int:
    """Fill `positions` until the blocks run out, and say how many. An empty block suits any class."""
    for i, label in enumerate(classes):
        chosen = -1
        for block in range(len(taken)):
            if block_classes[block] == label and 0 < taken[block] < _FULL:
                chosen = block
                break
            if chosen < 0 and taken[block] == 0:
                chosen = block
        if chosen < 0:
            return i
        lane = lowest_bit(~taken[chosen])
        block_classes[chosen] = label
        taken[chosen] |= 1 << lane
        positions[i] = chosen * LANES + lane
    return len(classes)
