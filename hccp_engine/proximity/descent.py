"""Finding samples' leaves: one by one, or in herds that part only where their readings do.

A node is two words: its threshold's key, and (jump to the left child, column, missing_left). A leaf holds its
number and 0: it jumps nowhere on column 0, whose key is below every other.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import LANES, SQUARE, above_after_adding, add_bits, prefetch, transpose

Leaves = NDArray[np.unsignedinteger[Any]]

# Readings are compared as keys: unsigned integers in the order of the floats. A missing reading has the
# highest key, so it goes right, unless the node adds 1 to the key, which wraps it round to the lowest.
ZERO_KEY = 1 << 31
_MISSING_KEY = (1 << 32) - 1

_WALKS = 1024  # (sample, tree) pairs that descend together, so that their waits for memory overlap
_STEPS = 4  # taken between two looks at which walks have arrived
_KEYS = 1 << 16  # readings held at a time: they stay in the cache while the trees pass through it
_HERD_TREES = 64  # that a herd descends at once


@kernel
def write_keys(bits: NDArray[np.int32], keys: NDArray[np.uint32]) -> None:
    """The keys of 32-bit floats, given as their bits."""
    for i in range(len(bits)):
        keys[i] = _key(bits[i])


@kernel
def _key(bits: np.int32) -> np.uint32:
    size = np.int32(bits & 0x7FFFFFFF)
    key = uint32(ZERO_KEY + np.int32(-size if bits < 0 else size))
    return uint32(_MISSING_KEY) if size > np.int32(0x7F800000) else key


@kernel
def walk_singly(
    nodes: NDArray[Any], roots: NDArray[np.int64], shift: int, bits: NDArray[np.int32], leaves: Leaves
) -> None:
    """Walk a tile of samples down a tile of trees at a time: many trees for one sample, few for many."""
    n, width, n_trees = len(bits), bits.shape[1] + 1, len(roots)
    rows = max(1, min(n, _WALKS, _KEYS // width))
    keys = np.empty(rows * width, np.uint32)
    walks = np.empty(_WALKS, np.uint64), np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint64)
    at, first_keys, places = walks
    for first_row in range(0, n, rows):
        n_rows = min(rows, n - first_row)
        for row in range(n_rows):
            keys[row * width] = 0
            write_keys(bits[first_row + row], keys[row * width + 1 :])
        trees = _WALKS // n_rows
        for first_tree in range(0, n_trees, trees):
            end = uint64(0)
            for tree in range(first_tree, min(first_tree + trees, n_trees)):
                root, place = roots[tree], first_row * n_trees + tree
                for row in range(n_rows):
                    at[end], first_keys[end], places[end] = root, row * width, place + row * n_trees
                    end += uint64(1)
            _descend(nodes, uint64(shift), keys, walks, end, leaves)


@kernel
def _descend(
    nodes: NDArray[Any],
    shift: Any,
    keys: NDArray[np.uint32],
    walks: tuple[NDArray[Any], NDArray[Any], NDArray[Any]],
    end: Any,
    leaves: Leaves,
) -> None:
    """Step all walks in turn, so that each one's next node is fetched while the others move.

    No branch depends on a reading. Indices are unsigned, which spares numba's test for negative ones.
    """
    at, first_keys, places = walks
    one, two = uint64(1), uint64(2)
    columns = (one << shift - one) - one
    while end:
        for _ in range(_STEPS):
            for i in range(uint64(0), end):
                threshold, link = nodes[two * at[i]], uint64(nodes[two * at[i] + one])
                key = uint32(keys[first_keys[i] + (link >> one & columns)] + (link & one))
                node = at[i] + (link >> shift) + uint64(key > threshold)
                at[i] = node
                prefetch(nodes, two * node)
        kept = uint64(0)
        for i in range(uint64(0), end):
            node, first_key, place = at[i], first_keys[i], places[i]
            leaf, link = nodes[two * node], nodes[two * node + one]
            leaves[place] = leaf
            at[kept], first_keys[kept], places[kept] = node, first_key, place
            kept += uint64(link != 0)
        end = kept


@kernel
def walk_in_herds(
    nodes: NDArray[Any],
    roots: NDArray[np.int64],
    shift: int,
    bits: NDArray[np.int32],
    order: NDArray[np.int64],
    leaves: Leaves,
) -> None:
    """Take `LANES` rows at a time, in this order. A node is asked once for all of them that reach it."""
    (n, width), n_trees = bits.shape, len(roots)
    turned, starts = np.empty(SQUARE * LANES, np.int32), np.empty(LANES, np.int64)
    room = np.empty((width + 2) * LANES, np.uint32)
    keys = room[-np.int64(room.ctypes.data) // 4 % LANES :]  # Each column starts a cache line.
    found = np.empty((_HERD_TREES, LANES), leaves.dtype)
    herds = np.empty((3, 2, _HERD_TREES * LANES + 2), np.uint64)
    for first in range(0, n, LANES):
        size = min(LANES, n - first)
        for i in range(LANES):
            starts[i] = order[first + min(i, size - 1)] * width
        for next_column in range(0, width, SQUARE):
            column = min(next_column, width - SQUARE)
            for i in range(0, LANES, SQUARE):
                transpose(bits, starts, i, column, turned, i)
            for i in range(SQUARE * LANES):
                keys[uint64((column + 1) * LANES + i)] = _key(turned[i])
        for first_tree in range(0, n_trees, _HERD_TREES):
            own_roots = roots[first_tree : first_tree + _HERD_TREES]
            _part(nodes, own_roots, uint64(shift), keys, uint64((1 << size) - 1), herds, found)
            for i in range(size):
                place = order[first + i] * n_trees + first_tree
                for tree in range(len(own_roots)):
                    leaves[uint64(place + tree)] = found[tree, i]


@kernel
def _part(
    nodes: NDArray[Any],
    roots: NDArray[np.int64],
    shift: Any,
    keys: NDArray[np.uint32],
    everyone: Any,
    herds: NDArray[np.uint64],
    found: Leaves,
) -> None:
    """Fill `found`, which is (trees, `LANES`), a level of all the trees at a time.

    A herd is a node, and a word with its tree above a bit for each of its rows. No branch depends on those.
    """
    nodes_at, rows_at, split_at, split_rows = herds[0, 0], herds[0, 1], herds[1, 0], herds[1, 1]
    leaf_numbers, leaf_rows = herds[2, 0], herds[2, 1]
    zero, one, two, lanes = uint64(0), uint64(1), uint64(2), uint64(LANES)
    columns, all_rows = (one << shift - one) - one, (one << lanes) - one
    for tree in range(len(roots)):
        nodes_at[tree], rows_at[tree] = roots[tree], uint64(tree) << lanes | everyone
    count, arrived = uint64(len(roots)), zero
    while count:
        splits = zero
        for i in range(zero, count):
            node, rows = nodes_at[i], rows_at[i]
            first, link = nodes[two * node], uint64(nodes[two * node + one])
            split_at[splits], split_rows[splits] = node, rows
            leaf_numbers[arrived], leaf_rows[arrived] = first, rows
            splits, arrived = splits + uint64(link != 0), arrived + uint64(link == 0)
            prefetch(keys, (link >> one & columns) * lanes)
            prefetch(keys, (link >> one & columns) * lanes + lanes // two)
        count = zero
        for i in range(zero, splits):
            node, rows = split_at[i], split_rows[i]
            threshold, link = nodes[two * node], uint64(nodes[two * node + one])
            right = uint64(above_after_adding(keys, link >> one & columns, link & one, threshold))
            nodes_at[count], rows_at[count] = node + (link >> shift), rows & ~right
            count += uint64(rows & ~right & all_rows != 0)
            nodes_at[count], rows_at[count] = node + (link >> shift) + one, rows & (right | ~all_rows)
            count += uint64(rows & right != 0)
    found[:] = 0
    for i in range(zero, arrived):
        add_bits(found, leaf_rows[i] >> lanes, leaf_rows[i], leaf_numbers[i])
