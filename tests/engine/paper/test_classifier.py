import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import brute_force

from hccp_engine import HCCPClassifier

NAMES = [
    np.array([7, -3, 10**12, 0]),
    np.array(["b", "pump | 2", "é", "a longer name than any before"]),
    np.array(["b", "c", "d", "a"], object),
    np.array([1.0, 2.0, 4.0, 3.0]),
]


@pytest.fixture(scope="module")
def data():
    return make_classification(2400, 8, n_informative=5, n_classes=3, flip_y=0.05, random_state=0)


@pytest.fixture
def fitted(data):
    X, y = data
    return HCCPClassifier(15, random_state=0).fit(X[:400], y[:400])


@parametrize_with_checks([HCCPClassifier(n_estimators=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**31),
    n_trees=st.sampled_from([1, 3, 8]),
    k=st.sampled_from([1, 2, 5, 30]),
    levels=st.sampled_from([1, 2, 100]),
    missing=st.sampled_from([0, 0.3]),
    n_learnt=st.sampled_from([0, 1, 6, 18]),
    learnt_classes=st.sampled_from([[0], [0, 1], [0, 1, 2], [1, 3], [0, 1, 2, 3]]),
    names=st.sampled_from(NAMES),
)
def test_p_values_equal_the_papers_formulas(
    seed, n_trees, k, levels, missing, n_learnt, learnt_classes, names
):
    """Few levels make ties and duplicate rows. Class 3 is absent from T, and others often from V."""
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(33 + n_learnt, 3)).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    T, samples, V = np.split(X, [30, 33])
    labels = names[rng.choice(learnt_classes, n_learnt)]
    classifier = HCCPClassifier(n_trees, k=k, calibration_size=0, random_state=seed)
    classifier.fit(T, names[np.arange(30) % 3].tolist())
    for part in np.array_split(np.arange(n_learnt), 3):
        classifier.learn(V[part], labels[part])

    leaves = classifier.forest_.apply(X)
    tau = rng.random(3)
    expected = brute_force.p_values(leaves[33:], labels, leaves[30:33], classifier.classes_, k, tau)
    assert classifier.classes_.tolist() == sorted({*names[:3], *labels})
    np.testing.assert_array_equal(classifier.p_values(samples, tau), expected)
    np.testing.assert_array_equal(classifier.p_values(samples[1:2], tau[1]), expected[1:2])


def test_online_errors_are_near_epsilon(data):
    X, y = data
    classifier = HCCPClassifier(15, calibration_size=0, random_state=0).fit(X[:400], y[:400])
    truth = []
    for row in range(400, len(X)):
        truth.append(classifier.p_values(X[[row]])[0, y[row]])
        classifier.learn(X[[row]], y[[row]])
    for epsilon in (0.01, 0.05, 0.2):
        deviation = np.sqrt(epsilon * (1 - epsilon) / len(truth))
        assert np.mean(np.array(truth) <= epsilon) == pytest.approx(epsilon, abs=3 * deviation)


def test_default_sets_are_nested_and_agree_with_the_p_values(fitted, data):
    X = data[0][400:700]
    p_values = fitted.p_values(X)
    for epsilon in (0.01, 0.05, 0.5):
        np.testing.assert_array_equal(fitted.predict_set(X, epsilon), p_values > epsilon)
    np.testing.assert_array_equal(fitted.p_values(X[::-1][:9]), p_values[::-1][:9])


def test_with_v_empty_p_values_are_tau_and_the_forest_predicts(data):
    X, y = data
    classifier = HCCPClassifier(9, calibration_size=0, random_state=0).fit(X[:200], y[:200])
    tau = classifier.p_values(np.repeat(X[:1], 2000, axis=0))
    assert (tau == tau[:, :1]).all()
    np.testing.assert_allclose(np.sort(tau[:, 0]), np.linspace(0, 1, 2000), atol=0.04)
    same_seed = RandomForestClassifier(9, random_state=0).fit(X[:200], y[:200])
    np.testing.assert_array_equal(classifier.predict(X), same_seed.predict(X))


@pytest.mark.parametrize(("size", "held"), [(0, 0), (0.0, 0), (0.25, 25), (1, 1), (99, 99)])
def test_rows_held_back_are_not_trained_on(data, size, held):
    X, y = data
    classifier = HCCPClassifier(2, calibration_size=size).fit(X[:100], y[:100])
    assert classifier.n_calibration_ == held
    assert classifier.forest_.estimators_[0].tree_.weighted_n_node_samples[0] == 100 - held


def test_threads_and_pickling_change_nothing(fitted, data):
    X, y = data
    other = pickle.loads(pickle.dumps(fitted)).set_params(n_jobs=2)
    np.testing.assert_array_equal(other.learn(X, y).p_values(X + 1), fitted.learn(X, y).p_values(X + 1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, X: c.p_values(X, tau=1.5), "tau"),
        (lambda c, X: c.p_values(X, tau=np.nan), "tau"),
        (lambda c, X: c.p_values(X, tau=[0.5] * 3), "tau"),
        (lambda c, X: c.predict_set(X, 5), "epsilon"),
        (lambda c, X: c.p_values(X[:, :3]), "features"),
        (lambda c, X: c.p_values(X * 1e300), "too large"),
        (lambda c, X: c.learn(X * np.inf, [0, 9]), "infinity"),
        (lambda c, X: c.learn(X, [9]), "2 rows"),
        (lambda c, X: c.learn(X, ["a", "b"]), "Mix of label"),
        (lambda c, X: c.learn(X, [0.5, 0.25]), "Mix type"),
        (lambda c, X: c.learn(X, [0, np.nan]), "NaN"),
        (lambda c, X: c.set_params(k=0).fit(X, [0, 1]), "k == 0"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(fitted, data, call, message):
    X = data[0][:2]
    before = fitted.p_values(X)
    with pytest.raises(ValueError, match=message):
        call(fitted, X)
    np.testing.assert_array_equal(fitted.p_values(X), before)


@pytest.mark.parametrize("size", [-1, 1.0, 2400, "half"])
def test_a_calibration_size_that_leaves_nothing_to_train_on_is_refused(data, size):
    with pytest.raises(ValueError, match="calibration_size"):
        HCCPClassifier(calibration_size=size).fit(*data)


def test_learning_needs_a_forest(data):
    with pytest.raises(NotFittedError):
        HCCPClassifier().learn(*data)
