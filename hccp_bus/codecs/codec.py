"""Single messages to and from bytes, in MessagePack or JSON."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from hccp_bus.errors import Unreadable
from hccp_bus.messages import (
    EARLIEST_TIME,
    LATEST_TIME,
    MAX_RECORD_BYTES,
    AnySample,
    Identity,
    Incident,
    Label,
)
from hccp_bus.settings import Format
from hccp_engine.errors import InputError
from hccp_engine.times import any_time

_NAMES = {"msgpack": "MessagePack", "json": "JSON"}
_ENCODERS: dict[Format, Callable[[Any], bytes]] = {
    "msgpack": msgspec.msgpack.Encoder().encode,
    "json": msgspec.json.Encoder().encode,
}


class Record(Protocol):
    """The part of kafka-python's `ConsumerRecord` that decoding needs."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


def encoder(format: Format) -> Callable[[Any], bytes]:
    return _ENCODERS[format]


def encode(message: Any, format: Format) -> bytes:
    return _ENCODERS[format](message)


def encode_incident(event: Any, format: Format) -> bytes:
    """Encode the engine's `IncidentEvent`, checking it against the published message."""
    return encode(msgspec.convert(event, Incident, from_attributes=True), format)


@functools.cache
def decoder[Message: msgspec.Struct](
    kind: type[Message], format: Format
) -> Callable[[bytes | None], Message]:
    """A function from a record's value to a message, which raises nothing but `Unreadable`."""
    strict = (msgspec.json.Decoder(kind) if format == "json" else msgspec.msgpack.Decoder(kind)).decode

    def decode(value: bytes | None) -> Message:
        if value is None:
            raise Unreadable("tombstone", "the record has no value")
        if len(value) > MAX_RECORD_BYTES:
            raise Unreadable(
                "oversized", f"the record has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}"
            )
        try:
            try:
                return strict(value)
            except msgspec.DecodeError:
                if format != "json" or not (b"NaN" in value or b"Infinity" in value):
                    raise
            # Those words are not JSON, but Python's json.dumps writes them, and NaN is a missing reading.
            message = msgspec.convert(json.loads(value.decode()), kind)
            # Python's parser lets through half of a surrogate pair, which can't be written out again.
            encode(message, format)
            return message
        except RecursionError:
            raise Unreadable("malformed", "the record is nested too deeply") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise _explain(error, value, format) from None

    return decode


def _explain(error: Exception, value: bytes, format: Format) -> Unreadable:
    if format == "msgpack" and value.startswith(b"{"):
        return Unreadable(
            "malformed", "the record is not MessagePack; it looks like JSON, which needs --format json"
        )
    if isinstance(error, msgspec.ValidationError):
        return Unreadable("invalid", str(error))
    return Unreadable("malformed", f"the record is not {_NAMES[format]} (see --format): {error}")


def decode[Message: msgspec.Struct](value: bytes | None, kind: type[Message], format: Format) -> Message:
    read: Callable[[bytes | None], Message] = decoder(kind, format)
    return read(value)


def readable[Message: msgspec.Struct](
    records: Iterable[Record], kind: type[Message], format: Format
) -> Iterator[Message]:
    """The messages in these records, passing over those that can't be read."""
    for record in records:
        with suppress(Unreadable):
            yield decode(record.value, kind, format)


def milliseconds(time: int | float | str) -> int:
    """A sample's time."""
    try:
        result = any_time(time)
    except InputError as error:
        raise Unreadable("invalid", f"`time`: {error}") from None
    if not EARLIEST_TIME <= result <= LATEST_TIME:
        raise Unreadable("invalid", f"`time` is {time!r}, which is not within the years 1 to 9999")
    return result


def identify_sample(value: bytes | None, format: Format) -> Identity:
    """The source and time of a record of the sensors topic."""
    sample = decode(value, AnySample, format)
    return Identity(sample.source, milliseconds(sample.time))


def check_key(key: bytes | None, source: str) -> None:
    """The key chooses the partition, so any key but the source's name would break that source's order."""
    if key != source.encode():
        fault = "the record has no key" if key is None else "the key is not the source's name"
        raise Unreadable("key", f"{fault}; it must be {source!r} in UTF-8")


def decode_label(record: Record, format: Format) -> Label:
    """A valid label, with its range cut to the times that a sample can have."""
    label = decode(record.value, Label, format)
    if record.key is not None:  # The calibration log orders labels, so theirs may be left out.
        check_key(record.key, label.source)
    if label.start > label.end:
        raise Unreadable("invalid", "the label's start is after its end")
    if label.start >= EARLIEST_TIME and label.end <= LATEST_TIME:
        return label
    start, end = (min(max(time, EARLIEST_TIME), LATEST_TIME) for time in (label.start, label.end))
    return msgspec.structs.replace(label, start=start, end=end)
