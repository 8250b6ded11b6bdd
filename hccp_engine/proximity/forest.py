"""A fitted forest reduced to what finds a sample's leaves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.simd import SQUARE
from hccp_engine.errors import InputError
from hccp_engine.proximity.descent import ZERO_KEY, walk_in_herds, walk_singly, write_keys
from hccp_engine.proximity.descent import Leaves as Leaves

_LEAST_HERD = 16

_FIELDS = {
    "n_features": np.int64,
    "sizes": np.int64,
    "features": np.int32,
    "thresholds": np.float32,
    "missing_left": np.bool_,
    "targets": np.int32,
}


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

        # See `descent.py` for the form of a node.
        self._shift = self.n_features.bit_length() + 1
        jumps = np.where(leaf, 0, targets)
        word: Any = np.uint32 if int(jumps.max()).bit_length() + self._shift <= 32 else np.uint64
        splits = jumps.astype(word) << self._shift | (features + 1).astype(word) << 1 | missing_left
        keys = np.empty(len(thresholds), np.uint32)
        write_keys(thresholds.view(np.int32).copy(), keys)
        self._nodes = np.empty((len(leaf), 2), word)
        self._nodes[:, 0] = np.where(leaf, targets.astype(np.uint32), keys + missing_left)
        self._nodes[:, 1] = np.where(leaf, 0, splits)

    @classmethod
    def from_sklearn(cls, fitted: Any, most: int | None = None) -> Forest:
        """From a forest's first trees. A tree's leaves are numbered in the order of its nodes."""
        trees = [_tree_arrays(estimator.tree_) for estimator in fitted.estimators_[:most]]
        return cls(
            np.array([fitted.n_features_in_]),
            np.array([len(tree["features"]) for tree in trees]),
            **{name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]},
        )

    @classmethod
    def joined(cls, parts: Sequence[tuple[Forest, NDArray[np.int64]]], n_features: int) -> Forest:
        """One forest from several, each with the places of its own features among `n_features`."""
        arrays = [forest.to_arrays() for forest, _ in parts]
        for own, (_, columns) in zip(arrays, parts, strict=True):
            own["features"] = np.append(columns, -1).astype(np.int32)[own["features"]]
        merged = {name: np.concatenate([own[name] for own in arrays]) for name in _FIELDS}
        return cls(**merged | {"n_features": np.array([n_features])})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Forest:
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
        signed = (first - missing_left).astype(np.int64) - ZERO_KEY
        thresholds = np.copysign(np.abs(signed).astype(np.uint32).view(np.float32), signed, dtype=np.float32)
        return {
            "n_features": np.array([self.n_features], np.int64),
            "sizes": np.diff(self._roots, append=len(leaf)),
            "features": ((second & (1 << self._shift) - 1) >> 1).astype(np.int32) - 1,
            "thresholds": np.where(leaf, np.float32(0), thresholds),
            "missing_left": missing_left,
            "targets": np.where(leaf, first, second >> self._shift).astype(np.int32),
        }

    def leaves(self, X: ArrayLike, order: NDArray[np.int64] | None = None) -> Leaves:
        """(samples, trees) the leaf that each row of X reaches in each tree. NaN is a missing reading.

        It is quicker given an order of the rows in which each is mostly like the one before it.
        """
        values = np.ascontiguousarray(X, dtype=np.float32)
        if values.ndim != 2 or values.shape[1] != self.n_features:
            raise InputError(f"Expected rows of {self.n_features} values, but got shape {values.shape}.")
        leaves = np.empty((len(values), self.n_trees), self.leaf_dtype)
        forest = self._nodes.ravel(), self._roots, self._shift
        if order is not None and len(values) >= _LEAST_HERD and self.n_features >= SQUARE:
            walk_in_herds(*forest, values.view(np.int32), order, leaves.ravel())
        else:
            walk_singly(*forest, values.view(np.int32), leaves.ravel())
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
