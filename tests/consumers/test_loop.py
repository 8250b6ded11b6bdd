"""The whole loop on real Kafka: samples, alarms, labels, incidents and metrics."""

import socket
import sys
from contextlib import closing
from dataclasses import replace

from support.commands import HCCP, error_line, hccp, kafka_options, wait_until
from support.members import START, STEP, Plant, train_model, truth

from hccp_bus.local.processes import LOOPBACK


def test_two_members_score_learn_and_count(plant):
    members = plant.start(count=2)
    before = plant.wait_for_same_calibration()
    for _ in range(9):
        plant.play(50, label_delay=20)
        plant.wait_for_alarms()
    plant.wait_for_labels(430 * 6)
    plant.check()

    assert plant.wait_for_same_calibration() > before
    assert all(member.metric("hccp_samples_total") > 0 for member in members)
    alarms = [(alarm, (alarm["time"] - START) // STEP) for alarm in plant.alarms()]
    errors = [truth(row) for alarm, row in alarms if row < 430 and truth(row) not in alarm["set"]]
    assert errors
    for name in ("normal", "leak", "jam"):
        assert plant.total("hccp_errors_total", **{"class": name}) == errors.count(name)
    assert plant.total("hccp_samples_total") == plant.total("hccp_latency_seconds_count") == 450 * 6
    assert plant.total("hccp_set_size_sum") == sum(len(alarm["set"]) for alarm, _ in alarms)
    assert plant.total("hccp_sets_total", kind="single") == sum(len(alarm["set"]) == 1 for alarm, _ in alarms)
    assert plant.total("hccp_incident_events_total") == len(plant.incidents()) >= 6
    lines = [line for member in members for line in member.get("/metrics")[1].splitlines()]
    assert all(line.startswith("hccp_incident_") for line in lines if "unit-" in line)

    plant.play(100)
    plant.wait_for_alarms()
    latest = {event["source"]: event for event in plant.incidents()}
    still_open = [event for event in latest.values() if event["event"] != "closed"]
    assert still_open
    wait_until(lambda: plant.total("hccp_open_incidents") == len(still_open))
    known = [event["faults"][0]["name"] for event in still_open if not event["unknown"]]
    wait_until(lambda: plant.total("hccp_likely_faults", **{"class": "leak"}) == known.count("leak"))
    wait_until(lambda: plant.total("hccp_unknown_incidents") == len(still_open) - len(known))
    wait_until(lambda: plant.total("hccp_lag") == 0)
    for member in members:
        member.stop()


def test_the_papers_method_is_served_in_json_once_its_topics_exist(bus, tmp_path):
    model = train_model(tmp_path / "paper.hccp", method="paper")
    with closing(Plant(replace(bus, format="json"), model)) as plant:
        member = plant.launch()
        wait_until(lambda: member.events("waiting for Kafka: there is no topic"))
        assert member.get("/healthz")[0] == 200
        assert member.get("/readyz")[0] == 503
        plant.create_topics()
        plant.wait_for_group()
        before = plant.wait_for_same_calibration()
        plant.play(120, label_delay=0)
        plant.wait_for_labels(720)
        assert plant.wait_for_same_calibration() == before + 720
        plant.play(10)
        plant.check()


def test_members_on_one_host_find_their_own_ports_and_import_little(plant):
    command = [sys.executable, "-X", "importtime", *HCCP[1:], "serve", plant.model, *kafka_options(plant.bus)]
    logs = [plant.children.folder / f"default-{number}.log" for number in range(2)]
    processes = [plant.children.start(command, log) for log in logs]
    wait_until(lambda: all('"ready"' in log.read_text() for log in logs))
    for process, log in zip(processes, logs, strict=True):
        process.terminate()
        assert process.wait(30) == 0
        assert not any(f" {name}\n" in log.read_text() for name in ("sklearn", "polars", "matplotlib"))


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(bus, small_model):
    with socket.create_server((LOOPBACK, 0)) as taken:
        result = hccp("serve", small_model, "--metrics-port", taken.getsockname()[1], bus=bus)
    assert "--metrics-port" in error_line(result)


def test_a_stuck_member_fails_both_checks_and_then_recovers(plant):
    member = plant.start("--poll-interval", 2, rigged={})
    plant.play(20)
    plant.wait_for_alarms()
    member.cue(hang=True)
    wait_until(lambda: member.get("/healthz")[0] == member.get("/readyz")[0] == 503)
    assert member.metric("hccp_ready") == 0
    plant.play(20)
    member.cue()
    plant.check()
    wait_until(lambda: member.ready)
