"""Forests of a chosen shape, without training."""

import numpy as np

from hccp_engine.proximity.forest import Forest


def comb_forest(n_trees, n_leaves):
    """Equal trees on one feature, in which the reading i reaches leaf i."""
    size = 2 * n_leaves - 1
    node = np.arange(size)
    split = (node % 2 == 0) & (node < size - 1)
    return Forest.from_arrays(
        {
            "n_features": np.array([1]),
            "sizes": np.full(n_trees, size),
            "features": np.tile(np.where(split, 0, -1), n_trees).astype(np.int32),
            "thresholds": np.tile(node // 2, n_trees).astype(np.float32),
            "missing_left": np.zeros(size * n_trees, bool),
            "targets": np.tile(np.where(split, 1, node // 2), n_trees).astype(np.int32),
        }
    )
