import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import brute_force
from support.forests import comb_forest

from hccp_engine.errors import InputError
from hccp_engine.paper.transductive import CalibrationSet


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    n_trees=st.sampled_from([1, 2, 3, 6, 25]),
    n_leaves=st.sampled_from([1, 2, 3, 12]),
    n_classes=st.integers(1, 4),
    batch=st.sampled_from([2, 6, 30]),
    k=st.sampled_from([1, 1, 2, 3, 40]),
)
def test_p_values_equal_brute_force_as_v_grows_and_shrinks(seed, n_trees, n_leaves, n_classes, batch, k):
    """Few trees with few leaves make ties, duplicates, 0/0 and a/0 common. The last class is never in V."""
    rng = np.random.default_rng(seed)
    calibration = CalibrationSet(comb_forest(n_trees, n_leaves), k)
    held = {}
    for _ in range(3):
        leaves = rng.integers(n_leaves, size=(rng.integers(batch + 1), n_trees))
        classes = rng.integers(n_classes, size=len(leaves))
        held.update(zip(calibration.learn(leaves, classes), np.c_[classes, leaves], strict=True))
        gone = [slot for slot in held if rng.random() < 0.2]
        calibration.drop(gone)
        held = {slot: row for slot, row in held.items() if slot not in gone}

        V = np.array(list(held.values()), int).reshape(-1, n_trees + 1)
        sample, tau = rng.integers(n_leaves, size=(1, n_trees)), rng.random()
        assert len(calibration) == len(V)
        np.testing.assert_array_equal(
            calibration.p_values(sample, tau, n_classes + 1),
            brute_force.p_values(V[:, 1:], V[:, 0], sample, range(n_classes + 1), k, tau),
        )


@pytest.mark.parametrize("k", [1, 4])
def test_a_large_v_does_not_depend_on_batches_order_threads_or_members_dropped(k):
    rng = np.random.default_rng(k)
    forest = comb_forest(30, 6)
    classes = rng.integers(3, size=700)
    leaves = rng.integers(4, size=(700, 30)) + classes[:, None]
    at_once, in_turn = CalibrationSet(forest, k), CalibrationSet(forest, k)
    at_once.learn(leaves[:600], classes[:600], threads=2)
    extra = in_turn.learn(leaves[600:], classes[600:])
    for row in rng.permutation(600):
        in_turn.learn(leaves[[row]], classes[[row]])
    in_turn.drop(extra)
    p_values = at_once.p_values(leaves[500:], 0.3, 3)
    np.testing.assert_array_equal(in_turn.p_values(leaves[500:], 0.3, 3), p_values)
    np.testing.assert_array_equal(
        p_values[-1:], brute_force.p_values(leaves[:600], classes[:600], leaves[-1:], range(3), k, 0.3)
    )


def test_distances_past_16_bits():
    rng = np.random.default_rng(0)
    leaves, classes = rng.integers(2, size=(9, 40_000)), np.arange(8) % 2
    calibration = CalibrationSet(comb_forest(40_000, 2), k=5)
    calibration.learn(leaves[:8], classes)
    np.testing.assert_array_equal(
        calibration.p_values(leaves[8:], 0.5, 2),
        brute_force.p_values(leaves[:8], classes, leaves[8:], range(2), 5, 0.5),
    )


@pytest.mark.parametrize("k", [0, 2**26])
def test_k_past_exact_comparison_is_refused(k):
    with pytest.raises(InputError, match="k must be"):
        CalibrationSet(comb_forest(2, 2), k)
