import numpy as np
import pandas as pd
import polars as pl
import pytest

from hccp_engine import InputError, Table
from hccp_engine.io.health import health_lines, sensor_health

TIMES = pd.date_range("2026-03-16 07:00", periods=3, freq="min", tz="Europe/Oslo")
COLUMNS = {
    "source": [7, 7, 8],
    "b": [4, None, 6],
    "label": ["normal", None, "leak"],
    "a": [True, False, True],
}


def assert_table(table):
    assert table.sensors == ("a", "b")
    assert table.sources.tolist() == ["7", "7", "8"]
    assert table.times.tolist() == [1773640800000, 1773640860000, 1773640920000]
    assert table.labels.tolist() == ["normal", None, "leak"]
    np.testing.assert_array_equal(table.values, [[1, 4], [0, np.nan], [1, 6]])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS | {"time": TIMES}).set_axis([2, 0, 1]),
        pd.DataFrame(COLUMNS | {"time": TIMES.tz_convert(None)}).convert_dtypes(),
        pd.DataFrame(COLUMNS | {"time": TIMES.astype(str)}).astype({"label": "category"}),
        pl.DataFrame(COLUMNS | {"time": list(TIMES.to_pydatetime())}),
    ],
)
def test_rows_go_by_position_and_sensors_by_name(frame):
    table = Table(["a", "b"], frame["source"], frame["time"], frame, frame["label"])
    assert_table(table)
    assert_table(table.take(np.arange(3)))
    assert_table(Table.from_frame(frame, ["a", "b"]))
    assert Table.from_frame(frame).sensors == ("b", "a")


def test_times_as_an_index_and_classes_as_numbers():
    table = Table.from_frame(pd.DataFrame({"a": [1, 2, 3], "y": [0, None, 4]}, TIMES), label="y")
    assert (table.sensors, set(table.sources), table.labels.tolist()) == (("a",), {"plant"}, ["0", None, "4"])
    assert table.times[0] == 1773640800000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"values": pd.DataFrame({"x": [1], "b": [2]})}, "no column for 1 of 2 sensors, such as 'a'"),
        ({"values": pl.DataFrame({"a": ["x"], "b": [2]})}, "column 'a' must be one column of numbers"),
        ({"values": [[1]]}, "shape"),
        ({"times": pd.Series([pd.NaT])}, "time is missing"),
        ({"times": [0.5]}, "whole milliseconds"),
        ({"sources": [np.nan]}, "source is missing"),
        ({"labels": ["a", "b"]}, "one label"),
    ],
)
def test_refusals(change, words):
    fine = {"sensors": ("a", "b"), "sources": ["x"], "times": [0], "values": [[1, 2]], "labels": None}
    with pytest.raises(InputError, match=words):
        Table(**fine | change)


def test_each_sensors_health():
    values = np.random.default_rng(0).normal(50, 1, (1000, 6))
    values[:100, 1], values[:, 2], values[500:700, 3], values[7, 4] = np.nan, 3, 50.5, -9999
    values[:, 5] = np.arange(1000) // 400
    table = Table(("sound", "gappy", "fixed", "stuck", "wild", "switch"), "a", np.arange(1000), values, None)
    assert [(round(each.missing, 3), *each[2:]) for each in sensor_health(table)] == [
        (0, False, 0, 0, None),
        (0.1, False, 0, 0, None),
        (0, True, 0, 0, None),
        (0, False, 0.2, 0, None),
        (0, False, 0, 1, -9999),
        (0, False, 0, 0, None),
    ]
    assert [line.split()[0] for line in health_lines(table)] == [
        "sensor",
        "wild",
        "fixed",
        "stuck",
        "gappy",
        "2",
    ]
