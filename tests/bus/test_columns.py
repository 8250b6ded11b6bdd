import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.codec import snappy_encode
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from hccp_bus._kafka_python.record_batch import slices
from hccp_bus.columns import Fetched, Packed, Records

maybe_bytes = st.none() | st.binary(max_size=5)
fetched = st.builds(
    Fetched, st.just("t"), st.just(1), st.integers(0, 99), st.integers(0, 99), maybe_bytes, maybe_bytes
)


@given(
    st.lists(
        st.tuples(st.lists(fetched, max_size=5), st.slices(5).filter(lambda s: s.step in (None, 1))),
        max_size=4,
    )
)
def test_records_that_are_cut_and_joined_stay_the_same(parts):
    joined = Records.joined([Records.of(records)[cut] for records, cut in parts])
    expected = [record for records, cut in parts for record in records[cut]]
    assert list(joined) == [joined[row] for row in range(len(joined))] == expected


def test_a_search_finds_the_records_that_hold_a_word():
    values = [b"id", b"other", None, b"an id, and an id", b"i"]
    records = Records.of(Fetched("t", 0, offset, 0, None, value) for offset, value in enumerate(values))
    assert records.search(re.compile(b"id")).tolist() == [0, 3]
    assert records[1:].search(re.compile(b"id")).tolist() == [2]


@given(st.lists(st.lists(st.binary(max_size=4), max_size=3), min_size=1, max_size=3))
def test_packed_strings_that_are_joined_stay_the_same(parts):
    assert Packed.joined(list(map(Packed.of, parts))).tolist() == [each for part in parts for each in part]


def snappy_batch(content):
    builder = MemoryRecordsBuilder(2, 0, 1 << 20)
    builder.append(0, b"key", bytes(300_000))
    builder.close()
    data = bytearray(builder.buffer())
    data[22] |= DefaultRecordBatch.CODEC_SNAPPY
    return DefaultRecordBatch(data[:61] + content(bytes(data[61:])))


@pytest.mark.parametrize("in_blocks", [True, False])
def test_snappy_is_read_in_both_framings_at_its_tightest(in_blocks):
    batch = snappy_batch(lambda records: snappy_encode(records, xerial_compatible=in_blocks))
    assert [record.value for part in slices(batch, "topic", 0) for record in part] == [bytes(300_000)]


def test_a_snappy_block_that_claims_gigabytes_is_refused_unread(monkeypatch):
    monkeypatch.setattr("cramjam.snappy.decompress_raw", lambda block: pytest.fail("it was unpacked"))
    with pytest.raises(CorruptRecordError):
        list(slices(snappy_batch(lambda _: b"\xff\xff\xff\xff\x0f\0\0"), "topic", 0))
