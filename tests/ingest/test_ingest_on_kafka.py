"""Real `hccp ingest` processes on a real broker."""

import json
import time
import urllib.error
import urllib.request
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.commands import HCCP, error_line, hccp, kafka_options, wait_until
from support.connect import start_connect
from support.files import read
from support.gateways import EVERY, SENSORS, START, as_dict
from support.records import records_of
from support.registry import READING, avro_serializer, schema_registry

from hccp_bus import clients
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import Records
from hccp_bus.local.processes import Children, free_port
from hccp_bus.rejected import Rejection
from hccp_bus.topics import REJECTED, TopicSpec, create_topics
from hccp_bus.topics import SENSORS as SAMPLES
from hccp_engine import Table, save_model, train
from hccp_ingest.topics import INGEST_TOPICS

_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Snapshots come every few steps, and a step sends few samples, so that a kill finds both under way.
RESTLESS = (
    HCCP[0],
    "-c",
    "from consumers import pacer; from hccp_ingest import keeper, worker\n"
    "keeper._SNAPSHOT_SECONDS = 0.7; worker._VALUES_EACH = 1; pacer._MOST_SAMPLES = 200\n"
    "from hccp_cli.main import main; main()",
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    values = np.random.default_rng(0).normal(size=(300, len(SENSORS)))
    table = Table(SENSORS, "fan", START + EVERY * np.arange(300), values, ["normal"] * 300)
    save_model(
        train(table, method="paper", n_trees=2), path := tmp_path_factory.mktemp("ingest") / "fan.hccp"
    )
    return path


class Instance:
    def __init__(self, site, *options, program=HCCP):
        self.port = free_port()
        self.log = site.children.folder / f"ingest-{self.port}.log"
        options = *site.options, "--metrics-port", self.port, "--session-timeout", 2, *options
        self.process = site.children.start([*program, *map(str, options), *kafka_options(site.bus)], self.log)

    def get(self, path):
        assert self.process.poll() is None, self.log.read_text()
        try:
            with _LOCAL.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.read().decode()
        except OSError:
            return ""

    def metric(self, name, **labels):
        every = (s for family in text_string_to_metric_families(self.get("/metrics")) for s in family.samples)
        return sum(
            s.value for s in every if s.name == f"hccp_ingest_{name}" and labels.items() <= s.labels.items()
        )


class Site:
    """A plant with the topics `a` and `b`, of three partitions each."""

    def __init__(self, bus, model, children, producer):
        self.bus, self.children, self._producer = bus, children, producer
        create_topics(bus, [SAMPLES, REJECTED, *INGEST_TOPICS, TopicSpec("a"), TopicSpec("b")], partitions=3)
        self.options = "ingest", model, "--topic", bus.topic("a"), "--topic", bus.topic("b"), "--every", "10s"
        self._random = np.random.default_rng(0)

    def send(self, values):
        """Unkeyed, to any partition of either topic."""
        for value in values:
            topic, partition = self.bus.topic(self._random.choice(["a", "b"])), int(self._random.integers(3))
            self._producer.send(
                topic, value if isinstance(value, bytes) else json.dumps(value).encode(), partition=partition
            )
        self._producer.flush()

    def samples(self, prefix=None):
        bus = replace(self.bus, prefix=prefix or self.bus.prefix)
        decoded = SampleDecoder(SENSORS, bus.format).decode(Records.of(records_of(bus, "sensors")))
        assert not decoded.rejected
        return as_dict([decoded])

    def wait_for(self, count):
        return wait_until(
            lambda: len(samples := self.samples()) >= count and samples, what=f"{count} samples"
        )


@pytest.fixture
def site(bus, model):
    with Children() as children, closing(clients.producer(bus)) as producer:
        yield Site(bus, model, children, producer)


def test_instances_that_come_and_are_killed_write_an_exports_samples_once_each(site, tmp_path):
    random, rows = np.random.default_rng(1), []

    def play(ticks):
        for _ in range(ticks):
            tick = rows[-1][1] // EVERY + 1 if rows else START // EVERY
            tags = [(source, tag) for source in range(20) for tag in SENSORS]
            new = [
                (
                    f"site/fan-{source}/{tag}",
                    tick * EVERY + int(random.integers(900)),
                    round(random.normal(), 3),
                )
                for source, tag in tags
                if tag == "flow" or not rows or random.random() < 0.1
            ]
            site.send({"tag": tag, "time": moment, "value": value} for tag, moment, value in new)
            rows.extend(new)
            time.sleep(0.03)
        return True

    def start():
        return Instance(site, "--tags", "site/{source}/{sensor}", "--wait", "2s", program=RESTLESS)

    play(30)
    first, second = start(), start()
    for victim in first, second:
        wait_until(lambda own=victim: play(3) and own.metric("samples_total") > 200, 120, "samples")
        victim.process.kill()
        last = start()
    play(10)
    lines = "\n".join(["tag,time,value", *(",".join(map(str, row)) for row in rows)])
    expected = as_dict([read(tmp_path, lines, sensors=SENSORS, tags="site/{source}/{sensor}")])
    assert site.wait_for(len(expected)) == expected
    assert any(record.key == b"snapshot" for record in records_of(site.bus, "readings"))
    wait_until(lambda: last.get("/readyz") == "ok\n")
    last.process.terminate()
    assert last.process.wait(30) == 0
    assert "retention" not in last.log.read_text()


def test_a_registrys_outage_is_waited_out_and_what_is_amiss_is_counted(site, model, tmp_path):
    other = f"{site.bus.prefix}-pumps"
    create_topics(replace(site.bus, prefix=other), [SAMPLES], partitions=1)
    route = (
        f"[[route]]\nsources = 'pump-*'\nprefix = '{other}'\nmodel = '{model}'\nevery = '100ms'\nstale = '2s'"
    )
    (tmp_path / "plant.toml").write_text(route)
    with schema_registry() as server:
        serialize = avro_serializer(server.url, READING)
        avro = [
            serialize({"device": "fan", "tag": tag, "ts": START, "value": 2.0}) for tag in ("speed", "spare")
        ]
        site.send(
            [
                {"device": "fan", "ts": START, "flow": 1},
                *avro,
                b"{oops",
                {"device": "pump-1", "ts": START, "flow": 5},
            ]
        )
        server.status = 503
        instance = Instance(
            site, "--schema-registry", server.url, "--mapping", tmp_path / "plant.toml", "--wait", "500ms"
        )
        wait_until(
            lambda: "waiting for the schema registry" in instance.get("/readyz") and len(server.asked) > 2
        )
        assert not site.samples()
        server.status = 200
        assert site.wait_for(1) == {("fan", 0): [1, 2, None]}
    assert site.samples(other) == {("pump-1", 0): [5, None, None]}
    assert [Rejection.of(record).kind for record in records_of(site.bus, "rejected")] == ["malformed"]
    site.send([{"device": "fan", "ts": START, "running": 1}])
    wait_until(lambda: instance.metric("late_readings_total") == 1)
    wait_until(lambda: instance.metric("sources", prefix=other, state="silent") == 1)
    wait_until(lambda: instance.metric("missing_sensors", sensor="running", reason="never_seen") == 1)
    assert instance.metric("readings_total", outcome="unmatched") == instance.metric("unmatched_tags") == 1
    assert instance.metric("readings_total", outcome="matched") == 4
    assert "the tag 'spare' is not used" in instance.log.read_text()


def test_a_real_kafka_connect_worker(site, tmp_path):
    rows = [
        (tag, START + EVERY * i, f"{i - 1.25 * j:.2f}") for i in range(3) for j, tag in enumerate(SENSORS)
    ]
    Instance(site, "--wait", "500ms")
    log = start_connect(site.children, tmp_path, site.bus.bootstrap_servers, site.bus.topic("a"), rows)
    try:
        assert site.wait_for(3) == {("fan", 10 * i): [i, i - 1.25, i - 2.5] for i in range(3)}
    finally:
        print(log.read_text()[-3_000:])
    assert b"connect.data.Decimal" in records_of(site.bus, "a")[0].value


def test_a_dry_run_shows_what_it_would_make_and_writes_nothing(site):
    assert "no records" in error_line(hccp(*site.options, "--dry-run", bus=site.bus))
    ticks = [*range(30), *range(90, 100)]
    tags = "site/fan/Flow", "site/fan/speed", "site/fan/\x1b[2J"
    site.send({"tag": tag, "time": START + EVERY * tick, "value": tick + 1} for tick in ticks for tag in tags)
    assert "try --tags 'site/{source}/{sensor}'" in hccp(*site.options, "--dry-run", bus=site.bus).stdout
    shown = hccp(*site.options, "--dry-run", "--tags", "site/{source}/{sensor}", bus=site.bus).stdout
    print(shown)
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "Readings: 80 matched, 40 unmatched, 0 late (see --wait)." in lines
    assert "fan 40 2026-03-16T06:16:30Z 33% 1, up to 10.2 min" in lines
    assert {"flow site/fan/Flow 10 s 0% 100", "running (none) - 100% -"} <= set(lines)
    assert "\x1b" not in shown
    assert not records_of(site.bus, "sensors") + records_of(site.bus, "readings")
