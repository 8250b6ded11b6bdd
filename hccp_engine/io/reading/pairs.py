"""Files in which each tag, or each group of tags, has a column of times of its own to the left of it."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading import quality
from hccp_engine.io.reading.numbers import holds_readings
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import (
    LABEL_NAMES,
    SOURCE_NAMES,
    WITH_A_DAY,
    CellError,
    Sheet,
    first,
    matches,
)
from hccp_engine.io.reading.singles import Track
from hccp_engine.io.reading.stated import stated_zone
from hccp_engine.io.reading.times import Clock
from hccp_engine.io.tags import VALUE_NAMES, key

_EPOCH = r"^\d{10}(\d{3})?([.,]\d+)?$"


class Block(NamedTuple):
    """A column of times, and the columns that it times."""

    time: int
    values: list[int]
    flag: int | None


def timed_blocks(sheet: Sheet, options: ReadOptions) -> list[Block]:
    """The blocks, or none if the sheet has one column of times for all, and perhaps other dates beside it."""
    is_told = options.time_column or options.tag_column or options.source_column or options.label_column
    if is_told or any(key(name) in SOURCE_NAMES + LABEL_NAMES for name in sheet.names):
        return []
    columns = [i for i, name in enumerate(sheet.names) if not matches(name, options.ignore)]
    starts = [i for i in columns if _holds_times(sheet, i)]
    if len(starts) < 2:
        return []
    blocks = [_block(sheet, *span) for span in pairwise([*starts, len(sheet.names)])]
    cells = [sheet.text(start) for start in starts]
    # A date that stays the same for many rows, such as that of the last service, times no reading.
    if not all(block.values for block in blocks) or any(2 * own.n_unique() <= own.count() for own in cells):
        return []
    ends = {own.is_not_null().arg_true()[-1] for own in cells}
    return blocks if all(len(block.values) == 1 for block in blocks) or max(ends) > min(ends) + 2 else []


def _holds_times(sheet: Sheet, column: int) -> bool:
    if sheet.columns[column].dtype.is_float():
        return False
    is_named = "time" in key(sheet.names[column])
    return sheet.mostly(column, f"{WITH_A_DAY}|{_EPOCH}" if is_named else WITH_A_DAY)


def _block(sheet: Sheet, start: int, end: int) -> Block:
    flags = [i for i in range(start + 2, end) if quality.is_named(sheet.names[i])]
    filled = [
        i for i in range(start + 1, end) if i == start + 1 or (i not in flags and sheet.filled(i).any())
    ]
    values = [i for i in filled if holds_readings(sheet, i)]
    return Block(start, values, flags[0] if len(flags) == len(values) == 1 else None)


def block_tracks(
    sheet: Sheet, blocks: Sequence[Block], options: ReadOptions, clock: Clock, notes: list[str]
) -> list[Track]:
    notes.append("tags have their own columns of times; --time-column names one for all")
    timed = [_timed_rows(sheet, block) for block in blocks]
    rows = pl.concat(own.with_columns(block=pl.lit(str(i))) for i, own in enumerate(timed))
    clock = clock.as_stated(stated_zone(sheet, [blocks[0].time], options))
    # All columns are read as one, so that any can show the order of day and month.
    try:
        times = clock.read(rows["when"], notes, rows["block"])
    except CellError as error:
        raise InputError(f"line {rows['line'][error.row]}: {error}") from None
    flags = quality.bad_rows(sheet, [block.flag for block in blocks if block.flag is not None], notes)
    names, nothing, tracks = iter(_names(sheet, blocks, options)), pl.lit(None, pl.String), []
    for block, own, (a, b) in zip(blocks, timed, pairwise(np.cumsum([0, *map(len, timed)])), strict=True):
        bad = False if block.flag is None else flags[block.flag][own["index"].to_numpy()]
        shared = own.with_columns(source=nothing, time=times[a:b], label=nothing, bad=bad)
        tracks += [
            Track(next(names), shared.with_columns(cell=sheet.columns[i][own["index"]])) for i in block.values
        ]
    return tracks


def _timed_rows(sheet: Sheet, block: Block) -> pl.DataFrame:
    """A block's rows, without what stands above its first time or below its last."""
    rows = pl.DataFrame({"when": sheet.text(block.time), "line": sheet.lines})
    timed = rows["when"].str.contains(f"{WITH_A_DAY}|{_EPOCH}").fill_null(False)
    inside = timed.cum_max() & timed.cum_max(reverse=True)
    if (row := first(inside & ~timed & sheet.text(block.values[0]).str.contains(r"^[-+]?\d"))) is not None:
        raise InputError(f"line {sheet.lines[row]}: the reading in column {block.values[0] + 1} has no time")
    return rows.with_row_index().filter(timed)


def _names(sheet: Sheet, blocks: Sequence[Block], options: ReadOptions) -> list[str]:
    """Each tag's name, which may stand over its times, over its values, in both or in the row above."""
    pairs = [(block.time, i) for block in blocks for i in block.values]
    times, values = ([sheet.names[pair[side]] for pair in pairs] for side in (0, 1))
    if set(values) & set(options.sensors or ()):
        return values
    above = [
        [row[t].strip() or row[v].strip() for t, v in pairs] for row in sheet.above if len(row) > pairs[-1][1]
    ]
    for names in (list(map(_shared_start, times, values, strict=False)), values, times, *reversed(above)):
        is_general = any(re.sub(r"\d", "", key(name)) in VALUE_NAMES for name in names)
        if all(names) and len(set(names)) == len(names) and not is_general:
            return names
    raise InputError("each tag has its own column of times, but no name; put one over each column of values")


def _shared_start(time: str, value: str) -> str:
    """The whole words that both names start with: `flow` of `flow Time` and `flow Value`."""
    words = zip(*(re.findall(r"[^\W_]+|[\W_]", name) for name in (time, value)), strict=False)
    return "".join(word for _, word in takewhile(lambda pair: key(pair[0]) == key(pair[1]), words)).rstrip(
        " _.:-/(["
    )
