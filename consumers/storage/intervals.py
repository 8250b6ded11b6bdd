"""Ranges of integers, each with a code."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, field

if TYPE_CHECKING:
    Integers = array[int]
else:
    Integers = array

NO_CODE = -1
LOWEST, HIGHEST = -(2**62), 2**62


def integers(values: Iterable[int] = ()) -> Integers:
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
        if not stays.all():
            self.starts = array("q", starts[np.r_[True, stays]].tobytes())
            self.codes = array("q", codes[np.r_[True, stays]].tobytes())
            self.ends = array("q", ends[np.r_[stays, True]].tobytes())

    def at(self, points: Iterable[int]) -> list[int]:
        """The code at each point, or NO_CODE."""
        found, starts, ends, codes = [], self.starts, self.ends, self.codes
        start, end, code, index, last = 1, 0, NO_CODE, -1, len(ends) - 1
        for point in points:
            if not start <= point <= end:
                # With a label for each sample, it is nearly always the next interval.
                is_next = index < last and starts[index + 1] == point
                index = index + 1 if is_next else bisect_left(ends, point)
                if index > last:
                    start, end, code = point, HIGHEST, NO_CODE
                elif starts[index] > point:
                    start, end, code = point, starts[index] - 1, NO_CODE
                else:
                    start, end, code = point, ends[index], codes[index]
            found.append(code)
        return found

    def overlaps(self, start: int, end: int) -> bool:
        return bisect_left(self.ends, start) < bisect_right(self.starts, end)

    def covers(self, start: int, end: int) -> bool:
        for index in range(bisect_left(self.ends, start), bisect_right(self.starts, end)):
            if self.starts[index] > start:
                return False
            start = self.ends[index] + 1
        return start > end

    def _replace(self, first: int, after: int, intervals: list[tuple[int, int, int]]) -> None:
        for index, column in enumerate((self.starts, self.ends, self.codes)):
            column[first:after] = integers(interval[index] for interval in intervals)
