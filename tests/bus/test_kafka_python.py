"""Everything in hccp_bus/_kafka_python against the library, so that a change under it shows.

`attempt.py` is covered by the refusals in test_bus_security.py.
"""

import ast
import os
import selectors
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import confluent_kafka
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.errors import CorruptRecordError
from kafka.net.transport import KafkaTCPTransport
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder
from support.commands import wait_until

import consumers
import hccp_bus
from hccp_bus import clients
from hccp_bus._kafka_python import bulk_fetch, bulk_send, handles, record_batch, sockets
from hccp_bus._kafka_python.fetch_ahead import fetch_ahead
from hccp_bus.columns import Packed
from hccp_bus.keys import partition_of
from hccp_bus.reader import Cursor, Reader
from hccp_bus.topics import SENSORS, create_topics

maybe_bytes = st.none() | st.binary(max_size=200)
records = st.lists(st.tuples(st.integers(0, 2**62), maybe_bytes, maybe_bytes), min_size=1, max_size=80)


def built_by_the_library(records, compression=0, headers=()):
    builder = MemoryRecordsBuilder(magic=2, compression_type=compression, batch_size=1 << 30)
    for timestamp, key, value in records:
        builder.append(timestamp, key, value, list(headers))
    builder.close()
    return bytes(builder.buffer())


def built_in_bulk(records):
    keys, values = Packed.of([key.encode() for key, _ in records]), Packed.of([value for _, value in records])
    batches = list(bulk_send.build(keys, rows := np.arange(len(records)), values, rows, 1_234))
    for batch in batches:
        batch.close()
    return [bytes(batch.buffer()) for batch in batches]


def unpack(data):
    parts = record_batch.slices(MemoryRecords(bytes(data)).next_batch(), "topic", 3)
    return [record for part in parts for record in part]


@pytest.fixture
def sensors(bus):
    create_topics(bus, [SENSORS], partitions=1)
    return TopicPartition(bus.topic("sensors"), 0)


def test_no_other_package_uses_a_private_name_of_anything_but_itself():
    found = [
        f"{path}:{node.lineno}"
        for package in (consumers, hccp_bus)
        for path in Path(package.__file__).parent.rglob("*.py")
        if "_kafka_python" not in path.parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith(("__", "_asdict", "_replace"))
        and getattr(node.value, "id", "") not in ("self", "cls")
    ]
    assert found == []


@given(
    st.lists(st.tuples(st.text(min_size=1, max_size=20), st.binary(max_size=150)), min_size=1, max_size=20)
)
def test_a_small_batch_has_the_librarys_bytes(records):
    assert built_in_bulk(records) == [built_by_the_library((1_234, k.encode(), v) for k, v in records)]


def test_many_records_are_cut_into_compressed_batches_that_a_default_topic_takes():
    records = [("é" * 200, bytes([row % 256]) * (row % 90)) for row in range(20_000)]
    records.append(("b", os.urandom(500_000)))
    batches = built_in_bulk(records)
    assert max(map(len, batches)) < 1_000_000 > sum(map(len, batches))
    read = [record for data in batches for record in MemoryRecords(data).next_batch()]
    assert [(record.key.decode(), record.value) for record in read] == records


@given(records, st.integers(0, 4), st.sampled_from([50, 1 << 20]))
def test_unpacking_gives_the_librarys_records(records, compression, slice_bytes):
    data = built_by_the_library(records, compression, [("header", b"value")])
    expected = [("topic", 3, r.offset, r.timestamp, r.key, r.value) for r in MemoryRecords(data).next_batch()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_batch, "SLICE_BYTES", slice_bytes)
        assert unpack(data) == expected


@given(st.lists(st.tuples(records, st.sampled_from([0, 0, 0, 1])), max_size=5), st.integers(0, 70))
def test_runs_of_plain_batches_give_the_librarys_records(batches, cut):
    data, offset = b"", 0
    for own, compression in batches:
        data += offset.to_bytes(8) + built_by_the_library(own, compression)[8:]
        offset += len(own)
    data = data[: len(data) - cut]
    expected = [
        ("topic", 3, r.offset, r.timestamp, r.key, r.value) for batch in MemoryRecords(data) for r in batch
    ]
    read = iter(bulk_fetch._Batches(("topic", 3), MemoryRecords(data)).next_batch, None)
    assert [record for batch in read for part in batch for record in part.value] == expected


def test_a_run_ends_before_a_damaged_batch():
    batch = built_by_the_library([(0, b"key", b"value")])
    run = record_batch.plain_run(data := batch * 2 + batch.replace(b"value", b"valve"), 0, "topic", 0)
    assert (len(run.records), run.end) == (2, 2 * len(batch))
    assert record_batch.plain_run(data, run.end, "topic", 0) is None


def test_sockets_are_read_in_large_pieces_and_a_closed_one_is_noticed():
    sockets.read_in_large_pieces()
    ours, theirs = socket.socketpair()
    with ours, theirs, sockets.Selector() as selector:
        ours.setblocking(False)
        transport = SimpleNamespace(_sock=Mock(wraps=ours))
        theirs.sendall(bytes(50_000))
        assert KafkaTCPTransport._sock_recv(transport) == (bytes(50_000), None)
        assert transport._sock.recv.call_count == 1
        theirs.close()
        assert "disconnected" in str(KafkaTCPTransport._sock_recv(transport)[1])
        assert selector.register(ours, selectors.EVENT_READ) == selector.get_key(ours)


def test_a_record_too_long_to_hold_is_cut_and_the_next_is_whole():
    first, huge, last = unpack(
        built_by_the_library([(0, b"k", b"a"), (0, b"k", bytes(40 << 20)), (0, b"k", b"z")], 4)
    )
    assert (first.value, huge.key, last.value, last.offset) == (b"a", b"k", b"z", 2)
    assert 16 << 20 <= len(huge.value) < 20 << 20


@given(records, st.integers(0, 4), st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1))
def test_a_damaged_batch_is_refused_or_read_within_its_bytes(records, compression, damage):
    data = bytearray(built_by_the_library(records, compression))
    for place, byte in damage:
        data[57 + place % (len(data) - 57)] = byte  # from the count of records on
    with suppress(CorruptRecordError):
        size = sum(len(each.key or b"") + len(each.value or b"") for each in unpack(data))
        assert compression or size < len(data)


def test_batches_sent_in_bulk_are_part_of_the_transaction(bus):
    create_topics(bus, [SENSORS], partitions=3)
    topic = bus.topic("sensors")
    with closing(clients.producer(bus, transactional_id=bus.topic("test"))) as producer:
        producer.init_transactions()
        for value, end in [(b"lost", producer.abort_transaction), (b"kept", producer.commit_transaction)]:
            producer.begin_transaction()
            batches = bulk_send.prepare(
                producer, topic, [f"unit {n}" for n in range(90)], Packed.of([value * 99] * 90), 1
            )
            for batch in batches:
                bulk_send.send(producer, batch)
            with pytest.raises(Exception, match="not acknowledged"):
                bulk_send.check(bulk_send.prepare(producer, topic, ["unsent"], Packed.of([b""]), 1)[0])
            producer.flush(30)
            for batch in batches:
                bulk_send.check(batch)
            end()
    with Reader(bus, SENSORS) as reader:
        read = list(reader.catch_up())
    assert [record.value for record in read] == [b"kept" * 99] * 90
    assert all(record.partition == partition_of(record.key, 3) for record in read)


def test_a_poll_of_tightly_compressed_records_stays_within_its_budget(bus, sensors):
    config = {"compression.type": "zstd", "linger.ms": 500, "batch.size": 10**8, "message.max.bytes": 10**8}
    producer = confluent_kafka.Producer({"bootstrap.servers": bus.bootstrap_servers} | config)
    for number in range(1_000):
        producer.produce(sensors.topic, bytes(100_000), str(number))
    assert producer.flush(60) == 0
    with closing(Cursor(bus, bulk=True)) as cursor:
        polls = [[int(record.key) for record in batch] for batch in cursor.batches(sensors, 7, 1_000)]
    assert [key for poll in polls for key in poll] == list(range(7, 1_000))
    assert max(map(len, polls)) * 100_000 < bulk_fetch.POLL_BYTES + 2 * record_batch.SLICE_BYTES


def test_a_consumer_fetches_while_its_caller_works_and_knows_the_topics_id(bus, sensors):
    with closing(clients.consumer(bus)) as consumer, closing(clients.producer(bus)) as producer:
        fetch_ahead(consumer)
        consumer.assign([sensors])
        producer.send(sensors.topic, b"first").get(30)
        assert consumer.poll(30_000)
        assert consumer._fetcher._fetch_futures or consumer._fetcher._completed_fetches
        with closing(clients.admin(bus)) as admin:
            (topic,) = admin.describe_topics([sensors.topic])
            assert handles.count_brokers(admin) >= len(topic["partitions"][0]["isr_nodes"]) >= 1
        assert handles.cached_topic_id(consumer, sensors.topic) == str(topic["topic_id"])


def test_a_fetch_waits_for_as_long_as_it_was_last_told(bus, sensors):
    with closing(clients.consumer(bus, fetch_max_wait_ms=20_000)) as consumer:
        handles.set_fetch_wait(consumer, 7)
        consumer.assign([sensors])
        consumer.position(sensors)
        (request, *_), *_ = wait_until(lambda: consumer._fetcher._create_fetch_requests()).values()
        assert request.max_wait_ms == 7


def test_a_consumer_rejoins_when_asked(bus, sensors):
    with closing(clients.consumer(bus, group_id=bus.topic("group"))) as consumer:
        consumer.subscribe([sensors.topic])
        wait_until(lambda: consumer.poll(250) or consumer.assignment())
        before = consumer.group_metadata().generation_id
        handles.request_rejoin(consumer)
        wait_until(lambda: consumer.poll(250) or consumer.group_metadata().generation_id > before)


def test_an_abandoned_producer_sends_nothing_more_and_leaves_no_thread(bus, sensors):
    threads = set(threading.enumerate())
    producer = clients.producer(bus, linger_ms=60_000)
    producer.send(sensors.topic, b"never", b"key")
    handles.abandon(producer)
    wait_until(lambda: set(threading.enumerate()) <= threads, 10)
    with Reader(bus, SENSORS) as reader:
        assert list(reader.catch_up()) == []
