from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

from hccp_engine import Table, tep, train
from hccp_engine.evaluation.backtest import Backtest, backtest
from hccp_engine.evaluation.report import figures, render, timelines
from hccp_engine.incidents.events import Contribution, Episode, IncidentEvent, Likely

MARKUP = '"><script>alert(1)</script><img src=x onerror=y>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def made_up(classes, sources, truth, sets, events=(), times=None):
    """A backtest with given answers, in which each source's samples are a minute apart."""
    rows, sets = len(truth), np.array(sets, bool)
    times = np.arange(rows) * 60_000 if times is None else np.array(times)
    table = Table(
        ("a",), np.array(sources, object), times, np.zeros((rows, 1)), np.full(rows, None), {}, (MARKUP,)
    )
    model = SimpleNamespace(id="m", method="live", normal=classes[0], descriptions={classes[-1]: MARKUP})
    guess = sets.argmax(axis=1)
    answers = sets * 1.0, sets, guess, np.minimum(guess, 1), np.array(truth)
    return Backtest(model, table, tuple(classes), 0.05, "per-class", 20, *answers, list(events))


def event(source, time, kind="opened", name="leak"):
    reasons = [Likely(name, 1, "")], [Contribution(name, "high", 4, "")], [Episode(name, 0, 1, name, 1)]
    return IncidentEvent(source, source, kind, time, time, time, time, False, *reasons)


def test_the_page_of_a_real_backtest_shows_its_figures_and_reasons():
    model = train(tep.training_runs(faults=[0, 4]), n_trees=20)
    run = backtest(model, tep.evaluation_runs(faults=[4]))
    page = Page(render(run))
    assert f"{run.summary()['error_rate']:.1%}" in page.text
    assert "reactor cooling water flow valve high" in page.text
    assert "labelled fault_04" in page.text
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert links
    assert all(("id", link.removeprefix("#")) in page.attributes for link in links)


def test_errors_add_up_in_time_order_and_confusion_is_by_true_class():
    sets = [[1, 0], [1, 0], [1, 1], [0, 1]]
    run = made_up(["normal", "leak"], list("aaaa"), [1, 0, 1, -1], sets, times=[3, 2, 1, 0])
    assert figures.cumulative_errors(run).points == [(0, 0), (1, 0), (2, 0), (3, 1)]
    assert figures.confusion(run).rows == {"normal": [1, 0], "leak": [1, 0.5]}
    assert figures.confusion(run).pairs == [("leak", "normal", 1)]


def test_a_timeline_puts_sets_labels_and_incidents_where_they_happened():
    events = [event("a", 120_000), event("a", 180_000, "closed")]
    run = made_up(["normal", "leak"], list("aaaa"), [0, 1, 1, 1], [[1, 0], [1, 0], [0, 1], [0, 1]], events)
    (line,) = timelines.timelines(run, timelines.incidents(run))
    assert (line.statuses["normal"], line.statuses["fault"]) == ("M0 0H120", "M120 0H240")
    assert (line.lanes[1].mostly, line.lanes[1].labelled) == ("M120 0H240", "M60 0H240")
    assert [(incident.label, left, width) for incident, left, width in line.marks] == [("leak", 120, 60)]


def test_a_gap_in_the_samples_is_left_blank():
    run = made_up(["normal"], list("aaaa"), [0] * 4, [[1]] * 4, times=[0, 1, 2, 239])
    assert timelines.timelines(run, [])[0].statuses["normal"] == "M0 0H4M239 0H240"


def test_names_stay_text():
    run = made_up(["normal", MARKUP], [MARKUP] * 2, [0, 1], [[0, 1]] * 2, [event(MARKUP, 0, name=MARKUP)])
    page = Page(render(run))
    assert MARKUP in page.text
    assert not page.tags & {"script", "img"}


@pytest.mark.parametrize("classes", [["normal"], ["normal", "leak"]])
def test_one_sample_without_a_label(classes):
    page = Page(render(made_up(classes, ["a"], [-1], [[0] * len(classes)])))
    assert "No sample has a label" in page.text
    assert "Cumulative errors" not in page.text


def test_the_page_stays_small_with_10000_sources_and_100_classes():
    random = np.random.default_rng(0)
    sources = [f"s{i}" for i in range(10_000)] + [f"s{i // 240}" for i in range(100 * 240)]
    events = [event(f"s{i}", i * 60_000) for i in range(10_000)]
    truth, sets = random.integers(100, size=len(sources)), random.random((len(sources), 100)) < 0.5
    html = render(made_up([f"c{i}" for i in range(100)], sources, truth, sets, events))
    assert len(html) < 2_500_000
    assert "100 of 10,000 sources" in html
    assert "first 200 of 10,000" in html
