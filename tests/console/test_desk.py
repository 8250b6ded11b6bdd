"""The desk and its commands, with real members on a real broker."""

import re
from contextlib import closing
from dataclasses import replace

import pytest
from kafka import TopicPartition
from support.commands import error_line, hccp, wait_until
from support.control_room import CALM, Room
from support.members import at

from consumers.storage.topics import INTERNAL_TOPICS
from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.desk import history
from hccp_bus.desk.messages import LabelState, Receipt, SpotCheck
from hccp_bus.desk.topics import DESK_TOPICS, RECEIPTS
from hccp_bus.messages import Label
from hccp_bus.topics import LABELS, PUBLIC_TOPICS, SENSORS, create_topics

YEAR_2100 = 4_102_444_800_000


def test_an_incident_is_listed_worked_on_and_closed(room, capsys):
    incident = room.incident("worked")
    name = incident.incident
    (listed,) = room.command(capsys, "incidents", "--source", "worked", "--json")["incidents"]
    event = [each for each in room.incidents() if each["incident"] == name][-1]
    assert event.items() <= listed.items()
    wrong = hccp("incidents", bus=replace(room.bus, format="json"))
    assert "--format" in error_line(wrong)

    def in_metrics(state):
        link = f"https://hccp.example.com/{room.bus.prefix}/incidents/{name}"
        labels = {"source": "worked", "kind": "process", "fault": "leak", "state": state, "link": link}
        return room.total("hccp_incident_raised_seconds", **labels) > 0

    assert in_metrics("new")
    for words in (["acknowledge"], ["assign", "bo"], ["comment", "wet\x1b floor"], ["shelve", "--for", "1h"]):
        assert "Receipt" in room.command(capsys, "incident", words[0], name, *words[1:], "--author", "ann")
    assert in_metrics("shelved")
    room.becomes(incident, state="shelved", acknowledged_by="ann", assignee="bo")
    assert re.search(r"ann +commented +wet\\x1b floor", room.command(capsys, "incident", "show", name))
    room.command(capsys, "incident", "unshelve", name)
    room.command(capsys, "maintenance", "plan", "work*", "--for", "2h")
    room.becomes(incident, state="maintenance")
    plans = room.command(capsys, "maintenance", "show", "--json")["maintenance"]
    (plan,) = (each for each in plans if each["source"] == "work*")
    room.command(capsys, "maintenance", "cancel", plan["id"])
    room.becomes(incident, state="acknowledged")
    room.command(capsys, "incident", "close", name)
    assert "worked" not in room.command(capsys, "incidents")
    assert "closed already" in room.command(capsys, "incident", "close", name)
    assert not room.taught("worked")


def test_a_label_of_an_open_incident_covers_all_of_it_and_no_stray_time(room, capsys):
    incident = room.incident("long", count=100)
    room.sample("long", 0, "leak")
    room.run("long", "leak", 3)
    room.sample("long", YEAR_2100, "leak")
    for number in range(12):
        room.run(f"busy-{number}", "normal", 700)
    room.wait_for_alarms()
    said = room.command(capsys, "label", "--incident", incident.incident, "leak")
    (label,) = (each for each in room.board().all(LabelState) if each.source == "long")
    assert at(CALM - 10) <= label.start <= at(CALM + 20)
    assert at(CALM + 95) <= label.end <= at(CALM + 102)
    wait_until(lambda: room.taught("long")["leak"] >= 75, what="the label learnt")
    room.command(capsys, "label", "--undo", re.search(r"--undo (\w+)", said)[1])
    wait_until(lambda: not room.taught("long"), what="the label undone")


def test_a_receipt_says_what_the_members_made_of_a_label(room, capsys):
    incident = room.incident("misspelt")
    assert "unknown class 'leek'" in room.command(capsys, "incident", "confirm", incident.incident, "leek")
    assert room.state(incident.incident).label is None
    room.label("misspelt", 0, 9, "rust", id="no", author="a script")
    room.send("labels", {"source": "misspelt", "id": "broken"})
    room.send("actions", {"id": "wrong", "author": "a script", "action": "explode"}, b"key")
    room.label("misspelt", 0, 9, "normal", id="yes", author="a script")
    room.send("actions", b"not an action")
    room.flush()

    def receipts():
        found = {r.id: r.accepted for r in codec.readable(room.records(RECEIPTS), Receipt, room.bus.format)}
        return found.keys() >= {"yes", "wrong"} and found

    assert wait_until(receipts).items() >= {"no": False, "broken": False, "wrong": False, "yes": True}.items()
    wait_until(lambda: any(each.topic.endswith(".actions") for each in room.rejections()))
    room.command(capsys, "incident", "confirm", incident.incident, "leek", "--new-class")
    room.command(capsys, "classes", "merge", "leek", "leak")
    room.becomes(incident, label="leak")


def test_a_spot_check_is_judged_by_the_sets_that_were_issued(room, capsys):
    def asked():
        room.run("checked", "normal", 30)
        room.flush()
        return [each for each in room.board().all(SpotCheck) if each.source == "checked"]

    check = wait_until(asked, what="a spot check")[0]
    sets = [
        a["set"] for a in room.alarms() if a["source"] == "checked" and check.start <= a["time"] <= check.end
    ]
    assert check.id in room.command(capsys, "checks", "show")
    room.command(capsys, "checks", "answer", check.id, "NORMAL")
    found = room.command(capsys, "checks", "show", "--json")["error"]
    assert found["rate"] == pytest.approx(sum("normal" not in each for each in sets) / len(sets))
    assert room.total("hccp_spot_check_error_rate", bound="high") == found["high"]
    labels = codec.readable(room.records(LABELS), Label, room.bus.format)
    assert [each.spot_check for each in labels if each.source == "checked"] == [True]
    wait_until(lambda: room.taught("checked") == {"normal": len(sets)}, what="the answer learnt")


def test_history_finds_a_range_in_a_partition_too_large_to_read(bus, monkeypatch):
    monkeypatch.setattr(history, "_READ_WHOLE", 500)
    monkeypatch.setattr(history, "_MARGIN", 100)
    create_topics(bus, [SENSORS], partitions=3)
    with closing(Room(bus, None)) as room:
        for row in range(1_000):
            for source in ["a", "b", "c"] + ["late"] * (row >= 600):
                room.sample(source, YEAR_2100 if row == 500 else at(row), partition=1)
        room.flush()
        with closing(history.History(bus)) as past:
            for source, first, last, count in [("a", 0, 9, 10), ("b", 450, 549, 99), ("late", 0, 619, 20)]:
                records, is_whole = past.between(SENSORS, source, at(first), at(last))
                assert (len(records), is_whole) == (count, True)
            monkeypatch.setattr(history, "_MOST_READ", 1_000)
            records, is_whole = past.between(SENSORS, "c", at(0), at(999))
            assert records
            assert not is_whole


def test_upgrade_silence_retention_and_failover(bus, tiny_model, capsys):
    with closing(Room(bus, tiny_model)) as room:
        create_topics(bus, (*PUBLIC_TOPICS, *INTERNAL_TOPICS), partitions=2)
        first = room.start("--silence", "3s", "--session-timeout", 6)
        for name, count in (("normal", CALM), ("leak", 40)):
            room.run("quiet", name, count)
        room.wait_for_alarms()
        wait_until(lambda: first.events("hccp topics create"), what="the warning")
        (listed,) = room.command(capsys, "incidents", "--json")["incidents"]

        create_topics(bus, DESK_TOPICS)
        room.start("--silence", "3s")
        incident = wait_until(lambda: room.state(listed["incident"]), what="the board")
        room.becomes(incident, ending="silent")
        assert room.command(capsys, "incidents", "--json") == {"incidents": []}
        room.command(capsys, "incident", "comment", incident.incident, "before")

        with closing(clients.admin(bus)) as admin:
            admin.delete_records(
                {TopicPartition(bus.topic(name), 0): -1 for name in ("incidents", "actions")}
            )
        (keeper,) = wait_until(lambda: [m for m in room.running if m.metric("hccp_desk_active")])
        keeper.kill()
        assert "Receipt" in room.command(capsys, "incident", "comment", incident.incident, "after")

        def log_once_back():
            room.run("quiet", "leak", 1)
            room.flush()
            log = [step.text or step.what for step in room.state(incident.incident).log]
            return "source came back" in log and log

        log = wait_until(log_once_back, what="the source's return")
        assert log[-4:] == ["source went silent", "before", "after", "source came back"]
