"""What an earlier release stored must open. The files in `format_1` and `format_2` are never made again."""

from pathlib import Path

import numpy as np
import pytest

from hccp_engine import Monitor, load_model, save_model
from hccp_engine.answers import Issued
from hccp_engine.examples import Examples
from hccp_engine.io.packing import VERSIONS, unpacked
from hccp_engine.training.retrain import history_of

FOLDER = Path(__file__).with_name("format_1")


def column(file, name):
    """Format 1 also stored what the alarms hold."""
    with unpacked("answers", (FOLDER / file).read_bytes()) as fields:
        return fields[name]


def test_a_monitor_carries_on_from_format_1():
    monitor = Monitor(load_model(FOLDER / "model"))
    monitor.load_calibration((FOLDER / "calibration").read_bytes())
    states = monitor.new_states()
    states.load((FOLDER / "states").read_bytes())
    assert [event.faults[0].name for event in states.open_incidents()] == ["leak"]
    stored = Issued.from_bytes((FOLDER / "answers").read_bytes())
    answers = monitor.score(stored.sources, stored.times, stored.values, states)
    assert answers.model == stored.model and np.array_equal(
        answers.prediction, column("answers", "prediction")
    )
    assert answers.thresholds == pytest.approx(stored.thresholds, rel=0.1)
    assert not answers.incidents and states.open_incidents()
    size = monitor.calibration_size
    monitor.apply(Examples.from_bytes((FOLDER / "examples").read_bytes()))
    assert monitor.calibration_size == size + len(stored)


def test_a_format_1_model_gives_the_p_values_that_it_always_gave():
    stored = Issued.from_bytes((FOLDER / "first_answers").read_bytes())
    answers = Monitor(load_model(FOLDER / "model")).score(stored.sources, stored.times, stored.values)
    assert np.array_equal(answers.p_values, column("first_answers", "p_values"))
    assert answers.incidents == stored.incidents != ()
    assert np.array_equal(answers.sets, stored.sets)
    assert np.array_equal(answers.evidence.leaves, stored.evidence.leaves[answers.evidence.candidates])


def test_format_1_answers_can_be_resumed_from_and_learnt():
    stored = Issued.from_bytes((FOLDER / "first_answers").read_bytes())
    monitor = Monitor(load_model(FOLDER / "model"))
    states, size = monitor.new_states(), monitor.calibration_size
    states.resume(stored)
    monitor.learn(stored, ["leak"] * len(stored))
    assert states.open_incidents() == [stored.incidents[-1]]
    assert monitor.calibration_size == size + len(stored)


def test_a_model_keeps_the_id_of_its_file_when_the_format_moves_on(monkeypatch, tmp_path):
    stored = (FOLDER / "model").read_bytes()
    monkeypatch.setitem(VERSIONS, "model", VERSIONS["model"] + 1)
    model = load_model(FOLDER / "model")
    save_model(model, tmp_path / "again")
    assert model.id == stored[len(b"HCCP-MODEL\n") :].hex()[:12]
    assert (tmp_path / "again").read_bytes() == stored


def test_a_monitor_carries_on_from_format_2():
    folder = FOLDER.with_name("format_2")
    monitor = Monitor(load_model(folder / "model"))
    monitor.load_calibration((folder / "calibration").read_bytes())
    states = monitor.new_states()
    states.load((folder / "states").read_bytes())
    assert [event.sensors[0].direction for event in states.open_incidents()] == ["dead"]
    stored = Issued.from_bytes((folder / "answers").read_bytes())
    answers = monitor.score(stored.sources, stored.times, stored.values, states)
    assert np.array_equal(answers.p_values, np.load(folder / "p_values.npy"))
    assert np.array_equal(answers.sets, stored.sets)
    size = monitor.calibration_size
    monitor.apply(Examples.from_bytes((folder / "examples").read_bytes()))
    assert monitor.calibration_size == size + len(stored)
    assert len(history_of(monitor.model)) == 300
