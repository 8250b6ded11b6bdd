"""Readings in few bytes, and exactly. Sensors give a few decimal digits, which no compressor finds in floats.

Each column becomes whole numbers: its digits if it is decimal throughout, and otherwise its floats' bits.
Those are stored less their least, without the low bits that none has, and one byte of every row at a time.
"""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.io.packing import require

Bytes = NDArray[np.uint8]

_SCALES = np.array([float(10**places) for places in range(16)])
_BITS = len(_SCALES)  # in place of a number of places
_LONGEST = 1e10  # A 32-bit float is decimal too, but has more digits than bits.
_MOST_READINGS = 1 << 26


def pack_readings(values: NDArray[np.float64]) -> list[Any]:
    return list(_pack(np.ascontiguousarray(values.T)))


def unpack_readings(stored: list[Any], rows: int) -> NDArray[np.float64]:
    """Inside `unpacked`."""
    forms, leasts, planes = stored
    require((forms.dtype, leasts.dtype, planes.dtype) == (np.uint8, np.int64, np.uint8), "readings")
    require(leasts.ndim == 1 and forms.shape == (3, len(leasts)), "readings")
    require((forms.T <= (_BITS, 63, 8)).all() and rows * len(leasts) <= _MOST_READINGS, "readings")
    require(planes.shape == (forms[2].sum(), rows), "readings")
    return np.ascontiguousarray(_unpack(forms, leasts, planes).T)


@kernel
def _pack(columns: NDArray[np.float64]) -> tuple[Bytes, NDArray[np.int64], Bytes]:
    """Each column's decimal places, shift and width in bytes; its least number; and (bytes, rows)."""
    d, n = columns.shape
    forms, leasts = np.zeros((3, d), np.uint8), np.zeros(d, np.int64)
    planes, used = np.empty((8 * d, n), np.uint8), 0
    numbers, codes = np.empty(n, np.int64), np.empty(n, np.uint64)
    for j in range(d):
        column = columns[j]
        forms[0, j] = _whole_numbers(column, numbers)
        least, any_bits, all_codes, shift, width = np.iinfo(np.int64).max, uint64(0), uint64(0), 0, 0
        for i in range(n):
            least = least if np.isnan(column[i]) else min(least, numbers[i])
        for i in range(n):
            codes[i] = uint64(0) if np.isnan(column[i]) else uint64(numbers[i]) - uint64(least)
            any_bits |= codes[i]
        while any_bits and not any_bits >> uint64(shift) & uint64(1):
            shift += 1
        for i in range(n):  # 0 is a missing reading.
            codes[i] = (codes[i] >> uint64(shift)) + uint64(not np.isnan(column[i]))
            all_codes |= codes[i]
        while width < 8 and all_codes >> uint64(8 * width):
            plane, low = planes[used + width], uint64(8 * width)
            for i in range(n):
                plane[i] = codes[i] >> low
            width += 1
        forms[1, j], forms[2, j], leasts[j], used = shift, width, least, used + width
    return forms, leasts, planes[:used]


@kernel
def _whole_numbers(column: NDArray[np.float64], numbers: NDArray[np.int64]) -> int:
    """Fill `numbers`, and return the decimal places that they have."""
    places = 0
    for stop in (8, len(column)):  # The first few rows spare most trials of them all.
        while places < _BITS and not _is_decimal(column[:stop], _SCALES[places]):
            places += 1
    if places == _BITS:
        bits = column.view(np.int64)
        for i in range(len(column)):
            numbers[i] = bits[i]
    else:
        for i in range(len(column)):
            numbers[i] = 0 if np.isnan(column[i]) else np.rint(column[i] * _SCALES[places])
    return places


@kernel
def _is_decimal(column: NDArray[np.float64], scale: float) -> bool:
    """-0.0 is not, since no whole number brings it back."""
    misfits, bits = 0, column.view(np.int64)
    for i in range(len(column)):
        whole = np.rint(column[i] * scale)
        fits = (whole / scale == column[i]) & (abs(whole) < _LONGEST) & (bits[i] != np.iinfo(np.int64).min)
        misfits += not (fits | np.isnan(column[i]))
    return not misfits


@kernel
def _unpack(forms: Bytes, leasts: NDArray[np.int64], planes: Bytes) -> NDArray[np.float64]:
    n, used = planes.shape[1], 0
    columns, codes = np.empty((len(leasts), n)), np.empty(n, np.uint64)
    for j, least in enumerate(leasts):
        places, shift, width = forms[:, j]
        codes[:] = 0
        for byte in range(width):
            for i in range(n):
                codes[i] |= uint64(planes[used + byte, i]) << uint64(8 * byte)
        used += width
        for i in range(n):
            number = np.int64((codes[i] - uint64(1) << uint64(shift)) + uint64(least))
            value = np.int64(number).view(np.float64) if places == _BITS else number / _SCALES[places]
            columns[j, i] = value if codes[i] else np.nan
    return columns
