import json
import re
import threading
import time
from contextlib import closing
from dataclasses import replace

import confluent_kafka
import pytest
import yaml
from kafka.admin import ConfigResource
from kafka.partitioner import murmur2
from support.commands import hccp, wait_until

from hccp_bus import clients
from hccp_bus.errors import BusError, MissingTopics, Unreachable, Unreadable
from hccp_bus.local.processes import free_port
from hccp_bus.messages import Sample
from hccp_bus.reader import Reader
from hccp_bus.rejected import Rejection, rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import (
    DAY_MS,
    REJECTED,
    SENSORS,
    TopicSpec,
    create_topics,
    describe_config,
    partition_counts,
)
from hccp_cli.commands.topics import all_topics
from hccp_engine.errors import InputError
from producers.publisher import Publisher


def test_creating_twice_changes_nothing(bus):
    first = hccp("topics", "create", "--partitions", "3", bus=bus)
    second = hccp("topics", "create", "--partitions", "5", bus=bus)
    assert first.returncode == second.returncode == 0
    assert f"{bus.prefix}.rejected" in first.stdout
    assert second.stdout == first.stdout.replace("created", "exists ") != first.stdout
    assert "keeps its 3 partitions" in second.stderr
    with closing(clients.admin(bus)) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", bus.topic("labels"))])
    assert configs["topic"][bus.topic("labels")]["retention.ms"]["value"] == str(30 * DAY_MS)


def test_settings_that_the_cluster_refuses_are_left_out_unless_they_guard_against_loss(bus):
    fussy = TopicSpec("fussy", 1, {"no.such.setting": "1", "segment.ms": "0", "retention.ms": "-1"})
    (state,) = create_topics(bus, [fussy])
    assert (state.created, set(state.refused)) == (True, {"no.such.setting", "segment.ms"})
    with closing(clients.admin(bus)) as admin:
        assert describe_config(admin, state.name)["retention.ms"] == ("-1", True)
    with pytest.raises(BusError, match=r"did not create .*retention\.ms"):
        create_topics(bus, [TopicSpec("needy", 1, {"retention.ms": "for ever"})])


def test_strimzi_resources_match_what_create_makes(bus):
    printed = hccp("topics", "strimzi", "--prefix", "Plant_A", "--cluster", "main", "--replicas", 1).stdout
    resources = list(yaml.safe_load_all(printed))
    states = create_topics(bus, all_topics())
    with closing(clients.admin(bus)) as admin:
        for resource, state in zip(resources, states, strict=True):
            assert re.fullmatch("[a-z0-9-]+", resource["metadata"]["name"])
            assert resource["spec"]["topicName"] == state.name.replace(bus.prefix, "Plant_A")
            assert resource["spec"]["partitions"] == state.partitions
            own = {key: each.value for key, each in describe_config(admin, state.name).items() if each.is_own}
            assert resource["spec"]["config"] == own


def test_the_doctor_gives_the_remedy_for_each_topic_that_is_missing_or_set_wrongly(bus):
    wrong = {"journal": {"cleanup.policy": "compact"}, "alarms": {"max.message.bytes": "9000"}}
    create_topics(bus, [replace(spec, config=wrong.get(spec.name, spec.config)) for spec in all_topics()[1:]])
    result = hccp("doctor", "--json", bus=bus)
    found = [each for each in json.loads(result.stdout)["findings"] if each["level"] != "ok"]
    assert result.returncode == 1
    assert [each["level"] for each in found] == ["fault", "warning", "fault"]
    for finding, remedy in zip(
        found, ("topics create", "max.message.bytes=", "cleanup.policy=delete"), strict=True
    ):
        assert remedy in finding["text"]


def test_more_replicas_than_brokers_is_explained(bus):
    with pytest.raises(BusError, match="replication factor"):
        create_topics(bus, replicas=9)


def test_missing_topics_are_reported_and_not_created(bus):
    for _ in range(2):
        with pytest.raises(MissingTopics, match="hccp topics create"):
            partition_counts(bus, [SENSORS])


@pytest.mark.parametrize("factory", [clients.admin, clients.consumer, clients.producer])
def test_a_missing_broker_leaves_no_thread(factory):
    threads = set(threading.enumerate())
    with pytest.raises(Unreachable, match="hccp broker"):
        factory(Settings(bootstrap_servers=f"127.0.0.1:{free_port()}"), bootstrap_timeout_ms=100)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("details", "words"),
    [
        ({"prefix": "a b"}, "--prefix"),
        ({"bootstrap_servers": "kafka://user:hunter2@host:9092"}, "host:port"),
        ({"bootstrap_servers": "host:99999"}, "host:port"),
        ({"sasl_username": "plant"}, "HCCP_SASL_PASSWORD"),
        ({"sasl_password": "hunter2"}, "--sasl-username"),
        ({"tls": False, "tls_ca": "ca.pem"}, "--no-tls"),
        ({"tls_key": "key.pem"}, "--tls-cert"),
        ({"tls_ca": "absent.pem"}, "absent.pem"),
    ],
)
def test_bad_settings_name_the_option(details, words):
    with pytest.raises(InputError, match=words) as caught:
        Settings(**details).connection()
    assert "hunter2" not in str(caught.value)


def test_a_password_travels_under_tls_unless_told_otherwise():
    user = {"sasl_username": "plant", "sasl_password": "x"}
    assert Settings(**user).connection()["security_protocol"] == "SASL_SSL"
    assert Settings(**user, tls=False).connection()["security_protocol"] == "SASL_PLAINTEXT"


def test_samples_land_where_java_puts_them_and_carry_the_clock(bus):
    create_topics(bus, [SENSORS], partitions=5)
    start = time.time()
    with Publisher(bus, SENSORS) as publisher:
        for number in range(20):
            publisher.send(Sample(f"unit {number}", 1_000, [1.0]))
    with Reader(bus, SENSORS) as reader:
        records = list(reader.catch_up())
    assert len(records) == 20
    assert all(record.partition == (murmur2(record.key) & 0x7FFFFFFF) % 5 for record in records)
    assert all(record.timestamp >= int(start * 1000) for record in records)


def test_a_reader_skips_aborted_records_and_ends_on_a_marker(bus):
    create_topics(bus, [SENSORS], partitions=1)
    with closing(clients.producer(bus, transactional_id=bus.topic("test"))) as producer:
        producer.init_transactions()
        for value, end in [(b"kept", producer.commit_transaction), (b"lost", producer.abort_transaction)]:
            producer.begin_transaction()
            producer.send(bus.topic("sensors"), value, b"key").get()
            end()
    with Reader(bus, SENSORS) as reader:
        assert [record.value for record in reader.catch_up()] == [b"kept"]


def test_a_reader_follows_added_partitions(bus):
    create_topics(bus, [SENSORS], partitions=1)
    topic = bus.topic("sensors")
    with Reader(bus, SENSORS, from_start=False) as reader, closing(clients.admin(bus)) as admin:
        admin.create_partitions({topic: 2})
        wait_until(lambda: partition_counts(bus, [SENSORS])[topic] == 2)
        with closing(clients.producer(bus)) as producer:
            producer.send(topic, b"new", b"key", partition=1).get()
        assert [record.value for record in wait_until(lambda: reader.poll(0.1))] == [b"new"]


def test_every_compression_is_read_and_even_a_huge_record_can_be_rejected(bus):
    create_topics(bus, [SENSORS, REJECTED], partitions=1)
    values = {"gzip": b"g" * 999, "snappy": b"s" * 999, "lz4": b"l" * 999, "zstd": b"z" * 3_000_000}
    for compression, value in values.items():
        config = {"compression.type": compression, "message.max.bytes": 10**7}
        producer = confluent_kafka.Producer({"bootstrap.servers": bus.bootstrap_servers} | config)
        producer.produce(bus.topic("sensors"), value, b"k" * 100_000)
        assert producer.flush(30) == 0
    with Reader(bus, SENSORS) as reader:
        records = list(reader.catch_up())
    assert [record.value for record in records] == list(values.values())

    with closing(clients.producer(bus)) as producer:
        for record in records:
            producer.send(
                bus.topic("rejected"), **rejection(record, Unreadable("oversized", "é" * 10**6))
            ).get()
    with Reader(bus, REJECTED) as reader:
        rejected = list(reader.catch_up())
    assert [Rejection.of(r).origin for r in rejected] == [(bus.topic("sensors"), 0, n) for n in range(4)]
    assert rejected[0].value == values["gzip"]
    assert dict(rejected[3].headers)["truncated_from"] == b"3000000"
