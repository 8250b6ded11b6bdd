"""Reading samples in their plainest MessagePack form straight into arrays.

A plain sample has `source`, `time` and `values` and nothing else. Its time is in milliseconds, and its values
are numbers or null, in the model's order. Whatever else a record holds is left to `samples.py` to judge.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hccp_bus.columns import KEY, KEY_END, VALUE, VALUE_END, Bytes, Ints, Packed
from hccp_bus.messages import MAX_RECORD_BYTES
from hccp_engine._native.jit import kernel
from hccp_engine.times import LEAST_MILLISECONDS

_SOURCE, _TIME, _VALUES = (np.frombuffer(name, np.uint8) for name in (b"source", b"time", b"values"))
_NIL, _FLOAT32, _FLOAT64, _UINT8, _UINT64, _INT8, _INT64 = 0xC0, 0xCA, 0xCB, 0xCC, 0xCF, 0xD0, 0xD3
_FIXMAP, _FIXARRAY, _FIXSTR, _STR8, _ARRAY16, _MAP16 = 0x80, 0x90, 0xA0, 0xD9, 0xDC, 0xDE
_FAILED = 1 << 62  # a place that is past the end of any record


class Plain(NamedTuple):
    """Columns with a row a record. Only the rows of plain samples are filled.

    Attributes:
        keys: the first row that has the same key, or -1 where the record is not a plain sample.
    """

    keys: Ints
    times: Ints
    values: NDArray[np.float64]


@kernel
def read_plain(data: Bytes, table: Ints, sensors: Packed, out: Plain) -> None:
    """`data` and `table` are those of `Records`, and `sensors` the names in UTF-8."""
    seen = np.full(2 * len(table), -1)
    for row in range(len(table)):
        key, key_end = table[row, KEY], table[row, KEY_END]
        at, end = table[row, VALUE], table[row, VALUE_END]
        if key >= key_end or not 0 < end - at <= MAX_RECORD_BYTES or data[at] != _FIXMAP + 3:
            continue
        at, found = at + 1, 0
        for _ in range(3):
            source = _text(data, at, end, _SOURCE, 0, len(_SOURCE))
            time = _text(data, at, end, _TIME, 0, len(_TIME))
            values = _text(data, at, end, _VALUES, 0, len(_VALUES))
            if source <= end:
                at, found = _text(data, source, end, data, key, key_end), found | 1
            elif time <= end:
                out.times[row], at = _integer(data, time, end)
                found |= 2 * (LEAST_MILLISECONDS <= out.times[row] < 1000 * LEAST_MILLISECONDS)
            elif values <= end:
                at, found = _readings(data, values, end, sensors, out.values[row]), found | 4
        if found == 7 and at == end:
            out.keys[row] = _first_with_key(data, table, row, seen)


@kernel
def _readings(data: Bytes, at: int, end: int, sensors: Packed, out: NDArray[np.float64]) -> int:
    """Each of these readers returns the place after what it has read, or one past `end` if it has failed."""
    if at + 3 > end:
        return _FAILED
    tag = np.int64(data[at])
    is_map = tag == _MAP16 or tag & 0xF0 == _FIXMAP
    if tag in (_ARRAY16, _MAP16):
        count, at = np.int64(_big_endian(data, at + 1, 2)), at + 3
    elif tag & 0xF0 in (_FIXARRAY, _FIXMAP):
        count, at = tag & 0x0F, at + 1
    else:
        return _FAILED
    if count != len(out):
        return _FAILED
    for j in range(len(out)):
        if is_map:
            at = _text(data, at, end, sensors.data, sensors.bounds[j], sensors.bounds[j + 1])
        if at >= end:
            return _FAILED
        first = data[uint64(at)]
        if first == _FLOAT64 and at + 9 <= end:
            out[j], at = uint64(_big_endian(data, at + 1, 8)).view(np.float64), at + 9
        elif first == _FLOAT32 and at + 5 <= end:
            out[j], at = np.uint32(_big_endian(data, at + 1, 4)).view(np.float32), at + 5
        elif first == _NIL:
            out[j], at = np.nan, at + 1
        else:
            out[j], at = _integer(data, at, end)
    return at


@kernel
def _integer(data: Bytes, at: int, end: int) -> tuple[Any, int]:
    if at >= end:
        return 0, _FAILED
    tag = np.int64(data[at])
    if tag < 0x80 or tag >= 0xE0:
        return tag - 256 * (tag >= 0xE0), at + 1
    size = 1 << int(tag & 3)
    if not _UINT8 <= tag <= _INT64 or at + 1 + size > end:
        return 0, _FAILED
    number = np.int64(_big_endian(data, at + 1, size))
    if tag >= _INT8:
        number = number << 64 - 8 * size >> 64 - 8 * size
    return number, _FAILED if tag == _UINT64 and number < 0 else at + 1 + size


@kernel
def _text(data: Bytes, at: int, end: int, wanted: Bytes, start: int, stop: int) -> int:
    """Pass over a string that is `wanted[start:stop]`."""
    size = stop - start
    if size < 32 and at + 1 + size <= end and data[at] == _FIXSTR + size:
        at += 1
    elif at + 2 + size <= end and data[at] == _STR8 and data[at + 1] == size:
        at += 2
    else:
        return _FAILED
    return at + size if _same(data, at, wanted, start, size) else _FAILED


@kernel
def _same(left: Bytes, left_at: int, right: Bytes, right_at: int, size: int) -> bool:
    differ = 0
    for i in range(size):
        differ |= left[uint64(left_at + i)] ^ right[uint64(right_at + i)]
    return not differ


@kernel
def _big_endian(data: Bytes, at: int, size: int) -> np.uint64:
    number = uint64(0)
    for i in range(size):
        number = number << uint64(8) | uint64(data[uint64(at + i)])
    return number


@kernel
def _first_with_key(data: Bytes, table: Ints, row: int, seen: Ints) -> Any:
    """`seen` is a hash table of rows, with open addressing."""
    key, size, code = table[row, KEY], table[row, KEY_END] - table[row, KEY], uint64(0)
    for i in range(size):
        code = (code ^ uint64(data[uint64(key + i)])) * uint64(0x9E3779B97F4A7C15)
    for turn in range(len(seen)):
        slot = (np.int64(code >> uint64(32)) + turn) % len(seen)
        if seen[slot] < 0:
            seen[slot] = row
        other = seen[slot]
        is_as_long = table[other, KEY_END] - table[other, KEY] == size
        if is_as_long and _same(data, key, data, table[other, KEY], size):
            break
    return other
