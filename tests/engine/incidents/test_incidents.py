from dataclasses import replace

import numpy as np
import pytest
from support.plants import STEP, plant, plant_model

from hccp_engine import train
from hccp_engine.answers import STATUSES
from hccp_engine.evaluation.backtest import backtest


def play(*stories, model=None, delay="never"):
    table = plant(stories, seed=20)
    return table, backtest(model or plant_model(), table, label_delay=delay)


@pytest.mark.parametrize(("fault", "sensor"), [("leak", "s0"), ("rattle", "s3")])
def test_a_fault_is_one_incident_that_says_why(fault, sensor):
    table, result = play([("normal", 300), (fault, 200), ("normal", 200)])
    (last,) = result.incidents()
    assert [event.event for event in result.events if event.event != "updated"] == ["opened", "closed"]
    assert len(result.events) <= 3 and not any(event.unknown for event in result.events)
    assert table.times[300] <= last.start < last.opened <= table.times[306]
    assert table.times[499] <= last.end < last.time <= table.times[570]
    assert last.faults[0].name == last.similar[0].label == fault
    assert last.sensors[0].name == sensor
    assert (
        last.similar[0].source.startswith("past") and last.similar[0].end - last.similar[0].start > 100 * STEP
    )


def test_the_diagnosis_follows_the_fault():
    _, result = play([("normal", 100), ("leak", 100), ("rattle", 400)])
    assert len(result.incidents()) == 1
    assert (result.events[0].faults[0].name, result.events[-1].faults[0].name) == ("leak", "rattle")


def test_one_wild_reading_pages_nobody():
    table = plant([[("normal", 400)]], seed=21)
    table.values[200, 4] = -9999
    assert not backtest(plant_model(), table, label_delay="never").events


def test_a_source_with_slow_sensors_does_not_start_with_an_incident():
    def slow(table):
        wander = 20 * np.sin(table.times[:, None] / STEP / (40 + 7 * np.arange(8)))
        return replace(table, values=table.values + wander)

    model = train(slow(plant([[("normal", 4_000)]], seed=24, name="past")), n_trees=16)
    assert not backtest(model, slow(plant([[("normal", 15)]] * 40, seed=25)), label_delay="never").events


def test_a_new_fault_is_unknown_until_it_is_labelled():
    story = [("normal", 100), ("surge", 100)]
    _, result = play(story, story, delay="end")
    first, second = result.incidents()
    assert first.unknown and (first.sensors[0].name, first.sensors[0].direction) == ("s7", "high")
    assert STATUSES[result.status[199]] == "unknown"
    assert not second.unknown and second.faults[0].name == "surge" and second.similar[0].source == "unit0"
    in_set = result.sets[:, result.classes.index("surge")]
    assert in_set[300:].mean() > 0.9 and in_set[200:300].mean() < 0.1


def test_a_history_of_normal_running_alone_finds_faults_and_learns_them():
    model = train(plant([[("normal", 1_500)]], seed=22, name="past"), n_trees=32)
    stories = [[("normal", 100), (fault, 100)] for fault in ("leak", "surge") * 2]
    _, result = play(*stories, model=model, delay="end")
    assert [incident.unknown for incident in result.incidents()] == [True, True, False, False]
    assert (result.prediction == result.truth)[400:].mean() > 0.9
    assert "only normal running" in model.cautions(0.05)[0]


def test_upsets_hidden_in_normal_running_do_not_silence_incidents():
    history = plant([[("normal", 700), ("surge", 40), ("normal", 700)]], seed=23, name="past")
    model = train(replace(history, labels=np.full(len(history), "normal", object)), n_trees=32)
    table, result = play([("normal", 200), ("leak", 50)], model=model)
    assert [table.times[200] <= incident.opened <= table.times[210] for incident in result.incidents()] == [
        True
    ]
