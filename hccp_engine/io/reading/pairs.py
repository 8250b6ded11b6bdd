"""Files in which each tag has a column of times of its own, to the left of its values."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading import quality
from hccp_engine.io.reading.numbers import holds_readings
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import WITH_A_DAY, CellError, Sheet, first
from hccp_engine.io.reading.singles import Track
from hccp_engine.io.reading.stated import stated_zone
from hccp_engine.io.reading.times import Clock
from hccp_engine.io.tags import VALUE_NAMES, key

_EPOCH = r"^\d{10}(\d{3})?([.,]\d+)?$"


def paired_columns(sheet: Sheet, options: ReadOptions) -> list[int]:
    """The columns of times, if the sheet is one block of columns repeated for each tag."""
    if options.time_column or options.tag_column or not _holds_times(sheet, 0):
        return []
    width = next((i for i in range(1, min(len(sheet.names), 5)) if _holds_times(sheet, i)), 0)
    if width < 2:
        return []
    starts = [i for i in range(0, len(sheet.names) - 1, width) if sheet.is_plain(i) and sheet.text(i).count()]
    is_regular = all(_holds_times(sheet, i) and holds_readings(sheet, i + 1) for i in starts)
    # What else a block has is a flag or a gap, not a second reading.
    extras = [i for start in starts for i in range(start + 2, min(start + width, len(sheet.names)))]
    is_bare = all(quality.is_flag(sheet, i) or not sheet.mostly(i, r"[.,]\d*[1-9]") for i in extras)
    # A date that stays the same for many rows, such as that of the last service, times no reading.
    cells = (sheet.text(i).drop_nulls() for i in starts)
    return (
        starts
        if is_regular and is_bare and len(starts) > 1 and all(2 * c.n_unique() > len(c) for c in cells)
        else []
    )


def _holds_times(sheet: Sheet, column: int) -> bool:
    return sheet.mostly(column, WITH_A_DAY) or (
        "time" in key(sheet.names[column]) and sheet.mostly(column, _EPOCH)
    )


def paired_tracks(
    sheet: Sheet, starts: Sequence[int], options: ReadOptions, clock: Clock, notes: list[str]
) -> list[Track]:
    notes.append("each tag has its own column of times")
    blocks = [_block(sheet, start) for start in starts]
    rows = pl.concat(block.select("when", "line", tag=pl.lit(str(i))) for i, block in enumerate(blocks))
    # All columns are read as one, so that any can show the order of day and month.
    try:
        times = clock.as_stated(stated_zone(sheet, starts[:1], options)).read(
            rows["when"], notes, rows["tag"]
        )
    except CellError as error:
        raise InputError(f"line {rows['line'][error.row]}: {error}") from None
    has_flag = {
        i: i + 2
        for i in starts
        if starts[1] > 2 and i + 2 < len(sheet.names) and quality.is_named(sheet.names[i + 2])
    }
    flags = quality.bad_rows(sheet, list(has_flag.values()), notes)
    ends = pairwise(np.cumsum([0, *map(len, blocks)]))
    nothing = pl.lit(None, pl.String)
    tracks = []
    for start, name, block, (a, b) in zip(starts, _names(sheet, starts, options), blocks, ends, strict=True):
        bad = flags[has_flag[start]][block["index"].to_numpy()] if start in has_flag else False
        tracks.append(
            Track(name, block.with_columns(source=nothing, time=times[a:b], label=nothing, bad=bad))
        )
    return tracks


def _block(sheet: Sheet, start: int) -> pl.DataFrame:
    """The rows of one tag, without what stands above its first time or below its last."""
    rows = pl.DataFrame({"when": sheet.text(start), "cell": sheet.columns[start + 1], "line": sheet.lines})
    timed = rows["when"].str.contains(f"{WITH_A_DAY}|{_EPOCH}").fill_null(False)
    inside = timed.cum_max() & timed.cum_max(reverse=True)
    if (row := first(inside & ~timed & sheet.text(start + 1).str.contains(r"^[-+]?\d"))) is not None:
        raise InputError(
            f"line {sheet.lines[row]}: the reading in column {start + 2} has no time; fill it in"
        )
    return rows.with_row_index().filter(timed)


def _names(sheet: Sheet, starts: Sequence[int], options: ReadOptions) -> list[str]:
    """Each tag's name, which may stand over its times, over its values, in both or in the row above."""
    times, values = ([sheet.names[i + step] for i in starts] for step in (0, 1))
    if set(values) & set(options.sensors or ()):
        return values
    above = [
        [row[i].strip() or row[i + 1].strip() for i in starts]
        for row in sheet.above
        if len(row) > starts[-1] + 1
    ]
    shared = [
        value if value in time else re.sub(r"[\W_]+\w*$|[\W_]+$", "", os.path.commonprefix([time, value]))  # noqa: RUF071
        for time, value in zip(times, values, strict=True)
    ]
    for names in (shared, values, times, *reversed(above)):
        if (
            all(names)
            and len(set(names)) == len(names)
            and not any(re.sub(r"\d", "", key(name)) in VALUE_NAMES for name in names)
        ):
            return names
    raise InputError("each tag has its own column of times, but no name; put one over each column of values")
