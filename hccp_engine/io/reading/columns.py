"""Which columns of a sheet hold its times, and which of its rows are data."""

import re
from collections.abc import Sequence

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import DATE_LIKE, TIME_NAMES, Sheet, counted
from hccp_engine.io.tags import key

TIME_OF_DAY = r"^(?:1899-12-3[01] )?(\d\d?:\d\d.*)$"  # a workbook puts a bare time on its day zero
_TIME_NAME = re.compile(r"time(stamp)?(utc|.?s$)|(ts|tstamp|epoch|unixtime(stamp)?)(ms)?$")
_SUMMARY = r"(?i)^(grand |sub)?(totals?|sum|average|avg|mean|min(imum)?|max(imum)?|count|std ?dev)\b"


def time_columns(sheet: Sheet, options: ReadOptions) -> list[int]:
    """The column of times, or one of dates and one of times of day, or none."""
    column = sheet.find(TIME_NAMES, options.time_column, "--time-column")
    dated = (i for i in range(len(sheet.names)) if sheet.mostly(i, DATE_LIKE))
    if column is None:
        column = next(dated, None)
        # The bounds of the query, or the day of the export, may stand before the times.
        if column is not None and _is_constant(sheet, column) and not sheet.mostly(column, r"^[^:]*$"):
            column = next((i for i in dated if not _is_constant(sheet, i)), column)
    if column is None:
        # An unnamed first column of large numbers holds times; one of small numbers counts rows.
        named = [i for i, name in enumerate(sheet.names) if _TIME_NAME.match(key(name))]
        unnamed = [0] if not sheet.names[0] and sheet.mostly(0, r"^\d{9}|^\d{5}[.,]\d") else []
        hinted = (
            i for i, name in enumerate(sheet.names) if re.search("time|clock|stamp|epoch|date", key(name))
        )
        return (named + unnamed + [i for i in hinted if sheet.mostly(i, r"^[12]\d{9}(\d{3})*([.,]\d+)?$")])[
            :1
        ]
    if sheet.mostly(column, TIME_OF_DAY):
        day = next((i for i in dated if not sheet.mostly(i, TIME_OF_DAY)), None)
        if day is None:
            raise InputError(f"column {sheet.names[column]!r} has times of day but no column has their dates")
        return [day, column]
    return with_time_of_day(sheet, column)


def with_time_of_day(sheet: Sheet, column: int) -> list[int]:
    """A column of times or dates, and the next one too if that has the dates' times of day."""
    if column + 1 < len(sheet.names) and sheet.mostly(column + 1, TIME_OF_DAY):
        is_day = not sheet.text(column).str.replace(" 00:00:00.*", "").str.contains(":").any()
        return [column, column + 1] if is_day else [column]
    return [column]


def _is_constant(sheet: Sheet, column: int) -> bool:
    cells = sheet.text(column)
    return cells.filter(cells.str.contains(DATE_LIKE)).n_unique() == 1


def time_cells(sheet: Sheet, columns: Sequence[int]) -> pl.Series:
    if len(columns) == 2:
        days = sheet.text(columns[0]).str.replace(" 00:00:00.*", "")
        return days + " " + sheet.text(columns[1]).str.replace(TIME_OF_DAY, "$1")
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
    plain = [i for i in range(len(part.columns)) if part.is_plain(i)]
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
