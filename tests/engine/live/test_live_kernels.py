"""Each kernel of the live method against a slow, obvious twin."""

import numpy as np
import pytest
from support.plants import campaign, plant_model, score

from hccp_engine import Monitor, Table, train
from hccp_engine._native.matrix import multiply
from hccp_engine.features import smoothing, trends
from hccp_engine.features.baseline import fill
from hccp_engine.features.channels import RANK, channels
from hccp_engine.features.clock import CONTINUE, RESTART
from hccp_engine.features.context import contexts
from hccp_engine.features.modes import Modes, mode_residuals
from hccp_engine.features.pipeline import blank_context
from hccp_engine.live import neighbours
from hccp_engine.parameters import Parameters

TABLE = campaign(1, seed=2)


def contexts_of(values):
    features, steps = plant_model().features, np.full(len(values), CONTINUE, np.int8)
    steps[0] = RESTART
    slots, state = np.zeros(len(values), np.int64), blank_context(1, 8)
    return contexts(features.parameters.record, features.baseline, values, slots, steps, *state)[0]


def test_a_context_is_the_sample_beside_its_past():
    baseline, context = plant_model().features.baseline, contexts_of(TABLE.values[:100])
    z = (TABLE.values[:100] - baseline.centre) * baseline.inverse_scale
    assert context[2:, :24] == pytest.approx(np.hstack([z[2:], z[1:-1], z[:-2]]), abs=1e-5)
    assert context[3:, 24:] == pytest.approx(context[2:-1, 24:] * 7 / 8 + z[:-3] / 8, abs=1e-5)


def test_what_came_before_a_source_started_is_the_regression_on_its_samples():
    factor = plant_model().features.baseline.factor.astype(float)
    covariance = factor.T @ factor
    for count, context in enumerate(contexts_of(TABLE.values[:3]), 1):
        known = 8 * count
        expected = covariance[known:, :known] @ np.linalg.solve(covariance[:known, :known], context[:known])
        assert context[known:] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("rows", [1, 5, 6, 20])
@pytest.mark.parametrize("columns", [3, 16, 17, 70])
def test_a_product_has_the_same_bits_however_it_is_tiled(rows, columns):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(rows, 9)).astype("f"), random.normal(size=(9, columns)).astype("f")
    found = np.empty((rows, columns), np.float32)
    multiply(left, right, found)
    assert np.array_equal(found, sum(np.outer(left[:, i], right[i]) for i in range(9)))


def test_missing_readings_leave_the_residuals_of_a_donor():
    values = TABLE.values[:20].copy()
    values[-1, [1, 4]] = values[-2, 6] = np.nan
    baseline, context = plant_model().features.baseline, contexts_of(values)[-1]
    rows = baseline.precision[[1, 4, 8 + 6]]
    assert np.abs(baseline.donors @ rows.T - rows @ context).max(axis=1).min() < 1e-3


def test_many_missing_readings_are_filled_in_nearly_as_an_exact_solve_would():
    random = np.random.default_rng(0)
    mixing, d = random.normal(size=(5, 80)), 80
    values = random.normal(size=(2_000, 5)) @ mixing + 0.5 * random.normal(size=(2_000, d))
    names, labels = tuple(map(str, range(d))), ["normal"] * 2_000
    baseline = train(
        Table(names, ["a"] * 2_000, 1_000 * np.arange(2_000), values, labels), n_trees=1
    ).features.baseline
    context, missing = baseline.donors[3].copy(), np.flatnonzero(random.random(3 * d) < 0.48)
    truth = context.copy()
    fill(baseline, context, missing)
    assert len(missing) > 96 and np.std((context - truth)[missing]) < 0.5


def test_channels_are_residuals_directions_and_gaussian_likelihoods():
    projection, context = plant_model().features.projection, contexts_of(TABLE.values[:200])
    projected = context.astype(float) @ projection.weights - projection.offsets
    x = projected[:, 8:].reshape(len(context), -1, RANK)
    log_density = -0.5 * ((x - projection.means) ** 2 / projection.variances + np.log(projection.variances))
    likelihoods = np.c_[np.zeros(len(x)), (log_density + 0.5 * x**2).sum(axis=2)]
    leads = [likelihoods[:, c] - np.delete(likelihoods, c, axis=1).max(axis=1) for c in range(4)]
    directions = np.einsum("nfr,fdr->nfd", x, projection.directions).reshape(len(x), -1)
    expected = np.column_stack([context[:, :8], projected[:, :8], directions, likelihoods[:, 1:], *leads])
    assert channels(projection, context) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_features_are_running_means_and_deviations():
    features, steps = plant_model().features, np.array([RESTART] + [CONTINUE] * 49, np.int8)
    scaling, linear = features.scaling, features.linear
    signals = np.random.default_rng(0).normal(size=(50, len(scaling.means))).astype(np.float32)
    means, deviations = [], []
    for s, span in enumerate(features.parameters.spans):
        mean = scaling.means + scaling.persistence[s] * (signals[0].astype(float) - scaling.means)
        square = mean[:linear] ** 2 + scaling.variances[s - 1]
        for x in signals:
            mean, square = mean + (x - mean) / span, square + (x[:linear] ** 2 - square) / span
        means.append(mean)
        deviations.append(np.sqrt(np.maximum(square - mean[:linear] ** 2, 0)))
    state, found = features.look_back(1), np.zeros((50, features.smoothed_width), np.float32)
    timing = np.zeros(50, np.int64), steps, np.zeros(50, bool)
    smoothing.smooth(
        features.parameters.record, scaling, signals, *timing, state.memories, state.upsets, found
    )
    found = found[-1]
    expected = np.concatenate([signals[-1], *means, *deviations[1:]])
    assert smoothing.harden(found, 1.0) == pytest.approx(expected, abs=1e-4)


def test_a_mode_residual_is_the_distance_from_the_nearest_normal_samples():
    random = np.random.default_rng(0)
    points, z = random.normal(size=(5, 40)).astype("f"), random.normal(size=(30, 5)).astype("f")
    z[random.random(z.shape) < 0.1] = np.nan
    nearest = np.nansum((z[:, :, None] - points) ** 2, axis=1).argsort(axis=1)[:, :3]
    found = mode_residuals(Modes(points, np.full(5, 2, "f")), 3, z)
    assert found == pytest.approx(2 * (z - points.T[nearest].mean(axis=1)), abs=1e-5, nan_ok=True)


def test_trends_are_running_means_and_deviations():
    p, x = Parameters(), np.random.default_rng(0).normal(size=(150, 1)).astype("f")
    found, marks = np.zeros((150, trends.TREND_BLOCKS), "f"), np.zeros(150, np.int8)
    timing = np.zeros(150, np.int64), marks, np.zeros(150, bool), marks.copy()
    timing[-1][0] = smoothing.FRESH
    memory = np.zeros((1, trends.TREND, 1), "f"), np.zeros(1, np.int64)
    trends.follow(p.record, np.ones((3, 1), "f"), x, *timing, *memory, found)
    squashed, means, variances = x[:, 0] / (1 + np.abs(x[:, 0]) ** 3 / 4) ** 0.25, [], []
    for span in p.fault_spans:
        mean, variance = squashed[0], 1
        for age, value in enumerate(squashed[1:], 2):
            variance += ((value - mean) ** 2 - variance) / span
            mean += (value - mean) / min(span, age)
        means.append(mean)
        variances.append(variance)
    assert found[-1, :5] == pytest.approx([squashed[-1], *means], abs=1e-5)
    expected = [*10 * np.sqrt(variances[1:]), 3 * (means[0] - means[-1])]
    assert trends.unsquash(found[-1, 5:]) == pytest.approx(expected, rel=0.01)


def test_closeness_and_profiles_follow_the_members_as_they_are_replaced():
    model = plant_model()
    evidence = score(Monitor(model), TABLE).evidence
    table = TABLE.take(evidence.candidates)
    classes = np.array([model.classes.index(label) for label in table.labels])
    learnt = type(model.neighbours)(table.sources, table.times, classes, evidence.leaves, evidence.signatures)
    near = neighbours.Neighbours(model.parameters, model.forest, model.neighbours, len(model.classes))
    near.learn(learnt.take(slice(100)))
    near.learn(learnt.take(slice(100, None)))
    queries = evidence.leaves[::40]
    for label in range(len(model.classes)):
        old = model.neighbours.take(model.neighbours.classes == label)
        new = learnt.take(np.flatnonzero(classes == label)[-model.parameters.recent :])
        proximity = (queries[:, None] == np.vstack([old.leaves, new.leaves])).mean(axis=2)
        assert near.closeness(queries)[0, :, label] == pytest.approx(
            np.sort(proximity)[:, -model.parameters.k :].mean(axis=1)
        )
        assert near.profiles()[0][label] == pytest.approx(
            np.vstack([old.signatures, new.signatures]).mean(axis=0)
        )


def test_a_p_value_is_a_rank_among_the_scores_as_issued():
    model = plant_model()
    monitor, later = Monitor(model, guarantee="overall"), campaign(1, seed=3, name="later")
    answers = score(monitor, TABLE)
    monitor.learn(answers, TABLE.labels)
    issued = answers.evidence.scores[np.arange(len(TABLE)), [model.classes.index(c) for c in TABLE.labels]]
    window, answers = np.append(model.seeds[0], issued), score(monitor, later)
    scores = answers.evidence.scores[..., None]
    taus = (answers.p_values * (len(window) + 1) - (window > scores).sum(axis=2)) / (
        (window == scores).sum(axis=2) + 1
    )
    assert taus == pytest.approx(np.tile(taus[:, :1], len(model.classes)))
    assert np.histogram(taus[:, 0], bins=4, range=(0, 1))[0] == pytest.approx([len(later) / 4] * 4, rel=0.2)
