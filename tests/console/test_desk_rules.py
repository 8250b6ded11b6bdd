"""The desk's decisions, on a board in memory."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from consumers.desk import upkeep
from consumers.desk.actions import Clerk, Declined
from consumers.desk.incidents import take_events
from consumers.desk.metrics import MOST_NAMED, DeskMetrics
from hccp_bus.codecs import codec
from hccp_bus.desk.board import Board
from hccp_bus.desk.history import without_strays
from hccp_bus.desk.messages import Action, IncidentState, LabelState, ModelCard, SourceState
from hccp_bus.messages import Incident, Label, LikelyFault
from hccp_engine.evaluation.spot_checks import estimate

HOUR = 3_600_000


class Desk:
    def __init__(self):
        self.board, self.now, self._ids = Board("json"), 100 * HOUR, count()
        self.board.put(ModelCard("m", ["a"], ["normal", "leak", "jam"], {}, 0.05, 1, 1, 1, 1))
        self.clerk = Clerk(self.board, lambda incident: incident.end + 5)

    def event(self, name, kind="opened", fault="leak", source="pump"):
        self.now += 1
        event = Incident(name, source, kind, self.now, 10, 10, 20, False, [LikelyFault(fault, 1)], [], [])
        record = SimpleNamespace(value=codec.encode(event, "json"), timestamp=self.now)
        take_events(self.board, [record], "json", self.now)
        return record

    def act(self, verb, target, **fields):
        self.now += 1
        labels = self.clerk.carry_out(Action(f"a{next(self._ids)}", "ann", verb, target, **fields), self.now)
        for label in labels[:1]:
            self.clerk.accept(label, self.now)
        return labels

    def wait(self, hours):
        self.now += hours * HOUR
        upkeep.follow_clock(self.board, self.now)

    def __getitem__(self, name):
        return self.board.get(IncidentState, name)


@pytest.fixture
def desk():
    desk = Desk()
    desk.event("i")
    return desk


def test_a_shelf_holds_for_the_same_alarm_until_it_expires_but_hides_no_other_fault(desk):
    desk.act("acknowledge", "i")
    desk.act("shelve", "i", until=desk.now + 2 * HOUR)
    desk.event("i", "closed")
    desk.event("jammed", fault="jam")
    assert desk["jammed"].state == "new"
    desk.event("jammed", "closed", fault="jam")
    desk.event("again")
    desk.wait(1)
    assert desk["again"].state == "shelved"
    desk.wait(2)
    assert desk["again"].state == "new"


def test_unshelving_also_frees_the_next_incident(desk):
    desk.act("shelve", "i", until=desk.now + HOUR)
    desk.event("i", "closed")
    desk.event("second")
    desk.act("unshelve", "second")
    desk.event("second", "closed")
    desk.event("third")
    assert desk["third"].state == "new"


def test_maintenance_holds_from_its_start_to_its_end(desk):
    desk.event("other", source="fan")
    desk.act("plan", "pu*", start=desk.now + HOUR, until=desk.now + 3 * HOUR)
    states = []
    for hours in (0, 2, 2):
        desk.wait(hours)
        states.append((desk["i"].state, desk["other"].state))
    assert states == [("new", "new"), ("maintenance", "new"), ("new", "new")]


def test_what_a_person_closed_stays_closed_until_a_person_reopens_it(desk):
    desk.act("close", "i")
    desk.event("i", "updated", fault="jam")
    assert (desk["i"].state, desk["i"].end) == ("closed", 25)
    desk.act("reopen", "i")
    assert desk["i"].state == "new"
    desk.event("i", "closed")
    with pytest.raises(Declined, match="not over"):
        desk.act("reopen", "i")


def test_events_and_actions_that_come_twice_count_once():
    desk = Desk()
    records = [desk.event("i"), desk.event("i", "updated", fault="jam")]
    comment = Action("c", "ann", "comment", "i", text="hm")
    desk.clerk.carry_out(comment, desk.now)
    before = desk["i"]
    take_events(desk.board, records, "json", desk.now)
    desk.clerk.carry_out(comment, desk.now)
    assert desk["i"] == before


def test_a_dismissal_that_teaches_holds_only_once_its_label_is_accepted(desk):
    (label,) = desk.clerk.carry_out(Action("d", "ann", "dismiss", "i", teach=True), desk.now)
    assert label == Label("pump", 10, 25, "normal", False, "d", "ann")
    desk.clerk.reject(label)
    assert (desk["i"].state, desk.board.all(LabelState)) == ("new", [])
    (label,) = desk.act("dismiss", "i", teach=True)
    assert (desk["i"].ending, desk["i"].label) == ("dismissed", "normal")
    desk.act("undo", label.id)
    assert (desk["i"].state, desk["i"].label) == ("new", None)


def test_undoing_a_label_gives_again_those_under_and_over_it(desk):
    for clock, (name, start, end) in enumerate([("leak", 0, 50), ("jam", 40, 70), ("normal", 65, 90)]):
        desk.clerk.accept(Label("pump", start, end, name, id=name), clock)
    sent = [(label.start, label.end, label.label) for label in desk.act("undo", "jam")]
    assert sent == [(40, 70, None), (40, 50, "leak"), (65, 70, "normal")]
    with pytest.raises(Declined, match="not in force"):
        desk.act("undo", "jam")


@pytest.mark.parametrize(
    ("verb", "target", "fields", "words"),
    [
        ("acknowledge", "nobody", {}, "no incident"),
        ("comment", "i", {"text": " "}, "needs text"),
        ("shelve", "i", {}, "in the future"),
        ("shelve", "i", {"until": 10_000 * HOUR}, "30 days at most"),
        ("confirm", "sensor", {}, "broken sensor"),
        ("answer", "i", {}, "no spot check"),
    ],
)
def test_an_action_that_makes_no_sense_is_declined(desk, verb, target, fields, words):
    desk.event("sensor", source="fan")
    desk.board.put(replace(desk["sensor"], kind="sensor"))
    with pytest.raises(Declined, match=words):
        desk.act(verb, target, **fields)


def test_silence_closes_an_incident_and_the_sources_return_opens_it(desk):
    def heard(clock):
        desk.board.put(SourceState("pump", 0, clock, "fault", []))
        upkeep.follow_silence(desk.board, desk.now, desk.now - HOUR, lambda incident: 30)
        return desk["i"].state, desk["i"].ending

    desk.wait(2)
    assert heard(desk.now - HOUR // 2) == ("new", None)
    assert heard(desk.now - 2 * HOUR) == ("closed", "silent")
    assert heard(desk.now + 1) == ("new", None)


def test_the_board_and_its_records_stay_bounded(desk, monkeypatch):
    monkeypatch.setattr(upkeep, "KEPT_INCIDENTS", 3)
    for number in range(200):
        desk.act("comment", "i", text="𝄞" * 2_000)
        desk.event(f"n{number}", source="fan")
    upkeep.prune(desk.board, desk.now)
    written = [SimpleNamespace(key=key, value=value) for key, value in desk.board.changes()]
    copy = Board("json")
    copy.load(written)
    assert {each.incident for each in copy.all(IncidentState)} == {"i", "n196", "n197", "n198", "n199"}
    assert copy.open.keys() == {"i", "n199"}


def test_metrics_name_a_bounded_number_of_incidents_and_one_that_came_and_went(desk):
    registry, metrics = (
        CollectorRegistry(),
        DeskMetrics("http://c/", "p", SimpleNamespace(now=lambda: desk.now / 1000)),
    )
    registry.register(metrics)

    def named():
        (family,) = (each for each in registry.collect() if each.name == "hccp_incident_raised_seconds")
        return [sample.labels for sample in family.samples]

    metrics.board = desk.board
    desk.event("i", "closed")
    assert [(each["state"], each["link"]) for each in named()] == [("closed", "http://c/p/incidents/i")]
    desk.wait(1)
    assert not named()
    for number in range(3 * MOST_NAMED):
        desk.event(f"n{number}", source=f"s{number}")
    assert len(named()) == MOST_NAMED
    assert (
        registry.get_sample_value("hccp_desk_incidents", {"kind": "process", "state": "new"})
        == 3 * MOST_NAMED
    )


def test_stray_times_are_left_out():
    times = [1_700_000_000_000 + 60_000 * row for row in (0, 1, 2, 3, 200)]
    assert without_strays([0, *times, 4_102_444_800_000, 4_102_444_860_000]) == times


def test_the_spot_check_estimate_is_unbiased_and_its_interval_covers():
    """Errors come in whole bursts, and busy periods have more of them."""
    random = np.random.default_rng(0)
    weights, chances = np.tile([1.0, 4.0], 30), np.tile([0.02, 0.12], 30)
    found = [estimate((random.random(60) < chances) * 1.0, weights) for _ in range(1_000)]
    assert np.mean([each.rate for each in found]) == pytest.approx(0.1, abs=0.005)
    assert np.mean([each.low <= 0.1 <= each.high for each in found]) > 0.92
    assert estimate([], []) is None
