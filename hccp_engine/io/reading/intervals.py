"""Labels from a list of intervals, as maintenance logs keep them."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.reading.columns import time_cells
from hccp_engine.io.reading.formats import read_sheet
from hccp_engine.io.reading.names import read_labels, read_names
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import (
    END_NAMES,
    LABEL_NAMES,
    SOURCE_NAMES,
    START_NAMES,
    CellError,
    Sheet,
    counted,
    first,
    listing,
)
from hccp_engine.io.reading.times import DAY_MS, Clock
from hccp_engine.names import fold

_OPEN_END = 2**61


def read_intervals(path: Path, options: ReadOptions, clock: Clock, notes: list[str]) -> pl.DataFrame:
    """`source` (null for every source), `start`, `end` (inclusive), `label` and `line`."""
    sheet = read_sheet(path, ReadOptions(encoding=options.encoding), notes)
    start, end = sheet.find(START_NAMES), sheet.find(END_NAMES)
    label = sheet.find([*filter(None, [options.label_column]), *LABEL_NAMES])
    source = sheet.find([*filter(None, [options.source_column]), *SOURCE_NAMES])
    if start is None or end is None or label is None:
        raise InputError(f"a list of labels needs columns start, end and label, not {listing(sheet.names)}")
    if others := [
        name for i, name in enumerate(sheet.names) if name and i not in (start, end, label, source)
    ]:
        notes.append(f"columns not used: {listing(others)}")
    # Only blank rows and footers are skipped. Any other row must be an interval, or a label is lost.
    filled = pl.DataFrame({str(column): sheet.text(column).is_not_null() for column in (start, end, label)})
    sheet = sheet.filter(filled.sum_horizontal() > 1)
    try:
        labels = read_labels(sheet, label)
        if (row := first(labels.is_null())) is not None:
            raise CellError(row, "the label is blank; name the class or remove the row")
        if (row := first(sheet.text(start).is_null())) is not None:
            raise CellError(row, "the start is blank; fill it in or remove the row")
        starts, ends = _spans(sheet, start, end, clock, notes)
        sources = None if source is None else read_names(sheet, source)
    except CellError as error:
        raise sheet.locate(error) from None
    columns = {"start": starts, "end": ends, "label": labels, "line": sheet.lines}
    return pl.DataFrame(columns).with_columns(source=pl.lit(sources, pl.String))


def _spans(
    sheet: Sheet, start: int, end: int, clock: Clock, notes: list[str]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if not len(sheet):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    first_cells, last_cells = time_cells(sheet, [start]), time_cells(sheet, [end])
    if first_cells.dtype != last_cells.dtype:
        first_cells, last_cells = sheet.text(start), sheet.text(end)
    # Both columns are read as one, so that either can show the order of day and month.
    try:
        times = clock.read(pl.concat([first_cells, last_cells.fill_null(first_cells)]), notes)
    except CellError as error:
        raise CellError(error.row % len(sheet), str(error)) from None
    starts, ends = np.split(times, 2)
    written = sheet.text(end)
    # A workbook gives a bare date as its midnight.
    if sheet.separator is None and pl.concat([sheet.text(start), written]).str.ends_with(" 00:00:00").all():
        written = written.str.strip_suffix(" 00:00:00")
    whole_day = written.str.contains(r"^\w+[-/. ]+\w+[-/., ]+\w+$").fill_null(False).to_numpy()
    ends = np.where(written.is_null().to_numpy(), _OPEN_END, ends + whole_day * (DAY_MS - 1))
    if (row := first(pl.Series(ends < starts))) is not None:
        raise CellError(row, "the interval ends before it starts; check its dates and --date-order")
    return starts, ends


def apply_intervals(rows: pl.DataFrame, intervals: pl.DataFrame, notes: list[str]) -> pl.Series:
    """The rows' labels, replaced wherever an interval covers them. Where two overlap, the shorter holds."""
    groups = rows.with_row_index().sort("time").group_by("source").agg("index", "time")
    runs = {
        source: (index.to_numpy(), times.to_numpy()) for source, index, times in zip(*groups, strict=True)
    }
    folded = {fold(source): source for source in sorted(runs)}
    if len(runs) > 1 and intervals["source"].has_nulls():
        notes.append(f"intervals that name no source apply to all {len(runs):,} sources")
    intervals = intervals.sort(pl.col("start") - pl.col("end"), "line")
    classes = intervals["label"].str.to_lowercase().rank("dense").to_numpy()
    owner = np.full(len(rows), -1)
    unused, overlapping = [], []
    for number, (source, start, end, line) in enumerate(intervals["source", "start", "end", "line"].rows()):
        named = source if source in runs or source is None else folded.get(fold(source))
        covered = [
            index[times.searchsorted(start) : times.searchsorted(end, "right")]
            for index, times in (runs.values() if source is None else [runs[named]] if named else [])
        ]
        if not sum(map(len, covered)):
            unused.append(line)
            continue
        inside = np.concatenate(covered)
        earlier = owner[inside]
        if (classes[earlier[earlier >= 0]] != classes[number]).any():
            overlapping.append(line)
        owner[inside] = number
    if unused and len(unused) == len(intervals):
        raise InputError(
            f"no interval covers any row; check the dates, --timezone and the sources, {listing(runs)}"
        )
    if unused:
        notes.append(f"no row lies in {counted(len(unused), 'interval')}, first on line {min(unused)}")
    if overlapping:
        notes.append(
            f"intervals of different classes overlap, first on line {min(overlapping)}: the shorter holds"
        )
    listed = pl.concat([pl.Series([None], dtype=pl.String), intervals["label"]]).gather(owner + 1)
    return listed.fill_null(rows["label"])
