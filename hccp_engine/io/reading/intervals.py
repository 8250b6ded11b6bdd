"""Labels from a list of intervals, as maintenance logs keep them."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.reading.columns import TIME_OF_DAY, time_cells, with_time_of_day
from hccp_engine.io.reading.formats import read_sheet
from hccp_engine.io.reading.names import read_labels, read_names
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import (
    DATE_LIKE,
    END_NAMES,
    LABEL_NAMES,
    SOURCE_NAMES,
    START_NAMES,
    WITH_A_DAY,
    CellError,
    Sheet,
    counted,
    first,
    listing,
)
from hccp_engine.io.reading.stated import stated_zone
from hccp_engine.io.reading.times import DAY_MS, Clock
from hccp_engine.io.tags import key
from hccp_engine.names import fold

_OPEN_END = 2**61
_STILL_OPEN = r"(?i)^([-–—?]+|n/?a[nt]?|null|none|open|ongoing|active)$"
_STARTS, _ENDS = (
    r"start|begin|\bfrom\b|\bvon\b|\bon\b|raised",
    r"\bend|stop|until|finish|\b(to|bis|off)\b|clear",
)
_LABEL_WORDS = (
    *("label", "class", "fault", "failure", "cause", "reason", "event", "message", "alarm", "problem"),
    *("description", "type", "category"),
)


def read_intervals(
    path: Path, options: ReadOptions, clock: Clock, sources: Collection[str], notes: list[str]
) -> pl.DataFrame:
    """`source` (null for every source), `start`, `end` (inclusive), `label` and `line`.

    Args:
        sources: those of the rows to label, by which a column of sources is known whatever its name.
    """
    sheet = read_sheet(path, ReadOptions(encoding=options.encoding, list_columns=options.list_columns), notes)
    start, end, label, source = _columns(sheet, options, sources, notes)
    clock = clock.as_stated(stated_zone(sheet, [start], options))
    if others := [
        name for i, name in enumerate(sheet.names) if name and i not in (start, end, label, source)
    ]:
        notes.append(f"columns not used: {listing(others)}")
    # Only blank rows and footers are skipped. Any other row must be an interval, or a label is lost.
    filled = pl.DataFrame({str(column): sheet.text(column).is_not_null() for column in (start, end, label)})
    sheet = sheet.filter(filled.sum_horizontal() > 1)
    sheet = _with_open_ends(sheet, end)
    try:
        labels = read_labels(sheet, label)
        if (row := first(labels.is_null())) is not None:
            raise CellError(row, "the label is blank; name the class or remove the row")
        if (row := first(sheet.text(start).is_null())) is not None:
            raise CellError(row, "the start is blank; fill it in or remove the row")
        starts, ends = _spans(sheet, start, end, clock, notes)
        named = None if source is None else read_names(sheet, source)
    except CellError as error:
        raise sheet.locate(error) from None
    columns = {"start": starts, "end": ends, "label": labels, "line": sheet.lines}
    return pl.DataFrame(columns).with_columns(source=pl.lit(named, pl.String))


def _columns(
    sheet: Sheet, options: ReadOptions, sources: Collection[str], notes: list[str]
) -> tuple[int, int, int, int | None]:
    """The columns of the start, the end, the label and the source."""
    if options.list_columns is not None:
        found = [sheet.find((), name.strip(), "--list-columns") for name in options.list_columns.split(",")]
        if len(set(found)) != len(found) or len(found) not in (3, 4):
            raise InputError("--list-columns takes three or four different names: START,END,LABEL[,SOURCE]")
        start, end, label, source = [*found, None][:4]
    else:
        start, end = sheet.find(START_NAMES), sheet.find(END_NAMES)
        label = sheet.find([*filter(None, [options.label_column]), *LABEL_NAMES])
        source = sheet.find([*filter(None, [options.source_column]), *SOURCE_NAMES])
        is_usual = None not in (start, end, label)
        if start is None or end is None or any(sheet.mostly(i, TIME_OF_DAY) for i in (start, end)):
            start, end = _span_columns(sheet)
        texts = [i for i in range(len(sheet.names)) if i not in (start, end, label) and sheet.is_plain(i)]
        if source is None:
            known = {fold(name) for name in sources}
            named = (i for i in texts if known & set(map(fold, sheet.text(i).drop_nulls().unique())))
            source = next((i for i in named if _holds_words(sheet, i) or len(known) > 1), None)
        if label is None:
            label = _label_column(sheet, [i for i in texts if i != source and _holds_words(sheet, i)])
        if not is_usual and start is not None and end is not None and label is not None:
            chosen = listing(sheet.names[i] for i in (start, end, label))
            notes.append(f"start, end and label come from {chosen}; --list-columns names others")
    if start is None or end is None or label is None:
        raise InputError(
            f"a list of labels needs a start, an end and a label, not {listing(sheet.names)}; "
            "name them with --list-columns START,END,LABEL"
        )
    return start, end, label, source


def _span_columns(sheet: Sheet) -> tuple[int | None, int | None]:
    """The two columns of dates; or, among more, the one that is named a start and the one named an end."""
    dated = [i for i in range(len(sheet.names)) if sheet.mostly(i, WITH_A_DAY)]
    words = [" ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower() for name in sheet.names]
    starts = [i for i in dated if re.search(_STARTS, words[i])]
    ends = [i for i, name in enumerate(words) if re.search(_ENDS, name) and i not in starts]
    ends = [i for i in ends if i in dated] or [i for i in ends if not sheet.text(i).str.contains(r"\d").any()]
    if len(starts) == len(ends) == 1:
        return starts[0], ends[0]
    return (dated[0], dated[1]) if len(dated) == 2 else (None, None)


def _label_column(sheet: Sheet, texts: list[int]) -> int | None:
    for word in _LABEL_WORDS:
        if named := [i for i in texts if word in key(sheet.names[i])]:
            return named[0]
    return texts[0] if len(texts) == 1 else None


def _holds_words(sheet: Sheet, column: int) -> bool:
    return bool(sheet.text(column).str.contains(r"\pL").any()) and not sheet.mostly(column, DATE_LIKE)


def _with_open_ends(sheet: Sheet, end: int) -> Sheet:
    columns = list(sheet.columns)
    if columns[end].dtype == pl.String:
        columns[end] = sheet.text(end).str.replace(_STILL_OPEN, "").replace("", None)
    return replace(sheet, columns=columns)


def _spans(
    sheet: Sheet, start: int, end: int, clock: Clock, notes: list[str]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if not len(sheet):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    first_cells, last_cells = (time_cells(sheet, with_time_of_day(sheet, column)) for column in (start, end))
    written = last_cells.cast(pl.String)
    if first_cells.dtype != last_cells.dtype:
        first_cells, last_cells = first_cells.cast(pl.String), written
    # Both columns are read as one, so that either can show the order of day and month.
    try:
        times = clock.read(pl.concat([first_cells, last_cells.fill_null(first_cells)]), notes)
    except CellError as error:
        raise CellError(error.row % len(sheet), str(error)) from None
    starts, ends = np.split(times, 2)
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
