"""The bound on errors in docs/method.md, on streams that are made to break it."""

import numpy as np
import pytest
from support.plants import campaign, plant, plant_model, score

from hccp_engine import Monitor
from hccp_engine.examples import Examples
from hccp_engine.live.calibration import LiveCalibration
from hccp_engine.live.steering import is_pinned, most_debt
from hccp_engine.parameters import Parameters

P, EPSILON, CLASSES = Parameters(), 0.05, 4


def errors_on(scores, guarantee, batch, misses_last=False):
    """Each batch is scored, and then labelled. Returns the classes and whether each was missed."""
    random = np.random.default_rng(0)
    seeds = [random.uniform(1, 2, 1_000).astype("f") for _ in range(CLASSES + 1)]
    calibration = LiveCalibration(P, seeds, [1_000] * CLASSES, EPSILON, guarantee)
    classes, missed = random.integers(CLASSES, size=len(scores)), np.zeros(len(scores), bool)
    for rows in np.split(np.arange(len(scores)), len(scores) // batch):
        own, thresholds = classes[rows], calibration.thresholds()
        p_values = calibration.p_values(
            np.repeat(scores[rows, None], CLASSES, 1), None, 1 - random.random(batch)
        )
        missed[rows] = p_values[np.arange(batch), own] <= thresholds[own]
        rows = rows[np.argsort(missed[rows], kind="stable")] if misses_last else rows
        pinned, yes = is_pinned(P, EPSILON, thresholds)[classes[rows]], np.ones(batch, bool)
        examples = Examples("", None, rows, None, missed[rows], yes, scores[rows], pinned, ~yes, *[None] * 6)
        calibration.apply(examples, classes[rows], rows.astype(np.uint64))
    return classes, missed


@pytest.mark.parametrize("guarantee", ["per-class", "overall"])
@pytest.mark.parametrize("batch", [20, 2_000])
def test_the_bound_holds_at_every_moment_under_scores_that_rise_for_ever(guarantee, batch):
    classes, missed = errors_on(np.linspace(20, 2_000, 60_000, dtype="f"), guarantee, batch)
    for own in [missed] if guarantee == "overall" else [missed[classes == c] for c in range(CLASSES)]:
        n = np.arange(1, len(own) + 1)
        assert (own.cumsum() <= EPSILON * n + most_debt(P, EPSILON) + np.sqrt(n) + 2 * batch).all()
    assert missed.mean() < (0.1 if batch > 20 else 0.065)


def test_the_order_of_a_batch_changes_no_threshold():
    scores = np.random.default_rng(1).uniform(1, 2.2, 60_000).astype("f")
    _, missed = errors_on(scores, "overall", 2_000, misses_last=True)
    assert missed.mean() == pytest.approx(EPSILON, abs=0.003)


def test_a_corrected_label_leaves_the_thresholds_and_sets_of_the_right_one():
    corrected, right = Monitor(plant_model()), Monitor(plant_model())
    earlier, run, later = (
        campaign(2, seed=40),
        plant([[("normal", 600)]], 41, "own"),
        campaign(1, 42, name="next"),
    )
    for monitor in (corrected, right):
        answers = score(monitor, run)
        monitor.learn(score(monitor, earlier), earlier.labels)
    wrong = corrected.examples(answers, ["leak"] * len(run))
    corrected.apply(wrong)
    corrected.retract(wrong)
    for monitor in (corrected, right):
        monitor.learn(answers, run.labels)
    ours, theirs = score(corrected, later), score(right, later)
    assert np.array_equal(ours.thresholds, theirs.thresholds)
    assert (ours.sets == theirs.sets).mean() > 0.995
