"""What a member remembers of one source: which times it has had, and where their answers are."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import chain, groupby
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from consumers.storage.intervals import HIGHEST, LOWEST, Integers, Intervals, integers
from consumers.storage.records import read_address
from hccp_bus.errors import Unreadable

REMEMBERED = 256
_SLACK = 128
_MAX_STRETCHES = 16
_MAX_SPANS = 64
_LONG_GAP = 100  # times the usual interval
_EXPIRED = -1

# A span is six numbers about samples that are no longer remembered one by one, all in one journal partition.
_FIRST, _LAST, _EARLIEST, _LATEST, _FROM, _TO = range(6)


def new_serial(now: float) -> int:
    """Serials start from the clock's microseconds, so they keep rising even if a source's state is lost."""
    return int(now * 1e6)


class Track(Struct, array_like=True, gc=False):
    """The index of one source's samples. Its size is bounded, however long the source runs.

    Attributes:
        first: the serial of `times[0]`.
        since: the first serial that the present model and settings scored.
        times: of the latest samples, in order of arrival.
        addresses: of their blocks. A sample has none until its transaction commits.
        spent: stretches of time that hold all earlier samples.
        spans: where those earlier samples are.
        oldest: the earliest time whose answer is still kept.
    """

    first: int
    since: int = 0
    times: Integers = field(default_factory=integers)
    addresses: Integers = field(default_factory=integers)
    spent: Intervals = field(default_factory=Intervals)
    spans: Integers = field(default_factory=integers)
    oldest: int = HIGHEST
    newest: int = LOWEST

    @property
    def next_serial(self) -> int:
        """The serial after the last committed sample."""
        return self.first + len(self.addresses)

    @property
    def admitted_until(self) -> int:
        """The serial after the last admitted sample."""
        return self.first + len(self.times)

    def admit(self, time: int) -> Unreadable | None:
        """Take a sample's time, or say why not. No time is ever taken twice."""
        if time > self.newest:
            self.newest = time
        elif time in self.times:
            return Unreadable("duplicate", "this source has already sent a sample with this time")
        elif self.spent.overlaps(time, time):
            return Unreadable(
                "late",
                f"too late, or a duplicate: over {REMEMBERED} samples of this source have been scored "
                "since those around this time",
            )
        if time < self.oldest:
            self.oldest = time
        self.times.append(time)
        return None

    def place(self, address: int, count: int) -> None:
        """The next `count` admitted samples are committed in the block at this address."""
        self.addresses.extend(integers([address]) * count)
        if len(self.addresses) >= REMEMBERED + _SLACK:
            self._forget(len(self.addresses) - REMEMBERED)

    def find(self, times: Intervals, since: int = 0) -> list[tuple[int, int]]:
        """Ranges of serials, from `since` on, that hold every kept sample within these times."""
        if not times:
            return []
        start, end = times.starts[0], times.ends[-1]
        found = []
        if since < self.first and self.spent.overlaps(start, end):
            found += [
                (max(first, since), last)
                for first, last, earliest, latest, _, _ in self._spans().tolist()
                if last >= since and times.overlaps(earliest, latest)
            ]
        skipped = max(since - self.first, 0)
        recent = np.frombuffer(self.times[skipped : len(self.addresses)], np.int64)
        if len(rows := ((recent >= start) & (recent <= end)).nonzero()[0]):
            found.append((self.first + skipped + int(rows[0]), self.first + skipped + int(rows[-1])))
        return found

    def locate(self, first: int, last: int) -> list[tuple[int, int]]:
        """Ranges of addresses that hold every kept sample with these serials."""
        found = []
        if first < self.first:
            spans = self._spans()
            spans = spans[(spans[:, _FIRST] <= last) & (spans[:, _LAST] >= first)]
            found += [(start, end) for start, end in spans[:, _FROM:].tolist()]
        recent = self.addresses[max(first - self.first, 0) : max(last + 1 - self.first, 0)]
        for _, group in groupby(sorted(set(recent) - {_EXPIRED}), key=_journal):
            addresses = list(group)
            found.append((addresses[0], addresses[-1]))
        return found

    def expire(self, starts: Mapping[int, int], otherwise: int = 0) -> int | None:
        """Drop what lies before each journal partition's start. Return the first serial kept, if any went.

        A span goes as soon as part of it has, so that no label is accepted and then finds nothing.
        """

        def is_kept(address: int) -> bool:
            journal, offset = read_address(address)
            return offset >= starts.get(journal, otherwise)

        spans = self._spans()
        kept = spans[np.array([is_kept(address) for address in spans[:, _FROM].tolist()], bool)]
        gone = {address for address in set(self.addresses) - {_EXPIRED} if not is_kept(address)}
        if len(kept) == len(spans) and not gone:
            return None
        self.spans = integers(kept.ravel().tolist())
        self.addresses = integers(_EXPIRED if address in gone else address for address in self.addresses)
        rows = [row for row, address in enumerate(self.addresses) if address != _EXPIRED]
        times = [*kept[:, _EARLIEST].tolist(), *(self.times[row] for row in rows)]
        self.oldest = min(times, default=self.times[-1] + 1)
        return int(min([*kept[:, _FIRST].tolist(), self.first + rows[0] if rows else self.next_serial]))

    def is_empty(self) -> bool:
        return not self.spans and bool(self.addresses) and max(self.addresses) == _EXPIRED

    def fully_labelled(self, serials: Intervals) -> list[tuple[int, int]]:
        """Ranges of time in which no sample can arrive and every sample is among these serials."""
        times = self.spent.copy()
        times.erase(LOWEST, self.oldest - 1)
        for first, last, earliest, latest, _, _ in self._spans().tolist():
            if not serials.covers(first, last):
                times.erase(earliest, latest)
        for time in self.times if times and min(self.times) <= times.ends[-1] else ():
            times.erase(time, time)
        return [(start, end) for start, end, _ in times]

    def successive(self) -> Integers:
        """The latest samples' times, sorted, as far as no other sample lies between them."""
        times = np.sort(np.array(self.times, np.int64))
        after = bisect_right(self.spent.starts, times[len(times) // 2])
        low = self.spent.ends[after - 1] if after else LOWEST
        high = self.spent.starts[after] if after < len(self.spent) else HIGHEST
        return integers(times[(times > low) & (times < high)].tolist())

    def earliest_from(self, serial: int) -> int:
        """A time that no kept sample from this serial on precedes."""
        spans = self._spans()
        forgotten = spans[spans[:, _LAST] >= serial, _EARLIEST].tolist()
        return int(min([*forgotten, *self.times[max(serial - self.first, 0) :]], default=self.newest))

    def _spans(self) -> NDArray[np.int64]:
        return np.array(self.spans, np.int64).reshape(-1, 6)

    def _forget(self, count: int) -> None:
        times, addresses = (np.frombuffer(each[:count], np.int64) for each in (self.times, self.addresses))
        spans = self._spans().tolist()
        journals = _journal(addresses)
        for journal in sorted(set(journals.tolist()) - {_journal(_EXPIRED)}):
            rows = np.flatnonzero(journals == journal)
            columns = self.first + rows, times[rows], addresses[rows]
            spans.append([int(end) for column in columns for end in (column.min(), column.max())])
        self.spans = integers(chain.from_iterable(_thinned(spans)))
        del self.times[:count], self.addresses[:count]
        self.first += count
        self._spend(np.sort(times))

    def _spend(self, times: NDArray[np.int64]) -> None:
        """Widen the stretches over these times. Long gaps stay open, for a backfill or a corrected clock."""
        starts = np.sort(np.concatenate([np.array(self.spent.starts, np.int64), times]))
        ends = np.sort(np.concatenate([np.array(self.spent.ends, np.int64), times]))
        gaps = starts[1:] - ends[:-1]
        long = np.flatnonzero(gaps > _LONG_GAP * np.sort(np.diff(times))[len(times) // 2])
        present = sorted(self.times)[len(self.times) // 2]
        # However many wild times a source sends, the gap in which it is living must not close.
        lived_in = np.flatnonzero((ends[:-1] < present) & (present < starts[1:]))
        widest = long[np.argsort(gaps[long])[-(_MAX_STRETCHES - 2) :]]
        cuts = sorted({*widest.tolist(), *lived_in.tolist()})
        self.spent = Intervals()
        for first, last in zip([0, *(cut + 1 for cut in cuts)], [*cuts, -1], strict=True):
            self.spent.assign(int(starts[first]), int(ends[last]))


def _journal(address: Any) -> Any:
    return read_address(address)[0]


def _thinned(spans: list[list[int]]) -> list[list[int]]:
    """Merge the smallest neighbours until few enough are left."""
    spans.sort(key=lambda span: span[_FROM])
    while len(spans) > _MAX_SPANS:
        table = np.array(spans)
        sizes = table[1:, _LAST] - table[:-1, _FIRST]
        sizes[np.diff(_journal(table[:, _FROM])) != 0] = HIGHEST
        if sizes[index := int(sizes.argmin())] == HIGHEST:
            break
        pair = table[index : index + 2]
        spans[index : index + 2] = [np.where([True, False] * 3, pair.min(axis=0), pair.max(axis=0)).tolist()]
    return spans
