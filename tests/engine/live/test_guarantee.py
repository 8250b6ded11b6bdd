"""The error promise, on runs that the model never saw."""

from dataclasses import replace

import numpy as np
import pytest
from support.plants import FAULTS, campaign, missed, plant, plant_model

from hccp_engine.evaluation.backtest import backtest

LIVE = campaign(20, seed=10)


@pytest.mark.parametrize("epsilon", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("guarantee", ["per-class", "overall"])
def test_the_error_rate_is_epsilon(epsilon, guarantee):
    summary = backtest(plant_model(), LIVE, label_delay="end", epsilon=epsilon, guarantee=guarantee).summary()
    # At 0.01, each class's threshold reaches its ceiling and leaves part of ε unspent.
    least = 0.4 if (epsilon, guarantee) == (0.01, "per-class") else 0.9
    assert least * epsilon < summary["error_rate"] < 1.25 * epsilon
    if guarantee == "per-class":
        assert max(figures["error_rate"] for figures in summary["per_class"].values()) < 1.6 * epsilon


def test_plain_faults_get_single_sets():
    per_class = backtest(plant_model(), LIVE, label_delay="end").summary()["per_class"]
    assert min(per_class[fault]["single_rate"] for fault in ("leak", "rattle")) > 0.85


def test_faults_keep_their_promise_on_a_stream_that_is_95_percent_normal():
    table = campaign(6, seed=11, normal=1_900, faulty=100)
    errors = missed(backtest(plant_model(), table, label_delay="end"))
    assert errors.mean() == pytest.approx(0.05, abs=0.01)
    assert errors[table.labels != "normal"].mean() < 0.08


def test_it_holds_when_only_faults_and_a_tenth_of_normal_running_get_labels():
    unseen = (LIVE.labels == "normal") & (np.arange(len(LIVE)) // 10 % 10 != 0)
    result = backtest(
        plant_model(), replace(LIVE, labels=np.where(unseen, None, LIVE.labels)), label_delay="end"
    )
    assert 0.02 < (~result.sets[unseen, 0]).mean() < 0.07
    assert result.summary()["error_rate"] == pytest.approx(0.05, abs=0.015)


def test_it_recovers_after_a_sensor_drifts():
    drifted = replace(LIVE, values=LIVE.values.copy())
    drifted.values[:, 2] += 5 * np.clip((np.arange(len(LIVE)) - 3_000) / 1_000, 0, 1)
    alone, labelled = (
        missed(backtest(plant_model(), drifted, label_delay=d))[-6_000:] for d in ("never", "end")
    )
    assert alone.mean() > 0.2
    assert labelled.mean() < 0.065


@pytest.mark.parametrize("gaps", ["one sensor", "here and there"])
def test_missing_readings_do_not_poison_the_windows(gaps):
    table = plant([[("normal", 3_000)]], seed=12)
    mask = (
        np.arange(8) == 1
        if gaps == "one sensor"
        else np.random.default_rng(0).random(table.values.shape) < 0.1
    )
    result = backtest(
        plant_model(), replace(table, values=np.where(mask, np.nan, table.values)), label_delay="never"
    )
    assert missed(result).mean() < 0.1
    assert not result.events


@pytest.mark.parametrize("method", ["live", "paper"])
def test_neither_a_later_sample_nor_an_undelivered_label_changes_an_answer(method):
    table, cut, delay = campaign(1, seed=13, side_by_side=True), 150, 20
    position = np.arange(len(table)) % (len(table) // len(FAULTS))

    def p_values(samples_from, labels_from):
        values = table.values * (position < samples_from)[:, None]
        labels = np.where(position >= labels_from, "rattle", table.labels)
        result = backtest(
            plant_model(method), replace(table, values=values, labels=labels), label_delay=delay
        )
        return result.p_values[position < cut]

    expected = p_values(len(table), len(table))
    assert np.array_equal(p_values(cut, cut - 1 - delay), expected)
    assert not np.array_equal(p_values(cut, cut - 2 - delay), expected)
    assert not np.array_equal(p_values(cut - 1, cut - 1 - delay), expected)
