from dataclasses import fields

import pytest
from support.commands import error_line, hccp
from support.files import write

from hccp_cli.table_options import TableOptions, load_table
from hccp_engine import InputError
from hccp_engine.io.reading.options import ReadOptions


def test_every_keyword_of_the_reader_that_a_model_does_not_give_is_an_option():
    keywords = {field.name for field in fields(ReadOptions)} - {
        "sensors",
        "classes",
        "normal_label",
        "usual_interval",
    }
    assert keywords == {field.name for field in fields(TableOptions())} - {"tep_dir"}


def test_tep_is_the_training_runs_only_for_training():
    assert set(load_table(["tep"], TableOptions(), training=True, faults=[4]).sources) == {"train_04"}
    assert set(load_table(["tep"], TableOptions(), faults=[4]).sources) == {"test_04"}
    with pytest.raises(InputError, match="only from 'tep'"):
        load_table(["plant.csv"], TableOptions(), faults=[4])


def test_notes_go_to_standard_error(tmp_path, capsys):
    load_table([write(tmp_path, "time,a\n0,Bad\n1,2\n")], TableOptions())
    printed = capsys.readouterr()
    assert (printed.out, "1 'Bad'" in printed.err) == ("", True)


def test_the_option_that_a_refusal_names_settles_it(tmp_path):
    path = write(tmp_path, "time,a\n01/02/2026 10:00,1\n")
    train = "train", path, "-o", tmp_path / "model", "--since", "2027-01-01"
    assert "--date-order mdy (2026-01-02)" in error_line(hccp(*train))
    assert "from 2026-01-02T10:00:00Z" in error_line(hccp(*train, "--date-order", "mdy"))
