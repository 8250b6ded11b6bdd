"""Samples from the single readings of some files, by the assembler that `hccp ingest` uses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import MAX_CELLS, ReadOptions
from hccp_engine.io.reading.sensors import check_count
from hccp_engine.io.reading.sheet import counted
from hccp_engine.io.reading.singles import Singles
from hccp_engine.io.reading.times import time_text
from hccp_engine.times import duration_text

REPEAT_REMEDIES = (
    "if clocks went back, give --timezone; if sources are mixed, --source-column; or keep one with "
    "--duplicates first|last"
)


def assemble(
    parts: Sequence[Singles], files: Sequence[Path], options: ReadOptions, notes: list[str]
) -> tuple[tuple[str, ...], pl.DataFrame, NDArray[np.float64]]:
    """The sensors, rows and values. Sources stand in the order in which they first appear."""
    # Loading the kernels takes a while, and most files don't need them.
    from hccp_engine.io.assembly import Assembler, Readings, parse_interval, usual_interval

    sensors = tuple(options.sensors or dict.fromkeys(name for part in parts for name in part.sensors))
    check_count(len(sensors))
    place = {name: index for index, name in enumerate(sensors)}
    rows = pl.concat(
        part.rows.with_columns(
            sensor=np.array([place[name] for name in part.sensors])[part.rows["sensor"].to_numpy()]
        )
        for part in parts
    )
    rows = _without_conflicts(rows, sensors, files, options.duplicates)
    names = rows["source"].unique(maintain_order=True)
    numbers = rows["source"].cast(pl.Enum(names)).to_physical().cast(pl.Int64).to_numpy()
    readings = Readings(numbers, *(rows[column].to_numpy() for column in ("sensor", "time", "value")))
    if options.every is not None:
        every = parse_interval(options.every, "--every")
    else:
        every = options.usual_interval or usual_interval(readings) or 1_000
    stale = None if options.stale is None else parse_interval(options.stale, "--stale")
    assembler = Assembler(len(sensors), every, stale)
    samples = assembler.add(readings, MAX_CELLS)
    if np.isnan(readings.values).all():
        raise InputError("every reading is missing or of bad quality")
    notes.append(
        f"made {counted(len(samples.times), 'sample')}, {duration_text(every)} apart, of "
        f"{counted(len(rows), 'reading')}; --every sets another interval"
    )
    # A sample has the label, and the place in the files, of its latest reading.
    known = rows.select("label", "line", "file", "time", number=numbers).sort("time", "file", "line")
    known = known.with_columns(time=assembler.ticks(known["time"].to_numpy()) * every)
    made = pl.DataFrame({"number": samples.sources, "time": samples.times})
    made = made.join_asof(known, on="time", by="number", check_sortedness=False)
    return sensors, made.with_columns(source=names.gather(samples.sources)).drop("number"), samples.values


def _without_conflicts(
    rows: pl.DataFrame, sensors: Sequence[str], files: Sequence[Path], choice: str | None
) -> pl.DataFrame:
    """Without two different readings of one sensor at one time, which may mean that sources are mixed."""
    identity = ["source", "sensor", "time"]
    if choice is not None:
        return rows.unique(identity, keep="first" if choice == "first" else "last", maintain_order=True)
    different = rows.filter(pl.struct(identity).is_duplicated()).unique(
        [*identity, "value"], keep="first", maintain_order=True
    )
    clashes = different.filter(pl.struct(identity).is_duplicated()).sort(identity, maintain_order=True)
    if len(clashes):
        one, other = clashes.head(2).rows(named=True)
        place = "" if one["file"] == other["file"] else f" of {files[one['file']]}"
        raise InputError(
            f"{files[other['file']]}: line {other['line']} differs from line {one['line']}{place} but has "
            f"the same source, tag and time ({one['source']!r}, {sensors[one['sensor']]!r}, "
            f"{time_text(one['time'])}); {REPEAT_REMEDIES}"
        )
    return rows
