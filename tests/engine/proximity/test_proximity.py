import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import brute_force
from support.forests import comb_forest

from hccp_engine.errors import InputError
from hccp_engine.proximity.reference_set import Members

EACH = np.array([[0, 0], [1, 1]])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    n_trees=st.integers(1, 40),
    n_leaves=st.sampled_from([1, 2, 5, 60]),
    n_classes=st.integers(1, 5),
    n_slots=st.sampled_from([3, 40, 400]),
    k=st.sampled_from([1, 2, 7, 20, 32, 33, 70]),
)
def test_members_that_come_and_go_agree_with_brute_force(seed, n_trees, n_leaves, n_classes, n_slots, k):
    rng = np.random.default_rng(seed)
    members = Members(comb_forest(n_trees, n_leaves))
    held, classes = np.full((n_slots, n_trees), -1), np.full(n_slots, -1)
    for _ in range(5):
        slots = np.append(rng.integers(n_slots, size=rng.integers(n_slots)), n_slots - 1)
        leaves = rng.integers(n_leaves, size=(len(slots), n_trees))
        labels = rng.integers(n_classes, size=len(slots))
        members.put(slots, leaves, labels)
        held[slots], classes[slots] = leaves, labels
        gone = rng.integers(n_slots, size=rng.integers(n_slots))
        members.remove(gone)
        held[gone], classes[gone] = -1, -1

        samples = rng.integers(n_leaves, size=(8, n_trees))
        # Like a plant's, most keep most of the leaves of an earlier one.
        samples = np.where(rng.random(samples.shape) < rng.random((8, 1)) ** 2, samples, samples[0])
        counts = brute_force.shared_leaves(samples, held)
        groups = np.array([(label, label + more) for label in range(n_classes) for more in (0, 1)])
        sums = members.nearest(samples, k, groups, rng.permutation(8))
        assert len(members) == (classes >= 0).sum()
        np.testing.assert_array_equal(members.classes, classes)
        np.testing.assert_array_equal(members.counts(samples), counts)
        assert sums.tolist() == [
            [sum(brute_force.highest(row[np.isin(classes, group)], k)) for group in groups] for row in counts
        ]


def test_without_members_every_count_is_zero():
    assert Members(comb_forest(4, 2)).nearest(np.zeros((1, 4), np.uint16), 2, EACH).tolist() == [[0, 0]]


@pytest.mark.parametrize(("n_trees", "n_leaves"), [(255, 2), (256, 2), (65_535, 2), (65_536, 2), (2, 70_000)])
def test_counts_and_leaves_at_the_edges_of_their_types(n_trees, n_leaves):
    members = Members(comb_forest(n_trees, n_leaves))
    last = n_leaves - 1
    members.add(np.repeat([[last], [last % 65_536 - 1]], n_trees, axis=1), [0, 1])
    assert members.nearest(members.leaves([0]), 1, EACH).tolist() == [[n_trees, 0]]


def test_memory_stays_flat_while_members_are_replaced():
    rng = np.random.default_rng(0)
    members = Members(comb_forest(10, 50))
    sizes = []
    for step in range(400):
        members.put(rng.integers(200, size=50), rng.integers(50, size=(50, 10)), np.full(50, step // 10))
        sizes.append(members.index.lists[2].nbytes + members.scratch().nbytes)
    assert max(sizes[200:]) < 1.5 * max(sizes[:100])


@pytest.mark.parametrize("leaves", [[[0, 3]], [[-1, 0]], [[0, 65_536]], [[0]], [0, 0]])
def test_leaves_of_another_forest_are_refused(leaves):
    members = Members(comb_forest(2, 3))
    with pytest.raises(InputError):
        members.add(np.array(leaves), [0])
    with pytest.raises(InputError):
        members.nearest(np.array(leaves), 1, EACH)
