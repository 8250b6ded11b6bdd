import numpy as np

from hccp_console import series, words


def test_thinning_keeps_a_spike_and_a_gap():
    times = np.concatenate([np.arange(50_000), 90_000 + np.arange(50_000)])
    values = np.zeros(len(times))
    values[[12_345, 70_000]] = 9, -4
    chart = series.chart("a", "", times, values, (0, 1), 200)
    assert len(chart["values"]) <= 201
    drawn = dict(zip(chart["values"], np.cumsum(chart["steps"]), strict=True))
    assert (drawn[9], drawn[-4], chart["band"]) == (12_345, 110_000, [-3, 3])
    assert drawn[None] < 90_000


def test_statuses_become_runs_that_leave_gaps_blank():
    marks = series.status_marks(np.array([0, 1, 2, 3, 100]), np.array([0, 0, 1, 1, 1]), 10)
    assert marks == [[0, 2, "normal"], [2, 4, "fault"], [100, 101, "fault"]]
    flickering = series.status_marks(np.arange(1_000), (np.arange(1_000) % 7 == 0) * 1, 10)
    assert flickering == [[0, 1_000, "normal"]]


def test_sets_and_figures_in_words():
    assert words.set_in_words(["leak", "ok"], "ok") == "It may be normal running or leak."
    assert words.set_in_words(list("abcdef"), "ok").endswith("but a, b, c and 3 others.")
    assert [words.percent(x) for x in (0, 1e-5, 0.05, 0.968, 0.9999)] == [
        "0%",
        "<0.1%",
        "5%",
        "97%",
        ">99.9%",
    ]
    assert [words.duration(1_000 * x) for x in (0, 59, 3_780, 40 * 86_400)] == [
        "0 s",
        "59 s",
        "1 h 3 min",
        "40 d",
    ]
