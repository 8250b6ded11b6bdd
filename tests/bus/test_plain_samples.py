"""The kernel that reads plain samples agrees with the decoder of single records, whatever it is given."""

import msgpack
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hccp_bus.codecs import samples
from hccp_bus.columns import Fetched, Records

SENSORS = ("flow", "é" * 20, "level")
NOW = 1_767_225_600_000

readings = st.none() | st.floats(width=32) | st.floats() | st.integers(-(2**63), 2**64 - 1)
rows = st.lists(readings, min_size=3, max_size=3)
names = st.sampled_from(["a", "b", "ü" * 100, "x" * 201, "\N{REPLACEMENT CHARACTER}", ""])


@st.composite
def records(draw):
    source, row = draw(names), draw(rows)
    values = draw(
        st.sampled_from([row, row, row[:2], dict(zip(draw(st.permutations(SENSORS)), row, strict=True))])
    )
    time = draw(st.sampled_from([NOW, NOW, NOW, 10**11 - 1, 10**11, 10**14 - 1, 10**14, -5, 2**64 - 1]))
    fields = draw(st.permutations([("source", source), ("time", time), ("values", values)]))
    single = all(not isinstance(x, float) or abs(x) < 1e38 for x in row) and draw(st.booleans())
    value = bytearray(msgpack.packb(dict(fields), use_single_float=single))
    for place, byte in draw(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=1)):
        value[place : place + 1] = [byte]
    cut = draw(st.sampled_from([None, None, None, -1, -5, 1]))
    return Fetched(
        "", 0, 0, 0, draw(st.sampled_from([source.encode()] * 4 + [b"a", None])), bytes(value[:cut])
    )


def decoded(batch):
    found = samples.SampleDecoder(SENSORS, "msgpack").decode(Records.of(batch))
    columns = found.rows, found.sources, found.times, np.nan_to_num(found.values, nan=-0.125)
    return [column.tolist() for column in columns], [(row, why.kind) for row, why in found.rejected]


@settings(max_examples=150)
@given(st.lists(records(), max_size=8))
def test_both_readers_give_the_same(batch):
    quick, reader = decoded(batch), samples.read_plain
    try:
        samples.read_plain = lambda *_: None
        assert quick == decoded(batch)
    finally:
        samples.read_plain = reader


def test_what_gateways_and_ingest_write_is_plain(monkeypatch):
    monkeypatch.setattr(samples.codec, "check_key", None)  # Only the other reader calls it.
    row = [0.5, -70_000, None]
    batch = [
        Fetched("", 0, 0, 0, name.encode(), msgpack.packb({"source": name, "time": NOW, "values": values}))
        for name, values in [("a", row), ("b", dict(zip(SENSORS, row, strict=True))), ("a", row)]
    ]
    assert decoded(batch) == ([[0, 1, 2], ["a", "b", "a"], [NOW] * 3, [[0.5, -70_000, -0.125]] * 3], [])


def test_a_key_that_is_not_text_is_rejected():
    value = msgpack.packb({"source": "a", "time": NOW, "values": [1, 2, 3]}).replace(b"\xa1a", b"\xa1\xff")
    assert decoded([Fetched("", 0, 0, 0, b"\xff", value)])[1] == [(0, "malformed")]
