"""Sparkplug B, in Protocol Buffers or as JSON.

A payload doesn't say who sent it, or whether it is a birth. That is in its MQTT topic, which bridges keep as
the record's key, in its topic's name, or beside the payload.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from hccp_bus.errors import Unreadable
from hccp_ingest.formats.found import Alias, Birth, Death, Found

# The part of the specification's schema that readings need: each field's number and type. * is repeated.
_SCHEMA = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "*Metric"), "seq": (3, "uint64")},
    "Metric": {
        "name": (1, "string"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_null": (7, "bool"),
        "properties": (9, "Properties"),
        "int_value": (10, "uint32"),
        "long_value": (11, "int64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, "*Metric"), "is_definition": (5, "bool")},
    "Properties": {"keys": (1, "*string"), "values": (2, "*Property")},
    "Property": {"int_value": (3, "uint32")},
}
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, "Int8": 8, "Int16": 16, "Int32": 32}
_VALUE_FIELDS = (
    "value",
    "double_value",
    "float_value",
    "int_value",
    "long_value",
    "boolean_value",
    "string_value",
)
_CAMEL = {name.replace("_", ""): name for name in (*_SCHEMA["Metric"], "is_definition")}
_TOPIC = re.compile(r"spBv1[._]0([/._-])(.+?)\1([ND](?:BIRTH|DATA|DEATH|CMD))\1(.+)")


class Address(NamedTuple):
    """`origin` is `group/node` or `group/node/device`, and `kind` such as NBIRTH, where it is known."""

    origin: str
    kind: str | None
    topic: str = ""


def address(topic: Any) -> Address | None:
    """From an MQTT topic, or from the map that Eclipse Tahu writes for one."""
    if isinstance(topic, dict):
        parts = (topic.get(name) for name in ("groupId", "type", "edgeNodeId", "deviceId"))
        topic = "/".join(["spBv1.0", *map(str, filter(None, parts))])
    if not isinstance(topic, str) or not (found := _TOPIC.search(topic[:1_000])):
        return None
    separator, group, kind, rest = found.groups()
    return Address(f"{group}/{rest.replace(separator, '/', 1) if kind[0] == 'D' else rest}", kind, topic)


def is_payload(content: Any) -> bool:
    """Other formats have lists called `metrics` too, but no sequence number, aliases or data types."""
    metrics = content.get("metrics") if isinstance(content, dict) else None
    if not isinstance(metrics, list) or not all(isinstance(each, dict) for each in metrics):
        return False
    return "seq" in content or any(each.keys() & {"alias", "dataType", "datatype"} for each in metrics)


def parse(value: bytes) -> dict[str, Any]:
    try:
        return _plain(_payload_class().FromString(value))
    except DecodeError:
        raise Unreadable(
            "malformed", "the record starts as Sparkplug B does, but is no such payload"
        ) from None


def _plain(message: Any) -> dict[str, Any]:
    return {
        field.name: value
        if field.message_type is None
        else list(map(_plain, value))
        if field.name in ("metrics", "values")
        else _plain(value)
        for field, value in message.ListFields()
    }


@cache
def _payload_class() -> Any:
    file, field = (
        descriptor_pb2.FileDescriptorProto(name="sparkplug.proto"),
        descriptor_pb2.FieldDescriptorProto,
    )
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for title, (number, kind) in fields.items():
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added, kind = message.field.add(name=title, number=number, label=label), kind.lstrip("*")
            if kind in _SCHEMA:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def read(
    payload: dict[str, Any],
    sender: Address,
    source: str | None,
    is_good: Callable[[Any, str], bool],
    found: Found,
) -> None:
    origin, kind = sender.origin, (sender.kind or "")[1:]
    source = source or origin or None
    if kind == "CMD":
        return
    birth = Birth(origin, source, complete=kind == "BIRTH")
    try:
        for name, alias, metric in _metrics(payload.get("metrics", ()), None, None):
            value = next((metric[field] for field in _VALUE_FIELDS if field in metric), None)
            if name == "bdSeq":
                birth.session = int(value or 0) % 256
                continue
            if name and name.startswith(("Node Control/", "Device Control/", "Properties/")):
                continue
            bits = _SIGNED_BITS.get(metric.get("datatype", 0), 0)
            if name and (kind == "BIRTH" or (alias and not kind)):
                birth.tags.append((name, alias, bits))
            if "int_value" in metric and (bits or (name and "datatype" not in metric)):
                value = signed(metric["int_value"], bits or 32)
            if metric.get("is_null") or not is_good(_quality(metric.get("properties")), "quality"):
                value = None
            if tag := name or (alias and Alias(origin, alias)):
                found.readings.append(
                    (source, tag, metric.get("timestamp") or payload.get("timestamp"), value)
                )
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
        raise Unreadable("invalid", f"a metric is not as Sparkplug B has it: {error!r:.200}") from None
    if kind == "DEATH":
        found.readings, found.event = [], Death(origin, birth.session)
    elif birth.complete or birth.tags:
        found.event = birth


def signed(value: Any, bits: Any) -> Any:
    """A signed integer from its two's complement, which senders write in its own width or in 32 bits."""
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _metrics(
    metrics: Any, outer_name: str | None, outer_alias: str | None
) -> Iterator[tuple[str | None, str | None, dict[str, Any]]]:
    """Each metric with its name and alias. A template's members go by the template's, and their own name."""
    is_member = outer_name is not None or outer_alias is not None
    for metric in metrics:
        if not metric.keys() <= _SCHEMA["Metric"].keys():
            metric = {_CAMEL.get(field.lower(), field): value for field, value in metric.items()}
        name = None if metric.get("name") in (None, "") else str(metric["name"])
        alias = None if metric.get("alias") is None else str(metric["alias"])
        if is_member:
            alias = outer_alias and f"{outer_alias}/{name}"
            name = outer_name and f"{outer_name}/{name}"
        template = metric.get("template_value", metric.get("value"))
        if not isinstance(template, dict):
            yield name, alias, metric
        elif not (template.get("is_definition") or template.get("isDefinition")):
            yield from _metrics(template.get("metrics", ()), name, alias)


def _quality(properties: Any) -> Any:
    if not properties:
        return None
    if "keys" in properties:
        properties = dict(zip(properties["keys"], properties.get("values", ()), strict=False))
    quality = properties.get("Quality")
    if not isinstance(quality, dict):
        return quality
    return next((quality[field] for field in ("int_value", "intValue", "value") if field in quality), None)
