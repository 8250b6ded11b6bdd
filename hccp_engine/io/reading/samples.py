"""The samples of one file, or its single readings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine import tep
from hccp_engine.errors import InputError
from hccp_engine.io.reading import quality, sensors
from hccp_engine.io.reading.bookkeeping import Bookkeeping, Order
from hccp_engine.io.reading.columns import data_rows, time_columns
from hccp_engine.io.reading.formats import read_sheet
from hccp_engine.io.reading.long import long_layout, long_tracks
from hccp_engine.io.reading.numbers import Readings, read_numbers
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.pairs import block_tracks, timed_blocks
from hccp_engine.io.reading.rieth import rieth_columns, rieth_rows
from hccp_engine.io.reading.rows import elapsed_column, read_times, sources_and_labels
from hccp_engine.io.reading.sheet import CellError, Sheet, matches
from hccp_engine.io.reading.singles import FLAGGED, Singles, read_tracks
from hccp_engine.io.reading.stated import stated_units
from hccp_engine.io.reading.times import Clock

_STRETCH = 16_384


@dataclass(frozen=True)
class Samples:
    """The rows of a file that has one line a sample.

    Attributes:
        rows: `source` (null if the file names none), `time`, `label` and `line`.
        words: how often each word stood in for a reading.
        units: of the sensors that state one.
    """

    sensors: tuple[str, ...]
    rows: pl.DataFrame
    values: NDArray[np.float64]
    words: Counter[str]
    units: Mapping[str, str]

    def singles(self, written: NDArray[np.bool_] | None = None) -> Singles:
        """A reading for each cell that is `written`, which by default all are."""
        rows, columns = np.nonzero(np.ones(self.values.shape, bool) if written is None else written)
        cells = self.rows[rows].with_columns(
            sensor=columns.astype(np.int32), value=self.values[rows, columns]
        )
        return Singles(self.sensors, cells, self.words, self.units)


def read_samples(path: Path, options: ReadOptions, clock: Clock, notes: list[str]) -> Samples | Singles:
    if tep.is_run(path):
        return _tep_run(path, options, notes)
    sheet = read_sheet(path, options, notes)
    if blocks := timed_blocks(sheet, options):
        return read_tracks(
            block_tracks(sheet, blocks, options, clock, notes), sheet.separator, options, notes
        )
    units = stated_units(sheet)
    rieth = [] if options.time_column else rieth_columns(sheet)
    timing = rieth or time_columns(sheet, options) or elapsed_column(sheet, options)
    sheet = data_rows(sheet, timing[0] if timing else None, notes)
    if not len(sheet):
        raise InputError("it has a header but no rows")
    try:
        if rieth:
            return _wide(sheet, rieth_rows(sheet, path.name, options, notes), rieth, units, options, notes)
        rows, taken = sources_and_labels(sheet, options, notes)
        layout = long_layout(sheet, timing, {*timing, *taken}, options)
        tags = None if layout is None else sheet.text(layout.tag)
        rows = rows.with_columns(time=read_times(sheet, timing, rows["source"], tags, options, clock, notes))
        if layout is not None:
            return read_tracks(
                long_tracks(sheet, layout, rows, options, notes), sheet.separator, options, notes
            )
        return _wide(sheet, rows, [*timing, *taken], units, options, notes)
    except CellError as error:
        raise sheet.locate(error) from None


def _wide(
    sheet: Sheet,
    rows: pl.DataFrame,
    taken: Sequence[int],
    units: Sequence[str | None],
    options: ReadOptions,
    notes: list[str],
) -> Samples | Singles:
    """A sheet with a column for each sensor. The first of the `taken` columns has the times."""
    if options.tags is not None:
        raise InputError("--tags is for files with one line a reading, and this has a column for each sensor")
    free = [i for i in sensors.not_ignored(sheet.names, options, notes) if i not in taken]
    wanted = sensors.match(sheet.names, free, options.sensors or ())
    sensors.check_present(wanted, options.sensors or ())
    kept = {*wanted.values(), *(i for i in free if matches(sheet.names[i], options.keep))}
    flags = {i: own for i, own in quality.flag_columns(sheet, free).items() if i not in kept}
    free = [i for i in free if i not in flags]
    found = list(wanted.values()) or sensors.discover(sheet, free)
    sensors.check_count(len(found) - 100)
    used = set(found)
    left = [i for i in free if i not in used and (sheet.names[i] or sheet.filled(i).any())]
    left += [i for i, own in flags.items() if not own]
    sensors.note_left_out([sheet.names[i] or f"unnamed column {i + 1}" for i in left], options, notes)
    readings = read_numbers(sheet, found, options.decimal)
    bad = quality.bad_rows(sheet, [i for i, own in flags.items() if own], notes)
    columns = wanted or sensors.by_name(
        sheet, _without_bookkeeping(sheet, rows, readings, taken, options, notes)
    )
    values = _as_rows(sheet, readings, list(columns.values()))
    place = {column: j for j, column in enumerate(columns.values())}
    for flag, flagged in bad.items():
        cells = np.flatnonzero(flagged)[:, None], [place[i] for i in flags[flag] if i in place]
        readings.words[FLAGGED] += int((~np.isnan(values[cells])).sum())
        values[cells] = np.nan
    units = [readings.units.get(i) or unit for i, unit in enumerate(units)]
    rows = rows.select("source", "time", "label", line=sheet.lines)
    samples = Samples(tuple(columns), rows, values, +readings.words, sensors.checked_units(columns, units))
    if options.every is None and not _is_sparse(sheet, samples, list(columns.values()), notes):
        return samples
    return samples.singles(_written(sheet, list(columns.values())))


def _as_rows(sheet: Sheet, readings: Readings, columns: Sequence[int]) -> NDArray[np.float64]:
    """(rows, columns). The sheet and the readings give up each column as it is moved, so none is held twice.

    The system grants memory as it is first written to. So each stretch of rows is filled a column after
    another, and then turned, which also keeps the work within the processor's cache.
    """
    values, starts = np.empty((len(sheet), len(columns))), range(0, len(sheet), _STRETCH)
    stretches = [values[start : start + _STRETCH] for start in starts]
    for j, column in enumerate(columns):
        for stretch, cells in zip(stretches, np.split(readings.values(column), starts[1:]), strict=True):
            stretch.reshape(len(columns), -1)[j] = cells
        del readings.numbers[column]
        sheet.let_go(column)
    for stretch in stretches:
        stretch[:] = stretch.reshape(len(columns), -1).T.copy()
    return values


def _without_bookkeeping(
    sheet: Sheet,
    rows: pl.DataFrame,
    readings: Readings,
    taken: Sequence[int],
    options: ReadOptions,
    notes: list[str],
) -> list[int]:
    books, order, found = Bookkeeping(options.keep), Order(rows), sorted(readings.numbers)
    measured = next((i for i in found if (readings.values(i, slice(1_000)) % 1 > 0).any()), len(sheet.names))
    lead = min(measured, *taken[:1], len(sheet.names)) if taken else 0
    kept = [
        i for i in found if not books.leaves_out(sheet.names[i], readings.values(i), order, leads=i < lead)
    ]
    if not kept:
        return found
    notes += books.notes()
    return kept


def _written(sheet: Sheet, columns: Sequence[int]) -> NDArray[np.bool_]:
    return np.column_stack([sheet.filled(i).to_numpy() for i in columns])


def _is_sparse(sheet: Sheet, samples: Samples, columns: Sequence[int], notes: list[str]) -> bool:
    """Whether most rows hold only the few readings that came at that moment."""
    if len(sheet) < 10 or 4 * np.isnan(samples.values).sum() < samples.values.size:
        return False
    written = _written(sheet, columns)
    sources = samples.rows["source"].rank("dense").fill_null(0).to_numpy()
    in_use = np.zeros((sources.max() + 1, len(columns)), bool)
    np.logical_or.at(in_use, sources, written)
    count, most = written.sum(axis=1), in_use.sum(axis=1)[sources]
    is_sparse = 2 * ((count > 0) & (2 * count < most + (most == 2))).sum() > len(sheet)
    if is_sparse:
        notes.append(
            "most rows lack most readings, so a blank cell is taken to mean that nothing was reported"
        )
    return bool(is_sparse)


def _tep_run(path: Path, options: ReadOptions, notes: list[str]) -> Samples | Singles:
    run = tep.read_run(path)
    labels = pl.Series(run.labels.tolist(), dtype=pl.String).replace(tep.NORMAL, options.normal_label)
    rows = pl.DataFrame({"source": run.sources[0], "time": run.times, "label": labels})
    lines = pl.int_range(1, len(run) + 1, eager=True)
    sheet = Sheet(run.sensors, [pl.Series(column) for column in run.values.T], lines)
    return _wide(sheet, rows, (), [None] * len(run.sensors), options, notes)
