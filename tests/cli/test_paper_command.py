import json

import pytest
from matplotlib.image import imread

from hccp_cli.main import main
from hccp_engine.evaluation.reproduction import experiments


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["paper", "--trees", "10", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def test_every_method_keeps_its_promise_at_the_papers_size(tmp_path, capsys):
    code, out, _ = run(capsys, "--json", "--out", tmp_path / "plots")
    result = json.loads(out)
    assert (code, result["tested"], len(result["figure_2"]), len(result["figure_3"])) == (0, 7040, 3, 9)
    for row in result["figure_2"] + result["figure_3"]:
        assert row["error_rate"] == pytest.approx(row["epsilon"], abs=0.06 * row["epsilon"] ** 0.5)
    for row in result["figure_3"]:
        assert row["single_rate"] + row["multiple_rate"] + row["empty_rate"] == pytest.approx(1)
        assert row["single_rate"] > 0.4
    assert [imread(path).shape[:2] for path in result["plots"]] == [(420, 700)] * 2


def test_tables_name_the_methods_and_the_plots(tmp_path, capsys, monkeypatch):
    values, classes = experiments.paper_samples()
    monkeypatch.setattr(experiments, "paper_samples", lambda _: (values[::20], classes[::20]))
    code, out, err = run(capsys, "--out", tmp_path)
    assert code == 0
    assert [line.split()[1] for line in out.splitlines()[-3:]] == list(experiments.METHODS)
    assert str(tmp_path / "paper-figure-3.png") in err


def test_a_folder_without_the_runs_is_explained(tmp_path, capsys):
    code, _, err = run(capsys, "--tep-dir", tmp_path, "--out", tmp_path / "plots")
    assert (code, len(err.splitlines())) == (1, 1)
    assert "d00_te.dat" in err
