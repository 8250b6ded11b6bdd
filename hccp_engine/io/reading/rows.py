"""The source, time and label of each row of a sheet."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.reading.bookkeeping import ANSWERS, as_labels
from hccp_engine.io.reading.columns import time_cells
from hccp_engine.io.reading.names import read_labels, read_names
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import LABEL_NAMES, SOURCE_NAMES, CellError, Sheet, first, matches
from hccp_engine.io.reading.stated import stated_start, stated_time_unit, stated_zone
from hccp_engine.io.reading.times import Clock
from hccp_engine.io.tags import key
from hccp_engine.names import class_name_fault, fold
from hccp_engine.times import UNIT_MS

_ELAPSED = re.compile(r"x|xvalue|t|ts|(elapsed|relative).*|time.*")
_VERDICTS = re.compile(r"attack|anomal|fault|failure|condition|health|machinestat")
_SMALL_NUMBER = r"^\d{1,8}([.,]\d*)?([eE][-+]?\d+)?$"


def sources_and_labels(
    sheet: Sheet, options: ReadOptions, notes: list[str]
) -> tuple[pl.DataFrame, list[int]]:
    """Those two columns, null where the sheet has none, and the sheet's columns that they came from."""
    source = sheet.find(SOURCE_NAMES, options.source_column, "--source-column")
    usual = [name for name in LABEL_NAMES if name not in map(key, options.sensors or ())]
    label = sheet.find(usual, options.label_column, "--label-column")
    blank = pl.repeat(None, len(sheet), dtype=pl.String, eager=True)
    sources = blank if source is None else read_names(sheet, source)
    if source is not None and (row := first(sources.is_null())) is not None:
        raise CellError(row, "the source is blank; fill it in on every row")
    label, labels = _answers(sheet, options) if label is None else (label, read_labels(sheet, label))
    if label is not None and not options.label_column and key(sheet.names[label]) != "label":
        notes.append(f"labels come from column {sheet.names[label]!r}; --label-column names another")
    rows = pl.DataFrame({"source": sources, "label": blank if labels is None else labels})
    return rows, [column for column in (source, label) if column is not None]


def _answers(sheet: Sheet, options: ReadOptions) -> tuple[int | None, pl.Series | None]:
    """A column such as `anomaly`, of 0 and 1 or of words among which is normal, and its labels."""
    elsewhere = [*(options.sensors or ()), *(options.keep or ()), *(options.ignore or ())]
    for i, name in enumerate(() if options.labels else sheet.names):
        if _VERDICTS.search(key(name)) and not matches(name, elsewhere) and _names_normal(sheet, i, options):
            return i, read_labels(sheet, i)
        if ANSWERS.fullmatch(key(name)) and not matches(name, elsewhere) and not class_name_fault(name):
            cells = sheet.text(i)
            if (labels := as_labels(name, cells, options.normal_label)) is None and cells.count():
                if cells.n_unique() > 20:
                    continue
                raise InputError(
                    f"column {name!r} may hold the labels; if so, give --label-column {name!r}; if it is a "
                    "sensor, --keep; and otherwise --ignore"
                )
            return i, labels
    return None, None


def _names_normal(sheet: Sheet, column: int, options: ReadOptions) -> bool:
    if sheet.columns[column].dtype != pl.String or options.normal_label.isdecimal():
        return False
    words = sheet.text(column).drop_nulls().unique()
    return 1 < len(words) <= 20 and fold(options.normal_label) in map(fold, words)


def elapsed_column(sheet: Sheet, options: ReadOptions) -> list[int]:
    """A first column that counts the time since a start that the file states, as instruments write."""
    return [0] if options.interval is None and _is_elapsed(sheet, 0) else []


def _is_elapsed(sheet: Sheet, column: int) -> bool:
    is_named = _ELAPSED.fullmatch(key(sheet.names[column]))
    return bool(is_named and stated_start(sheet) and sheet.mostly(column, _SMALL_NUMBER))


def read_times(
    sheet: Sheet,
    timing: Sequence[int],
    sources: pl.Series,
    tags: pl.Series | None,
    options: ReadOptions,
    clock: Clock,
    notes: list[str],
) -> NDArray[np.int64]:
    """`tags` is each row's tag in a file with one line a reading."""
    if not timing:
        return _numbered(sources, options)
    cells, unit = time_cells(sheet, timing), stated_time_unit(sheet, timing[0])
    clock = clock.as_stated(stated_zone(sheet, timing, options), unit)
    if not options.time_column and not options.time_unit and _is_elapsed(sheet, timing[0]):
        return _since_start(sheet, cells, unit or "s", clock, notes)
    if tags is None:
        return clock.read(cells, notes, sources)
    # The hour that repeats is placed by the order of the rows: each tag's, unless the tags take turns.
    if tags.rle_id()[-1] < 10 * tags.n_unique():
        times = clock.read(cells, notes, sources.fill_null("") + "/" + tags)
    else:
        runs = cells.rle_id()
        starts = runs.arg_unique()
        try:
            times = clock.read(cells[starts], notes, sources[starts])[runs.to_numpy()]
        except CellError as error:
            raise CellError(starts[error.row], str(error)) from None
    return np.asarray(times + _milliseconds(sheet, timing[-1] + 1), np.int64)


def _milliseconds(sheet: Sheet, column: int) -> NDArray[np.int64] | int:
    """Some loggers write the milliseconds in a column of their own."""
    if column == len(sheet.names) or not re.fullmatch("milli.*|ms|msec", key(sheet.names[column])):
        return 0
    numbers = sheet.text(column).cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    return np.asarray(numbers, np.int64) if ((numbers >= 0) & (numbers < 1_000)).all() else 0


def _since_start(
    sheet: Sheet, cells: pl.Series, unit: str, clock: Clock, notes: list[str]
) -> NDArray[np.int64]:
    start = stated_start(sheet)
    elapsed = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if (row := first(~elapsed.is_between(0, 1e8).fill_null(False))) is not None:
        raise CellError(row, "the time since the start is blank or no number; correct it or remove the row")
    try:
        began = clock.read(pl.Series([start]), notes)
    except CellError as error:
        raise InputError(f"the start above its header: {error}") from None
    notes.append(f"times are read as {unit} since {start!r}; --time-column names another column")
    return np.asarray(began + np.rint(elapsed.to_numpy() * UNIT_MS[unit]), np.int64)


def _numbered(sources: pl.Series, options: ReadOptions) -> NDArray[np.int64]:
    if options.interval is None:
        raise InputError(
            "found no column of times; name it with --time-column, or give the seconds between rows with "
            "--interval"
        )
    if not 0.001 <= options.interval <= 1e7:
        raise InputError(f"--interval must be from 0.001 to 10,000,000 seconds, not {options.interval}")
    numbers = sources.alias("source").to_frame().select(pl.int_range(pl.len()).over("source")).to_series()
    return np.asarray(numbers.to_numpy() * round(options.interval * 1000), np.int64)
