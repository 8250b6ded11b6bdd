import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from support.forests import comb_forest

from hccp_engine.errors import InputError
from hccp_engine.proximity.forest import Forest


def sklearn_leaves(fitted, X):
    numbers = [np.cumsum(tree.tree_.children_left < 0) - 1 for tree in fitted.estimators_]
    return np.column_stack([number[nodes] for number, nodes in zip(numbers, fitted.apply(X).T, strict=True)])


def data(rows, features, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)).round(1)
    X[rng.random(X.shape) < missing] = np.nan
    return X, rng.integers(3, size=rows)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("missing_in_training", [0.0, 0.3])
@pytest.mark.parametrize("rows", [1, 7, 1500])
def test_leaves_are_scikit_learns(kind, missing_in_training, rows):
    fitted = kind(12, random_state=0).fit(*data(300, 5, missing_in_training))
    X, _ = data(rows, 5, missing=0.2, seed=1)
    forest = Forest.from_sklearn(fitted)
    np.testing.assert_array_equal(forest.leaves(X), sklearn_leaves(fitted, X))
    np.testing.assert_array_equal(Forest.from_arrays(forest.to_arrays()).leaves(X), forest.leaves(X))
    assert list(forest.leaf_counts) == [tree.get_n_leaves() for tree in fitted.estimators_]


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_readings_at_and_beside_thresholds(kind):
    fitted = kind(5, random_state=0).fit(*data(200, 1))
    at = np.concatenate([tree.tree_.threshold for tree in fitted.estimators_]).astype(np.float32)
    extremes = np.float32([0.0, -0.0, 1e-45, -1e-45, 3e38, -3e38, np.nan, -np.nan])
    X = np.concatenate([at, np.nextafter(at, np.float32(9)), np.nextafter(at, np.float32(-9)), extremes])
    leaves = Forest.from_sklearn(fitted).leaves(X[:, None])
    np.testing.assert_array_equal(leaves, sklearn_leaves(fitted, X[:, None]))


@pytest.mark.parametrize(("rows", "width", "trees"), [(16, 8, 3), (33, 13, 64), (200, 70, 130)])
@pytest.mark.parametrize("missing_in_training", [0, 0.2])
def test_herds_reach_scikit_learns_leaves_in_any_order(rows, width, trees, missing_in_training):
    fitted = RandomForestClassifier(trees, random_state=0).fit(*data(200, width, missing_in_training))
    X, _ = data(rows, width, missing=0.2, seed=1)
    root = fitted.estimators_[0].tree_
    X[0, root.feature[0]] = min(root.threshold[0], 3e38)
    leaves = Forest.from_sklearn(fitted).leaves(X, np.random.default_rng(0).permutation(rows))
    np.testing.assert_array_equal(leaves, sklearn_leaves(fitted, X))


def test_more_features_than_16_bits_hold():
    X, y = data(20, 70_000)
    X[:, :66_000] = 0
    fitted = ExtraTreesClassifier(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(Forest.from_sklearn(fitted).leaves(X), sklearn_leaves(fitted, X))


def test_a_tree_with_more_leaves_than_16_bits_hold():
    readings = [0, 65_535, 65_536, 69_999]
    assert comb_forest(1, 70_000).leaves(np.c_[readings]).ravel().tolist() == readings


def test_a_jump_and_a_column_that_overflow_one_word():
    arrays = comb_forest(1, 5_000).to_arrays()
    arrays["n_features"][0] = 1 << 20
    arrays["features"][0], arrays["targets"][0] = (1 << 20) - 1, 9_997
    X = np.zeros((2, 1 << 20), np.float32)
    X[1, -1] = 1
    forest = Forest.from_arrays(arrays)
    assert forest.leaves(X).ravel().tolist() == [4_998, 4_999]
    np.testing.assert_array_equal(forest.to_arrays()["targets"], arrays["targets"])


def test_trees_that_are_one_leaf_and_no_rows():
    forest = Forest.from_sklearn(RandomForestClassifier(1100).fit([[0.0]], [0]))
    assert not forest.leaves([[np.nan], [5.0]]).any()
    assert forest.leaves(np.empty((0, 1))).shape == (0, 1100)


def test_rows_of_the_wrong_width_are_refused():
    with pytest.raises(InputError, match="rows of 1 values"):
        comb_forest(1, 2).leaves(np.zeros((1, 2)))


def test_damaged_arrays_are_refused_or_safe():
    X, y = data(40, 3, missing=0.1)
    arrays = Forest.from_sklearn(RandomForestClassifier(3, random_state=0).fit(X, y)).to_arrays()
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(600):
        name = rng.choice(["sizes", "features", "targets"])
        changed = arrays[name].copy()
        changed[rng.integers(len(changed))] = rng.choice([-(2**31), -2, -1, 0, 1, 2, 3, 9, 30, 2**31 - 1])
        try:
            forest = Forest.from_arrays(arrays | {name: changed})
        except InputError:
            refused += 1
        else:
            assert (forest.leaves(X) < forest.leaf_counts).all()
    assert 0 < refused < 600


@pytest.mark.parametrize("name", comb_forest(1, 2).to_arrays())
def test_missing_short_and_mistyped_arrays_are_refused(name):
    arrays = comb_forest(2, 3).to_arrays()
    good = arrays.pop(name)
    for bad in ({}, {name: good[:-1]}, {name: good.astype(np.float64)}, {name: good[None]}):
        with pytest.raises(InputError, match="damaged"):
            Forest.from_arrays(arrays | bad)
