"""The records of the readings topic: parcels of readings, and snapshots of a share.

A tag in them is a source and a sensor, or a Sparkplug origin and an alias, joined by a control character.
"""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hccp_engine.errors import InputError

VERSION = 1
NAMED, ALIASED = "\x1f", "\x1e"
PARCEL_KEY, SNAPSHOT_KEY = b"parcel", b"snapshot"
MOST_BYTES = 800_000

ROW = np.dtype([("tag", "<u4"), ("time", "<i8"), ("value", "<f8"), ("arrival", "<i8")])
"""A reading. Its arrival is when its record reached Kafka, which decides whether it came in time."""
Rows = NDArray[np.void]


class Announcement(Struct, array_like=True):
    """A Sparkplug birth, or a death if `tags` is None.

    Attributes:
        tags: each one's source and sensor (empty if it has none), its alias if any, and its signed width.
        complete: whether it replaces what its origin announced before.
    """

    arrival: int
    origin: str
    session: int | None
    tags: list[tuple[str, str | None, int]] | None
    complete: bool = True


class Parcel(Struct, tag="parcel", omit_defaults=True):
    """What one instance has read for one share in one step.

    Attributes:
        rows: `ROW`s, whose tags are positions in `tags`.
        clocks: for each of the sender's partitions, an arrival that no later reading of it will be before.
        topics: all that the sender's group reads, with their numbers of partitions.
        sent: the sender's time.
    """

    version: int
    tags: list[str] = []
    rows: bytes = b""
    announcements: list[Announcement] = []
    clocks: list[tuple[str, int, int]] = []
    topics: dict[str, int] = {}
    sent: int = 0


class SnapshotPart(Struct, tag="snapshot"):
    """A piece of a share as it was once it had read all before `position`."""

    version: int
    position: int
    index: int
    count: int
    data: bytes


class _Versioned(Struct):
    version: int


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Parcel | SnapshotPart).decode


def decode(value: bytes | None) -> Parcel | SnapshotPart | None:
    """None for what no release of ingest has written."""
    try:
        if (version := msgspec.msgpack.decode(value or b"", type=_Versioned).version) > VERSION:
            raise InputError(
                f"the readings topic has records of format {version}, and this hccp reads up to "
                f"{VERSION}: upgrade hccp"
            )
        record: Parcel | SnapshotPart = _decode(value or b"")
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return None
    if isinstance(record, Parcel) and (
        len(record.rows) % ROW.itemsize or (np.frombuffer(record.rows, ROW)["tag"] >= len(record.tags)).any()
    ):
        return None
    return record


def parcels(tags: list[str], rows: Rows) -> Iterator[Parcel]:
    """Rows whose tags are positions in `tags`, in parcels that each fit in a record."""
    used, positions = np.unique(rows["tag"], return_inverse=True)
    own = [tags[code] for code in used.tolist()]
    if len(rows) > 1 and rows.nbytes + len("xxx".join(own).encode()) > MOST_BYTES:
        for half in np.array_split(rows, 2):
            yield from parcels(tags, half)
    elif len(rows):
        rows = rows.copy()
        rows["tag"] = positions
        yield Parcel(VERSION, own, rows.tobytes())


def snapshot_parts(position: int, data: bytes) -> list[bytes]:
    starts = range(0, len(data), MOST_BYTES)
    return [
        encode(SnapshotPart(VERSION, position, index, len(starts), data[start : start + MOST_BYTES]))
        for index, start in enumerate(starts)
    ]
