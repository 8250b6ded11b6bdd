import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from support.commands import hccp
from support.control_room import MARKUP, check_accessibility, drag, drawn
from support.members import SENSORS, readings

from hccp_console.report import figures, render
from hccp_engine import Table
from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.incidents.events import Contribution, Episode, IncidentEvent, Likely

MINUTE, MONTH = 60_000, 43_200
LONG = "north_plant/boiler_house/feed_water_pump_station_number_"


def made_up(classes, sources, truth, sets, events=(), times=None):
    """A backtest with given answers, in which each source's samples are a minute apart."""
    rows, sets, truth = len(truth), np.array(sets, bool), np.array(truth)
    times = np.arange(rows) * MINUTE if times is None else np.array(times)
    labels = np.array([*classes, None], object)[truth]
    values = np.random.default_rng(0).normal(size=(rows, 1)) + 5 * (truth > 0)[:, None]
    table = Table((MARKUP,), np.array(sources, object), times, values, labels, {}, (MARKUP,))
    model = SimpleNamespace(
        id="m",
        normal=classes[0],
        classes=classes,
        descriptions={classes[-1]: MARKUP},
        normal_band=lambda source: (np.zeros(1), np.ones(1)),
        trained_on=lambda sources, times: np.zeros(len(times), bool),
        tolerated_burst=lambda epsilon: 100,
    )
    guess = sets.argmax(axis=1)
    answers = sets * 1.0, sets, guess, np.minimum(guess, 1), truth
    return Backtest(model, table, tuple(classes), 0.05, "per-class", "never", *answers, list(events), {})


def incident(source, first, last, name="leak"):
    reasons = [Likely(name, 1, "")], [Contribution(MARKUP, "high", 1_000, "")], [Episode(name, 0, 1, name, 1)]
    opened, end = first * MINUTE, last * MINUTE
    return [
        IncidentEvent(f"{source} {first}", source, kind, time, opened, opened, time, False, *reasons)
        for kind, time in (("opened", opened), ("closed", end))
    ]


def month(found, false=0, name="leak", source="pump"):
    """Six faults of an hour. The sets are right for those that are found, and else say normal."""
    truth, guess, events = np.zeros(MONTH, int), np.zeros(MONTH, int), []
    for number, first in enumerate(range(3_000, MONTH, 7_000)):
        truth[first : first + 60] = 1
        if number < found:
            guess[first : first + 60] = 1
            events += incident(source, first + 4, first + 60, name)
    events += [
        event for first in range(false) for event in incident(source, 20 * first, 20 * first + 5, name)
    ]
    return made_up(["normal", name], [source] * MONTH, truth, np.eye(2)[guess], events)


def show(page, tmp_path, html):
    (tmp_path / "report.html").write_text(html, "utf-8")
    page.goto((tmp_path / "report.html").as_uri())


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (month(6), "the model can be trusted"),
        (month(4), "with care"),
        (month(0), "rely on this model yet"),
        (month(6, false=100), "rely on this model yet"),
        (made_up(["normal"], ["a"], [0], [[1]]), "whether the model finds faults"),
        (made_up(["normal", "leak"], ["a"], [-1], [[0, 0]]), "whether to trust"),
    ],
)
def test_the_verdict_goes_by_faults_and_false_incidents_not_by_the_share_of_right_samples(run, verdict):
    assert verdict in re.search(r'class="say">(.*?)<', render(run))[1]


def test_the_command_shows_a_real_backtest_in_the_files_zone(tiny_model, page, tmp_path):
    labels = ["normal"] * 150 + ["leak"] * 60 + ["normal"] * 90
    values = readings(np.random.default_rng(3), labels)
    lines = [",".join(["time", "label", *SENSORS])]
    for row, label in enumerate(labels):
        lines.append(",".join([f"2018-01-02 {row // 60:02}:{row % 60:02}", label, *map(str, values[row])]))
    (tmp_path / "live.csv").write_text("\n".join(lines))
    options = "--timezone", "America/Sao_Paulo", "--report", tmp_path / "report.html", "--json"
    summary = json.loads(hccp("backtest", tiny_model, tmp_path / "live.csv", *options).stdout)
    page.goto((tmp_path / "report.html").as_uri())
    drawn(page)
    expect(page.locator("#verdict")).to_contain_text(
        f"It found {summary['faults_found']} of 1 labelled fault"
    )
    expect(page.locator("#faults tbody tr").first).to_contain_text("2 Jan 2018, 02:30, for 59 min")
    expect(page.locator("#faults figcaption b").first).to_have_text("s0")
    expect(page.locator("#timeline .range")).to_have_text("2 Jan 2018, 00:00 to 05:00")
    check_accessibility(page)


def test_a_month_shows_each_short_fault_and_every_incident_and_zooms(page, tmp_path):
    show(page, tmp_path, render(month(3, false=70), "-03:00"))
    timeline = page.locator("#timeline .panel")
    widths = [mark.bounding_box()["width"] for mark in timeline.locator(".mark.label").all()]
    assert len(widths) == 6
    assert min(widths) >= 3
    expect(timeline.locator(".mark.incident")).to_have_count(73)
    expect(timeline.locator(".axis")).to_contain_text("Jan")
    drag(page, timeline.locator(".over"), 0.06, 0.08)
    expect(timeline.locator(".mark.label")).to_have_count(1)
    assert timeline.locator(".mark.label").bounding_box()["width"] > 40
    expect(page.locator("#faults .badge")).to_have_text(["Missed"] * 3 + ["Found"] * 3)
    expect(page.locator("#faults tr", has_text="Found").first).to_contain_text("4 min")
    expect(page.locator("#incidents tbody tr").first).to_contain_text("over 1,000 σ")


def test_names_stay_whole_and_text_on_a_phone_in_the_dark_and_in_print(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    show(page, tmp_path, render(month(5, name=MARKUP, source=f"{LONG}17")))
    drawn(page)
    expect(page.locator("#faults .name").first).to_contain_text(MARKUP)
    expect(page.locator("#timeline h3")).to_contain_text(f"{LONG}17")
    assert not page.locator("img").count()
    assert page.locator("#incidents .name").first.bounding_box()["width"] > 200
    check_accessibility(page)
    page.set_viewport_size({"width": 700, "height": 1_000})
    page.emulate_media(media="print")
    for part in (".matrix td", "#classes .meter i", "#incidents td:last-child", "#classes td:last-child"):
        cell = page.locator(part).first
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 700
        assert cell.evaluate("node => getComputedStyle(node).printColorAdjust") == "exact"


def test_errors_add_up_in_time_order_and_confusion_is_by_true_class():
    sets = [[1, 0], [1, 0], [1, 1], [0, 1]]
    run = made_up(["normal", "leak"], list("aaaa"), [1, 0, 1, -1], sets, times=[3, 2, 1, 0])
    assert figures.cumulative_errors(run).points == [(0, 0), (1, 0), (2, 0), (3, 1)]
    assert figures.confusion(run).rows == {"normal": [1, 0], "leak": [1, 0.5]}
    assert figures.confusion(run).pairs == [("leak", "normal", 1)]


def test_the_page_stays_small_with_10000_sources_and_100_classes_and_says_what_it_left_out():
    random = np.random.default_rng(0)
    sources = [f"s{i}" for i in range(10_000)] + [f"s{i // 240}" for i in range(100 * 240)]
    events = [incident(f"s{i}", i, i + 1)[0] for i in range(10_000)]
    truth, sets = random.integers(100, size=len(sources)), random.random((len(sources), 100)) < 0.5
    html = render(made_up([f"c{i}" for i in range(100)], sources, truth, sets, events))
    assert len(html) < 5_000_000
    assert "60 of 10,000 sources" in html
    assert "300 of 10,000" in html
