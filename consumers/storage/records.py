"""What members write to the internal topics: a version byte, then MessagePack, which version 2 compresses.

A *tag* names a model with its settings. A *serial* counts a source's samples in order of arrival. An
*address* is a journal partition and an offset in one integer. `scoring` is the writer's
`hccp_engine.SCORING`, and a field that ends in `_id` is Kafka's id of a topic, as the writer knew it.
"""

import functools
import hashlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from msgspec import Struct
from numpy.typing import NDArray

from consumers.storage.intervals import Integers
from hccp_engine.errors import InputError

VERSION = 2
_PLAIN = 1
_LEVEL = -1  # Level 1 takes twice as long, to save an eighth.
FITTING_BYTES = 900_000
"""The largest record that members write. With its framing it fits Kafka's default limit."""
_UNPACKED_BYTES = 64 << 20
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
    scoring: int = 1
    sensors_id: str = ""
    log_id: str = ""
    false_incidents: float | None = None


class Parcel(Record, tag="Parcel"):
    """The state of some sources. A snapshot is parcels from a `first` to a `last`."""

    tag: str
    tracks: bytes
    states: bytes
    next_offset: int = 0
    first: bool = False
    last: bool = False
    scoring: int = 1
    sensors_id: str = ""
    journal_id: str = ""


class Left(Record, tag="Left"):
    """These sources moved to another partition, or fell silent for longer than retention."""

    sources: list[str]


JournalRecord = Block | Parcel | Left

# The calibration log. Its key is the log's own id, so what was meant for an earlier log can be ignored.


class LabelRange(NamedTuple):
    """A class for a source's samples between two times, or None to retract."""

    source: str
    start: int
    end: int
    name: str | None


class SerialRun(NamedTuple):
    """The code of the class that a source's samples between two serials have."""

    source: str
    first: int
    last: int
    code: int


class TimeRange(NamedTuple):
    source: str
    start: int
    end: int


class Mark(NamedTuple):
    """A log position and a serial, before which all of a source's labels have met all of its samples."""

    position: int
    serial: int


class Labelled(Record, tag="Labelled"):
    """Accepted labels, and how far partitions of the labels topic have now been judged.

    `spot_checks` are the times of labels that answer one.
    """

    labels: list[LabelRange]
    labels_id: str = ""
    next_offsets: dict[int, int] = {}
    spot_checks: list[TimeRange] = []


class ClassChanged(Record, tag="ClassChanged"):
    """The labels of a class become another's, or with None are retracted."""

    name: str
    becomes: str | None
    time: float


class Learnt(Record, tag="Learnt"):
    """Examples that leave and join V, and the class that each run of a source's serials now has."""

    tag: str
    runs: list[SerialRun] = []
    retracted: list[bytes] = []
    examples: list[bytes] = []
    spot_checks: list[SerialRun] = []


class Checked(Record, tag="Checked"):
    """How far one model has compared each source's labels with its samples."""

    tag: str
    marks: dict[str, Mark]


class Joined(Record, tag="Joined"):
    """Times of a source in which every sample has a label and no other can arrive."""

    ranges: list[TimeRange]


class Bridged(Record, tag="Bridged"):
    """Times of successive samples of each source. Labels of one class on two of them become one range."""

    times: dict[str, Integers]


class Unbridged(Record, tag="Unbridged"):
    """Samples that came out of order, and must not take a label from a range that was only bridged."""

    times: dict[str, list[int]]


class Swept(Record, tag="Swept"):
    """Labels go if their source has sent no sample, and got no label, for `seconds` before `time`."""

    time: float
    seconds: float


class Cell(NamedTuple):
    """Successive samples of a source in the episodes topic.

    Attributes:
        number: their serials, divided by the size of a cell.
        ranks: for the code of each class that wants it kept, how much; the lowest stay.
        firsts: the first serial of each of its records.
    """

    source: str
    number: int
    ranks: dict[int, float]
    firsts: list[int]


class Archived(Record, tag="Archived"):
    """Labelled serials that have been considered for keeping, cells written, and cells deleted."""

    episodes_id: str
    considered: list[SerialRun] = []
    cells: list[Cell] = []
    deleted: list[str] = []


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
    """These sources, with their state, now belong to this partition."""

    partition: int
    sources: list[str]
    parcel: Parcel


class Adopted(Record, tag="Adopted"):
    """The sources handed over at this offset are now in their new partition's journal."""

    offset: int


class Chunk(Record, tag="Chunk"):
    """A piece of a snapshot of the replica. `size` is the whole snapshot's, and 0 in format 1."""

    tag: str
    snapshot: str
    position: int
    data: bytes
    scoring: int = 1
    size: int = 0


_AboutLabels = Labelled | ClassChanged | Learnt | Checked | Joined | Bridged | Unbridged | Swept | Archived
LogRecord = _AboutLabels | Horizon | Claimed | HandedOver | Adopted | Chunk


class Saved(Record, tag="Saved"):
    """An entry of the catalog: the state at this log position is in chunks that follow the position."""

    tag: str
    layout: str
    snapshot: str
    position: int
    size: int
    time: float
    scoring: int = 1
    log_id: str = ""


class Stretch(Record, tag="Stretch"):
    """A record of the episodes topic: samples of one source, with the labels that they had at `written`."""

    source: str
    written: float
    sensors: tuple[str, ...]
    serials: Integers
    times: Integers
    values: bytes
    labels: list[str | None]


class Tag(NamedTuple):
    model: str
    epsilon: float
    guarantee: Any


def make_tag(model: str, epsilon: float, guarantee: str) -> str:
    return f"{model}/{epsilon!r}/{guarantee}"


def read_tag(tag: str) -> Tag:
    model, epsilon, guarantee = tag.split("/")
    return Tag(model, float(epsilon), guarantee)


def make_layout(sensors: Sequence[str]) -> str:
    """A short name for a list of sensors."""
    return hashlib.sha256(msgspec.msgpack.encode(list(sensors))).hexdigest()[:12]


def make_address(journal: int, offset: int) -> int:
    return journal << _OFFSET_BITS | offset


def read_address[Address: (int, NDArray[np.int64])](address: Address) -> tuple[Address, Address]:
    return address >> _OFFSET_BITS, address & (1 << _OFFSET_BITS) - 1


_encode = msgspec.msgpack.Encoder(enc_hook=array.tobytes).encode


def encode(value: Any) -> bytes:
    return bytes([VERSION]) + zstandard.compress(_encode(value), _LEVEL)


def encode_plain(value: Any) -> bytes:
    """For what goes within another record, and is compressed with it."""
    return bytes([_PLAIN]) + _encode(value)


@functools.cache
def _decoder(kind: Any) -> Any:
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, data: array("q", memoryview(data).tobytes()))


def decode(data: bytes | None, kind: Any) -> Any:
    version, content = data[0] if data else 0, memoryview(data or b"")[1:]
    if VERSION < version < 0x20:
        raise InputError(f"the internal topics hold format {version}, from a newer hccp; upgrade this one")
    try:
        if version == VERSION and 0 <= zstandard.frame_content_size(content) <= _UNPACKED_BYTES:
            content = memoryview(zstandard.decompress(content))
        elif version != _PLAIN:
            raise ValueError("no known format")
        return _decoder(kind).decode(content)
    except (msgspec.DecodeError, zstandard.ZstdError, ValueError, RecursionError) as error:
        raise InputError(
            f"an internal topic holds a record that hccp did not write ({error}); "
            "let only members write there, and check --prefix"
        ) from None


def fitted[Item](
    items: Sequence[Item], most: int, build: Callable[[Sequence[Item]], bytes]
) -> Iterator[tuple[Sequence[Item], bytes]]:
    """Cut items into groups of up to `most` whose records fit a topic, and give each with its record."""
    for start in range(0, len(items), most):
        group = items[start : start + most]
        record = build(group)
        if len(record) <= FITTING_BYTES or len(group) == 1:
            yield group, record
        else:
            yield from fitted(group, max(int(0.9 * len(group) * FITTING_BYTES / len(record)), 1), build)
