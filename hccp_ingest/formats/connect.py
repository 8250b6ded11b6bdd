"""Kafka Connect's JSON envelope, which puts a schema beside each payload."""

import base64
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from hccp_bus.errors import Unreadable

_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def payload(envelope: dict[str, Any]) -> Any:
    """The payload, with the decimals and bytes that the converter wrote in Base64 restored."""
    try:
        return _restored(envelope["payload"], envelope["schema"])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise Unreadable("invalid", f"the payload does not fit its schema: {error!r:.200}") from None


def _restored(value: Any, schema: dict[str, Any] | None) -> Any:
    if not schema or value is None:
        return value
    kind = schema.get("type")
    if kind == "bytes" and isinstance(value, str):
        data = base64.b64decode(value)
        if schema.get("name") != _DECIMAL:
            return data
        return Decimal(int.from_bytes(data[:64], signed=True)).scaleb(-int(schema["parameters"]["scale"]))
    if kind == "struct":
        fields = {each["field"]: each for each in schema.get("fields", ())}
        return {name: _restored(own, fields.get(name)) for name, own in value.items()}
    if kind == "array":
        return [_restored(each, schema.get("items")) for each in value]
    if kind == "map":
        return {name: _restored(own, schema.get("values")) for name, own in dict(value).items()}
    return value


def key_text(key: bytes | None) -> str:
    """A record's key without the quotes or the envelope that a converter puts around it, if it is text."""
    text: Any = (key or b"").decode(errors="replace")
    if text.startswith(('"', "{")):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            text = msgspec.json.decode(text)
        text = text.get("payload", text) if isinstance(text, dict) else text
        text = next(iter(text.values())) if isinstance(text, dict) and len(text) == 1 else text
    return text if isinstance(text, str) and text.isprintable() and "\ufffd" not in text else ""
