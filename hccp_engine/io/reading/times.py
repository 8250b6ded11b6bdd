"""Milliseconds since the epoch from cells of text, numbers or dates, with time zones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.io.reading.dates import read_days
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import CellError, first, listing
from hccp_engine.times import UNIT_MS, epoch_unit, utc_offset, zone

DAY_MS = 86_400_000
_LAST_MS = 253_402_300_799_999  # the end of the year 9999
_UNIT_MS = UNIT_MS | {"excel": DAY_MS}
_EXCEL_EPOCH_MS = -25_569 * DAY_MS
_CLOCK = (
    r"(?i)^(?<day>.*?)(?:(?:[\s_,]+|T)(?<h>[0-9]{1,2})[:.h](?<m>[0-9]{2})(?:[:.](?<s>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\b\.?)?\s*(?<zone>[^\[]*?)\s*(?:\[.*\])?)?$"
)


class Clock:
    """Reads every time of one job, since times without a zone must not meet local times with one."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._offset = utc_offset(options.timezone or "UTC")
        named = zone(options.timezone or "UTC")
        self._zone = named if isinstance(named, ZoneInfo) else None
        self._saw_no_zone = False
        self._saw_local_zone = False

    def as_stated(self, timezone: str | None, unit: str | None = None) -> Clock:
        """The clock of a file that states its zone, or its times' unit, once for all its rows."""
        if timezone is None and unit is None:
            return self
        self._saw_local_zone |= timezone is not None and utc_offset(timezone) != 0
        stated: dict[str, Any] = {"time_unit": self._options.time_unit or unit}
        return Clock(replace(self._options, timezone=timezone or self._options.timezone, **stated))

    def read(self, cells: pl.Series, notes: list[str], sources: pl.Series | None = None) -> NDArray[np.int64]:
        """The time of each cell. `sources` helps to place the hour that repeats when clocks go back."""
        if (row := first(cells.is_null())) is not None:
            raise CellError(row, "the time is blank; fill it in or remove the row")
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            return cells.dt.epoch("ms").to_numpy()
        if cells.dtype in (pl.Datetime, pl.Date):
            return self._from_local(cells.dt.epoch("ms").to_numpy(), np.full(len(cells), np.nan), sources)
        texts = cells.cast(pl.String)
        if not self._options.time_unit:
            compact = r"^((?:19|20)\d\d[01]\d[0-3]\d)[T _]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z|[-+]\d{4})?$"
            if texts.head(100).str.contains(compact).all():
                texts = texts.str.replace(compact, "$1 $2:$3:$4 $5").str.replace(": ", " ", literal=True)
        numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        are_days = not self._options.time_unit and texts.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$").all()
        if numbers.null_count() == 0 and not are_days:
            return self._from_numbers(texts, numbers, notes, sources)
        local, offsets = _each_once(texts, self._from_texts).T
        return self._from_local(local.astype(np.int64), offsets, sources)

    def notes(self) -> list[str]:
        if self._saw_no_zone and not self._options.timezone:
            return ["times that state no zone are read as UTC; if they are local, name it with --timezone"]
        return []

    def _from_numbers(
        self, texts: pl.Series, numbers: pl.Series, notes: list[str], sources: pl.Series | None
    ) -> NDArray[np.int64]:
        values = numbers.to_numpy()
        unit = self._options.time_unit or _unit(values)
        if unit is None:
            raise CellError(0, f"times such as {texts[0]!r} have no clear unit; name it with --time-unit")
        if not self._options.time_unit and (unit != "ms" or values.min() < 1e11):
            meaning = "spreadsheet dates" if unit == "excel" else f"{unit} since 1970"
            notes.append(f"times are numbers, read as {meaning}; --time-unit names another unit")
        exact = values * _UNIT_MS[unit] + (_EXCEL_EPOCH_MS if unit == "excel" else 0)
        if (row := first(pl.Series(~(np.abs(exact) <= _LAST_MS)))) is not None:
            raise CellError(row, f"{listing([texts[row]])} is not a time in {unit}; check --time-unit")
        if unit != "excel":
            return np.array(np.rint(exact), np.int64)
        # Spreadsheets write days to a few decimals, which blurs whole seconds.
        seconds = np.rint(exact / 1000) * 1000
        local = seconds if np.abs(exact - seconds).max() < 50 else np.rint(exact)
        return self._from_local(local.astype(np.int64), np.full(len(local), np.nan), sources)

    def _from_texts(self, texts: pl.Series) -> NDArray[np.float64]:
        """(rows, 2): the time on the local clock, and its offset from UTC, NaN where none is stated."""
        parts = texts.str.extract_groups(_CLOCK).struct.unnest()
        days = _each_once(
            parts["day"].fill_null(texts),
            lambda days: np.array(read_days(days.to_list(), self._options.date_order), "datetime64[ms]"),
        )
        hours, minutes, seconds = (
            parts[field].str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0) for field in "hms"
        )
        half = parts["half"].str.to_lowercase()
        clock = (
            (hours % 12 + 12 * (half == "p").cast(pl.Int8)).fill_null(hours) * 3600 + minutes * 60 + seconds
        )
        wrong = (minutes > 59) | (seconds >= 61) | (clock > 86_400) | (half.is_not_null() & (hours > 12))
        if (row := first(wrong)) is not None:
            raise CellError(row, f"{listing([texts[row]])} is not a time of day")
        local = days.astype(np.int64) + np.rint(clock.to_numpy() * 1000)
        year = days[0].item().year
        offsets = _each_once(parts["zone"].fill_null(""), lambda zones: self._offsets(zones.to_list(), year))
        return np.column_stack([local, offsets])

    def _offsets(self, zones: Sequence[str], year: int) -> NDArray[np.float64]:
        # An abbreviation means something only within a zone: IST is India, Ireland or Israel.
        seasons = [datetime(year, month, 15, tzinfo=self._zone) for month in (1, 7) if self._zone]
        known: dict[str | None, float] = {"": np.nan}
        for moment in seasons:
            known[moment.tzname()] = (moment.utcoffset() or moment - moment).total_seconds() * 1000
        offsets = [known.get(name.upper(), utc_offset(name)) for name in zones]
        if None in offsets:
            position = offsets.index(None)
            raise CellError(
                position,
                f"the time zone {listing([zones[position]])} is ambiguous or unknown; name the zone that "
                "uses it with --timezone, as in --timezone America/Chicago",
            )
        return np.array(offsets, np.float64)

    def _from_local(
        self, local: NDArray[np.int64], offsets: NDArray[np.float64], sources: pl.Series | None
    ) -> NDArray[np.int64]:
        bare = np.isnan(offsets)
        self._saw_no_zone |= bool(bare.any())
        self._saw_local_zone |= bool((offsets[~bare] != 0).any())
        if self._saw_no_zone and self._saw_local_zone and not self._options.timezone:
            raise CellError(
                int(bare.argmax()),
                "some times state a local zone and others state none; name the zone of those with --timezone",
            )
        times = local - np.where(bare, self._offset or 0, offsets).astype(np.int64)
        if self._zone and bare.any():
            rows = np.flatnonzero(bare)
            try:
                times[rows] = _in_zone(
                    local[rows], self._zone.key, None if sources is None else sources[rows]
                )
            except CellError as error:
                raise CellError(int(rows[error.row]), str(error)) from None
        return times


def _each_once(texts: pl.Series, read: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
    """Apply `read` to the different texts only, and keep its errors pointing at the right row."""
    rows = texts.arg_unique()
    different = texts[rows]
    try:
        results = read(different)
    except CellError as error:
        raise CellError(rows[error.row], str(error)) from None
    positions = texts.replace_strict(different, pl.int_range(len(rows), eager=True))
    return results.take(positions.to_numpy(), axis=0)


def _unit(values: NDArray[np.float64]) -> str | None:
    """The one unit that puts the times after 1973. Smaller whole numbers are milliseconds, as in messages."""
    low = values.min()
    if unit := epoch_unit(low):
        return unit
    if np.array_equal(values, np.rint(values)):
        return "ms"
    return "excel" if low >= 26_665 and values.max() < 80_000 else None


def _in_zone(local: NDArray[np.int64], zone: str, sources: pl.Series | None) -> NDArray[np.int64]:
    clock = pl.Series(local).cast(pl.Datetime("ms"))
    early = clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("ms")
    remedy = "if the clock that wrote it keeps one offset all year, give that, as in --timezone +01:00"
    if (row := first(early.is_null())) is not None:
        raise CellError(row, f"{clock[row]} does not exist in {zone}, where clocks went forward; {remedy}")
    late = clock.dt.replace_time_zone(zone, ambiguous="latest").dt.epoch("ms")
    times = early.to_numpy(writable=True)
    rows = pl.DataFrame({"source": sources if sources is not None else "", "day": clock.dt.date()})
    # In the hour that repeats, a source's clock steps back once, and the rows from there on are the later.
    for group in rows.with_row_index().filter(early != late).partition_by("source", "day"):
        twice = group["index"].to_numpy()
        steps = np.flatnonzero(np.diff(local[twice]) <= 0)
        if len(steps) != 1 or (len(twice) == 2 and local[twice[1]] < local[twice[0]]):
            row = int(twice[0])
            raise CellError(row, f"{clock[row]} happened twice in {zone}; write its offset or, {remedy}")
        later = twice[steps[0] + 1 :]
        times[later] = late[later].to_numpy()
    return times


def time_text(time: int) -> str:
    """For a message. Unlike a datetime, it takes any year."""
    return f"{np.datetime64(int(time), 'ms')}Z".replace(".000", "")
