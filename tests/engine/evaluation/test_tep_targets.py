"""The default model on the public Tennessee Eastman runs."""

from dataclasses import replace

import numpy as np
import pytest
from support.plants import score

from hccp_engine import Monitor, tep, train
from hccp_engine.evaluation.backtest import backtest


@pytest.fixture(scope="module")
def result():
    return backtest(train(tep.training_runs(), n_jobs=-1), tep.evaluation_runs(), label_delay="end")


def test_accuracy_error_and_set_size_before_any_label(result):
    summary = result.summary()
    assert (result.prediction == result.truth)[result.truth > 0].mean() >= 0.92
    assert summary["error_rate"] <= 0.07 and summary["mean_set_size"] <= 4


def test_the_overall_guarantee_before_any_label(result):
    summary = backtest(result.model, result.table, label_delay="never", guarantee="overall").summary()
    assert summary["error_rate"] <= 0.07


def test_the_error_rate_with_labels_20_samples_late(result):
    assert 0.025 <= backtest(result.model, result.table, label_delay=20).summary()["error_rate"] <= 0.065


@pytest.mark.parametrize(("source", "words"), [("test_04", "reactor cooling water"), ("test_06", "a feed")])
def test_incidents_point_at_the_right_sensor(result, source, words):
    opening = next(event for event in result.events if event.source == source)
    assert words in opening.sensors[0].description.lower()


def test_each_fault_is_one_incident_even_if_it_comes_and_goes(result):
    """The three faint faults show only now and then."""
    faint = ("test_00", "test_03", "test_09", "test_15")
    sources = [incident.source for incident in result.incidents() if incident.source not in faint]
    assert len(sources) == len(set(sources)) == 18


def test_few_known_faults_are_ever_called_unknown(result):
    assert len({event.incident for event in result.events if event.unknown}) <= 0.15 * len(result.incidents())


def lose_a_sample(run, sensor):
    return run.take(np.arange(len(run)) != 40)


def swap_two_samples(run, sensor):
    return run.take(np.r_[:40, 41, 40, 42 : len(run)])


def start_in_mid_run(run, sensor):
    return run.take(slice(40, None))


def spike(size):
    def spoil(run, sensor):
        values = run.values.copy()
        values[40, sensor] += size * values[:, sensor].std()
        return replace(run, values=values)

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [lose_a_sample, swap_two_samples, start_in_mid_run, spike(3), spike(1e6)],
    ids=["lost", "swapped", "started", "small spike", "wild spike"],
)
def test_a_mishap_in_the_feed_seldom_pages_anyone(result, spoil):
    """In each run's normal start. The controllers tie a reading closely to those just before it."""
    runs = [spoil(result.table.take(rows[20:90]), 2 * n) for n, rows in enumerate(result.table.runs())]
    assert sum(bool(score(Monitor(result.model), run).incidents) for run in runs) <= 3


def test_a_fault_left_out_is_unknown_and_then_known_from_its_labels():
    """Its test run is labelled when it ends, and its training run is the next occurrence."""
    runs, first, again = tep.training_runs(), tep.evaluation_runs(faults=[7]), tep.training_runs(faults=[7])
    model = train(runs.take(runs.labels != "fault_07"), n_trees=32, n_jobs=-1)
    columns = [
        np.concatenate(pair)
        for pair in [
            (first.sources, again.sources),
            (first.times, again.times - again.times[0] + first.times[-1] + 1),
            (first.values, again.values),
            (first.labels, again.labels),
        ]
    ]
    played = backtest(model, type(runs)(runs.sensors, *columns), label_delay="end")
    assert [incident.unknown for incident in played.incidents()] == [True, False]
    assert played.sets[len(first) :, played.classes.index("fault_07")].mean() > 0.9
