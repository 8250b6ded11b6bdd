"""Ranges of integers, each with a code."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.jit import kernel

if TYPE_CHECKING:
    Integers = array[int]
else:
    Integers = array

Ints = NDArray[np.int64]

NO_CODE = -1
LOWEST, HIGHEST = -(2**62), 2**62


def integers(values: Iterable[int] | bytes = ()) -> Integers:
    return array("q", values)


class Intervals(Struct, array_like=True, gc=False):
    """Sorted ranges that don't overlap. Both ends are inclusive."""

    starts: Integers = field(default_factory=integers)
    ends: Integers = field(default_factory=integers)
    codes: Integers = field(default_factory=integers)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.starts, self.ends, self.codes, strict=True)

    def assign(self, start: int, end: int, code: int = 0) -> None:
        """Give a range this code, whatever it had before."""
        starts, ends, codes = self.starts, self.ends, self.codes
        if ends and start == ends[-1] + 1 and code == codes[-1]:
            ends[-1] = end
        elif not ends or start > ends[-1]:
            starts.append(start)
            ends.append(end)
            codes.append(code)
        else:
            place = self.erase(start, end)
            after = place
            if place < len(starts) and starts[place] == end + 1 and codes[place] == code:
                end, after = ends[place], place + 1
            if place and ends[place - 1] == start - 1 and codes[place - 1] == code:
                start, place = starts[place - 1], place - 1
            self._replace(place, after, [(start, end, code)])

    def erase(self, start: int, end: int) -> int:
        """Take a range out, and return the index of the first interval after it."""
        first, after = bisect_left(self.ends, start), bisect_right(self.starts, end)
        if first >= after or start > end:
            return first
        left = [(self.starts[first], start - 1, self.codes[first])] * (self.starts[first] < start)
        right = [(end + 1, self.ends[after - 1], self.codes[after - 1])] * (self.ends[after - 1] > end)
        self._replace(first, after, left + right)
        return first + len(left)

    def join(self, start: int, end: int) -> None:
        """Close each gap that lies within a range and has the same code on both sides."""
        starts, ends, codes = np.array(self.starts), np.array(self.ends), np.array(self.codes)
        stays = (codes[:-1] != codes[1:]) | (ends[:-1] + 1 < start) | (starts[1:] - 1 > end)
        self._close(~stays)

    def bridgeable(self, points: Integers) -> NDArray[np.bool_]:
        """For each gap, whether it has one code on both sides and lies between successive sorted points."""
        starts, ends, codes, at = map(np.array, (self.starts, self.ends, self.codes, points))
        place = np.searchsorted(at, ends[:-1]).clip(max=len(at) - 2)
        between = (at[place] == ends[:-1]) & (at[place + 1] == starts[1:])
        return np.asarray(between & (codes[:-1] == codes[1:]))

    def bridge(self, points: Integers) -> list[tuple[int, int]]:
        """Close the gaps that are `bridgeable`. Returns the points on both sides of each stretch of them."""
        closed = self.bridgeable(points)
        edges = np.flatnonzero(np.diff(closed, prepend=False, append=False)).tolist()
        bridges = []
        for first, after in zip(edges[::2], edges[1::2], strict=True):
            start = self.ends[first]
            for index in range(first + 1, after):
                if self.starts[index] != self.ends[index]:  # What was assigned is no part of a bridge.
                    bridges.append((start, self.starts[index]))
                    start = self.ends[index]
            bridges.append((start, self.starts[after]))
        self._close(closed)
        return bridges

    def extent_of(self, code: int) -> tuple[int, int] | None:
        """The first and the last integer that have this code."""
        found = np.flatnonzero(np.array(self.codes) == code)
        return (self.starts[found[0]], self.ends[found[-1]]) if len(found) else None

    def recode(self, old: int, new: int) -> None:
        if old in self.codes:
            self.codes = integers(new if code == old else code for code in self.codes)

    def within(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """The whole intervals that overlap a range."""
        part = slice(bisect_left(self.ends, start), bisect_right(self.starts, end))
        return zip(self.starts[part], self.ends[part], self.codes[part], strict=True)

    def copy(self) -> Intervals:
        return Intervals(self.starts[:], self.ends[:], self.codes[:])

    def at(self, points: ArrayLike) -> Ints:
        """The code at each point, or NO_CODE."""
        return _codes_at(self.starts, self.ends, self.codes, np.ascontiguousarray(points, np.int64))

    def overlaps(self, start: int, end: int) -> bool:
        return bisect_left(self.ends, start) < bisect_right(self.starts, end)

    def covers(self, start: int, end: int) -> bool:
        for index in range(bisect_left(self.ends, start), bisect_right(self.starts, end)):
            if self.starts[index] > start:
                return False
            start = self.ends[index] + 1
        return start > end

    def _close(self, gaps: NDArray[np.bool_]) -> None:
        if gaps.any():
            opens, ends = np.r_[True, ~gaps], np.r_[~gaps, True]
            self.starts = array("q", np.array(self.starts)[opens].tobytes())
            self.codes = array("q", np.array(self.codes)[opens].tobytes())
            self.ends = array("q", np.array(self.ends)[ends].tobytes())

    def _replace(self, first: int, after: int, intervals: list[tuple[int, int, int]]) -> None:
        for index, column in enumerate((self.starts, self.ends, self.codes)):
            column[first:after] = integers(interval[index] for interval in intervals)


@kernel
def _codes_at(starts: Integers, ends: Integers, codes: Integers, points: Ints) -> Ints:
    found = np.searchsorted(np.frombuffer(ends, np.int64), points)
    for row, index in enumerate(found):
        found[row] = codes[index] if index < len(ends) and starts[index] <= points[row] else NO_CODE
    return found
