"""From a record in any gateway's format to readings. Each record's first bytes tell its format."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec
from line_protocol_parser import LineFormatError, parse_line

from hccp_bus.errors import Unreadable
from hccp_ingest.formats import connect, sparkplug
from hccp_ingest.formats.fields import FieldReader
from hccp_ingest.formats.found import Found
from hccp_ingest.formats.registry import Registry
from hccp_ingest.mapping import Plan

MAX_RECORD_BYTES = 8 << 20

_MSGPACK_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
# The tags of a Sparkplug payload's fields `timestamp`, `metrics` and `seq`, none of which starts any text.
_SPARKPLUG_STARTS = (0x08, 0x12, 0x18)
_BARE_VALUE = re.compile(r"[^=\n]{1,60}")


class Decoder:
    """Raises nothing but `Unreadable`, and `RegistryDown`, after which the record is to be tried again."""

    def __init__(self, plan: Plan, registry: Registry | None = None) -> None:
        self._registry, self._patterns = registry, plan.key_patterns
        self._fields = FieldReader(plan)
        self._json: Callable[[bytes], Any] = msgspec.json.Decoder().decode
        self._keys: dict[bytes | str, tuple[str | None, str | None, str]] = {}

    def decode(self, record: Any) -> Found:
        found, value = Found(), record.value
        if not value:
            return found
        if len(value) > MAX_RECORD_BYTES:
            raise Unreadable(
                "oversized", f"the record has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}"
            )
        try:
            self._content(value, record, found)
        except RecursionError:
            raise Unreadable("malformed", "the record is nested too deeply") from None
        return found

    def _content(self, value: bytes, record: Any, found: Found) -> None:
        start = value[0]
        if start in b"{[":
            for content in self._parsed(value):
                self._structure(content, record, found, "JSON")
        elif start == 0:
            if self._registry is None:
                raise Unreadable(
                    "malformed", "the record looks like Avro or Protobuf, which needs --schema-registry"
                )
            kind, content = self._registry.decode(value, record.timestamp)
            self._structure(content, record, found, kind)
        elif start in _SPARKPLUG_STARTS:
            self._sparkplug(sparkplug.parse(value), None, record, found)
        elif start in _MSGPACK_MAPS:
            try:
                content = msgspec.msgpack.decode(value)
            except (ValueError, OverflowError, msgspec.DecodeError) as error:
                raise Unreadable("malformed", f"the record is not MessagePack: {error}") from None
            self._structure(content, record, found, "MessagePack")
        else:
            self._text(value, record, found)

    def _parsed(self, value: bytes) -> list[Any]:
        try:
            return [self._json(value)]
        except ValueError, msgspec.DecodeError:
            pass
        # Gateways also write several objects a record, and NaN, which are no JSON but are clear.
        try:
            text, contents, end = value.decode().rstrip(), [], 0
            while end < len(text):
                content, end = _LENIENT.raw_decode(text, _SPACE.match(text, end).end())  # type: ignore[union-attr]
                contents.append(content)
        except ValueError as error:
            raise Unreadable("malformed", f"the record is not JSON: {error}") from None
        return contents

    def _text(self, value: bytes, record: Any, found: Found) -> None:
        try:
            text = value.decode("utf-8-sig").strip()
        except UnicodeError:
            raise Unreadable("malformed", "the record is in none of the formats that ingest reads") from None
        if text.startswith(("{", "[")):
            self._content(text.encode(), record, found)
        elif text.startswith('"'):
            self._structure(self._parsed(text.encode())[0], record, found, "JSON")
        elif _BARE_VALUE.fullmatch(text):
            self._bare(text, record, found)
        else:
            found.format = "line protocol"
            try:
                points = list(filter(None, map(parse_line, filter(str.strip, text.split("\n")))))
            except (LineFormatError, ValueError) as error:
                raise Unreadable(
                    "malformed", f"the record is neither JSON nor line protocol: {error}"
                ) from None
            for point in points:
                self._fields.point(
                    point["measurement"],
                    point["tags"],
                    point["fields"],
                    point["time"],
                    self._key(record),
                    found,
                )

    def _bare(self, value: Any, record: Any, found: Found) -> None:
        """A value and no more, as MQTT bridges pass on. Its tag is the record's key, or else its topic."""
        source, tag, text = self._key(record)
        if not text.startswith(("STATE/", "spBv1.0/STATE/")):
            found.format = "a bare value"
            found.readings.append((source, tag or text or record.topic, None, value))

    def _structure(self, content: Any, record: Any, found: Found, kind: str) -> None:
        if type(content) is not dict:
            if isinstance(content, list):
                for each in content:
                    self._structure(each, record, found, kind)
            elif isinstance(content, (str, bytes)) and content:
                self._content(
                    content if isinstance(content, bytes) else content.encode(errors="replace"), record, found
                )
            elif content is not None:
                self._bare(content, record, found)
            return
        if "payload" in content:
            if "schema" in content and len(content) == 2:
                self._structure(connect.payload(content), record, found, kind)
                found.format += " in Kafka Connect's envelope"
                return
            if sparkplug.is_payload(content["payload"]):
                self._sparkplug(content["payload"], content.get("topic"), record, found)
                return
        if "metrics" in content and sparkplug.is_payload(content):
            self._sparkplug(content, None, record, found)
        elif not (key := self._key(record))[2].startswith("spBv1.0/STATE/"):
            found.format = kind
            self._fields.read(content, key, found)

    def _sparkplug(self, payload: dict[str, Any], topic: Any, record: Any, found: Found) -> None:
        source, _, text = self._key(record)
        address = sparkplug.address(topic) or sparkplug.address(text) or sparkplug.address(record.topic)
        if address and topic is not None:
            source = self._split(address.topic)[0]
        found.format = "Sparkplug B"
        sparkplug.read(payload, address or sparkplug.Address(text, None), source, self._fields.is_good, found)

    def _key(self, record: Any) -> tuple[str | None, str | None, str]:
        """The source and the tag that a pattern finds in the record's key or topic, and the key as text."""
        if (known := self._keys.get(given := record.key or record.topic)) is None:
            if len(self._keys) > 100_000:
                self._keys.clear()
            text = connect.key_text(record.key)
            source, tag = self._split(text or record.topic)
            known = self._keys[given] = source, tag, text
        return known

    def _split(self, text: str) -> tuple[str | None, str | None]:
        return next(filter(None, (pattern.split(text) for pattern in self._patterns)), (None, None))


_LENIENT, _SPACE = json.JSONDecoder(), re.compile(r"\s*")
