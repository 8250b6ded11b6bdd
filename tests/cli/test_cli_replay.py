"""`replay`, `label`, `tail` and the examples, around one real member that speaks JSON."""

import base64
import json
import os
import shutil
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from support.commands import error_line, hccp, wait_until
from support.pumps import START, STEP, member, pump_model, pumps, write_csv
from support.records import messages_of, records_of

from hccp_bus.codecs import codec
from hccp_bus.messages import Label
from hccp_bus.reader import Reader
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, create_topics
from producers.replay import play
from producers.script import Script

EXAMPLES = Path(__file__).parents[2] / "examples"


def serving(broker, format):
    bus = Settings(bootstrap_servers=broker, prefix=f"test-{uuid.uuid4().hex[:12]}", format=format)
    assert hccp("topics", "create", "--partitions", 2, bus=bus).returncode == 0
    with member(bus, pump_model()):
        *_, progress = play(bus, Script(pumps(["first"]), "never", 500))
        assert progress.waiting, "the member did not answer"
        yield bus


@pytest.fixture(scope="module")
def served(broker):
    yield from serving(broker, "json")


@pytest.fixture(scope="module")
def served_in_msgpack(broker):
    yield from serving(broker, "msgpack")


def of(source, messages):
    return [message for message in messages if message.source == source]


def test_a_label_is_sent_only_after_the_alarm_of_a_sample_that_many_later(served, tmp_path):
    table = pumps(["p1", "p2"])
    file = write_csv(tmp_path / "pumps.csv", table, header=["FLOW", "Level", "heat"])
    result = hccp("replay", file, "--label-delay", 5, bus=served)
    assert (result.returncode, result.stderr) == (0, "")
    with Reader(served, ALARMS) as reader:
        alarms = [(json.loads(record.value), record.timestamp) for record in reader.catch_up()]
    answered = {(alarm["source"], alarm["time"]): stamp for alarm, stamp in alarms}
    assert not any(alarm["missing"] for alarm, _ in alarms if alarm["source"] == "p1")
    covered = {}
    for record in records_of(served, "labels"):
        label = codec.decode_label(record, "json")
        if label.source in ("p1", "p2"):
            assert answered[label.source, min(label.end + 5 * STEP, table.times[-1])] <= record.timestamp
            covered |= {(label.source, t): label.label for t in range(label.start, label.end + 1, STEP)}
    assert covered == dict(zip(zip(table.sources, table.times, strict=True), table.labels, strict=True))


def test_a_second_replay_explains_itself_and_again_moves_the_times(served, tmp_path):
    file = write_csv(tmp_path / "pumps.csv", pumps(["twice"], rows=30))
    assert "Sent 30 samples" in hccp("replay", file, bus=served).stdout
    assert "30 of 30 samples, which were played before; --again" in hccp("replay", file, bus=served).stderr
    assert "Sent 30 samples" in hccp("replay", file, "--again", bus=served).stdout
    assert [alarm.time for alarm in of("twice", messages_of(served, "alarms"))] == [
        START + STEP * row for row in range(60)
    ]


def test_rejections_are_reported_and_tail_shows_them(served, tmp_path):
    file = write_csv(tmp_path / "other.csv", pumps(["stranger"], rows=5), header="xyz")
    result = hccp("replay", file, "--label-delay", "never", bus=served)
    assert "no sample was scored" in error_line(result)
    assert "rejected 5 samples" in result.stderr
    assert "model's sensors" in result.stderr
    shown = hccp("tail", "rejected", "--json", "--no-follow", "--source", "stranger", bus=served)
    first = json.loads(shown.stdout.splitlines()[0])
    assert (first["topic"], first["kind"]) == (served.topic("sensors"), "sensors")
    assert json.loads(base64.b64decode(first["value_base64"]))["time"] == START


def test_an_open_incident_is_labelled_by_its_id_up_to_its_latest_alarm(served):
    (line, *_) = hccp("tail", "incidents", "--no-follow", "--source", "first", bus=served).stdout.splitlines()
    opened = of("first", messages_of(served, "incidents"))[0]
    assert opened.incident in line.split()
    assert hccp("label", "--incident", opened.incident, "LEAK", bus=served).returncode == 0
    (sent,) = of("first", messages_of(served, "labels"))
    assert sent == Label("first", opened.start, START + 119 * STEP, "LEAK", id=sent.id, author=sent.author)
    assert "no incident 'absent'" in error_line(hccp("label", "--incident", "absent", "leak", bus=served))


def test_an_unknown_class_is_reported_with_the_known_ones(served):
    line = error_line(hccp("label", "p9", "leek", "--from", START, "--to", START, bus=served))
    assert all(word in line for word in ("--new-class", "leak", "normal"))


def test_a_label_that_matches_no_sample_yet_is_pointed_out(served):
    later = START + 1_000 * STEP
    assert "spelling" in hccp("label", "frist", "leak", "--from", START, "--to", START, bus=served).stderr
    assert "waits" in hccp("label", "first", "leak", "--from", later, "--to", later, bus=served).stderr


def test_with_no_member_it_says_so_and_sends_everything_at_the_rate(bus, tmp_path):
    create_topics(bus)
    file = write_csv(tmp_path / "pumps.csv", pumps(["p"], rows=50))
    result = hccp("replay", file, "--rate", 50, "--label-delay", "end", bus=bus)
    assert "No member is answering" in result.stderr
    stamps = [record.timestamp for record in records_of(bus, "sensors")]
    assert len(stamps) == 50
    assert stamps[-1] - stamps[0] >= 700
    assert messages_of(bus, "labels") == [Label("p", START, START + 49 * STEP, "normal")]


def test_the_faults_of_tep_can_be_chosen_and_shuffled(bus):
    create_topics(bus, partitions=1)
    result = hccp(
        "replay", "tep", "--faults", "0,4", "--shuffle", "--no-wait", "--label-delay", "end", bus=bus
    )
    assert result.returncode == 0, result.stderr
    sources = [sample.source for sample in messages_of(bus, "sensors")]
    assert sorted(sources) == ["test_00"] * 960 + ["test_04"] * 960
    assert sources[:20] != ["test_00", "test_04"] * 10
    assert {label.label for label in messages_of(bus, "labels")} == {"normal", "fault_04"}
    assert "--faults" in error_line(hccp("replay", "tep", "--faults", "four", bus=replace(bus, prefix="x")))


def test_the_confluent_kafka_subscriber(served_in_msgpack):
    bus = served_in_msgpack
    expected = next(a for a in messages_of(bus, "alarms") if a.status in ("fault", "unknown"))
    command = [sys.executable, EXAMPLES / "subscriber.py", bus.bootstrap_servers, bus.prefix]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert (
                subscriber.stdout.readline() == f"'first' {expected.time} {expected.status} {expected.set}\n"
            )
        finally:
            subscriber.kill()


def test_the_kcat_example(served):
    if not shutil.which("kcat"):
        assert os.environ.get("CI") != "true", "kcat is not installed"
        pytest.skip("left out: kcat is not installed")
    values = '{"flow": 0.1, "level": null, "heat": -0.2}'
    command = ["sh", EXAMPLES / "kcat.sh", values, served.bootstrap_servers, served.prefix]
    alarm = json.loads(subprocess.run(command, capture_output=True, timeout=90, check=True).stdout)
    assert (alarm["source"], alarm["missing"]) == ("kcat-example", ["level"])
    (label,) = wait_until(lambda: of("kcat-example", messages_of(served, "labels")))
    assert label == Label("kcat-example", alarm["time"], alarm["time"], "normal")
