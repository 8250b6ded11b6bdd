"""Every format gives the same sample: the fan at 06:00 with flow 41.25, speed -3 and running."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.gateways import NOW, START, Record, ingested, plan, proto, record
from support.registry import READING, TOPIC_NAMES, avro_serializer, schema_registry

from hccp_engine import InputError
from hccp_ingest.formats.registry import Registry, RegistryDown
from hccp_ingest.mapping import Route, read_mapping

ISO = "2026-03-16T06:00:00Z"
VALUES = {"flow": 41.25, "speed": -3, "running": True}
SAMPLE = [41.25, -3, 1]
FLAT = {"source": "fan", "time": START} | VALUES


def each(make, key=lambda tag: None):
    return [record(make(tag, value), key(tag)) for tag, value in VALUES.items()]


def data_set(make):
    return {"DataSetWriterId": 1, "Timestamp": ISO, "Payload": {tag: make(v) for tag, v in VALUES.items()}}


def ua(*messages):
    return record({"MessageId": "7", "MessageType": "ua-data", "PublisherId": "fan", "Messages": messages})


TELEGRAF = {
    "fields": VALUES | {"Quality": "OK (0x0)"},
    "name": "opcua",
    "tags": {"host": "fan"},
    "timestamp": START // 1000,
}
DECIMAL = {
    "field": "flow",
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
FORMS = {
    "flat": [record(FLAT)],
    "flat, in text": [
        record(
            {
                "Device": "fan",
                "ts": ISO,
                "Flow [m3/h]": "41,25",
                "SPEED": "-3",
                "running": "On",
                "id": 9,
                "state": "x",
                "status": 3,
            }
        )
    ],
    "flat, keyed, timed by Kafka": [record(VALUES, "fan")],
    "flat, with NaN and a byte-order mark": [record("\ufeff" + json.dumps(FLAT | {"other": float("nan")}))],
    "nested": [
        record({"deviceId": "fan", "timestamp": START * 1000, "data": VALUES, "meta": {"fw": "1.2.3"}})
    ],
    "nested, with qualities": [
        record(
            {"asset": "fan", "t": START} | {t: {"value": v, "q": 192, "unit": "x"} for t, v in VALUES.items()}
        )
    ],
    "a sample": [record({"source": "fan", "time": START, "values": SAMPLE})],
    "MessagePack": [record(msgpack.packb(FLAT))],
    "tag and value": each(
        lambda tag, v: {"source": "fan", "tag": tag, "time": ISO, "value": v, "quality": "Good"}
    ),
    "tag and value, keyed by source": each(
        lambda tag, v: {"name": tag, "ts": START / 1000, "v": str(v)}, lambda tag: "fan"
    ),
    "tag and value, keyed by both": each(
        lambda tag, v: {"name": tag, "ts": START, "v": v}, lambda tag: f"fan/{tag}"
    ),
    "a list of tags": [
        record(
            {
                "device": "fan",
                "timestamp": NOW,
                "values": [{"id": t, "v": v, "q": True, "t": START} for t, v in VALUES.items()],
            }
        )
    ],
    "lines of JSON": [
        record("\n".join(json.dumps({"host": "fan", "tag": t, "value": v}) for t, v in VALUES.items()))
    ],
    "Telegraf": [record(TELEGRAF)],
    "Telegraf, batched": [record({"metrics": [TELEGRAF]})],
    "Telegraf, a metric a tag": each(lambda tag, v: TELEGRAF | {"name": tag, "fields": {"value": v}}),
    "line protocol": [
        record(f"# c\nm,host=fan,id=a\\ b flow=41.25,speed=-3i {START}000000\nm,host=fan running=t\n")
    ],
    "Connect": [
        record(
            {
                "schema": {"type": "struct", "fields": [DECIMAL]},
                "payload": FLAT | {"flow": base64.b64encode((4125).to_bytes(2)).decode()},
            }
        )
    ],
    "Connect, with text": [
        record(
            {"schema": {"type": "string"}, "payload": json.dumps(VALUES)}, '{"schema":null,"payload":"fan"}'
        )
    ],
    "Connect, with bytes": [
        record({"schema": {"type": "bytes"}, "payload": base64.b64encode(json.dumps(FLAT).encode()).decode()})
    ],
    "OPC UA, raw": [ua(data_set(lambda v: v))],
    "OPC UA 1.04": [
        ua(
            data_set(
                lambda v: {
                    "Value": {"Type": 11, "Body": v},
                    "SourceTimestamp": ISO,
                    "ServerTimestamp": "2026-03-17T00:00:00Z",
                }
            )
        )
    ],
    "OPC UA variants": [ua(data_set(lambda v: {"Type": 11, "Body": v}), {"MessageType": "ua-keepalive"})],
    "OPC UA 1.05, no network header": [
        record(data_set(lambda v: {"UaType": 11, "Value": v}) | {"PublisherId": "fan", "Status": {"Code": 0}})
    ],
    "OPC UA, a node a record": each(
        lambda tag, v: {
            "NodeId": "ns=2;i=4",
            "DisplayName": tag,
            "Value": {"Value": v, "SourceTimestamp": ISO},
        },
        lambda tag: "fan",
    ),
    "Sparkplug as JSON": [
        record(
            {"timestamp": START, "seq": 1, "metrics": [{"name": t, "value": v} for t, v in VALUES.items()]},
            "fan",
        )
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_needs_no_settings(form):
    assert ingested(FORMS[form]) == ({("fan", 0): SAMPLE}, [])
    assert ingested(FORMS[form], plan(source="unit")) == ({("unit", 0): SAMPLE}, [])


@pytest.mark.parametrize(
    "bad",
    [
        {"tag": "flow", "value": 5, "quality": 0},
        {"tag": "flow", "value": 5, "q": False},
        {"tag": "flow", "value": 5, "StatusCode": 0x80050000},
        {"tag": "flow", "value": "I/O Timeout"},
        {"flow": None},
        {"Payload": {"flow": {"Value": 5, "Status": {"Code": 0x40000000, "Symbol": "Uncertain"}}}},
        {"Payload": {"flow": {"StatusCode": {"Code": 0x80000000}}}},
        {"Payload": {"flow": 5}, "Status": 0x80000000},
        {"fields": {"flow": 5, "Quality": "The value is bad. StatusBadNoData (0x809B0000)"}, "name": "m"},
        {
            "seq": 2,
            "metrics": [
                {"name": "flow", "value": 5, "properties": {"Quality": {"type": "Int32", "value": 500}}}
            ],
        },
        {"seq": 2, "metrics": [{"name": "flow", "isNull": True}]},
    ],
)
def test_bad_quality_is_a_missing_reading(bad):
    samples, rejected = ingested([record(FLAT), record(bad, "fan", timestamp=START + 10_000)])
    assert (samples["fan", 10], rejected) == ([None, -3, 1], [])


@pytest.mark.parametrize(
    ("records", "mapping"),
    [
        (each(lambda tag, v: {"tag": f"site/fan/{tag}", "value": v}), {"tags": "site/{source}/{sensor}"}),
        (
            each(lambda tag, v: str(v), lambda tag: f"site/a/fan/{tag}"),
            {"tags": ["x.{sensor}", "site/*/{source}/{sensor}"]},
        ),
        (each(lambda tag, v: {"value": v}, lambda tag: f"fan:{tag}"), {"keys": "{source}:{sensor}"}),
        ([record(VALUES, topic="plant.fan")], {"keys": "plant.{source}"}),
        ([record({"fan": VALUES})], {"tags": "{source}/{sensor}"}),
        ([record("fan flow=41.25,speed=-3,running=1")], {"fields": {"source": "measurement"}}),
        (
            each(
                lambda tag, v: {
                    "wo": "fan",
                    "was": tag,
                    "wann": "2026-03-16 07:00",
                    "zahl": v,
                    "ok": 0,
                    "host": "gw",
                }
            ),
            {
                "timezone": "Europe/Oslo",
                "good": [0],
                "fields": {"source": "wo", "tag": "was", "time": "wann", "value": "zahl", "quality": "ok"},
            },
        ),
        (
            [record({"host": "10.0.0.4", "FI1": 41.25, "speed": -3, "running": 1})],
            {"sensors": {"FI1": "flow"}, "sources": {"10.0.0.4": "fan"}},
        ),
        ([record(FLAT | {"time": 5})], {"fields": {"time": "@kafka"}}),
    ],
)
def test_a_mapping_says_what_no_usual_name_does(records, mapping):
    assert ingested(records, plan(**mapping)) == ({("fan", 0): SAMPLE}, [])


def test_the_manuals_mapping_file_is_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "ingest.md").read_text()
    (tmp_path / "m.toml").write_text(page.split("```toml")[1].split("```")[0])
    mapping = read_mapping(tmp_path / "m.toml")
    assert len(replace(plan(), mapping=mapping).checked().tag_patterns) == 2
    assert mapping.route[0].prefix == "fans"


def test_routes_give_each_kind_its_own_sensors_and_interval():
    pumps = Route(("pump-*",), "pumps", ("head",), 60_000)
    records = [record(FLAT), record({"source": "pump-1", "time": START + 20_000, "head": 7, "flow": 1})]
    assert ingested(records, plan(routes=[pumps]))[0] == {("fan", 0): SAMPLE, ("pump-1", 0): [7]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tag = 'x'", "unknown field `tag`"),
        ("tags = ", "Invalid value"),
        ("[[route]]\nprefix = 'a'", "missing required field"),
    ],
)
def test_a_bad_mapping_file_is_refused(tmp_path, text, words):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_mapping(tmp_path / "m.toml")


@pytest.mark.parametrize(
    "mapping",
    [
        {"tags": "{src}/{sensor}"},
        {"sensors": {"a": "flo"}},
        {"timezone": "Mars"},
        {"source": "a", "tags": "{source}/x"},
    ],
)
def test_a_mapping_that_cannot_work_is_refused(mapping):
    with pytest.raises(InputError):
        plan(**mapping)


@pytest.mark.parametrize(
    ("content", "words", "kept"),
    [
        (FLAT | {"flow": "1.2.3"}, "the reading of 'flow' is '1.2.3'", [None, -3, 1]),
        (FLAT | {"time": "soon"}, "the time of 'flow': can't read the time 'soon'", None),
        (FLAT | {"time": "2100-01-01"}, "more than a year from now", None),
        ({"values": [1]}, "1 readings; the model has 3", None),
        ('{"flow": 1', "not JSON", None),
        ("m flow=", "neither JSON nor line protocol", None),
        (b"\0\0\0\0\1abc", "--schema-registry", None),
        (b"\x08\xff", "Sparkplug", None),
        (b"\xff\xfe", "none of the formats", None),
        ("[" * 100_000, "nested too deeply", None),
    ],
    ids=range(10),
)
def test_a_rejection_names_the_cause_and_costs_no_other_reading(content, words, kept):
    samples, (reason,) = ingested([record(content)])
    assert words in reason
    assert samples.get(("fan", 0)) == kept


def sparkplug(kind, seconds, *metrics, device="/fan"):
    value = proto((1, START + 1000 * seconds), *((2, proto(*metric.items())) for metric in metrics), (3, 0))
    return record(value, f"spBv1.0/site/{kind}/edge{device}", timestamp=START + 1000 * seconds)


def node_birth(seconds, session):
    return sparkplug(
        "NBIRTH", seconds, {1: "bdSeq", 4: 4, 11: session}, {1: "Node Control/Rebirth", 14: 0}, device=""
    )


def birth(seconds, folder="", aliases=(1, 2, 3)):
    flow, speed, running = aliases
    metrics = (
        {1: "flow", 2: flow, 4: 9, 12: ("float", 41.25)},
        {1: "speed", 2: speed, 4: 2, 10: 65_533},
        {1: "running", 2: running, 4: 11, 14: 1},
    )
    return sparkplug("DBIRTH", seconds, *(metric | {1: folder + metric[1]} for metric in metrics))


def test_sparkplug_births_aliases_and_deaths():
    stale = proto((1, "Quality"), (2, proto((1, 3), (3, 500))))
    records = [
        sparkplug("DDATA", -10, {2: 1, 13: 9.0}),
        node_birth(0, session=4),
        birth(0),
        sparkplug("DDATA", 10, {2: 2, 10: 2**32 - 7}, {2: 3, 14: 0}),
        sparkplug("DCMD", 11, {2: 1, 13: 99.0}),
        sparkplug("NDEATH", 12, {1: "bdSeq", 11: 3}, device=""),
        sparkplug("DDATA", 20, {2: 1, 13: 5.0, 9: stale}, {2: 2, 10: 65_535}),
        sparkplug("NDEATH", 30, {1: "bdSeq", 11: 4}, device=""),
        birth(60, aliases=(2, 1, 3)),
        sparkplug("DDATA", 70, {2: 2, 13: 8.0}),
        record("ONLINE", "STATE/scada"),
    ]
    expected = {0: SAMPLE, 10: [41.25, -7, 0], 20: [None, -1, 0], 30: [None] * 3, 60: SAMPLE, 70: [8, -3, 1]}
    assert ingested(records) == ({("site/edge/fan", time): row for time, row in expected.items()}, [])


def test_sparkplug_aliases_of_a_fleet_behind_one_device():
    records = [birth(0, "a/"), sparkplug("DDATA", 10, {2: 1, 13: 8.0})]
    assert ingested(records, plan(tags="{source}/{sensor}"))[0] == {("a", 0): SAMPLE, ("a", 10): [8, -3, 1]}


def test_sparkplug_templates():
    def member(value):
        return proto((2, proto((1, "flow"), (4, 10), (13, value))))

    records = [
        sparkplug("DBIRTH", 0, {1: "a", 2: 9, 4: 19, 18: member(1.0)}),
        sparkplug("DDATA", 10, {2: 9, 18: member(2.0)}),
    ]
    assert [row[0] for row in ingested(records, plan(tags="{source}/{sensor}"))[0].values()] == [1, 2]


@pytest.fixture
def server():
    with schema_registry() as server:
        yield server


def test_avro_from_confluents_serializer(server):
    serialize = avro_serializer(server.url, READING)
    records = each(lambda tag, v: serialize({"device": "fan", "tag": tag, "ts": START, "value": float(v)}))
    records += [record(records[0].value[:-3]), record(b"\0\0\0\0\x09x")]
    samples, reasons = ingested(records, registry=Registry(server.url, "me:secret"))
    assert samples == {("fan", 0): SAMPLE}
    assert ["does not fit schema 1" in reasons[0], "no schema 9" in reasons[1]] == [True, True]
    assert server.asked == ["Basic bWU6c2VjcmV0"] * 2


def test_protobuf_from_confluents_serializer(server):
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
    from confluent_kafka.serialization import SerializationContext
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

    files = (
        """name: "part.proto" syntax: "proto3"
        message_type {name: "Part" field {name: "speed" number: 1 type: TYPE_INT64}}""",
        """name: "fan.proto" package: "p" syntax: "proto3"
        dependency: ["google/protobuf/timestamp.proto", "part.proto"]
        message_type {name: "Other"} message_type {name: "Outer" nested_type {name: "Fan"
            field {name: "time" number: 1 type_name: ".google.protobuf.Timestamp"}
            field {name: "flow" number: 2 type: TYPE_FLOAT} field {name: "running" number: 3 type: TYPE_BOOL}
            field {name: "data" number: 4 type_name: ".Part"}}}""",
    )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in files:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    fan = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.Outer.Fan"))
    serializer = ProtobufSerializer(fan, SchemaRegistryClient({"url": server.url}), TOPIC_NAMES)
    message = fan(time={"seconds": START // 1000 + 10}, flow=41.1, running=False, data={"speed": -3})
    records = [record(serializer(message, SerializationContext("raw", "value")), "fan")]
    assert ingested(records, registry=Registry(server.url)) == ({("fan", 10): [41.1, -3, 0]}, [])


@pytest.mark.parametrize("status", [401, 404, 500, 503])
def test_a_registry_that_fails_is_no_reason_to_reject(server, status):
    server.status = status
    with pytest.raises(RegistryDown, match=str(status)):
        Registry(server.url).decode(b"\0\0\0\0\1x", START)


def test_a_registrys_address_may_hold_no_password():
    for url in "http://me:secret@localhost", "file:///etc":
        with pytest.raises(InputError) as refusal:
            Registry(url)
        assert "secret" not in str(refusal.value)


NAMES = [
    *FLAT,
    "value",
    "tag",
    "values",
    "fields",
    "name",
    "tags",
    "metrics",
    "seq",
    "alias",
    "schema",
    "payload",
]
NAMES += ["Status", "Code", "quality", "MessageType", "topic", "properties", "datatype", "int_value", "type"]
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "flow", "\ud800", "1", "struct"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=10,
)
EXAMPLES = [own[0] for own in FORMS.values()] + [birth(0)]


@settings(max_examples=300)
@given(
    st.sampled_from([each for each in EXAMPLES if each.value.startswith(b"{") and b"\n" not in each.value]),
    st.sampled_from(NAMES),
    anything,
)
def test_any_field_may_hold_anything(example, name, value):
    samples, _ = ingested(
        [record(json.loads(example.value) | {name: value}), record(FLAT | {"source": "next"})]
    )
    assert samples["next", 0] == SAMPLE


@settings(max_examples=300)
@given(
    st.sampled_from(EXAMPLES),
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 3), st.binary(max_size=3)), max_size=3),
)
def test_any_bytes_may_be_damaged(example, edits):
    value = bytearray(example.value)
    for start, length, replacement in edits:
        value[start : start + length] = replacement
    samples, _ = ingested([Record(bytes(value), example.key), record(FLAT | {"source": "next"})])
    assert samples["next", 0] == SAMPLE
