"""Historians' and loggers' exports, kind by kind. Each holds the same 60 samples of a fan."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import fuzz_reader
from support.files import iso, read, write

from hccp_engine import InputError, read_table

SENSORS = ("airflow", "current", "speed")
VALUES = (np.random.default_rng(0).normal([820, 12, 2950], [9, 0.4, 15], (60, 3))).round(2)
TIMES = [datetime(2026, 5, 20, 8) + timedelta(minutes=minute) for minute in range(60)]
BY_TIME = [(i, j) for i in range(60) for j in range(3)]
BY_TAG = sorted(BY_TIME, key=lambda cell: cell[1])


def long(header, line, cells=BY_TIME):
    fields = lambda i, j: {"t": TIMES[i], "tag": SENSORS[j], "v": VALUES[i, j], "i": i, "j": j}  # noqa: E731
    return "\n".join([header, *(line(**fields(i, j)) for i, j in cells)]) + "\n"


def wide(header, line):
    return "\n".join([header, *(line(i, TIMES[i], *VALUES[i]) for i in range(60))]) + "\n"


def plus(name, cell):
    """The plain file with more columns."""
    return wide(f"time,airflow,current,speed,{name}", lambda i, t, a, b, c: f"{t},{a},{b},{c},{cell(i)}")


def assert_fan(table, sensors=SENSORS, values=VALUES):
    assert table.sensors == sensors
    assert iso(table) == [time.isoformat() for time in TIMES]
    np.testing.assert_array_equal(table.values, values)


def seconds(time):
    return int(time.replace(tzinfo=UTC).timestamp())


FAN = {
    "long": long("time,tag,value", lambda t, tag, v, **_: f"{t},{tag},{v}"),
    "long, by tag": long("Punkt;Zeit;Messung", lambda t, tag, v, **_: f"{tag};{t};{v}", BY_TAG),
    "long, newest first": long(
        "ts,name,v", lambda t, tag, v, **_: f"{seconds(t)},{tag},{v}", BY_TAG[:-3] + BY_TAG[:-4:-1]
    ),
    "long, staggered": long(
        "when,what,reading", lambda t, tag, v, j, **_: f"{t + timedelta(seconds=2 * j - 1)},{tag},{v}"
    ),
    "long, with bookkeeping": long(
        "row,site,key,tagname,description,time,value,uom,quality,mode",
        lambda t, tag, v, i, j: (
            f"{3 * i + j},north,{j + 7},{tag},the {tag},{t},{v},{'A' if j else 'm3/h'},192,{i % 2}"
        ),
    ),
    "long, a column for each type": long(
        "tagpath,intvalue,floatvalue,t_stamp",
        lambda t, tag, v, j, **_: f"{tag},{'' if j else v},{v if j else ''},{seconds(t)}000",
    ),
    "long, units in cells": long(
        "time,tag,value", lambda t, tag, v, j, **_: f"{t},{tag},{v} {('cfm', 'A', 'rpm')[j]}"
    ),
    "long, with a tag of text": long(
        "time,tag,value", lambda t, tag, v, **_: f"{t},{tag},{v}\n{t},batch,B-{t.hour}"
    ),
    "sparse": long(
        "time,airflow,current,speed",
        lambda t, v, j, **_: f"{t + timedelta(seconds=j)},{',' * j}{v}{',' * (2 - j)}",
    ),
    "pairs": wide("Time,airflow,Time,current,Time,speed", lambda i, t, a, b, c: f"{t},{a},{t},{b},{t},{c}"),
    "pairs under their tags": wide(
        "airflow,,,current,,,speed,,\nTime,Value,Quality,Time,Value,Quality,Time,Value,Quality",
        lambda i, t, a, b, c: f"{t},{a},Good,{t},{b},Good,{t},{c},Good",
    ),
    "pairs, named in both": wide(
        "#,airflow Time,airflow Y,Current_time,current_Y,speed [t],speed [y]",
        lambda i, t, a, b, c: f"{i},{t},{a},{t},{b},{t},{c}",
    ),
    "long, with a tag in other letters": long(
        "time,tag,value", lambda t, tag, v, i, j: f"{t},{tag.upper() if i == 7 else tag},{v}"
    ),
    "counter": plus("Scan", lambda i: 9000 + i),
    "running total": plus("Odo", lambda i: round(VALUES[: i + 1, 0].sum(), 1)),
    "total that starts again": plus("Energy today", lambda i: round(0.3 * (i % 40), 1)),
    "the time again": plus("unix", lambda i: seconds(TIMES[i])),
    "hours run": plus("Betrieb", lambda i: 1200 + i // 4),
    "calendar": plus("Month,Hour", lambda i: "5,8"),
    "long, with the value twice": long(
        "clock,TagName,Value,vValue", lambda t, tag, v, **_: f"{seconds(t)},{tag},{v},{v}"
    ),
    "status code": plus("Status", lambda i: 4 * (i > 50)),
    "alarm code": plus("AlarmCode", lambda i: 17 * (i > 50)),
    "identifier": wide("logger_id,time,airflow,current,speed", lambda i, t, a, b, c: f"4,{t},{a},{b},{c}"),
    "tags above units": wide(
        "Tag,airflow,current,speed\nTime,m3/h,A,rpm", lambda i, t, a, b, c: f"{t},{a},{b},{c}"
    ),
    "zone in the header": wide(
        "Time (UTC+02:00),airflow,current,speed",
        lambda i, t, a, b, c: f"{t + timedelta(hours=2)},{a},{b},{c}",
    ),
    "zone above the header": wide(
        "Time zone:,America/Chicago\n\ntime,airflow,current,speed",
        lambda i, t, a, b, c: f"{t - timedelta(hours=5)},{a},{b},{c}",
    ),
    "time since a start": wide(
        "Start time,2026-05-20 08:00:00\n\nElapsed (min),airflow,current,speed",
        lambda i, t, a, b, c: f"{i},{a},{b},{c}",
    ),
}


@pytest.mark.parametrize("kind", FAN)
def test_each_kind_gives_the_same_samples(tmp_path, kind):
    assert_fan(read(tmp_path, FAN[kind]))
    assert_fan(
        read(tmp_path, FAN[kind], sensors=["Speed", "airflow"]), ("Speed", "airflow"), VALUES[:, [2, 0]]
    )


def test_a_loggers_dat_file_is_an_ordinary_table(tmp_path):
    assert_fan(read_table(write(tmp_path, FAN["counter"], "fan.dat")))


def test_keep_makes_a_sensor_of_bookkeeping(tmp_path):
    assert "left out as counters: 'Scan'" in "".join(read(tmp_path, FAN["counter"]).notes)
    assert read(tmp_path, FAN["counter"], keep=["sc*"]).sensors == (*SENSORS, "Scan")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("fan_status", lambda i: int(i < 9)),
        ("speed_status", lambda i: int(i < 9)),
        ("setpoint", lambda i: i // 20),
        ("fouling", lambda i: i % 25 / 10),
    ],
)
def test_switches_steps_and_saw_teeth_are_sensors(tmp_path, name, cell):
    assert_fan(read(tmp_path, plus(name, cell)), (*SENSORS, name), np.c_[VALUES, list(map(cell, range(60)))])


def test_digital_states_are_sensors_but_off_among_measurements_is_missing(tmp_path):
    table = read(tmp_path, "time,valve,pump,temp\n0,Open,RUNNING,20.5\n1,Closed,Bad,Off\n2,open,Stopped,21\n")
    np.testing.assert_array_equal(table.values, [[1, 1, 20.5], [0, np.nan, np.nan], [1, 0, 21]])


@pytest.mark.parametrize(
    ("good", "bad"), [("Good", "Bad_CommFailure"), (192, 0), (0, 2**31), (1, 0), (2, 1), ("", "E")]
)
@pytest.mark.parametrize("name", ["speed.Quality", "quality_speed", "speed::statuscode"])
def test_a_quality_flag_makes_its_reading_missing(tmp_path, name, good, bad):
    expected = VALUES.copy()
    expected[10:20, 2] = np.nan
    flag = lambda i: bad if 10 <= i < 20 else good  # noqa: E731
    if "status" not in name or good != 1:
        assert_fan(read(tmp_path, plus(name, flag)), values=expected)
    text = long("time,tag,value,quality", lambda t, tag, v, i, j: f"{t},{tag},{v},{flag(i * (j == 2))}")
    assert_fan(read(tmp_path, text), values=expected)


def test_a_column_that_holds_the_answer_is_the_label_or_is_left_out(tmp_path):
    table = read(tmp_path, plus("Attack", lambda i: int(i >= 50)))
    assert_fan(table)
    assert table.labels.tolist() == ["normal"] * 50 + ["Attack"] * 10
    assert_fan(read(tmp_path, plus("label,y", lambda i: ("normal,0", "rub,1")[i >= 50])))
    assert_fan(read(tmp_path, plus("label,k", lambda i: ("normal,5", "rub,1", "surge,9")[i // 20])))
    assert read(tmp_path, plus("Condition", lambda i: ("NORMAL", "worn")[i >= 50])).labels[-1] == "worn"
    with pytest.raises(InputError, match="--label-column 'failure'"):
        read(tmp_path, plus("failure", lambda i: i // 20))


def test_assume_normal_does_not_turn_class_0_into_a_fault(tmp_path):
    text = plus("class", lambda i: ("", 0, 4)[i // 20])
    with pytest.raises(InputError, match="--normal-label '0'"):
        read(tmp_path, text, assume_normal=True)
    assert (
        read(tmp_path, text, assume_normal=True, normal_label="0").labels.tolist() == ["0"] * 40 + ["4"] * 20
    )


def test_a_slow_tag_is_held_and_every_sets_the_interval(tmp_path):
    slow = [(i, j) for i, j in BY_TIME if j < 2 or i % 10 == 0]
    text = long("time,tag,value", lambda t, tag, v, **_: f"{t},{tag},{v}", slow)
    assert_fan(read(tmp_path, text), values=np.c_[VALUES[:, :2], VALUES[::10, 2].repeat(10)])
    assert np.isnan(read(tmp_path, text, stale="4min").values[:, 2]).sum() == 30
    for content, options in (text, {"usual_interval": 120_000}), (FAN["counter"], {"every": "2min"}):
        table = read(tmp_path, content, **options)
        assert set(np.diff(table.times)) == {120_000}
        np.testing.assert_array_equal(table.values[:30, 0], VALUES[::2, 0])


def test_groups_of_tags_with_times_of_their_own(tmp_path):
    def line(i, t, a, b, c):
        return f"{t},{a},{b}," + (f"{TIMES[3 * i]},{VALUES[3 * i, 2]}" if i < 20 else ",")

    table = read(tmp_path, wide("time,airflow,current,time,speed", line))
    assert_fan(table, values=np.c_[VALUES[:, :2], VALUES[::3, 2].repeat(3)])


def test_a_fleet_by_a_column_or_by_a_pattern(tmp_path):
    by_column = long("time,device,field,value", lambda t, tag, v, **_: f"{t},a,{tag},{v}\n{t},b,{tag},0")
    by_name = long("time,tag,value", lambda t, tag, v, **_: f"{t},s/a/{tag},{v}\n{t},s/b/{tag},0")
    for table in read(tmp_path, by_column), read(tmp_path, by_name, tags="s/{source}/{sensor}"):
        assert table.sources.tolist() == ["a"] * 60 + ["b"] * 60
        assert_fan(table.take(np.arange(60)))


def test_a_file_for_each_tag_is_one_source(tmp_path):
    line = lambda t, tag, v, **_: f"{t},{tag},{v}"  # noqa: E731
    files = [
        write(tmp_path, long("time,tag,value", line, BY_TAG[60 * j :][:60]), f"{j}.csv") for j in range(3)
    ]
    assert_fan(read_table(*files))


def test_long_files_keep_their_labels(tmp_path):
    text = long(
        "time,tag,value,label", lambda t, tag, v, i, j: f"{t},{tag},{v},{'rub' if i > 49 else 'normal'}"
    )
    assert read(tmp_path, text).labels.tolist() == ["normal"] * 50 + ["rub"] * 10


def test_shifts_are_not_tags_and_what_may_be_either_is_refused(tmp_path):
    shifts = wide("time,shift,value", lambda i, t, a, b, c: f"{t},{'ab'[i // 30]},{a}")
    assert_fan(read(tmp_path, shifts), ("value",), VALUES[:, :1])
    either = wide("time,where,temp", lambda i, t, a, b, c: f"{t},in,{a}\n{t},out,{a + 1}")
    with pytest.raises(InputError, match="--tag-column 'where' or --source-column 'where'"):
        read(tmp_path, either)
    assert read(tmp_path, either, tag_column="where").sensors == ("in", "out")
    assert set(read(tmp_path, either, source_column="where").sources) == {"in", "out"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("time,power\n0,1.5 kW\n", "time,power\n1,900 W\n"),
        ("time,power (kW)\n0,1.5\n", "time,power [W]\n1,900\n"),
        ("time,power\n,kW\n0,1.5\n", "time,power\n,W\n1,900\n"),
        ("time,tag,value,unit\n0,power,1.5,kW\n", "time,tag,value,unit\n1,power,900,W\n"),
    ],
)
def test_files_in_different_units_are_refused(tmp_path, one, other):
    with pytest.raises(InputError, match=r"b\.csv: .*'W'.*'kW'"):
        read_table(write(tmp_path, one, "a.csv"), write(tmp_path, other, "b.csv"))


def test_two_spellings_of_a_unit_agree(tmp_path):
    files = write(tmp_path, "time,t (°C)\n0,1\n", "a.csv"), write(tmp_path, "time,t (degC)\n1,2\n", "b.csv")
    assert read_table(*files).values.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("time,tag,value\n0,a,1\n0,b,2\n0,a,3\n", "line 4 differs from line 2.*'a'.*--duplicates"),
        ("time,tag,value\n0,a,1\n0,b,2\n1,b,2.3.4\n", "line 4: '2.3.4' in column 'b'"),
        ("time,tag,value\n0,a,1\n0,,2\n", "line 3: the tag is blank"),
        ("Time (CET),a\n2026-05-20 08:00,1\n", "'CET'.*--timezone"),
        ("Time zone: (UTC+01:00) Amsterdam\ntime,a\n2026-05-20 08:00,1\n", "Amsterdam.*--timezone"),
    ],
)
def test_refusals(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_the_hour_that_repeats_in_a_long_file(tmp_path):
    clocks = [f"2026-10-25 0{hour}:{minute}0" for hour in (1, 2, 2, 3) for minute in range(6)]
    rows = [f"{clock},{tag},{i}" for i, clock in enumerate(clocks) for tag in "ab"]
    for order in rows, sorted(rows, key=lambda row: row[17]):
        table = read(tmp_path, "\n".join(["time,tag,value", *order]), timezone="Europe/Oslo")
        assert table.values.tolist() == [[i, i] for i in range(24)]


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (
            "WO,Asset,Failure mode,Down since,Back up\n7,fan,rub,2026-05-20 08:50,-\n"
            "8,pump,leak,2026-05-20 08:00,2026-05-20 08:30",
            {},
        ),
        ("Logged,EventStart,EventEnd,Message\n2026-05-21 10:00,2026-05-20 08:50,2026-05-20 09:00,rub", {}),
        ("Start date,Start time,End date,End time,Cause\n2026-05-20,08:50,2026-05-20,09:00,rub", {}),
        ("a,b,c,d\n2026-05-20 08:50,,rub,worn", {"list_columns": "a,b,c"}),
    ],
)
def test_label_lists_with_other_column_names(tmp_path, log, options):
    table = read(tmp_path, FAN["long"], source="fan", labels=write(tmp_path, log, "log.csv"), **options)
    assert table.labels.tolist() == ["normal"] * 50 + ["rub"] * 10


@pytest.mark.parametrize(
    "count", [200, pytest.param(5_000, marks=[pytest.mark.chaos, pytest.mark.timeout(1_800)])]
)
def test_damaged_files_are_read_or_refused_within_caps_on_memory_and_time(tmp_path, count):
    files = [write(tmp_path, text, f"{i}.csv") for i, text in enumerate(FAN.values())]
    frame = pl.read_csv(FAN["long"].encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_excel(tmp_path / "a.xlsx")
    command = [sys.executable, fuzz_reader.__file__, "0", str(count), *files, *sorted(tmp_path.glob("a.*"))]
    # A process inherits its parent's peak memory, so a shell stands between the two.
    result = subprocess.run(["sh", "-c", '"$@"; exit', "sh", *command], capture_output=True, text=True)
    last = result.stdout.splitlines()[-1]
    assert result.returncode == 0, f"case {last}: {result.stderr}"
    assert count / 10 < int(last.split()[1]) < count
