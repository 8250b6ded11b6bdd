"""The batch-at-a-time encoder and decoder against kafka-python's own."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from hccp_bus._kafka_python.bulk_fetch import unpack
from hccp_bus._kafka_python.bulk_send import build

maybe_bytes = st.none() | st.binary(max_size=200)
records = st.lists(st.tuples(st.integers(0, 2**62), maybe_bytes, maybe_bytes), min_size=1, max_size=80)


def built_by_the_library(records, compression=0, headers=()):
    builder = MemoryRecordsBuilder(magic=2, compression_type=compression, batch_size=1 << 30)
    for timestamp, key, value in records:
        builder.append(timestamp, key, value, list(headers))
    builder.close()
    return bytes(builder.buffer())


def built_in_bulk(records):
    batches = list(build(records, 1_234))
    for batch in batches:
        batch.close()
    return [bytes(batch.buffer()) for batch in batches]


@given(st.lists(st.tuples(st.text(min_size=1), st.binary(max_size=200)), min_size=1, max_size=80))
def test_a_batch_has_the_librarys_bytes(records):
    assert built_in_bulk(records) == [built_by_the_library((1_234, k.encode(), v) for k, v in records)]


def test_many_records_are_cut_into_batches_that_a_default_topic_takes():
    records = [("é" * 200, bytes([row % 256]) * (row % 90)) for row in range(20_000)] + [
        ("b", b"x" * 500_000)
    ]
    batches = built_in_bulk(records)
    assert max(map(len, batches)) < 1_000_000
    read = [record for data in batches for record in MemoryRecords(data).next_batch()]
    assert [(record.key.decode(), record.value) for record in read] == records


@given(records, st.integers(0, 4))
def test_unpacking_gives_the_librarys_records(records, compression):
    data = built_by_the_library(records, compression, [("header", b"value")])
    expected = [("topic", 3, r.offset, r.timestamp, r.key, r.value) for r in MemoryRecords(data).next_batch()]
    assert unpack(MemoryRecords(data).next_batch(), "topic", 3) == expected


@given(records, st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1))
def test_a_damaged_batch_is_refused_or_read_within_its_bytes(records, damage):
    data = bytearray(built_by_the_library(records))
    for place, byte in damage:
        data[57 + place % (len(data) - 57)] = byte  # from the count of records on
    with suppress(CorruptRecordError):
        unpacked = unpack(MemoryRecords(bytes(data)).next_batch(), "topic", 0)
        assert sum(len(each.key or b"") + len(each.value or b"") for each in unpacked) < len(data)
