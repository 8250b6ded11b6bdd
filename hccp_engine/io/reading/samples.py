"""The samples of one file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine import tep
from hccp_engine.errors import InputError
from hccp_engine.io.reading.columns import data_rows, sensor_columns, time_cells, time_columns
from hccp_engine.io.reading.formats import read_sheet
from hccp_engine.io.reading.names import read_labels, read_names
from hccp_engine.io.reading.numbers import read_numbers
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.rieth import rieth_columns, rieth_rows
from hccp_engine.io.reading.sheet import LABEL_NAMES, SOURCE_NAMES, CellError, Sheet, first, key
from hccp_engine.io.reading.times import Clock


@dataclass(frozen=True)
class Samples:
    """Attributes:
    rows: `source` (null if the file names none), `time`, `label` and `line`.
    words: how often each word stood in for a reading.
    """

    sensors: tuple[str, ...]
    rows: pl.DataFrame
    values: NDArray[np.float64]
    words: Counter[str]


def read_samples(path: Path, options: ReadOptions, clock: Clock, notes: list[str]) -> Samples:
    if path.suffix.lower() == ".dat" and path.is_file():
        return _tep_run(path, options, notes)
    sheet = read_sheet(path, options, notes)
    rieth = [] if options.time_column else rieth_columns(sheet)
    timing = rieth or time_columns(sheet, options)
    sheet = data_rows(sheet, timing[0] if timing else None, notes)
    if not len(sheet):
        raise InputError("it has a header but no rows")
    try:
        if rieth:
            rows, taken = rieth_rows(sheet, path.name, options, notes), set(rieth)
        else:
            rows, taken = _rows(sheet, timing, options, clock, notes)
        return _with_readings(sheet, rows, taken, options, notes)
    except CellError as error:
        raise sheet.locate(error) from None


def _rows(
    sheet: Sheet, timing: list[int], options: ReadOptions, clock: Clock, notes: list[str]
) -> tuple[pl.DataFrame, set[int]]:
    """The source, time and label of each row, and the columns that they came from."""
    source = sheet.find(SOURCE_NAMES, options.source_column, "--source-column")
    usual = [name for name in LABEL_NAMES if name not in map(key, options.sensors or ())]
    label = sheet.find(usual, options.label_column, "--label-column")
    if label is not None and not options.label_column and key(sheet.names[label]) != "label":
        notes.append(f"labels come from column {sheet.names[label]!r}; --label-column names another")
    blank = pl.repeat(None, len(sheet), dtype=pl.String, eager=True)
    sources = blank if source is None else read_names(sheet, source)
    if source is not None and (row := first(sources.is_null())) is not None:
        raise CellError(row, "the source is blank; fill it in on every row")
    rows = pl.DataFrame({"source": sources, "label": blank if label is None else read_labels(sheet, label)})
    if timing:
        times = pl.Series(clock.read(time_cells(sheet, timing), notes, sources))
    elif options.interval is None:
        raise InputError(
            "found no column of times; name it with --time-column, or give the seconds between rows with "
            "--interval"
        )
    elif not 0.001 <= options.interval <= 1e7:
        raise InputError(f"--interval must be from 0.001 to 10,000,000 seconds, not {options.interval}")
    else:
        times = rows.select(pl.int_range(pl.len()).over("source")).to_series() * round(
            options.interval * 1000
        )
    return rows.with_columns(time=times), {
        column for column in (source, label, *timing) if column is not None
    }


def _with_readings(
    sheet: Sheet, rows: pl.DataFrame, taken: set[int], options: ReadOptions, notes: list[str]
) -> Samples:
    columns = sensor_columns(sheet, taken, options, notes)
    readings = read_numbers(sheet, list(columns.values()), options.decimal)
    values = np.ascontiguousarray(np.array([readings.values[column] for column in columns.values()]).T)
    rows = rows.select("source", "time", "label", line=sheet.lines)
    return Samples(tuple(columns), rows, values, readings.words)


def _tep_run(path: Path, options: ReadOptions, notes: list[str]) -> Samples:
    run = tep.read_run(path)
    labels = pl.Series(run.labels.tolist(), dtype=pl.String).replace(tep.NORMAL, options.normal_label)
    rows = pl.DataFrame({"source": run.sources[0], "time": run.times, "label": labels})
    lines = pl.int_range(1, len(run) + 1, eager=True)
    sheet = Sheet(run.sensors, [pl.Series(column) for column in run.values.T], lines)
    return _with_readings(sheet, rows, set(), options, notes)
