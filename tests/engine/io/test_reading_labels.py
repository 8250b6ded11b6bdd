from datetime import date

import polars as pl
import pytest
from support.files import read, write

from hccp_engine import InputError, read_table

SAMPLES = "source,time,a\n" + "".join(
    f"{source},2026-04-{day} {hour}:00,1\n" for source in "xy" for day in (13, 14) for hour in (10, 11)
)


def labelled(folder, intervals, **options):
    table = read(folder, SAMPLES, labels=write(folder, intervals, "log.csv"), **options)
    return "".join((label or "-")[0] for label in table.labels), "\n".join(table.notes)


def test_a_log_of_faults_leaves_the_rest_normal_and_says_so(tmp_path):
    log = "source,start,end,label\nX,2026-04-13 11:00,2026-04-14 10:00,leak\n"
    labels, notes = labelled(tmp_path, log)
    assert labels == "nllnnnnn"
    assert "6 rows outside every interval" in notes
    assert labelled(tmp_path, log, assume_normal=False)[0] == "-ll-----"


def test_a_log_that_lists_normal_running_leaves_the_rest_unlabelled(tmp_path):
    log = "Log of April\n\nFrom;To;Fault;Work order\n13.04.2026 11:00;13.04.2026 11:30;leak;77\n"
    labels, notes = labelled(tmp_path, log + "13.04.2026;13.04.2026;Normal;\n01.05.2026;02.05.2026;leak;\n")
    assert labels == "nl--nl--"
    assert "overlap, first on line 4" in notes
    assert "no row lies in 1 interval, first on line 6" in notes


def test_a_workbooks_dates_are_whole_days(tmp_path):
    day = date(2026, 4, 13)
    pl.DataFrame({"start": [day], "end": [day], "label": ["leak"]}).write_excel(tmp_path / "log.xlsx")
    assert read(tmp_path, SAMPLES, labels=tmp_path / "log.xlsx").labels.tolist().count("leak") == 4


def test_a_blank_end_is_still_open(tmp_path):
    assert labelled(tmp_path, "source,start,end,label\ny,2026-04-13 11:00,,leak\n")[0] == "nnnnnlll"


def test_an_empty_log_means_normal_throughout(tmp_path):
    assert labelled(tmp_path, "start,end,label\n")[0] == "nnnnnnnn"


def test_intervals_correct_the_files_own_labels(tmp_path):
    log = write(tmp_path, "start,end,label\n1,1,LEAK\n", "log.csv")
    table = read(tmp_path, "time,label,a\n0,leak,1\n1,normal,1\n2,,1\n3,leak,1\n", labels=log)
    assert table.labels.tolist() == ["leak", "leak", None, "leak"]


def test_each_file_without_labels_of_its_own_is_normal_outside_the_faults(tmp_path):
    history = write(tmp_path, "time,a\n0,1\n1,1\n", "history.csv")
    export = write(tmp_path, "time,label,a\n2,jam,1\n3,,1\n", "export.csv")
    log = write(tmp_path, "start,end,label\n1,1,leak\n", "log.csv")
    assert read_table(history, export, labels=log).labels.tolist() == ["normal", "leak", "jam", None]


def test_known_spellings_win(tmp_path):
    table = read(tmp_path, "time,label,a\n0,LEAK,1\n1,ok,1\n2,3.0,1\n", classes=["Leak"], normal_label="OK")
    assert table.labels.tolist() == ["Leak", "OK", "3"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2026-04-14,2026-04-12,leak", "line 2: the interval ends before it starts"),
        ("2026-04-13,2026-04-14,", "line 2: the label is blank"),
        (",2026-04-14,leak", "line 2: the start is blank"),
        ("2026-04-13,2026-04-13,leak\nmonday,2026-04-14,leak", "line 3: 'monday' is not a date"),
        ("2026-04-13,2026-04-14,leak\n2026-04-13,later,leak", "line 3: 'later' is not a date"),
        ("2025-04-13,2025-04-14,leak", "no interval covers any row"),
        ("2026-04-13 10:00+02:00,2026-04-14 10:00+02:00,leak", "--timezone"),
    ],
)
def test_refusals(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        labelled(tmp_path, "start,end,label\n" + rows)


def test_a_log_of_one_source_fits_a_file_that_names_none(tmp_path):
    log = write(tmp_path, "source,start,end,label\nunit 4,1,1,leak\n", "log.csv")
    assert read(tmp_path, "time,a\n0,1\n1,1\n", labels=log).labels.tolist() == ["normal", "leak"]
