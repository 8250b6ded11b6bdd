"""What members write to the internal topics: a version byte, then MessagePack.

A *tag* names a model with its settings. A *serial* counts a source's samples in order of arrival. An
*address* is a journal partition and an offset in one integer.
"""

import functools
import hashlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from consumers.storage.intervals import Integers
from consumers.storage.topics import MAX_RECORD_BYTES
from hccp_engine.errors import InputError

Item = TypeVar("Item")
Address = TypeVar("Address", int, NDArray[np.int64])

VERSION = 1
TARGET_BYTES = 1 << 20
# What reading one more record costs, in bytes of a large record that take as long.
RECORD_WEIGHT = 4_096
_OFFSET_BITS = 48


class Record(Struct, array_like=True):
    """A stored record. Its `tag` names its kind on the wire and never changes, whatever the class is called.

    New fields go at the end, with a default. Any other change needs a new VERSION.
    """


# The journal. Its key is the number of the sensors partition.


class Block(Record, tag="Block"):
    """Answers as they were issued, with the log position that they used and their samples' offsets."""

    tag: str
    layout: str
    position: int
    issued: float
    first_serials: dict[str, int]
    offsets: Integers
    answers: bytes


class Parcel(Record, tag="Parcel"):
    """The state of some sources. A snapshot is parcels from a `first` to a `last`."""

    tag: str
    tracks: bytes
    states: bytes
    next_offset: int = 0
    first: bool = False
    last: bool = False


class Left(Record, tag="Left"):
    """These sources moved to another partition, or fell silent for longer than retention."""

    sources: list[str]


JournalRecord = Block | Parcel | Left

# The calibration log.


class Labelled(Record, tag="Labelled"):
    """Accepted labels: source, start, end and class."""

    labels: list[tuple[str, int, int, str | None]]


class Learnt(Record, tag="Learnt"):
    """Examples that leave and join V, and the class that each run of a source's serials now has."""

    tag: str
    runs: list[tuple[str, int, int, int]] = []
    retracted: list[bytes] = []
    examples: list[bytes] = []


class Checked(Record, tag="Checked"):
    """For each source, the log position and serial before which all labels have met all samples."""

    tag: str
    marks: dict[str, tuple[int, int]]


class Joined(Record, tag="Joined"):
    """Times of a source in which every sample has a label and no other can arrive."""

    ranges: list[tuple[str, int, int]]


class Horizon(Record, tag="Horizon"):
    """Each source's oldest time that can still be labelled and, once some have expired, its first serial."""

    oldest: dict[str, int]
    first_serials: dict[str, int] = {}
    gone: list[str] = []


class Claimed(Record, tag="Claimed"):
    """A partition has met these sources, in records with these Kafka timestamps."""

    partition: int
    sources: dict[str, int]


class HandedOver(Record, tag="HandedOver"):
    partition: int
    sources: list[str]
    parcel: Parcel


class Adopted(Record, tag="Adopted"):
    """The sources handed over at this offset are now in their new partition's journal."""

    offset: int


class Chunk(Record, tag="Chunk"):
    """A piece of a snapshot of the shared state."""

    tag: str
    snapshot: str
    position: int
    data: bytes


LogRecord = Labelled | Learnt | Checked | Joined | Horizon | Claimed | HandedOver | Adopted | Chunk


class Saved(Record, tag="Saved"):
    """An entry of the catalog: the state at this log position is in chunks that follow the position."""

    tag: str
    layout: str
    snapshot: str
    position: int
    size: int
    time: float


def make_tag(model: str, epsilon: float, guarantee: str) -> str:
    return f"{model}/{epsilon!r}/{guarantee}"


def read_tag(tag: str) -> tuple[str, float, Any]:
    model, epsilon, guarantee = tag.split("/")
    return model, float(epsilon), guarantee


def make_layout(sensors: Sequence[str]) -> str:
    """A short name for a list of sensors."""
    return hashlib.sha256(msgspec.msgpack.encode(list(sensors))).hexdigest()[:12]


def make_address(journal: int, offset: int) -> int:
    return journal << _OFFSET_BITS | offset


def read_address(address: Address) -> tuple[Address, Address]:
    return address >> _OFFSET_BITS, address & (1 << _OFFSET_BITS) - 1


_encode = msgspec.msgpack.Encoder(enc_hook=array.tobytes).encode


def encode(value: Any) -> bytes:
    return bytes([VERSION]) + _encode(value)


@functools.cache
def _decoder(kind: Any) -> Any:
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, data: array("q", data))


def decode(data: bytes | None, kind: Any) -> Any:
    if data and VERSION < data[0] < 0x20:
        raise InputError(f"the internal topics hold format {data[0]}, from a newer hccp; upgrade this one")
    try:
        return _decoder(kind).decode(memoryview(data or b"")[1:])
    except msgspec.DecodeError as error:
        raise InputError(
            f"an internal topic holds a record that hccp did not write ({error}); "
            "let only members write there, and check --prefix"
        ) from None


def fitted(
    items: Sequence[Item], most: int, build: Callable[[Sequence[Item]], bytes]
) -> Iterator[tuple[Sequence[Item], bytes]]:
    """Cut items into groups of up to `most` whose records fit a topic, and give each with its record."""
    for start in range(0, len(items), most):
        group = items[start : start + most]
        record = build(group)
        if len(record) < MAX_RECORD_BYTES // 2 or len(group) == 1:
            yield group, record
        else:
            yield from fitted(group, len(group) // 2, build)
