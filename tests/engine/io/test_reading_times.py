import pytest
from support.files import iso, read

from hccp_engine import InputError


def times(folder, *cells, **options):
    return iso(read(folder, "time;a\n" + "".join(f"{cell};{i}\n" for i, cell in enumerate(cells)), **options))


@pytest.mark.parametrize(
    "cell",
    [
        "2026-04-13T15:04:00Z",
        "2026-04-13 15:04",
        "2026-04-13 15:04:00.000000+00:00",
        "2026-04-13T17:04:00+02:00[Europe/Oslo]",
        "2026-04-13 11:34:00 -0330",
        "2026/4/13 15:04:00 UTC",
        "13/04/2026 15:04",
        "4/13/2026 3:04:00 PM",
        "4/13/26, 3:04 p.m.",
        "13.04.2026 15.04.00",
        "13-Apr-26 15:04:00",
        "13APR2026 15:04",
        "April 13th, 2026 at 3:04pm",
        "Mon, 13 Apr 2026 15:04:00 GMT",
        "20260413T150400Z",
        "20260413150400",
        "202604131504",
        "1776092640",
        "1776092640000",
        "1776092640000000000",
        "46125,627778",
    ],
)
def test_spellings_of_one_time(tmp_path, cell):
    assert times(tmp_path, cell) == ["2026-04-13T15:04:00"]


def test_midnight_noon_and_fractions(tmp_path):
    cells = "4/13/2026", "4/14/2026 12:00 AM", "4/14/2026 12:00 PM", "4/14/2026 24:00", "4/15/2026 1:02:03,25"
    assert [time[8:] for time in times(tmp_path, *cells)] == [
        *("13T00:00:00", "14T00:00:00", "14T12:00:00", "15T00:00:00", "15T01:02:03.250")
    ]


def test_day_and_month_are_settled_by_another_row_or_by_the_option(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*'01/02/2026' is ambiguous.*--date-order"):
        times(tmp_path, "01/02/2026 10:00")
    assert times(tmp_path, "01/02/2026 10:00", date_order="mdy") == ["2026-01-02T10:00:00"]
    assert times(tmp_path, "01/02/2026 10:00", "13/02/2026 10:00")[0] == "2026-02-01T10:00:00"
    assert times(tmp_path, "01.02.2026 10:00") == ["2026-02-01T10:00:00"]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/01/2026 10:00", "01/13/2026 10:00"], {}, "line 3.*one order"),
        (["2026-02-30 10:00"], {}, "not a date"),
        (["2026-02-01 10:00", "2026-02-01 25:00"], {}, "line 3.*not a time of day"),
        (["10:00:00"], {}, "no column has their dates"),
        (["2026-02-01 10:00 CST"], {}, "'CST' is ambiguous.*--timezone"),
        (["2026-02-01 10:00+01:00", "2026-02-01 11:00"], {}, "line 3.*--timezone"),
        (["2026-03-29 02:30"], {"timezone": "Europe/Oslo"}, "does not exist"),
        (["2026-10-25 02:30"], {"timezone": "Europe/Oslo"}, "happened twice"),
        (["2026-10-25 02:30", "2026-10-25 02:30"], {}, "if clocks went back, give --timezone"),
        (["2026-10-25"], {"timezone": "Mars"}, "not a zone"),
        (["0.05", "0.1"], {}, "--time-unit"),
        (["1e30"], {}, "--time-unit"),
        (["2026-10-25"], {"since": "2027-01-01"}, "leave none"),
        (["2026-10-25"], {"before": "soon"}, "--before: 'soon' is not a date"),
    ],
)
def test_refusals(tmp_path, cells, options, message):
    with pytest.raises(InputError, match=message):
        times(tmp_path, *cells, **options)


def test_zones_and_units(tmp_path):
    assert times(tmp_path, "2026-02-01 10:00 CST", timezone="America/Chicago") == ["2026-02-01T16:00:00"]
    assert times(tmp_path, "2026-02-01 10:00", "2026-02-01 10:00Z", timezone="-03:00") == [
        *("2026-02-01T13:00:00", "2026-02-01T10:00:00")
    ]
    assert times(tmp_path, "0.05", time_unit="h") == ["1970-01-01T00:03:00"]
    assert "--timezone" in read(tmp_path, "time,a\n2026-02-01 10:00,1\n").notes[0]


def test_the_hour_that_repeats_is_placed_by_each_sources_order(tmp_path):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = "".join(f"{source},2026-10-25 {clock},1\n" for clock in clocks for source in "xy")
    table = read(tmp_path, "source,time,a\n" + rows, timezone="Europe/Oslo")
    assert [time[11:16] for time in iso(table)[1::2]] == [
        "23:30",
        "00:00",
        "00:30",
        "01:00",
        "01:30",
        "02:00",
    ]


def test_since_and_before_split_a_file_without_overlap(tmp_path):
    cells = "2026-02-01 23:55", "2026-02-02 00:00", "2026-02-02 00:05"
    head, tail = times(tmp_path, *cells, before="2026-02-02"), times(tmp_path, *cells, since="2026-02-02")
    assert (len(head), head + tail) == (1, times(tmp_path, *cells))
