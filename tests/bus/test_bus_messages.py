"""The contract, checked with encoders and decoders that are not the product's."""

import json
import math
from collections import namedtuple
from pathlib import Path

import jsonschema
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hccp_bus.codecs import codec
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import Fetched, Records
from hccp_bus.errors import Unreadable
from hccp_bus.messages import LATEST_TIME, MAX_RECORD_BYTES, REASONS, Label, sample_time
from hccp_bus.schemas import MESSAGES, json_schema

Record = namedtuple("Record", "key value")
SENSORS = ("flow", "Level", "\\\\historian\\tag")
DUMP = {"msgpack": msgpack.packb, "json": lambda message: json.dumps(message).encode()}
SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"
NAN = math.nan

pytestmark = pytest.mark.parametrize("format", DUMP)


def decode(sensors, format, records):
    return SampleDecoder(sensors, format).decode(Records.of(Fetched("", 0, 0, 0, *each) for each in records))


def sample(format, key=b"pump", **fields):
    return Record(key, DUMP[format]({"source": "pump", "time": 5, "values": [1.0, 2.0, 3.0]} | fields))


def reason_for(record, format):
    """The rejection of a record, whose neighbours in the batch must be unharmed."""
    samples = decode(SENSORS, format, [sample(format, time=1), record, sample(format, time=2)])
    assert (list(samples.rows), list(samples.times)) == ([0, 2], [1, 2])
    assert samples.values.tolist() == [[1, 2, 3]] * 2
    ((row, why),) = samples.rejected
    assert row == 1
    assert why.kind in REASONS
    return why


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.5, -2, 0.1], [1.5, -2, 0.1]),
        ([None, NAN, 3], [NAN, NAN, 3]),
        ({SENSORS[2]: 3, "Level": 2, "flow": 1, "other": 9}, [1, 2, 3]),
        ({"flow": NAN, "Level": None}, [NAN, NAN, NAN]),
        ({"FLOW": 1, "level": 9, "Level": 2}, [1, 2, NAN]),
        ({}, [NAN, NAN, NAN]),
        (["1.5", "I/O Timeout", True], [1.5, NAN, 1]),
        (["-2,5", "Closed", "3 bar"], [-2.5, 0, 3]),
        ({"flow": 1, "Quality": "OK (0x0)", "running": True, "more": {"a": [1]}}, [1, NAN, NAN]),
        ({"Flow [kg/h]": 1, "LEVEL (%)": 2, "historian.tag": 3}, [1, 2, 3]),
    ],
)
def test_readings_by_position_or_name(format, values, expected):
    samples = decode(SENSORS, format, [sample(format, values=values, unknown={"field": [NAN]})])
    assert (list(samples.sources), list(samples.times), samples.rejected) == (["pump"], [5], [])
    np.testing.assert_array_equal(samples.values, [expected])


@pytest.mark.parametrize(
    "time",
    [
        *(1773640800 * 1000**power for power in range(4)),
        *(1773640800.0, "1773640800", "2026-03-16T06:00:00Z", "2026-03-16 07:00:00+01:00"),
    ],
)
def test_a_time_may_be_text_or_in_any_unit(format, time):
    assert list(decode(SENSORS, format, [sample(format, time=time)]).times) == [1773640800000]


@pytest.mark.parametrize("time", [-5, 0, 10**8, 10**11 - 1, 10**11, LATEST_TIME])
def test_any_time_can_be_stated(format, time):
    assert codec.identify_sample(sample(format, time=sample_time(time)).value, format).time == time


def test_a_name_in_another_unit_is_rejected(format):
    records = [sample(format, values={name: 1}) for name in ("power [kW]", "Power (W)")]
    samples = decode(["Power (kW)"], format, records)
    assert list(samples.rows) == [0]
    assert "'Power (W)' is in W, but the sensor 'Power (kW)' is in kW" in str(samples.rejected[0][1])


def test_one_sensor_an_empty_batch_and_nan_as_a_name(format):
    assert decode(["NaN"], format, []).values.shape == (0, 1)
    samples = decode(["NaN"], format, [sample(format, "NaN é".encode(), source="NaN é", values={"NaN": 4})])
    assert (list(samples.sources), samples.values.tolist()) == (["NaN é"], [[4]])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"values": [1, 2]}, "2 readings; the model has 3"),
        ({"values": [1, 2, 3, None]}, "4 readings; the model has 3"),
        ({"values": [0] * 2001}, "length <= 2000"),
        ({"values": {"other": 1}}, "no name .* 'flow'"),
        ({"values": [1, math.inf, 3]}, "infinite"),
        ({"values": [NAN, -math.inf, 3]}, "infinite"),
        ({"values": {"flow": -math.inf}}, "infinite"),
        ({"values": [1, "1.2.3", 3]}, "'Level' is '1.2.3'"),
        ({"values": {"level": "1,234"}}, "'Level' is '1,234'"),
        ({"values": [1, [2], 3]}, "'Level' is a list"),
        ({"values": None}, "values"),
        ({"time": 1.5}, "time"),
        ({"time": True}, "time"),
        ({"time": "now"}, "time"),
        ({"time": -(10**15)}, "time"),
        ({"source": ""}, "source"),
        ({"source": "x" * 201}, "source"),
        ({"key": None}, "no key"),
        ({"key": b"other"}, "key is not the source"),
        ({"padding": "x" * MAX_RECORD_BYTES}, "limit is 524288"),
    ],
)
def test_a_bad_sample_gets_a_reason(format, fields, words):
    with pytest.raises(Unreadable, match=words):
        raise reason_for(sample(format, **fields), format)


def test_bytes_that_are_no_sample(format):
    other = "json" if format == "msgpack" else "msgpack"
    assert reason_for(Record(b"pump", None), format).kind == "tombstone"
    assert "--format" in str(reason_for(sample(other), format))
    deep = 200_000
    for value in [
        b"",
        sample(format).value[:-1],
        sample(format).value + b"x",
        b"\x81\xa1x" + b"\x91" * deep,
        b'{"x":' + b"[" * deep,
        b'{"x":' + b"[" * deep + b"NaN",
        b"\x81\xa6values\xdd\xff\xff\xff\xff",
        b"\x81\xa6values\xdf\xff\xff\xff\xff",
        b"\x81\xa6source\xa1\xff",
        b'{"source":"\\ud800","time":1,"values":[NaN,1,2]}',
        b'{"source":"pump","time":1,"values":[1e999,1,2]}',
        b'{"source":"pump","time":1,"values":[1e999,NaN,2]}',
        b'{"source":"pump","time":1,"values":[NaN,1,' + b"9" * 5000 + b"]}",
    ]:
        reason_for(Record(b"pump", value), format)


def label(format, key=b"pump", **fields):
    return Record(key, DUMP[format]({"source": "pump", "start": 1, "end": 2, "label": "leak"} | fields))


def test_labels(format):
    assert codec.decode_label(label(format, note="x"), format) == Label("pump", 1, 2, "leak")
    assert codec.decode_label(label(format, new_class=True), format).new_class
    assert codec.decode_label(label(format, label=None), format).label is None
    assert codec.decode_label(label(format, end=2**63 - 1), format).end == LATEST_TIME


@pytest.mark.parametrize("fields", [{"start": 3}, {"label": ""}, {"label": 4}, {"label": NAN}, {"key": b"x"}])
def test_a_bad_label_is_unreadable(format, fields):
    with pytest.raises(Unreadable):
        codec.decode_label(label(format, **fields), format)


def test_a_label_without_its_class_is_not_a_retraction(format):
    with pytest.raises(Unreadable, match="label"):
        codec.decode_label(Record(b"pump", DUMP[format]({"source": "pump", "start": 1, "end": 2})), format)


def decode_or_reject(record, format):
    samples = decode(SENSORS, format, [record])
    assert len(samples) + len(samples.rejected) == 1
    assert not np.isinf(samples.values).any()
    try:
        codec.decode_label(record, format)
    except Unreadable as why:
        assert why.kind in REASONS


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-(2**63), 2**64 - 1) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from([*SENSORS, "x"]), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["source", "time", "values", "start", "end", "label"]), anything))
def test_any_field_may_hold_anything(format, fields):
    decode_or_reject(sample(format, **{"start": 1, "end": 2, "label": "leak"} | fields), format)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 3), st.binary(max_size=4)), max_size=3))
def test_any_bytes_may_be_damaged(format, edits):
    value = bytearray(sample(format, values=[1.0, NAN, None], start=1, end=2, label="leak").value)
    for start, length, replacement in edits:
        value[start : start + length] = replacement
    decode_or_reject(Record(b"pump", bytes(value)), format)


def test_the_published_schemas_are_the_codes(format):
    assert {path.stem: json.loads(path.read_text()) for path in SCHEMAS.iterdir()} == {
        topic: json_schema(topic) for topic in MESSAGES
    }, "write them again with `hccp schema TOPIC`"


def test_the_schema_and_the_decoder_agree(format):
    validator = jsonschema.Draft202012Validator(json_schema("sensors"))
    good = {"source": "pump", "time": 5, "values": [1, None, 3.5]}
    for change in [
        {},
        {"extra": 1},
        {"values": {"flow": 1}},
        {"values": ["1"] * 3},
        {"time": "5"},
        {"time": None},
        {"source": ""},
    ]:
        accepted = len(decode(SENSORS, format, [sample(format, **good | change)])) == 1
        assert validator.is_valid(good | change) == accepted


def test_a_label_needs_no_key(format):
    assert codec.decode_label(label(format, key=None), format).source == "pump"
