"""Reductions with the same bits on any processor, which BLAS does not promise."""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import FLOAT_LANES, TILE_ROWS, TILE_VECTORS, many_rows_times, one_row_times

Floats = NDArray[np.float32]

_SUMS = 64
LAST = (1 << 31) - 1


@kernel
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """Each element is summed from the first term to the last, whichever way the work is tiled."""
    (rows, inner), width = left.shape, right.shape[1]
    if width < FLOAT_LANES:
        out[:] = 0
        for row in range(rows):
            for i in range(inner):
                for j in range(width):
                    out[row, j] += left[row, i] * right[i, j]
        return
    # A tile that would pass the edge is moved back, and works out some elements a second time.
    if rows >= TILE_ROWS:
        for column in range(0, width, FLOAT_LANES):
            for row in range(0, rows, TILE_ROWS):
                many_rows_times(left, right, out, min(row, rows - TILE_ROWS), column)
    else:
        for row in range(rows):
            for column in range(0, width, TILE_VECTORS * FLOAT_LANES):
                one_row_times(left, right, out, row, column)


@kernel
def dot(left: Floats, right: Floats) -> np.float32:
    """The terms are dealt in turn to `_SUMS` sums, which lets the processor add many at once."""
    sums, whole = np.zeros(_SUMS, np.float32), len(left) // _SUMS * _SUMS
    for start in range(0, whole, _SUMS):
        a, b = left[start : start + _SUMS], right[start : start + _SUMS]
        for i in range(_SUMS):
            sums[i] += a[i] * b[i]
    for i in range(len(left) - whole):
        sums[i] += left[whole + i] * right[whole + i]
    total = np.float32(0)
    for each in sums:
        total += each
    return total


@kernel
def first_least(numbers: NDArray[np.int32]) -> np.uint32:
    """`argmin`, in two loops that each take many numbers at once."""
    least, first = np.int32(LAST), np.uint32(LAST)
    for i in range(len(numbers)):
        least = min(least, numbers[i])
    for i in range(len(numbers)):
        first = min(first, np.uint32(i if numbers[i] == least else LAST))
    return first
