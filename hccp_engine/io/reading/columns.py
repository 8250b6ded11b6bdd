"""What each column of a sheet is for, and which of its rows are data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading.numbers import holds_readings
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import DATE_LIKE, TIME_NAMES, Sheet, counted, key, listing
from hccp_engine.limits import MAX_NAME_LENGTH, MAX_SENSORS

_TIME_OF_DAY = r"^(?:1899-12-3[01] )?(\d\d?:\d\d.*)$"  # a workbook puts a bare time on its day zero
_REMARKS = re.compile(r"(comment|note|remark|description)s?|unnamed\d+")
_COUNTERS = re.compile(r"index|idx|id|row|rowid|no|nr|n|sample|step|")
_SUMMARY = r"(?i)^(grand |sub)?(totals?|sum|average|avg|mean|min(imum)?|max(imum)?|count|std ?dev)\b"


def time_columns(sheet: Sheet, options: ReadOptions) -> list[int]:
    """The column of times, or one of dates and one of times of day, or none."""
    column = sheet.find(TIME_NAMES, options.time_column, "--time-column")
    dated = (i for i in range(len(sheet.names)) if _mostly(sheet, i, DATE_LIKE))
    if column is None:
        column = next(dated, None)
    if column is None:
        # An unnamed first column of large numbers holds times; one of small numbers counts rows.
        named = [i for i, name in enumerate(sheet.names) if re.match(r"time(stamp)?(utc|.?s$)", key(name))]
        unnamed = [0] if not sheet.names[0] and _mostly(sheet, 0, r"^\d{9}|^\d{5}[.,]\d") else []
        return (named + unnamed)[:1]
    if _mostly(sheet, column, _TIME_OF_DAY):
        day = next((i for i in dated if not _mostly(sheet, i, _TIME_OF_DAY)), None)
        if day is None:
            raise InputError(f"column {sheet.names[column]!r} has times of day but no column has their dates")
        return [day, column]
    if column + 1 < len(sheet.names) and _mostly(sheet, column + 1, _TIME_OF_DAY):
        is_day = not sheet.text(column).str.replace(" 00:00:00.*", "").str.contains(":").any()
        return [column, column + 1] if is_day else [column]
    return [column]


def time_cells(sheet: Sheet, columns: Sequence[int]) -> pl.Series:
    if len(columns) == 2:
        days = sheet.text(columns[0]).str.replace(" 00:00:00.*", "")
        return days + " " + sheet.text(columns[1]).str.replace(_TIME_OF_DAY, "$1")
    cells = sheet.columns[columns[0]]
    return cells if cells.dtype in (pl.Datetime, pl.Date) else sheet.text(columns[0])


def data_rows(sheet: Sheet, anchor: int | None, notes: list[str]) -> Sheet:
    """Without blank rows, units, repeated headers, totals and footers.

    In a row of data the `anchor` column holds a digit. A row that lacks it but has numbers stays, to be
    refused later, since it may be a sample that lost its time.
    """
    leading = sheet.text(anchor or 0)
    doubtful = ~leading.str.contains(r"^\d|\d:\d\d$|^\w+,? \d\d?\b.*\d{4}").fill_null(False)
    doubtful |= leading.str.contains(r"(?i)^[\d,.]+ (rows?|records?|samples?|entries)\b").fill_null(False)
    if not doubtful.any():
        return sheet
    part = sheet.filter(doubtful)
    plain = [i for i, column in enumerate(part.columns) if not column.dtype.is_nested()]
    texts = pl.DataFrame({str(i): part.text(i) for i in plain})
    kinds = texts.select(
        blank=pl.all_horizontal(pl.all().is_null()),
        numeric=pl.any_horizontal(pl.all().str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$")).fill_null(False),
        summary=pl.coalesce(pl.all()).str.contains(_SUMMARY).fill_null(False),
        alone=pl.sum_horizontal(pl.all().is_not_null()) == 1,
    )
    dated = leading.filter(doubtful).str.contains(DATE_LIKE).fill_null(False)
    skipped = (~kinds["numeric"] & (kinds["alone"] | ~dated)) | (
        kinds["summary"] & ~dated & (anchor is not None)
    )
    if (told := part.lines.filter(skipped & ~kinds["blank"])).len():
        notes.append(
            f"skipped {counted(len(told), 'row')} of units, totals or remarks, first on line {told[0]}"
        )
    return sheet.filter(~doubtful.scatter(doubtful.arg_true(), skipped))


def sensor_columns(sheet: Sheet, taken: set[int], options: ReadOptions, notes: list[str]) -> dict[str, int]:
    """The column of each sensor, in the sensors' order."""
    free = [i for i in range(len(sheet.names)) if i not in taken]
    for pattern in options.ignore or ():
        ignored = {i for i, name in enumerate(sheet.names) if _matches(name, pattern)}
        if not ignored:
            notes.append(f"--ignore {pattern!r} matches no column")
        free = [i for i in free if i not in ignored]
    if options.sensors is None:
        chosen = _discover(sheet, free)
        why = "not sensors; --source-column or --label-column can name their part"
    else:
        chosen = _match(sheet, free, options.sensors)
        why = "not among the sensors"
    used = set(chosen.values())
    left = [i for i in free if i not in used and (sheet.names[i] or sheet.text(i).count())]
    if left:
        names = listing(sheet.names[i] or f"unnamed column {i + 1}" for i in left)
        notes.append(f"left out as {why}: {names}")
    return chosen


def _discover(sheet: Sheet, free: list[int]) -> dict[str, int]:
    named = [i for i in free if sheet.names[i] and not _REMARKS.fullmatch(key(sheet.names[i]))]
    columns = [i for i in named if holds_readings(sheet, i) and not _counts_rows(sheet, i)]
    names = [sheet.names[i] for i in columns]
    if not names:
        raise InputError("no column holds readings; each sensor needs a named column of numbers")
    if len(names) > MAX_SENSORS:
        raise InputError(
            f"{len(names):,} sensors are over the limit of {MAX_SENSORS:,}; drop some with --ignore"
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are named {listing(twice)}; rename or remove one")
    if unfit := [name for name in names if len(name) > MAX_NAME_LENGTH or not name.isprintable()]:
        raise InputError(
            f"the column name {listing(unfit, 1)} has control characters or is over {MAX_NAME_LENGTH} "
            "characters long; rename it"
        )
    if (
        "value" in map(key, names)
        and len(names) <= 2
        and sheet.find(("tag", "tagname", "sensor")) is not None
    ):
        raise InputError("it has one row a reading (tag, value); export it with one column a sensor")
    return dict(zip(names, columns, strict=True))


def _match(sheet: Sheet, free: list[int], sensors: Sequence[str]) -> dict[str, int]:
    chosen: dict[str, int] = {}
    spellings: tuple[Callable[[str], str], ...] = (str, str.casefold, key, _without_unit)
    for spelling in spellings:
        used = set(chosen.values())
        columns: dict[str, list[int]] = {}
        for i in free:
            if i not in used and sheet.names[i]:
                columns.setdefault(spelling(sheet.names[i]), []).append(i)
        for sensor in sensors:
            found = [] if sensor in chosen else columns.pop(spelling(sensor), [])
            if len(found) > 1:
                raise InputError(f"two columns are named {sensor!r}; rename or remove one")
            if found:
                chosen[sensor] = found[0]
    if absent := [sensor for sensor in sensors if sensor not in chosen]:
        raise InputError(
            f"no column for {counted(len(absent), 'sensor')} of {len(sensors)}: {listing(absent)}; check the "
            "header, or add an empty column for a sensor that has no readings"
        )
    return {sensor: chosen[sensor] for sensor in sensors}


def _without_unit(name: str) -> str:
    return key(re.sub(r"[(\[](?!\d+[)\]])[^()\[\]]*[)\]]$", "", name))


def _matches(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def _mostly(sheet: Sheet, column: int, pattern: str) -> bool:
    if sheet.columns[column].dtype.is_nested() or sheet.columns[column].dtype == pl.Duration:
        return False
    cells = sheet.columns[column].drop_nulls().head(100).cast(pl.String).str.strip_chars()
    cells = cells.filter(cells.str.contains(r"\d"))
    return bool(2 * cells.str.contains(pattern).sum() > len(cells))


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """A row counter would tell the model where it is in a run."""
    if not _COUNTERS.fullmatch(key(sheet.names[column])):
        return False
    steps = sheet.text(column).cast(pl.Int64, strict=False).diff()
    return bool(2 * (steps.abs() == 1).sum() >= len(steps))
