"""A fitted forest reduced to what finds a sample's leaves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import prefetch
from hccp_engine.errors import InputError

Leaves = NDArray[np.unsignedinteger[Any]]

_FIELDS = {
    "n_features": np.int64,
    "sizes": np.int64,
    "features": np.int32,
    "thresholds": np.float32,
    "missing_left": np.bool_,
    "targets": np.int32,
}

# Readings are compared as keys: unsigned integers in the order of the floats. A missing reading has the
# highest key, so it goes right, unless the node adds 1 to the key, which wraps it round to the lowest.
_ZERO_KEY = 1 << 31
_MISSING_KEY = (1 << 32) - 1

_WALKS = 1024  # (sample, tree) pairs that descend together, so that their waits for memory overlap
_STEPS = 4  # taken between two looks at which walks have arrived
_KEYS = 1 << 16  # readings held at a time: they stay in the cache while the trees pass through it


class Forest:
    """Reaches the same leaves as scikit-learn's `apply`. Built by `from_sklearn` or `from_arrays`.

    Attributes:
        leaf_counts: (trees,) the number of leaves in each tree.
        leaf_dtype: the type of leaf numbers: 16 bits where every tree allows, else 32.
    """

    def __init__(
        self,
        n_features: NDArray[np.int64],
        sizes: NDArray[np.int64],
        features: NDArray[np.int32],
        thresholds: NDArray[np.float32],
        missing_left: NDArray[np.bool_],
        targets: NDArray[np.int32],
    ) -> None:
        self.n_features = int(n_features[0])
        self.n_trees = len(sizes)
        self._roots = (np.cumsum(sizes) - sizes).astype(np.int64)
        leaf = features < 0
        self.leaf_counts: NDArray[np.int64] = np.add.reduceat(leaf, self._roots, dtype=np.int64)
        self.leaf_dtype = np.dtype(np.uint16 if self.leaf_counts.max() <= 1 << 16 else np.uint32)

        # A node is two words: the threshold's key, and (jump to the left child, column, missing_left).
        # A leaf holds its number and 0: it jumps nowhere on column 0, whose key is below every other.
        self._shift = self.n_features.bit_length() + 1
        jumps = np.where(leaf, 0, targets)
        word: Any = np.uint32 if int(jumps.max()).bit_length() + self._shift <= 32 else np.uint64
        splits = jumps.astype(word) << self._shift | (features + 1).astype(word) << 1 | missing_left
        keys = np.empty(len(thresholds), np.uint32)
        _write_keys(thresholds.view(np.int32).copy(), keys)
        self._nodes = np.empty((len(leaf), 2), word)
        self._nodes[:, 0] = np.where(leaf, targets.astype(np.uint32), keys + missing_left)
        self._nodes[:, 1] = np.where(leaf, 0, splits)

    @classmethod
    def from_sklearn(cls, fitted: Any, most: int | None = None) -> "Forest":
        """From a forest's first trees. A tree's leaves are numbered in the order of its nodes."""
        trees = [_tree_arrays(estimator.tree_) for estimator in fitted.estimators_[:most]]
        return cls(
            np.array([fitted.n_features_in_]),
            np.array([len(tree["features"]) for tree in trees]),
            **{name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]},
        )

    @classmethod
    def joined(cls, parts: Sequence[tuple["Forest", NDArray[np.int64]]], n_features: int) -> "Forest":
        """One forest from several, each with the places of its own features among `n_features`."""
        arrays = [forest.to_arrays() for forest, _ in parts]
        for own, (_, columns) in zip(arrays, parts, strict=True):
            own["features"] = np.append(columns, -1).astype(np.int32)[own["features"]]
        merged = {name: np.concatenate([own[name] for own in arrays]) for name in _FIELDS}
        return cls(**merged | {"n_features": np.array([n_features])})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Forest":
        """The inverse of `to_arrays`. Whatever the arrays hold, an accepted forest is safe to walk."""
        for name, dtype in _FIELDS.items():
            if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != 1:
                raise _damaged(f"'{name}' is missing or of the wrong type")
        fields = {name: np.ascontiguousarray(arrays[name]) for name in _FIELDS}
        _check(**fields)
        return cls(**fields)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The stored form: `sizes` nodes a tree, and the trees one after another.

        A leaf has feature -1, and its number as target. A split's target is the distance to its left
        child, which the right child follows.
        """
        first, second = self._nodes[:, 0], self._nodes[:, 1]
        leaf = second == 0
        missing_left = (second & 1).astype(np.bool_)
        signed = (first - missing_left).astype(np.int64) - _ZERO_KEY
        thresholds = np.copysign(np.abs(signed).astype(np.uint32).view(np.float32), signed, dtype=np.float32)
        return {
            "n_features": np.array([self.n_features], np.int64),
            "sizes": np.diff(self._roots, append=len(leaf)),
            "features": ((second & (1 << self._shift) - 1) >> 1).astype(np.int32) - 1,
            "thresholds": np.where(leaf, np.float32(0), thresholds),
            "missing_left": missing_left,
            "targets": np.where(leaf, first, second >> self._shift).astype(np.int32),
        }

    def leaves(self, X: ArrayLike) -> Leaves:
        """(samples, trees) the leaf that each row of X reaches in each tree. NaN is a missing reading."""
        values = np.ascontiguousarray(X, dtype=np.float32)
        if values.ndim != 2 or values.shape[1] != self.n_features:
            raise InputError(f"Expected rows of {self.n_features} values, but got shape {values.shape}.")
        leaves = np.empty((len(values), self.n_trees), self.leaf_dtype)
        _find_leaves(self._nodes.ravel(), self._roots, self._shift, values.view(np.int32), leaves.ravel())
        return leaves


def _tree_arrays(tree: Any) -> dict[str, NDArray[Any]]:
    """One scikit-learn tree in the stored form."""
    splits = np.flatnonzero(tree.children_left >= 0)
    order = np.zeros(tree.node_count, np.intp)
    order[1::2], order[2::2] = tree.children_left[splits], tree.children_right[splits]
    leaf = tree.children_left < 0
    targets = np.where(leaf, np.cumsum(leaf) - 1, 2 * np.cumsum(~leaf) - 1)[order]
    leaf = leaf[order]
    # A 32-bit reading is at most a 64-bit threshold just when it is at most that threshold rounded down.
    exact = tree.threshold[order]
    nearest = exact.astype(np.float32)
    return {
        "features": np.where(leaf, -1, tree.feature[order]).astype(np.int32),
        "thresholds": np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest),
        "missing_left": tree.missing_go_to_left[order].astype(np.bool_),
        "targets": np.where(leaf, targets, targets - np.arange(len(order))).astype(np.int32),
    }


def _damaged(why: str) -> InputError:
    return InputError(f"The model's forest is damaged: {why}. Copy the file again, or train a new model.")


def _check(n_features: NDArray[np.int64], sizes: NDArray[np.int64], **nodes: NDArray[Any]) -> None:
    """Every jump goes forward and stays in its tree, so every walk ends, at a leaf numbered within range."""
    features, targets = nodes["features"], nodes["targets"]
    if len(n_features) != 1 or not 0 < n_features[0] < 1 << 30:
        raise _damaged("the number of features is out of range")
    if len(sizes) == 0 or sizes.min() < 1 or sizes.max() > len(features):
        raise _damaged("a tree's size is out of range")
    if any(len(column) != sizes.sum() for column in nodes.values()):
        raise _damaged("the trees' sizes don't match their nodes")
    if features.min() < -1 or features.max() >= n_features[0] or np.isnan(nodes["thresholds"]).any():
        raise _damaged("a split has no valid feature or threshold")
    leaf = features < 0
    ends = np.cumsum(sizes)
    leaf_counts = np.add.reduceat(leaf, ends - sizes, dtype=np.int64)
    room = np.repeat(ends - 1, sizes) - np.arange(len(leaf))
    if ((targets < ~leaf) | (targets >= np.where(leaf, np.repeat(leaf_counts, sizes), room))).any():
        raise _damaged("a node points outside its tree")


@kernel
def _write_keys(bits: NDArray[np.int32], keys: NDArray[np.uint32]) -> None:
    """The keys of 32-bit floats, given as their bits."""
    for i in range(len(bits)):
        size = bits[i] & 0x7FFFFFFF
        key = _ZERO_KEY - size if bits[i] < 0 else _ZERO_KEY + size
        keys[i] = _MISSING_KEY if size > 0x7F800000 else key


@kernel
def _find_leaves(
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
            _write_keys(bits[first_row + row], keys[row * width + 1 :])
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
