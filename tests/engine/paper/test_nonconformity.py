import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support import brute_force

from hccp_engine.paper.nonconformity import MAX_DISTANCE, ratio, sum_distances
from hccp_engine.proximity.reference_set import in_blocks


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    n_trees=st.sampled_from([1, 3, 1000]),
    n_classes=st.integers(1, 6),
    members=st.sampled_from([0, 3, 30, 300]),
    k=st.sampled_from([1, 2, 7, 16, 17, 70]),
)
def test_scores_equal_formula_3(seed, n_trees, n_classes, members, k):
    rng = np.random.default_rng(seed)
    counts, classes = rng.integers(n_trees + 1, size=members), rng.integers(n_classes, size=members)
    best = np.array(
        [brute_force.highest(counts[classes == label], k) for label in range(n_classes)], np.uint16
    )
    same, other = np.empty((2, n_classes), np.int64)
    sum_distances(best, k, n_trees, np.empty(in_blocks(2 * k), np.uint16), same, other)
    expected = [float(brute_force.score(counts, classes, label, k, n_trees)) for label in range(n_classes)]
    assert list(map(ratio, same, other, strict=True)) == expected


def test_the_closest_fractions_allowed_stay_apart():
    top = MAX_DISTANCE
    assert ratio(top, top - 1) < ratio(top - 1, top - 2)
    assert ratio(top - 1, top) > ratio(top - 2, top - 1)
    assert ratio(3 * 1_234_567, 7 * 1_234_567) == ratio(3, 7)
