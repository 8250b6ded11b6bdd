import numpy as np
import pytest

from hccp_engine.evaluation.reproduction.experiments import STEPS, paper_samples, reproduce
from hccp_engine.evaluation.reproduction.rivals import cp_knn, icp_knn


def score(x, label, neighbours, classes):
    distances = np.linalg.norm(neighbours - x, axis=1)
    same, other = (distances[side].min(initial=np.inf) for side in (classes == label, classes != label))
    return 1 if same == other else same / other if other else np.inf


def p_value(scores, tau):
    """The sample's own score is the last."""
    return (sum(s > scores[-1] for s in scores) + tau * sum(s == scores[-1] for s in scores)) / len(scores)


@pytest.mark.parametrize("levels", [3, 1000])
def test_the_rivals_equal_their_definitions(levels):
    """Whole numbers keep distances exact, and few levels make them tie. Class 3 has no rows."""
    rng = np.random.default_rng(levels)
    X, y, tau = rng.integers(levels, size=(34, 2)).astype(float), rng.integers(3, size=34), rng.random(6)
    transductive = cp_knn((X, y), tau, 4)
    inductive = icp_knn((X[:18], y[:18]), (X[18:], y[18:]), tau, 4)
    for row, label in np.ndindex(6, 4):
        n = 29 + row
        bag, classes = X[:n], np.append(y[: n - 1], label)
        scores = [score(bag[i], classes[i], np.delete(bag, i, 0), np.delete(classes, i)) for i in range(n)]
        assert transductive[row, label] == pytest.approx(p_value(scores, tau[row]))
        scores = [score(bag[i], classes[i], X[:18], y[:18]) for i in range(18, n)]
        assert inductive[row, label] == pytest.approx(p_value(scores, tau[row]))


def test_repeats_are_different_shuffles_and_seeded():
    values, classes = paper_samples()
    assert np.bincount(classes).tolist() == [800] * 22
    few = values[::20], classes[::20]
    steps = []
    once = reproduce(few, repeats=1, n_trees=5)
    twice = reproduce(few, repeats=2, n_trees=5, progress=lambda: steps.append(1))
    assert len(steps) == 2 * STEPS
    assert (
        reproduce(few, repeats=1, n_trees=5).summary() == once.summary() != twice.summary() | {"repeats": 1}
    )
