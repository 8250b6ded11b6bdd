"""Changing classes, and keeping labelled samples for good. On real Kafka."""

import json
from collections import Counter
from contextlib import ExitStack

import numpy as np
from support.commands import error_line, hccp, wait_until
from support.members import at

from consumers.state.episode_index import CELL_SAMPLES
from consumers.storage.connection import Connection
from consumers.storage.topics import EPISODES
from consumers.tools.compare import Selection
from consumers.tools.export import export
from consumers.tools.ledger import read_ledger


def ledger_of(plant):
    with ExitStack() as stack:
        return read_ledger(Connection(stack, plant.bus)).ledger


def wait_until_kept(plant):
    wait_until(lambda: not (index := ledger_of(plant).episodes).changed and not index.unwanted)


def exported(plant, unlabelled=False):
    tables = export(plant.bus, Selection(), unlabelled=unlabelled)
    rows = [
        row
        for t in tables
        for row in zip(t.sources, t.times.tolist(), t.labels, t.values.tolist(), strict=True)
    ]
    found = {(source, time): (label, values) for source, time, label, values in rows}
    assert len(found) == len(rows)
    return found


def tally(plant):
    return Counter(label for label, _ in exported(plant).values())


def test_episodes_outlive_the_journal_and_follow_corrections_and_changes_of_class(plant):
    def classes(*arguments):
        return hccp("classes", *arguments, bus=plant.bus)

    plant.start()
    plant.play(400)
    for source, name in {"unit-0": "leek", "unit-1": "fowling", "unit-2": "oops", "unit-3": "jam"}.items():
        plant.label(source, 300, 399, name, new_class=True)
    plant.label("unit-4", 0, 9, "N/A", new_class=True)
    plant.wait_for_labels(400)
    wait_until_kept(plant)
    assert [each.kind for each in plant.rejections(1)] == ["invalid"]

    assert "hccp classes merge" in error_line(classes("rename", "leek", "Leak"))
    assert "They have: fowling, jam, leek, oops" in error_line(classes("remove", "lek"))
    assert "are now 'leak'" in classes("merge", "LEEK", "Leak").stderr
    plant.label("unit-3", 390, 399, None)
    plant.label("unit-0", 0, 9, "leek")
    wait_until(lambda: plant.labelled(**{"class": "leak"}) == 100)
    plant.wait_for_labels(390)
    assert Counter(key[-1] for key in plant.learnt()) == {"leak": 100, "fowling": 100, "oops": 100, "jam": 90}
    assert plant.rejections(2)[1].kind == "unknown_class"
    wait_until_kept(plant)
    before, with_look_back = exported(plant), exported(plant, unlabelled=True)

    plant.check()
    plant.expire("journal")
    wait_until(lambda: not ledger_of(plant).wanted)
    assert exported(plant) == before
    kept = exported(plant, unlabelled=True)
    assert kept.items() <= with_look_back.items()
    assert all(("unit-0", at(row)) in kept for row in range(300 - CELL_SAMPLES, 400))

    assert classes("rename", "fowling", "fouling").returncode == classes("remove", "oops").returncode == 0
    assert tally(plant) == {"leak": 100, "fouling": 100, "jam": 90}
    listed = json.loads(classes("show", "--json").stdout)["classes"]
    assert {each["name"]: each["trained"] for each in listed} == {
        "normal": True,
        "jam": True,
        "leak": True,
        "fouling": False,
    }
    plant.play(1)
    assert plant.wait_for_alarms()[-1]["p_values"].keys() == {"normal", "jam", "leak", "fouling"}
    wait_until_kept(plant)
    latest = {record.key: record.value for record in plant.records(EPISODES)}
    assert not any(value for key, value in latest.items() if key.endswith(b"/unit-2"))


def test_episodes_are_thinned_to_a_bound_and_the_start_of_a_fault_stays(plant):
    plant.sources = ["unit-0"]
    plant.start(rigged={"set": {"consumers.state.episode_index.CELLS_A_CLASS": 8}})
    plant.play(6_000)
    plant.label("unit-0", 1_000, 5_999, "leak")
    plant.wait_for_labels(5_000)
    wait_until(lambda: not ledger_of(plant).episodes.changed)

    def cells():
        latest = {record.key: record.value for record in plant.records(EPISODES)}
        return sum(map(bool, latest.values()))

    wait_until(lambda: cells() == 8)
    plant.expire("journal")
    wait_until(lambda: not ledger_of(plant).wanted)
    rows = np.sort([(time - at(0)) // (at(1) - at(0)) for _, time in exported(plant)])
    assert rows[:700].tolist() == list(range(1_000, 1_700))
    assert len(rows) <= 7 * CELL_SAMPLES
