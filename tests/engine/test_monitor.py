from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plants import STEP, campaign, plant, plant_model, score

from hccp_engine import InputError, Monitor, backtest, train
from hccp_engine.answers import STATUSES, Issued
from hccp_engine.examples import Examples
from hccp_engine.names import class_name_fault, fold, portable

both_methods = pytest.mark.parametrize("method", ["live", "paper"])
LIVE = campaign(1, seed=2, side_by_side=True)
LIVE = LIVE.take(np.argsort(LIVE.times, kind="stable"))


def same(a, b):
    return (
        np.array_equal(a.p_values, b.p_values)
        and np.array_equal(a.sets, b.sets)
        and a.incidents == b.incidents
    )


@both_methods
def test_a_set_is_the_classes_whose_p_value_exceeds_their_threshold(method):
    answers = score(Monitor(plant_model(method)), LIVE)
    ranked = np.sort(answers.p_values, axis=1)
    assert np.array_equal(answers.sets, answers.p_values > answers.thresholds)
    assert np.array_equal(answers.credibility, ranked[:, -1])
    assert np.array_equal(answers.confidence, 1 - ranked[:, -2])
    for members, status in zip(answers.sets, np.array(STATUSES)[answers.status], strict=True):
        with_normal = ("uncertain" if members.sum() > 1 else "normal") if members[0] else None
        assert status == (with_normal or ("fault" if members.any() else "unknown"))


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(LIVE)), max_size=12))
def test_batching_changes_nothing(cuts):
    table = LIVE.take(np.arange(len(LIVE)))
    table.values[np.random.default_rng(0).random(table.values.shape) < 0.05] = np.nan
    whole, monitor = score(Monitor(plant_model()), table), Monitor(plant_model())
    parts = [score(monitor, table.take(rows)) for rows in np.split(np.arange(len(table)), sorted(cuts))]
    assert np.array_equal(np.vstack([part.p_values for part in parts]), whole.p_values)
    assert sum((part.incidents for part in parts), ()) == whole.incidents


def test_the_papers_method_promises_only_the_overall_rate():
    assert Monitor(plant_model("paper"), guarantee="per-class").guarantee == "overall"


def test_other_sources_change_nothing():
    own = LIVE.sources == "unit1"
    assert same(score(Monitor(plant_model()), LIVE).take(own), score(Monitor(plant_model()), LIVE.take(own)))


def test_neither_the_clock_nor_the_name_changes_a_score():
    run = LIVE.take(LIVE.sources == "unit0")
    moved = Monitor(plant_model()).score(["other"] * len(run), run.times + 10**9, run.values)
    assert np.array_equal(moved.evidence.scores, score(Monitor(plant_model()), run).evidence.scores)


@both_methods
def test_a_monitor_rebuilt_from_dumps_and_stored_answers_carries_on_alike(method):
    first, second, third = (LIVE.take(rows) for rows in np.split(np.arange(len(LIVE)), [300, 500]))
    monitor, heir = Monitor(plant_model(method)), Monitor(plant_model(method))
    states, inherited = monitor.new_states(), heir.new_states()
    monitor.learn(score(monitor, first, states=states), first.labels)
    inherited.load(states.dump())
    heir.load_calibration(monitor.dump_calibration())
    answers = score(monitor, second, states=states)
    inherited.resume(stored := Issued.from_bytes(answers.to_bytes()))
    examples = monitor.examples(answers, np.where(second.labels == "wear", "new", second.labels))
    monitor.apply(examples)
    heir.apply(Examples.from_bytes(heir.examples(stored, examples.labels).to_bytes()))
    assert states.open_incidents() and inherited.dump() == states.dump()
    assert heir.dump_calibration() == monitor.dump_calibration()
    assert same(score(heir, third, states=inherited), score(monitor, third, states=states))


@both_methods
def test_labels_grow_v_and_a_retraction_takes_them_back(method):
    monitor, before = Monitor(plant_model(method)), score(Monitor(plant_model(method)), LIVE)
    size, wrong = monitor.calibration_size, monitor.examples(before.take(slice(100)), ["LEAK"] * 100)
    monitor.apply(wrong)
    assert monitor.calibration_size == size + 100 and monitor.classes == before.classes
    assert not same(score(monitor, LIVE, states=monitor.new_states()), before)
    monitor.retract(wrong)
    after = score(monitor, LIVE, states=monitor.new_states())
    assert monitor.calibration_size == size and same(after, before)
    assert after.thresholds == pytest.approx(before.thresholds)


@both_methods
def test_a_class_that_labels_brought_goes_with_its_last_label(method):
    monitor, fresh = Monitor(plant_model(method)), Monitor(plant_model(method))
    answers = score(monitor, LIVE)
    slip = monitor.examples(answers.take(slice(600, 650)), ["laek"] * 50)
    kept = monitor.examples(answers.take(slice(650, 700)), ["surge"] * 50)
    for examples in (slip, kept):
        monitor.apply(examples)
    monitor.retract(slip)
    fresh.apply(kept)
    assert monitor.classes == (*plant_model().classes, "surge")
    assert same(score(monitor, LIVE, states=monitor.new_states()), score(fresh, LIVE))


@pytest.mark.parametrize(("new", "classes"), [("Surge B", ("Surge B",)), ("leak", ()), (None, ())])
def test_a_class_that_labels_brought_is_renamed_merged_or_removed(new, classes):
    monitor = Monitor(plant_model())
    monitor.learn(score(monitor, LIVE).take(slice(600, 650)), ["surge"] * 50)
    monitor.rename_class("SURGE", new)
    monitor.rename_class("wear", None)
    assert score(monitor, LIVE, states=monitor.new_states()).classes == (*plant_model().classes, *classes)


@pytest.mark.parametrize("name", ["leak|seal", "N/A", "a\x1b[2J"])
def test_a_new_class_needs_a_name_that_a_file_can_hold(name):
    monitor = Monitor(plant_model())
    with pytest.raises(InputError, match="name"):
        monitor.learn(score(monitor, LIVE).take([0]), [name])
    assert class_name_fault(portable(name)) is None and fold(portable(name)) == fold(name)


def test_what_labels_teach_stays_bounded():
    monitor, table = (
        Monitor(plant_model()),
        plant([[("normal", plant_model().parameters.window + 500)]] * 2, seed=3),
    )
    sizes = []
    for run in map(table.take, table.runs()):
        monitor.learn(score(monitor, run), run.labels)
        sizes.append((monitor.calibration_size, len(monitor.dump_calibration())))
    assert sizes[0][0] == sizes[1][0] and sizes[1][1] < 1.2 * sizes[0][1]


def test_a_sample_with_too_few_readings_is_uncertain_and_leaves_no_trace():
    table = plant([[("normal", 60)]], seed=4)
    expected = score(Monitor(plant_model()), table.take(np.arange(60) != 30))
    table.values[30, :5] = np.nan
    monitor = Monitor(plant_model())
    answers, size = score(monitor, table), monitor.calibration_size
    assert answers.sets[30].all() and STATUSES[answers.status[30]] == "uncertain"
    assert same(answers.take(np.arange(60) != 30), expected)
    monitor.learn(answers.take([30]), ["normal"])
    assert monitor.calibration_size == size


def test_a_long_gap_restarts_the_look_back():
    table = plant([[("leak", 50), ("normal", 20)]], seed=5)
    table.times[50:] += 1_000 * STEP
    after = score(Monitor(plant_model()), table).take(slice(50, None))
    afresh = score(Monitor(plant_model()), table.take(np.arange(50, 70)))
    assert np.array_equal(after.evidence.scores, afresh.evidence.scores)


def test_a_change_of_time_zone_changes_no_answer():
    here, there = (
        backtest(plant_model(), replace(LIVE, times=LIVE.times + shift), label_delay=20)
        for shift in (0, 7_200_000)
    )
    assert np.array_equal(here.p_values, there.p_values)


@both_methods
def test_huge_readings_give_finite_answers(method):
    table = plant([[("normal", 30)]], seed=6)
    table.values[10:20] = np.finfo(float).max * np.resize([1, -1, np.nan], 8)
    answers = score(Monitor(plant_model(method)), table)
    assert ((answers.p_values > 0) & (answers.p_values <= 1)).all()
    assert all(np.isfinite(sensor.size) for event in answers.incidents for sensor in event.sensors)


def test_what_belongs_to_another_model_or_other_settings_is_refused():
    monitor, other = Monitor(plant_model()), Monitor(train(campaign(1, seed=7), n_trees=4))
    answers = score(other, LIVE)
    with pytest.raises(InputError, match="of model"):
        monitor.learn(answers, LIVE.labels)
    with pytest.raises(InputError, match="of model"):
        monitor.apply(other.examples(answers, LIVE.labels))
    with pytest.raises(InputError, match=r"epsilon 0\.1"):
        monitor.load_calibration(Monitor(plant_model(), epsilon=0.1).dump_calibration())


@pytest.mark.parametrize(
    ("sources", "times", "values", "message"),
    [
        (["a"], [0], [[1.0] * 7], "shape"),
        (["a", "b"], [0], [[1.0] * 8], "one source"),
        (["a"], [0.5], [[1.0] * 8], "milliseconds"),
        (["a"], [0], [[np.inf] * 8], "infinite"),
    ],
)
def test_bad_samples_are_explained(sources, times, values, message):
    with pytest.raises(InputError, match=message):
        Monitor(plant_model()).score(sources, times, values)
