"""Readings that a file holds one by one, each with its own time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading import sensors
from hccp_engine.io.reading.bookkeeping import Bookkeeping, Order
from hccp_engine.io.reading.numbers import holds_readings, read_numbers
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import CellError, Sheet, listing
from hccp_engine.io.tags import unit_in

FLAGGED = "bad quality"


@dataclass(frozen=True)
class Singles:
    """The readings of one file.

    Attributes:
        rows: `source` (null if the file names none), `time`, `label`, `line`, `sensor` (an index in
            `sensors`) and `value` (NaN for a reading that is there, and bad).
        words: how often each word stood in for a reading.
        units: of the sensors that state one.
    """

    sensors: tuple[str, ...]
    rows: pl.DataFrame
    words: Counter[str]
    units: Mapping[str, str]


@dataclass(frozen=True)
class Track:
    """The cells of one tag.

    Attributes:
        rows: `source`, `time`, `label`, `line`, `cell` and `bad`.
    """

    name: str
    rows: pl.DataFrame
    unit: str | None = None


def read_tracks(
    tracks: Sequence[Track], separator: str | None, options: ReadOptions, notes: list[str]
) -> Singles:
    """The tracks that are sensors, read as the columns of a sheet would be."""
    names = [track.name for track in tracks]
    sheet = Sheet(names, [track.rows["cell"] for track in tracks], pl.Series(), separator)
    free = sensors.not_ignored(names, options, [])
    if options.sensors is None:
        columns = sensors.by_name(sheet, [i for i in free if holds_readings(sheet, i)])
    elif not (columns := sensors.match(names, free, options.sensors)):
        raise InputError(
            f"none of its tags, {listing(names)}, is among the sensors, {listing(options.sensors)}; if they "
            "name their sources too, say how with --tags 'site/{source}/{sensor}'"
        )
    used = set(columns.values())
    sensors.note_left_out([names[i] for i in free if i not in used], options, notes)
    try:
        readings = read_numbers(sheet, list(columns.values()), options.decimal)
    except CellError as error:
        raise InputError(f"line {tracks[error.column].rows['line'][error.row]}: {error}") from None
    books = Bookkeeping(options.keep)
    frames: dict[str, pl.DataFrame] = {}
    for sensor, column in columns.items():
        rows = tracks[column].rows
        readings.words[FLAGGED] += int(rows["bad"].sum())
        values = np.where(rows["bad"].to_numpy(), np.nan, readings.values(column))
        if (
            options.sensors is not None
            or len(columns) == 1
            or not books.leaves_out(sensor, values, Order(rows))
        ):
            rows = rows.select("source", "time", "label", "line", sensor=pl.lit(len(frames), pl.Int32))
            frames[sensor] = rows.with_columns(value=values)
    notes += books.notes()
    if not frames:
        raise InputError("every tag looks like a counter or a total; name the sensors with --keep")
    units = [readings.units.get(i) or track.unit or unit_in(track.name) for i, track in enumerate(tracks)]
    return Singles(
        tuple(frames), pl.concat(frames.values()), +readings.words, sensors.checked_units(columns, units)
    )
