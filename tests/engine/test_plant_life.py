"""A plant's ordinary life, on made-up pumps whose valve sometimes closes a little."""

import functools
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from hccp_engine import InputError, Monitor, Table, backtest, train
from hccp_engine.answers import NORMAL, OFF, UNCERTAIN
from hccp_engine.training.retrain import history_of, retrain

SENSORS = ("flow", "current", "vibration", "voltage", "heat", "set_point")
FLOW, CURRENT, VIBRATION, VOLTAGE, HEAT, SET_POINT = range(6)
SMALL, LARGE, HUGE = np.array(
    [[30, 10, 2, 230, 60, 5], [120, 25, 9, 230, 85, 5], [900, 70, 40, 400, 20, 5]], float
)
NOISE = np.array([0.01, 0.02, 0.05, 0.02, 0.005, 0])
STEP = 60_000
CYCLE = [("normal", 300), ("valve", 150)]
EFFECTS = {"valve": (FLOW, -5), "bearing": (VIBRATION, 8), "hot": (HEAT, 15), "mode": (slice(2), 40)}


def pump(name, story, seed, centre=SMALL, start=0):
    """A story's labels may join effects with +. `mode` and `stop` are normal running."""
    words = np.array([word for word, rows in story for _ in range(rows)], object)
    noise = np.random.default_rng(seed).normal(size=(len(words), len(SENSORS)))
    for effect, (sensor, size) in EFFECTS.items():
        noise[np.array([effect in word for word in words]), sensor] += size
    values = centre * (1 + NOISE * noise)
    values[words == "stop", :3] = 0
    labels = np.array(
        [word.split("+")[-1].replace("mode", "normal").replace("stop", "normal") for word in words], object
    )
    return Table(
        SENSORS, np.full(len(words), name, object), STEP * (start + np.arange(len(words))), values, labels
    )


def joined(*tables):
    columns = ("sources", "times", "values", "labels")
    return Table(SENSORS, *(np.concatenate([getattr(table, name) for table in tables]) for name in columns))


def live(story, name="small", centre=SMALL, seed=9):
    return pump(name, story, seed, centre, start=100_000)


HISTORY = pump("small", CYCLE * 4 + [("normal", 300), ("bearing", 150)] * 3, 1)


@functools.cache
def one_pump(**options):
    return train(HISTORY, n_trees=48, **options)


@functools.cache
def fleet():
    """Only the small pump has had faults."""
    return train(joined(HISTORY, pump("large", [("normal", 2_000)], 2, LARGE)), n_trees=48)


def outcome(model, table, **options):
    summary = backtest(model, table, **options).summary()
    return summary["faults_found"], summary["false_incidents"]


def answers_to(monitor, table):
    return monitor.score(table.sources, table.times, table.values)


@pytest.mark.parametrize(("name", "centre"), [("small", SMALL), ("large", LARGE), ("new", HUGE)])
def test_each_pump_of_a_fleet_is_judged_against_its_own_normal_running(name, centre):
    result = backtest(fleet(), live(CYCLE * 3, name, centre))
    assert [fault.found for fault in result.faults()] == [True] * 3 and not result.false_incidents()
    assert {incident.faults[0].name for incident in result.incidents()} == {"valve"}


def test_a_pump_unlike_the_only_one_in_the_history_soon_has_its_own_baseline():
    assert outcome(one_pump(), live(CYCLE * 3, "new", HUGE)) == (3, 0)


def test_a_new_source_that_starts_in_a_known_fault_is_not_taken_for_another_machine():
    assert outcome(one_pump(), live([("valve", 100), ("normal", 300), ("valve", 100)], "new")) == (2, 0)


def test_a_fault_is_found_in_each_operating_mode():
    modes = [("normal", 200), ("mode", 200)]
    model = train(pump("small", ([*modes, ("normal", 100), ("valve", 100)]) * 5, 3), n_trees=48)
    assert outcome(model, live(([*modes, ("mode+valve", 100)]) * 3)) == (3, 0)


def test_a_healthy_source_reads_normal():
    assert (backtest(one_pump(), live([("normal", 1_000)])).status == NORMAL).mean() > 0.9


@pytest.mark.parametrize("other", [("valve", 500), ("stop", 500)])
def test_what_is_confirmed_as_normal_on_one_source_changes_nothing_on_another(other):
    monitor, table = Monitor(one_pump()), live(CYCLE * 2)
    monitor.learn(answers_to(monitor, live([("normal", 100), other], "other")), ["normal"] * 600)
    taught, untaught = answers_to(monitor, table), answers_to(Monitor(one_pump()), table)
    assert (
        np.array_equal(taught.evidence.scores, untaught.evidence.scores)
        and taught.incidents == untaught.incidents
    )


@pytest.mark.parametrize("state", ["hot", "stop", "mode"])
def test_a_lasting_new_state_is_accepted_as_normal_and_faults_are_still_found(state):
    monitor, story = Monitor(one_pump()), [("normal", 100), (state, 900), ("normal", 200), ("valve", 100)]
    table = live(story)
    first = answers_to(monitor, table.take(np.arange(700)))
    monitor.learn(first, ["normal"] * 700)
    rest = answers_to(monitor, table.take(np.arange(700, len(table))))
    assert first.incidents[0].event == "opened"
    assert rest.incidents[0].event == "closed" and rest.incidents[0].time < table.times[800]
    assert (rest.status[50:300] == UNCERTAIN).mean() < 0.5 and rest.sets[50:300, 0].all()
    assert [event.time >= table.times[1_200] for event in rest.incidents if event.event == "opened"][-1]


def test_a_class_that_labels_bring_leaves_healthy_samples_normal_and_is_known_next_time():
    """Among many sensors, few trees look at the one that the fault moves."""
    values, labels = np.random.default_rng(0).normal(size=(2_740, 100)), np.full(2_740, "normal", object)
    for rows in (slice(2_300, 2_320), slice(2_720, None)):
        values[rows, 0], labels[rows] = values[rows, 0] + 8, "leak"
    sensors, sources = tuple(f"s{n}" for n in range(100)), np.full(len(labels), "unit", object)
    table = Table(sensors, sources, STEP * np.arange(len(labels)), values, labels)
    monitor = Monitor(train(table.take(np.arange(2_000)), n_trees=48))
    monitor.learn(answers_to(monitor, table.take(np.arange(2_000, 2_320))), labels[2_000:2_320])
    rest = answers_to(monitor, table.take(np.arange(2_320, len(table))))
    assert (rest.status[100:400] == NORMAL).mean() > 0.8 and rest.sets[403:, 1].all()


def test_a_fault_on_top_of_an_accepted_state_is_found():
    monitor, table = Monitor(one_pump()), live([("normal", 100), ("hot", 700), ("hot+bearing", 100)])
    monitor.learn(answers_to(monitor, table.take(np.arange(600))), ["normal"] * 600)
    events = answers_to(monitor, table.take(np.arange(600, 900))).incidents
    assert [event.time >= table.times[800] for event in events if event.event == "opened"] == [True]


def test_a_stopped_source_is_off_and_its_start_is_no_fault():
    model, table = one_pump(running="FLOW > 5"), live([("normal", 200), ("stop", 200), *CYCLE])
    table.values[400:420, :3] *= np.linspace(0.2, 1, 20)[:, None]
    result, monitor = backtest(model, table), Monitor(model)
    assert np.array_equal(np.flatnonzero(result.status == OFF), np.arange(200, 400))
    assert [incident.opened >= table.times[700] for incident in result.incidents()] == [True]
    before = monitor.dump_calibration()
    monitor.learn(stopped := answers_to(monitor, table).take(slice(200, 400)), ["valve"] * len(stopped))
    assert (
        monitor.calibration_size == Monitor(model).calibration_size
        and len(monitor.dump_calibration()) < len(before) + 9
    )


def test_stops_in_the_history_teach_nothing():
    model = train(
        pump("small", ([("normal", 200), ("stop", 300), *CYCLE]) * 4, 4), running="flow > 5", n_trees=48
    )
    assert model.normal_band("small")[1][FLOW] < 0.5
    assert outcome(model, live([("stop", 50), *CYCLE] * 3)) == (3, 0)


@pytest.mark.parametrize(
    ("condition", "message"),
    [("flwo > 5", "not a sensor"), ("flow is high", "write it as"), ("flow > 999", "where")],
)
def test_a_condition_that_cannot_be_used_is_explained(condition, message):
    with pytest.raises(InputError, match=message):
        train(HISTORY, running=condition)


def test_conditions_join_with_and_and_or():
    model = train(HISTORY, running="flow > 5 and current >= 1 or heat != 0", n_trees=2)
    values = np.tile(SMALL, (5, 1))
    values[1, FLOW], values[2, [CURRENT, HEAT]], values[3, [FLOW, HEAT]] = 0, 0, (np.nan, 0)
    status = Monitor(model).score(["small"] * 5, STEP * np.arange(5), values).status
    assert (status == OFF).tolist() == [False, False, True, True, False]


def test_a_changed_set_point_is_no_fault():
    table = live(CYCLE * 2)
    table.values[100:, SET_POINT] = 35
    assert outcome(one_pump(), table) == (2, 0)


@pytest.mark.parametrize("model", [one_pump, fleet])
@pytest.mark.parametrize(
    ("reading", "defect"),
    [(np.nan, "dead"), (231.5, "frozen"), (0, "impossible"), (-9999, "impossible"), (1e42, "impossible")],
)
def test_a_broken_sensor_is_an_incident_of_its_own_and_hides_no_fault(model, reading, defect):
    table = live([*CYCLE * 2, ("normal", 300)])
    table.values[100:1_000, VOLTAGE] = reading
    result = backtest(model(), table)
    (broken,) = [incident for incident in result.incidents() if incident.kind == "sensor"]
    assert [(sensor.name, sensor.direction) for sensor in broken.sensors] == [("voltage", defect)]
    assert broken.opened <= table.times[112] and broken.event == "closed" and broken.time > table.times[1_000]
    assert [fault.found for fault in result.faults()] == [True, True] and not result.false_incidents()


def test_placeholders_in_the_history_are_not_learnt():
    spoilt = replace(HISTORY, values=HISTORY.values.copy())
    spoilt.values[50:250, FLOW] = -9999
    assert outcome(train(spoilt, n_trees=48), live(CYCLE * 2)) == (2, 0)


def test_a_new_fault_during_an_incident_gets_its_own():
    table = live([("normal", 100), ("hot", 300), ("hot+valve", 150)])
    first, second = backtest(one_pump(), table).incidents()
    assert first.event == "closed" and first.sensors[0].name == "heat"
    assert table.times[400] < second.opened < table.times[420]


@pytest.mark.parametrize("year", [1970, 2100])
def test_a_wild_time_stays_out_of_an_incident(year):
    table = live(CYCLE)
    table.times[380] = np.datetime64(f"{year}-01-01", "ms").astype(int)
    events = answers_to(Monitor(one_pump()), table).incidents
    assert len({event.incident for event in events}) == 1
    assert all(table.times[295] <= event.start <= event.end <= table.times[-1] for event in events)


def faster(table):
    rows = np.repeat(np.arange(len(table)), 10)
    return replace(table.take(rows), times=table.times[rows] + np.arange(len(rows)) % 10 * STEP // 10)


def slower(table):
    return table.take(np.arange(0, len(table), 4))


def uneven(table):
    random = np.random.default_rng(0)
    return faster(table).take(random.random(10 * len(table)) < 0.1)


@pytest.mark.parametrize("feed", [faster, slower, uneven])
def test_the_rate_of_the_feed_changes_little(feed):
    table = feed(live(CYCLE * 3))
    result = backtest(one_pump(), table)
    assert one_pump().interval == STEP and len(result.status) == len(table)
    assert [fault.delay <= 40 * STEP for fault in result.faults()] == [True] * 3 and len(
        result.incidents()
    ) == 3
    assert result.summary()["error_rate"] < 0.1


@pytest.mark.parametrize("length", [5, 3_000])
def test_short_and_long_faults_are_found(length):
    story = [("normal", 100 + length // 3), ("bearing", length)]
    model = train(pump("small", story * (12 if length < 10 else 3), 5), n_trees=32)
    assert outcome(model, live(story * 4)) == (4, 0)


def gusty(seed, rows):
    """Normal running in which the heat now and then rises for a while, by any amount."""
    table, random = live([("normal", rows)], seed=seed), np.random.default_rng(seed)
    for start in range(100, rows, 400):
        table.values[start : start + 4, HEAT] += 0.3 * random.exponential(6)
    return table


def test_a_budget_sets_the_rate_of_false_incidents():
    model, table = train(joined(HISTORY, gusty(6, 20_000)), n_trees=16), gusty(7, 20_000)
    days = len(table) * STEP / 86_400_000
    lax, strict = (outcome(model, table, false_incidents=budget)[1] / days for budget in (2, 1 / 7))
    assert strict <= 2 / 7 and 2 * strict < lax <= 2.5
    assert not model.cautions(0.05, 1 / 7) and "too short" in model.cautions(0.05, 1 / 365)[0]


def test_confirmed_false_incidents_raise_the_level_of_a_budget():
    table = gusty(8, 20_000)
    table = replace(table, sources=np.array([f"unit{row // 400}" for row in range(len(table))], object))
    alone, taught = (
        outcome(one_pump(), table, false_incidents=0.5, label_delay=delay)[1] for delay in ("never", "end")
    )
    assert taught <= alone / 2


def test_staleness_rises_only_when_the_plant_has_moved_away():
    monitor = Monitor(one_pump())
    answers_to(monitor, joined(live(CYCLE * 10), live([("normal", 200), ("hot", 800)], "moved")))
    assert monitor.staleness()["small"] < 0.5 and monitor.staleness()["moved"] >= 1


def test_an_incident_that_opened_before_a_fault_does_not_find_it():
    table = live([("normal", 100), ("valve", 300)])
    (fault,) = backtest(one_pump(), replace(table, labels=np.repeat(["normal", "valve"], 200))).faults()
    assert not fault.found and fault.covered


def test_a_label_delay_may_be_a_duration():
    by_time, by_count = (
        backtest(one_pump(), live(CYCLE), label_delay=delay) for delay in (timedelta(hours=1), 60)
    )
    assert np.array_equal(by_time.p_values, by_count.p_values)


def test_retraining_keeps_the_history_and_learns_what_was_confirmed():
    model, story = one_pump(running="flow > 5"), [("mode", 300), ("mode+hot", 100)] * 3
    assert np.array_equal(history_of(model).values, HISTORY.values)
    result = retrain(model, history_of(model), [live(story)])
    assert (result.better, result.added, result.model.running) == ("new", 1_200, "flow > 5")
    assert result.new["labelled"] == 400 and result.new["error_rate"] < 0.15 < result.old["error_rate"]
    assert outcome(result.model, live(CYCLE)) == (1, 0) and outcome(result.model, live(story, seed=10)) == (
        3,
        0,
    )
