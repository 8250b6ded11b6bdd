"""What a replay sends, and when."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hccp_engine.table import Table
from producers.script import Script, after, shuffled, unplayed


def table_of(rows):
    sources, times, labels = zip(*rows, strict=True)
    values = np.arange(len(rows), dtype=float)[:, None]
    return Table(
        ("x",), np.array(sources, object), np.array(times, np.int64), values, np.array(labels, object)
    )


tables = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 30), st.sampled_from(["normal", "leak", None])),
    min_size=1,
    max_size=60,
    unique_by=lambda row: row[:2],
).map(table_of)


@given(tables, st.one_of(st.integers(0, 5), st.just("end")), st.integers(1, 4), st.integers(1, 9))
def test_each_label_comes_once_and_only_after_its_delay(table, delay, lead, stride):
    script = Script(table, delay, lead)
    played = [(sample.source, sample.time) for sample in script.samples(0, len(script))]
    assert [time for _, time in played] == sorted(table.times)
    delivered = {}
    for answered in [*range(0, len(script), stride), len(script)]:
        unanswered = [source for source, _ in played[answered : script.sendable(answered)]]
        assert unanswered or answered == len(script), "the replay can always go on"
        assert all(unanswered.count(source) <= lead for source in unanswered)
        for label in script.take_labels(answered):
            times = sorted(time for source, time in played if source == label.source)
            for index, time in enumerate(times):
                if label.start <= time <= label.end:
                    due = times[-1] if delay == "end" else times[min(index + delay, len(times) - 1)]
                    assert (label.source, due) in played[:answered]
                    assert (label.source, time) not in delivered
                    delivered[label.source, time] = label.label
    truth = zip(table.sources, table.times, table.labels, strict=True)
    assert delivered == {(source, time): label for source, time, label in truth if label}
    assert not script.has_labels


def test_never_sends_no_label():
    assert not Script(table_of([("a", 1, "leak")]), "never", 1).has_labels


def test_a_stretch_of_one_class_is_one_label():
    rows = [("a", time, "normal" if time < 3 else "leak") for time in range(6)]
    labels = Script(table_of(rows), "end", 1).take_labels(6)
    assert [(label.start, label.end, label.label) for label in labels] == [(0, 2, "normal"), (3, 5, "leak")]


def test_a_missing_reading_is_sent_as_null():
    table = table_of([("a", 1, None)])
    table.values[0, 0] = np.nan
    assert Script(table, 0, 1).samples(0, 1)[0].values == {"x": None}


def test_shuffling_keeps_each_row_whole_and_gives_rising_times():
    table = table_of([("ab"[n % 2], n // 2, f"class {n}") for n in range(50)])
    mixed = shuffled(table, seed=1)
    rows = mixed.values[:, 0].astype(int)
    assert sorted(rows) == list(range(50)) != list(rows)
    assert list(mixed.labels) == list(table.labels[rows])
    assert list(mixed.sources) == list(table.sources[rows])
    assert (np.diff(mixed.times) > 0).all()


@pytest.mark.parametrize(("latest", "left"), [({}, 3), ({"a": 20}, 1), ({"a": 30}, 0), ({"a": 99}, 3)])
def test_only_rows_that_were_played_are_left_out(latest, left):
    assert len(unplayed(table_of([("a", time, None) for time in (10, 20, 30)]), latest)) == left


def test_playing_again_goes_on_at_the_usual_interval():
    table = table_of([("a", 10, None), ("a", 20, None), ("b", 10, None), ("b", 20, None)])
    assert list(after(table, {"a": 20, "b": 50, "other": 999}).times) == [60, 70, 60, 70]
