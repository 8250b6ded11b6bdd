"""`hccp retrain`, and the options about a plant's life."""

import json
from pathlib import Path

import pytest
from support.commands import error_line, hccp, wait_until
from support.pumps import member, pump_model, pumps, write_csv

from hccp_engine import load_model, save_model

FORMAT_1 = Path(__file__).parents[1] / "engine" / "format_1" / "model"


@pytest.fixture
def model(tmp_path):
    save_model(pump_model(), tmp_path / "old.hccp")
    return tmp_path / "old.hccp"


def test_retraining_adds_what_kafka_holds_to_the_history(bus, model, tmp_path):
    file = write_csv(tmp_path / "live.csv", pumps(["x", "y", "z"]))
    assert hccp("topics", "create", "--partitions", 1, bus=bus).returncode == 0
    with member(bus, pump_model()):
        assert hccp("replay", file, "--label-delay", "end", bus=bus).returncode == 0
        wait_until(lambda: "360 samples" in hccp("export", "-o", tmp_path / "out.csv", bus=bus).stderr)
    result = json.loads(hccp("retrain", model, "-o", tmp_path / "new.hccp", "--json", bus=bus).stdout)
    assert result["added"] == 360 and result["old"]["faults_found"] == result["new"]["faults_found"] == 1
    assert sum(load_model(tmp_path / "new.hccp").examples) == sum(pump_model().examples) + 360


def test_retraining_from_a_file_says_which_model_is_better(model, tmp_path):
    moved = pumps(["a", "b", "c"], rows=300, onset=200, seed=2)
    moved.values[:, 1] += 15
    moved.times[:] += 10**9
    result = hccp("retrain", model, write_csv(tmp_path / "since.csv", moved), "-o", tmp_path / "new.hccp")
    assert "false incidents" in result.stdout and result.stdout.endswith("The new model is better.\n")


def test_a_model_without_its_history_asks_for_it(tmp_path):
    assert "--history" in error_line(hccp("retrain", FORMAT_1, "since.csv", "-o", tmp_path / "new.hccp"))


def test_a_budget_that_the_history_cannot_support_is_noted(model, tmp_path):
    file = write_csv(tmp_path / "live.csv", pumps(["x"]))
    result = hccp("backtest", model, file, "--false-incidents", "1/week", "--label-delay", "1h")
    assert "too short" in result.stderr and result.stdout.startswith("Faults found: 1 of 1.")
    assert "as in 1/week" in error_line(hccp("backtest", model, file, "--false-incidents", "rarely"))
