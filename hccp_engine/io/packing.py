"""Arrays and plain values as versioned MessagePack: the form of everything that the engine stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgpack
import numpy as np

from hccp_engine.errors import InputError

VERSIONS = {"model": 1, "calibration": 1, "source states": 1, "answers": 1, "examples": 1}
"""The format that this release writes, for each stored kind. It reads that one and every earlier one."""
_ARRAY = 1
_NUMBER_KINDS = "biuf"


def pack(kind: str, content: dict[str, Any]) -> bytes:
    packed: bytes = msgpack.packb([kind, VERSIONS[kind], content], default=_pack_array)
    return packed


@contextmanager
def unpacked(kind: str, data: bytes) -> Iterator[dict[str, Any]]:
    """The content, for a block that builds an object from it. Content of the wrong shape is an InputError."""
    try:
        found, version, content = msgpack.unpackb(data, ext_hook=_unpack_array)
        if found != kind:
            raise InputError(f"this is not a stored {kind}")
        if version > VERSIONS[kind]:
            raise InputError(
                f"this {kind} has format {version}, and this hccp reads up to {VERSIONS[kind]}: upgrade hccp"
            )
        yield content
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"this {kind} is damaged ({error!r:.100})") from error


def require(holds: object, what: str) -> None:
    """Check stored content, inside `unpacked`. Kernels check no bounds, so shapes are checked here."""
    if not holds:
        raise ValueError(what)


def _pack_array(array: Any) -> Any:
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
