"""Which members are in each leaf.

Members have positions, and `LANES` consecutive positions make a block. A leaf lists its members as entries,
in order: a block's number in the high half of a word, and a bit for each member in the low half. Members of a
leaf mostly share a class and members of a block always do, so a crowded leaf has few entries, and each is
counted by one vector instruction.
"""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import LANES, add_bits, prefetch
from hccp_engine.errors import InputError
from hccp_engine.proximity.forest import Forest, Leaves

Counts = NDArray[np.unsignedinteger[Any]]
Lists = tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.int64]]

_START, _SIZE, _ROOM = range(3)
_MAX_ENTRIES = (1 << 32) - 1
_LINE = 8  # entries in a cache line
_AHEAD = 32  # how many lists before its turn a list is fetched: waiting for memory is most of the cost


class LeafIndex:
    """Every leaf's list of entries, in one pool. A list that outgrows its room moves to the pool's end."""

    def __init__(self, forest: Forest) -> None:
        self._first_leaf = np.cumsum(forest.leaf_counts) - forest.leaf_counts
        self._heads = np.zeros((forest.leaf_counts.sum(), 3), np.uint32)
        self._pool = np.zeros(0, np.int64)
        self._used = 0

    @property
    def lists(self) -> Lists:
        """The first argument of `count`."""
        return self._first_leaf, self._heads, self._pool

    def insert(self, leaves: Leaves, positions: NDArray[np.int64]) -> None:
        """Enter the members at these positions, whose leaves are `leaves[positions]`."""
        positions = np.sort(positions)
        done = 0
        while True:
            done, self._used, lacking = _insert(self.lists, self._used, leaves, positions, done)
            if not lacking:
                return
            self._repack(lacking)

    def delete(self, leaves: Leaves, positions: NDArray[np.int64]) -> None:
        """Undo `insert`."""
        _delete(self.lists, leaves, positions)

    def _repack(self, extra: int) -> None:
        """Close the gaps. The free space that this leaves pays for the next time."""
        sizes = self._heads[:, _SIZE]
        rooms = sizes + (sizes + 3) // 4
        used = int(rooms.sum(dtype=np.int64))
        length = used + used // 2 + len(sizes) + extra
        if length > _MAX_ENTRIES:
            raise InputError("The calibration set is too large to index. Use fewer samples or fewer trees.")
        pool = np.zeros(length, np.int64)
        _move_all(self._heads, rooms, self._pool, pool)
        self._pool, self._used = pool, used


@kernel
def count(lists: Lists, leaves: Leaves, row: int, counts: Counts) -> None:
    """Set `counts`, by position, to the number of trees in which a member shares a leaf with this row.

    Quickest when called for each row in turn.
    """
    first_leaf, heads, pool = lists
    n_trees, following = leaves.shape[1], min(row + 1, len(leaves) - 1)
    if row == 0:
        for tree in range(n_trees):
            prefetch(heads, 3 * (first_leaf[tree] + leaves[0, tree]))
    counts[:] = 0
    for ahead in range(n_trees + _AHEAD):
        if ahead < n_trees:
            prefetch(heads, 3 * (first_leaf[ahead] + leaves[following, ahead]))
            _fetch(heads, pool, uint64(first_leaf[ahead] + leaves[row, ahead]))
        if ahead >= _AHEAD:
            behind = uint64(ahead - _AHEAD)
            leaf = uint64(first_leaf[behind] + leaves[row, behind])
            at = uint64(heads[leaf, _START])
            end = at + heads[leaf, _SIZE]
            while at < end:
                add_bits(counts, pool[at] >> LANES, pool[at], 1)
                at += uint64(1)


@kernel
def recount(
    lists: Lists,
    leaves: Leaves,
    row: int,
    trees: NDArray[np.uint32],
    counts: Counts,
    labels: NDArray[np.uint32],
    touched: NDArray[np.bool_],
) -> None:
    """Turn the counts of the row before, which differs in these trees, into this row's.

    Each block has a label, and `touched` is set at the labels of those that change.
    """
    first_leaf, heads, pool = lists
    for tree in trees:
        for side in range(2):
            prefetch(pool, heads[uint64(first_leaf[tree] + leaves[row - side, tree]), _START])
    for tree in trees:
        for side in range(2):
            leaf = uint64(first_leaf[tree] + leaves[row - 1 + side, tree])
            at = uint64(heads[leaf, _START])
            end = at + heads[leaf, _SIZE]
            while at < end:
                add_bits(counts, pool[at] >> LANES, pool[at], 2 * side - 1)
                touched[labels[uint64(pool[at] >> LANES)]] = True
                at += uint64(1)


@kernel
def _fetch(heads: NDArray[np.uint32], pool: NDArray[np.int64], leaf: Any) -> None:
    """Start to bring the first lines of a leaf's list into the cache."""
    start, size = np.int64(heads[leaf, _START]), heads[leaf, _SIZE]
    for line in range(4):
        prefetch(pool, start + min(size, line * _LINE))


@kernel
def _lists_of(lists: Lists, leaves: Leaves, position: int, found: NDArray[np.int64]) -> None:
    """Set `found` to a member's leaf in each tree, numbered through the forest, and fetch their lists."""
    first_leaf, heads, pool = lists
    for tree in range(len(found)):
        found[tree] = first_leaf[tree] + leaves[position, tree]
        prefetch(heads, 3 * found[tree])
    for leaf in found:
        _fetch(heads, pool, uint64(leaf))


@kernel
def _seek(pool: NDArray[np.int64], start: Any, size: Any, block: int) -> Any:
    """Where a block's entry is in a list, or would be."""
    while size:
        half = (size + 1) >> 1
        start += half * (pool[uint64(start + half - 1)] >> LANES < block)
        size -= half
    return start


@kernel
def _insert(
    lists: Lists, used: Any, leaves: Leaves, positions: NDArray[np.int64], done: int
) -> tuple[int, int, int]:
    """Go on from (member, tree) pair number `done`. Returns that, `used`, and the room lacking, if any."""
    first_leaf, heads, pool = lists
    n_trees = len(first_leaf)
    found = np.empty(n_trees, np.int64)
    for i in range(done // n_trees, len(positions)):
        _lists_of(lists, leaves, positions[i], found)
        block, bit = positions[i] // LANES, 1 << positions[i] % LANES
        for tree in range(max(0, done - i * n_trees), n_trees):
            leaf = uint64(found[tree])
            start, size = np.int64(heads[leaf, _START]), np.int64(heads[leaf, _SIZE])
            at = _seek(pool, start, size, block)
            if at < start + size and pool[at] >> LANES == block:
                pool[at] |= bit
                continue
            if size == heads[leaf, _ROOM]:
                room: Any = 2 * size + 1
                if used + room > len(pool):
                    return i * n_trees + tree, used, room
                for j in range(size):
                    pool[uint64(used + j)] = pool[uint64(start + j)]
                heads[leaf, _START], heads[leaf, _ROOM] = used, room
                at, start, used = at - start + used, used, used + room
            for j in range(start + size, at, -1):
                pool[uint64(j)] = pool[uint64(j - 1)]
            pool[at] = block << LANES | bit
            heads[leaf, _SIZE] = size + 1
    return 0, used, 0


@kernel
def _delete(lists: Lists, leaves: Leaves, positions: NDArray[np.int64]) -> None:
    first_leaf, heads, pool = lists
    found = np.empty(len(first_leaf), np.int64)
    for position in positions:
        _lists_of(lists, leaves, position, found)
        block, bit = position // LANES, 1 << position % LANES
        for leaf in found:
            start, size = np.int64(heads[leaf, _START]), np.int64(heads[leaf, _SIZE])
            at = _seek(pool, start, size, block)
            pool[at] ^= bit
            if pool[at] == block << LANES:
                for j in range(at, start + size - 1):
                    pool[uint64(j)] = pool[uint64(j + 1)]
                heads[leaf, _SIZE] = size - 1


@kernel
def _move_all(
    heads: NDArray[np.uint32], rooms: NDArray[np.uint32], old: NDArray[np.int64], new: NDArray[np.int64]
) -> None:
    used = 0
    for leaf in range(len(heads)):
        start = heads[leaf, _START]
        for j in range(np.int64(heads[leaf, _SIZE])):
            new[used + j] = old[start + j]
        heads[leaf, _START], heads[leaf, _ROOM] = used, rooms[leaf]
        used += rooms[leaf]
