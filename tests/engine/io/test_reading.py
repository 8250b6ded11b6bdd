"""Formats, layouts and cells. Each untidy file must give exactly what the clean one gives."""

import gzip
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import iso, read, refinery_export, write

from hccp_engine import InputError, read_table, tep
from hccp_engine.io import memory
from hccp_engine.io.reading import delimited, formats

CLEAN = """source,time,label,flow,level
007,2026-04-13T10:00:00Z,normal,1.25,3677.5
007,2026-04-13T10:03:00Z,leak,-0.5,
Süd,2026-04-13T10:00:00Z,,1.2345678901234e-07,1200
"""
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"


def assert_clean(table):
    assert table.sensors == ("flow", "level")
    assert table.sources.tolist() == ["007", "007", "Süd"]
    assert iso(table) == ["2026-04-13T10:00:00", "2026-04-13T10:03:00", "2026-04-13T10:00:00"]
    assert table.labels.tolist() == ["normal", "leak", None]
    np.testing.assert_array_equal(table.values, [[1.25, 3677.5], [-0.5, np.nan], [1.2345678901234e-07, 1200]])


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "grouped with points": SEMICOLONS.replace("3677", "3.677").replace("1200", "1.200"),
    "grouped with commas": CLEAN.replace("3677.5", '"3,677.5"').replace("1200", '"1,200"'),
    "grouped with spaces": SEMICOLONS.replace("3677", "3\u202f677"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "header as a comment": "# unit:,4\n#\n# "
    + "".join(f"{b},{a},{c}\n" for a, b, c in (line.split(",", 2) for line in CLEAN.splitlines())),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title": "Unit 4, export of April, final, really\nDate:;2026-05-01\n\n" + SEMICOLONS,
    "padded title": "Export,,,,\nTime,2026-05-01 10:00,,,\n,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "units": f"{HEADER}\n,,,kg/h,%\n{BODY}",
    "blank rows": f"{HEADER}\n\n{ROWS[0]}\n,,,,\n  \n{ROWS[1]}\n{ROWS[2]}\n\n",
    "repeated header": f"{HEADER}\n{ROWS[0]}\n{HEADER}\n{ROWS[1]}\n{ROWS[2]}",
    "footer": CLEAN + "Total,,,0.75,4877.5\n3 rows exported\n",
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda line: line + ","),
    "short row": CLEAN.replace("-0.5,", "-0.5"),
    "letter case": CLEAN.replace("source,time,label", "Source,TIME,Label").replace("normal", "NORMAL"),
    "unnamed time": CLEAN.replace("time", ""),
    "other time name": CLEAN.replace("time", "Zeitstempel"),
    "date and time": CLEAN.replace("time", "date,time").replace("13T", "13,"),
    "text column": each_line(lambda line: line + (",shift" if line == HEADER else ',6" valve')),
    "row counter": "".join(f"{i or 'index'},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "status word": CLEAN.replace("-0.5,", "-0.5,I/O Timeout"),
    "infinity": CLEAN.replace("-0.5,", "-0.5,inf"),
    "minus sign": CLEAN.replace("-0.5", "−0.5"),
    "unit in cells": CLEAN.replace("3677.5", "3677.5 m").replace("1200", "1200 m"),
    "repeated row": CLEAN + ROWS[1],
    "no label as a word": CLEAN.replace("Z,,", "Z,N/A,"),
}


@pytest.mark.parametrize("name", SAME)
def test_untidy_files_give_the_clean_result(tmp_path, name):
    assert_clean(read(tmp_path, SAME[name]))


@pytest.mark.parametrize("name", ["clean", "status word", "footer", "short row", "UTF-16", "text column"])
def test_a_file_of_many_blocks_reads_as_a_short_one(tmp_path, monkeypatch, name):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 32)
    assert_clean(read(tmp_path, SAME[name]))


def test_the_one_odd_character_may_come_late(tmp_path):
    text = "source,time,a\n" + "".join(f"x,{i},1\n" for i in range(9_000)) + "Süd,0,1\n" * 9_000
    for encoding in "utf-8", "cp1252", "utf-16":
        assert read(tmp_path, text.encode(encoding)).sources[-1] == "Süd"


def test_a_table_too_large_for_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 2**26)
    with pytest.raises(InputError, match=r"1,000 columns needs at least 0\.2 GiB of memory"):
        read(tmp_path, "time" + "".join(f",s{i}" for i in range(999)) + "\n0" + ",1" * 999 + "\n" * 9_000)


def test_parquet(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True).with_columns(tags=pl.lit([1]))
    frame.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo")).write_parquet(
        tmp_path / "a.parquet"
    )
    assert_clean(read_table(tmp_path / "a.parquet"))


def test_workbook_with_a_cover_a_title_and_words_among_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Cover").write_column(0, 0, ["April", "Unit 4"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Export")
        sheet.write_row(2, 1, HEADER.split(","))
        sheet.write_row(3, 1, ["007", datetime(2026, 4, 13, 10), "normal", 1.25, "3677.5"])
        sheet.write_row(4, 1, ["007", datetime(2026, 4, 13, 10, 3), "leak", -0.5, "Bad"])
        sheet.write_row(6, 1, ["Süd", datetime(2026, 4, 13, 10), None, 1.2345678901234e-07, 1200])
    assert_clean(read_table(tmp_path / "a.xlsx"))
    with pytest.raises(InputError, match="'Cover', 'Data'"):
        read_table(tmp_path / "a.xlsx", sheet="May")


def test_a_stray_cell_in_a_far_corner_is_refused_before_the_sheet_is_loaded(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["time", "a"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(InputError, match="1,048,576 rows of 16,384 columns"):
        read_table(tmp_path / "a.xlsx")


def test_options_name_columns_and_encodings(tmp_path):
    text = each_line(lambda line: line + (",lab_1" if line == HEADER else ",5"))
    text = text.replace("source,time,label", "unit,at,state")
    options = {"source_column": "Unit", "time_column": "at", "label_column": "state", "ignore": ["lab_*"]}
    assert_clean(read(tmp_path, text.encode("cp850"), encoding="cp850", **options))


def test_columns_are_matched_to_a_models_sensors(tmp_path):
    table = read(tmp_path, "time,XMEAS(2),spare,Xmeas_1\n0,2,9,1\n", sensors=["xmeas_1", "xmeas_2"])
    assert table.values.tolist() == [[1, 2]]
    assert read(tmp_path, "time,Flow [kg/h]\n0,2\n", sensors=["flow"]).values.item() == 2
    assert any("'spare'" in note for note in table.notes)
    with pytest.raises(InputError, match="no column for 1 sensor of 1: 'tag1_1'"):
        read(tmp_path, "time,tag11\n0,2\n", sensors=["tag1_1"])


def test_dead_and_constant_sensors_keep_their_place(tmp_path):
    table = read(tmp_path, "time,dead,empty,fixed,on,comment\n0,Bad,,1,TRUE,\n1,#VALUE!,,1,false,\n")
    assert table.sensors == ("dead", "empty", "fixed", "on")
    np.testing.assert_array_equal(table.values, [[np.nan, np.nan, 1, 1], [np.nan, np.nan, 1, 0]])
    assert "no readings at all in 'dead', 'empty'" in table.notes


def test_the_refinery_export():
    table = read_table(refinery_export())
    assert table.values.shape == (3169, 108)
    assert iso(table)[0] == "2017-12-24T00:00:00"
    assert np.isnan(table.values).sum() == 498
    assert any("340 'Bad', 156 'Inp OutRange', 2 'Scan Timeout'" in note for note in table.notes)


REFUSED = {
    "": "empty",
    HEADER: "no rows",
    BODY: "no header",
    "time;a\n0;1,234\n": "line 2.*'1,234'.*--decimal",
    "time;a\n0;1.234\n": "line 2.*'1.234'.*--decimal",
    "time,a\n0,1\n1,2,5\n": "line 3: 3 cells under a header of 2",
    "time,a\n0,1\n1,2\n2,1.2.3\n": "line 4.*'1.2.3'.*not a number",
    "time,a\n0,1 bar\n1,2 kPa\n": "line 3: 'a' is in 'kPa' here and in 'bar' above",
    'time,a,b\n0,"1,2\n1,3,4\n2,5,6\n': "line 2: a quote",
    "time,a\n0,1\n,2\n": "line 3: the time is blank",
    "source,time,a\nx,0,1\n,1,2\n": "line 3: the source is blank",
    "time,a,a\n0,1,2\n": "two columns are named 'a'",
    "a,b\n1,2\n": "--time-column.*--interval",
    "time,a\n0,1\n1,5\n0,2\n": "line 4 differs from line 2.*--duplicates",
    "time,label,a\n0,a|b,1\n": "joins the classes",
    "time,label,a\n0,\x1b[2J,1\n": r"\\x1b.*control characters",
    "time,shift\n0,early\n": "no column holds readings",
    "time,あ\x00\n0,1\n".encode("shift_jis"): "--encoding",
    gzip.compress(CLEAN.encode(), mtime=0)[:-20]: "can't be read",
    b"PAR1 and no more": "can't be read",
    b"PK\x03\x04 and no more": "can't be read",
    "time," + ",".join(f"s{i}" for i in range(2001)) + "\n0" + ",1" * 2001: "limit of 2,000",
    "time,label,a\n" + "".join(f"{i},c{i},1\n" for i in range(257)): "limit of 256",
}


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_refusals_name_the_cause_on_one_line(tmp_path, content):
    with pytest.raises(InputError, match=REFUSED[content]) as refusal:
        read(tmp_path, content)
    assert str(refusal.value).isprintable()


def test_options_settle_what_was_refused(tmp_path):
    assert read(tmp_path, "time;a\n0;1,234\n", decimal="comma").values.item() == 1.234
    assert read(tmp_path, "time;a\n0;1,234\n", decimal="point").values.item() == 1234
    assert read(tmp_path, "time,a\n0,1\n1,5\n0,2\n", duplicates="last").values.tolist() == [[5], [2]]
    assert read(tmp_path, "source,a\nx,1\ny,2\nx,3\n", interval=0.5).times.tolist() == [0, 0, 500]


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, gzip.compress(b"time,a\n" + b"0,1\n" * 10_000))


def test_files_that_follow_each_other_are_one_source_and_those_that_overlap_are_not(tmp_path):
    april = write(tmp_path, "time,a,b\n0,1,2\n5,3,4\n", "april.csv")
    may = write(tmp_path, "time;B;A\n5;4;3\n9;6;5\n", "may.csv")
    table = read_table(april, may)
    assert (set(table.sources), table.values.tolist()) == ({"plant"}, [[1, 2], [3, 4], [5, 6]])
    twin = write(tmp_path, "time,a,b\n0,7,8\n5,7,8\n", "twin.csv")
    assert read_table(april, twin).sources.tolist() == ["april", "april", "twin", "twin"]


def rieth(length):
    rows = [f"{fault}.0,1,{i}" + ",1.5" * 52 for fault in (0, 4) for i in range(1, length + 1)]
    return "\n".join(["faultNumber,simulationRun,sample," + ",".join(tep.SENSORS), *rows])


@pytest.mark.parametrize(
    ("length", "options", "onset"), [(500, {}, 20), (960, {}, 160), (50, {"onset": 7}, 7)]
)
def test_rieth_runs_are_normal_until_their_onset(tmp_path, length, options, onset):
    table = read(tmp_path, rieth(length), **options)
    assert table.sensors == tep.SENSORS
    assert table.labels.tolist() == ["normal"] * (length + onset) + ["fault_04"] * (length - onset)
    assert [len(run) for run in table.runs()] == [length, length]
    assert table.times[1] - table.times[0] == 180_000


def test_rieth_runs_of_another_length_need_their_onset(tmp_path):
    with pytest.raises(InputError, match="--onset"):
        read(tmp_path, rieth(50))


PIECES = [",", ";", "\n", '"', " ", "\t", "-", ":", ".", "/", "e", "9" * 20, "Bad", "\x1b", "٣", "time", "PM"]


@settings(max_examples=250)
@given(
    st.sampled_from([text for text in SAME.values() if isinstance(text, str)]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 25), st.sampled_from(["", *PIECES])), max_size=4),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, text, edits):
    for position, cut, piece in edits:
        text = text[:position] + piece + text[position + cut :]
    try:
        table = read(tmp_path_factory.getbasetemp(), text)
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert len(set(zip(table.sources, table.times, strict=True))) == len(table.values) > 0
        assert not np.isinf(table.values).any()
