"""Arrays and plain values as versioned MessagePack: the form of everything that the engine stores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError

VERSIONS = {"model": 2, "calibration": 2, "source states": 2, "answers": 2, "examples": 2, "history": 1}
"""The format that this release writes, for each stored kind. It reads that one and every earlier one."""
_ARRAY = 1
_NUMBER_KINDS = "biuf"


def pack(kind: str, content: dict[str, Any]) -> bytes:
    packed: bytes = msgpack.packb([kind, VERSIONS[kind], content], default=_pack_array)
    return packed


@contextmanager
def unpacked(kind: str, data: bytes, *upgrades: Callable[[dict[str, Any]], None]) -> Iterator[dict[str, Any]]:
    """The content, for a block that builds an object from it. Content of the wrong shape is an InputError.

    `upgrades` change the content of format 1 into that of format 2, and so on.
    """
    try:
        found, version, content = msgpack.unpackb(data, ext_hook=_unpack_array)
        if found != kind:
            raise InputError(f"this is not a stored {kind}")
        if version > VERSIONS[kind]:
            raise InputError(
                f"this {kind} has format {version}, and this hccp reads up to {VERSIONS[kind]}: upgrade hccp"
            )
        require(version >= 1, "format")
        for upgrade in upgrades[version - 1 :]:
            upgrade(content)
        yield content
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"this {kind} is damaged ({error!r:.100})") from error


def require(holds: object, what: str) -> None:
    """Check stored content, inside `unpacked`. Kernels check no bounds, so shapes are checked here."""
    if not holds:
        raise ValueError(what)


def as_columns(array: NDArray[Any]) -> Any:
    """An array as it is stored: one of records becomes a column for each field."""
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else array


def as_records(columns: dict[str, NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The inverse of `as_columns`, inside `unpacked`. Fields that were not stored are 0."""
    (shape,) = {column.shape for column in columns.values()}
    records = np.zeros(shape, dtype)
    for name, column in columns.items():
        records[name] = column
    return records


def format_of(data: bytes) -> int:
    """The format of data that `unpacked` takes."""
    unpacker = msgpack.Unpacker()
    unpacker.feed(data[:64])
    unpacker.read_array_header()
    unpacker.skip()
    return int(unpacker.unpack())


def _pack_array(array: Any) -> Any:
    if array.dtype.names:
        return as_columns(array)
    if array.dtype.kind not in _NUMBER_KINDS or array.ndim == 0:
        return array.tolist()
    return msgpack.ExtType(_ARRAY, msgpack.packb([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> Any:
    dtype, shape, raw = msgpack.unpackb(data)
    require(
        code == _ARRAY and dtype[0] in "<|" and dtype[1] in _NUMBER_KINDS and dtype[2:].isdigit(),
        "array type",
    )
    return np.frombuffer(raw, dtype).reshape(shape).copy()
