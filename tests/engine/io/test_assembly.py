"""Readings to samples. Times are in seconds here, and the interval is 10 s."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hccp_engine import InputError
from hccp_engine.io.assembly import Assembler, Readings, usual_interval

NAN = np.nan


def readings(rows):
    """From (source, sensor, seconds, value)."""
    sources, sensors, seconds, values = np.array(rows, float).reshape(-1, 4).T
    return Readings(*(np.rint(c).astype(np.int64) for c in (sources, sensors, seconds * 1000)), values.copy())


def assembled(rows, stale=None):
    samples = Assembler(2, 10_000, stale and stale * 1000).add(readings(rows))
    return dict(
        zip((samples.times // 1000).tolist(), np.nan_to_num(samples.values, nan=-1).tolist(), strict=True)
    )


def polled(sensor, seconds):
    return [(0, sensor, time, time + 0.5) for time in seconds]


def test_a_reading_counts_for_the_nearest_tick_and_the_latest_holds():
    rows = [(0, 0, 9.9, 1), (0, 1, 13, 2), (0, 0, 24.9, 4), (0, 0, 15, 3), (0, 0, 25, 5), (0, 0, 25, 6)]
    assert assembled(rows) == {10: [1, 2], 20: [4, 2], 30: [6, 2]}


def test_a_tag_that_reports_on_change_is_held_until_its_quality_is_bad():
    samples = assembled([*polled(0, range(0, 5000, 10)), (0, 1, 0, 7), (0, 1, 4000, NAN), (0, 1, 4020, 8)])
    assert [samples[time][1] for time in (3990, 4000, 4010, 4020, 4990)] == [7, -1, -1, 8, 8]


def test_a_tag_with_a_pace_goes_stale_after_five_of_its_gaps():
    samples = assembled(polled(0, range(0, 2000, 10)) + polled(1, range(0, 901, 30)))
    assert [samples[time][1] for time in (920, 1050, 1060)] == [900.5, 900.5, -1]


def test_a_tag_that_comes_to_rest_at_zero_is_held():
    samples = assembled([*polled(0, range(0, 2000, 10)), *polled(1, range(0, 300, 10)), (0, 1, 300, 0)])
    assert samples[1990][1] == 0


def test_a_tag_that_keeps_no_steady_pace_is_held():
    samples = assembled(polled(0, range(0, 2000, 10)) + polled(1, [*range(0, 300, 10), 330]))
    assert samples[1990][1] == 330.5


def test_an_outage_of_a_polled_tag_does_not_become_its_pace():
    steady = [(0, 1, time, 5) for time in [*range(0, 300, 10), *range(1000, 1100, 10)]]
    samples = assembled(polled(0, range(0, 2000, 10)) + steady)
    assert [samples[time][1] for time in (900, 1140, 1150)] == [-1, 5, -1]


def test_a_calm_is_filled_and_a_silence_is_not():
    assert assembled([(0, 0, 0, 1), (0, 0, 30, 2)]) == {0: [1, -1], 10: [1, -1], 20: [1, -1], 30: [2, -1]}
    assert list(assembled(polled(0, [*range(0, 300, 10), 400])))[-2:] == [290, 400]
    assert list(assembled([(0, 0, 0, 1), (0, 0, 10**9, 2)])) == [0, 10**9]


def test_stale_sets_one_limit_for_all():
    samples = assembled([(0, 1, 0, 7), *polled(0, [0, 30, 70])], stale=20)
    assert {time: row[1] for time, row in samples.items()} == {0: 7, 10: 7, 20: 7, 30: -1, 70: -1}


def test_too_many_samples_are_refused_before_they_are_made():
    with pytest.raises(InputError, match=r"31 samples of 2 sensors.*--every"):
        Assembler(2, 10_000).add(readings(polled(0, [0, 300])), most=50)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 900), st.integers(0, 2))),
    st.lists(st.integers(0, 90), max_size=4),
)
def test_how_readings_are_split_changes_nothing(rows, cuts):
    whole, assembler = Assembler(2, 10_000).add(readings(rows)), Assembler(2, 10_000)
    part_of = np.searchsorted(sorted(cuts), assembler.ticks(readings(rows).times))
    parts = [assembler.add(Readings(*(c[part_of == i] for c in readings(rows)))) for i in range(5)]
    joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.lexsort((joined[1], joined[0]))
    for ours, theirs in zip(joined, whole, strict=True):
        np.testing.assert_array_equal(ours[order], theirs)


@pytest.mark.parametrize(
    ("paces", "jitter", "expected"),
    [((10, 30), 0, 10), ((7, 7), 0, 7), ((60, 60), 0.4, 60), ((9.3, 3600), 2, 10)],
)
def test_the_usual_interval_is_that_of_the_quicker_sensors(paces, jitter, expected):
    random = np.random.default_rng(0)
    rows = [
        (0, sensor, time + jitter * random.random(), 1)
        for sensor, pace in enumerate(paces)
        for time in np.arange(0, 9000, pace)
    ]
    assert usual_interval(readings(rows)) == expected * 1000
