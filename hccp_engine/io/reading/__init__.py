"""The one reader of users' files. What could mean two things is refused, with the option that settles it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine import tep
from hccp_engine.errors import InputError
from hccp_engine.io.reading.intervals import apply_intervals, read_intervals
from hccp_engine.io.reading.names import as_objects, one_spelling
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.samples import Samples, read_samples
from hccp_engine.io.reading.sheet import CellError, counted, listing
from hccp_engine.io.reading.times import Clock
from hccp_engine.limits import MAX_NAME_LENGTH
from hccp_engine.names import fold
from hccp_engine.table import Table

__all__ = ["read_table"]

DEFAULT_SOURCE = "plant"


def read_table(*paths: str | Path, **keywords: Any) -> Table:
    """Read samples from CSV, TSV, gzip, Parquet, xlsx or Tennessee Eastman files, in the files' order.

    The keywords are the attributes of `hccp_engine.io.reading.options.ReadOptions`. Whatever was skipped,
    assumed or missing is told in the table's `notes`.

    Raises:
        InputError: with the file, the line and the remedy.
    """
    if not paths:
        raise InputError("name at least one file")
    options = ReadOptions(**keywords)
    files = [Path(path) for path in paths]
    clock = Clock(options)
    notes: list[str] = []
    parts: list[Samples] = []
    for path in files:
        with _about(path, notes) as said:
            shared = replace(options, sensors=parts[0].sensors) if parts else options
            parts.append(read_samples(path, shared, clock, said))
    rows = _joined(files, parts, options.source, notes)
    values = parts[0].values if len(parts) == 1 else np.concatenate([part.values for part in parts])
    keep = _in_range(rows["time"].to_numpy(), options, clock)
    rows = rows.with_columns(label=_labels(rows, keep, options, clock, notes))
    keep &= _without_repeats(rows, values, keep, files, options.duplicates, notes)
    sensors = parts[0].sensors
    notes += clock.notes() + _about_readings(sensors, values, sum((p.words for p in parts), Counter()))
    if not keep.all():
        rows, values = rows.filter(keep), values[keep]
    return Table(
        sensors,
        as_objects(rows["source"]),
        rows["time"].to_numpy(writable=True),
        values,
        as_objects(rows["label"]),
        tep.DESCRIPTIONS if set(sensors) == set(tep.SENSORS) else {},
        tuple(notes),
    )


@contextmanager
def _about(path: Path, notes: list[str]) -> Iterator[list[str]]:
    """Put the file's name on its notes and errors."""
    said: list[str] = []
    try:
        yield said
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error.__cause__
    notes += [f"{path.name}: {note}" for note in said]


def _joined(
    files: Sequence[Path], parts: Sequence[Samples], source: str | None, notes: list[str]
) -> pl.DataFrame:
    """All rows. Files that name no source are one source if they follow each other in time."""
    if source is not None and not (0 < len(source.strip()) <= MAX_NAME_LENGTH and source.isprintable()):
        raise InputError(f"--source must be a name of 1 to {MAX_NAME_LENGTH} printable characters")
    nameless = [part.rows["time"].to_numpy() for part in parts if part.rows["source"].has_nulls()]
    spans = sorted((times.min(), times.max()) for times in nameless)
    names = [source or DEFAULT_SOURCE] * len(files)
    if source is None and any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
        names = [Path(path.name.removesuffix(".gz")).stem for path in files]
        if len(set(names)) < len(set(files)):
            names = [str(path) for path in files]
        notes.append("the files overlap in time, so each is a source named after it; --source makes them one")
    return pl.concat(
        part.rows.with_columns(pl.col("source").fill_null(name), file=number)
        for number, (part, name) in enumerate(zip(parts, names, strict=True))
    )


def _labels(
    rows: pl.DataFrame, wanted: NDArray[np.bool_], options: ReadOptions, clock: Clock, notes: list[str]
) -> pl.Series:
    labels, assume_normal = rows["label"], options.assume_normal
    if options.labels is not None:
        with _about(Path(options.labels), notes) as said:
            intervals = read_intervals(Path(options.labels), options, clock, said)
            if (rows["source"] == DEFAULT_SOURCE).all() and intervals["source"].n_unique() == 1:
                intervals = intervals.with_columns(source=pl.lit(DEFAULT_SOURCE))
            labels = apply_intervals(rows, intervals, said)
        if assume_normal is None:
            lists_normal = fold(options.normal_label) in map(fold, intervals["label"])
            assume_normal = not lists_normal and rows["label"].count() == 0
            if assume_normal and (outside := labels.filter(wanted).null_count()):
                notes.append(
                    f"took the {counted(outside, 'row')} outside every interval as "
                    f"{options.normal_label!r}; --no-assume-normal leaves them unlabelled"
                )
    if assume_normal:
        labels = labels.fill_null(options.normal_label)
    if 0 < (unlabelled := labels.filter(wanted).null_count()) < wanted.sum():
        notes.append(f"no label on {unlabelled:,} of {wanted.sum():,} rows")
    return one_spelling(labels, [*options.classes, options.normal_label])


def _in_range(times: NDArray[np.int64], options: ReadOptions, clock: Clock) -> NDArray[np.bool_]:
    keep = np.ones(len(times), bool)
    for flag, text, side in (
        ("--since", options.since, np.greater_equal),
        ("--before", options.before, np.less),
    ):
        if text is not None:
            try:
                keep &= side(times, clock.read(pl.Series([text.strip()]), [])[0])
            except CellError as error:
                raise InputError(f"{flag}: {error}") from None
    if not keep.any():
        raise InputError(
            f"--since and --before leave none of the rows, from {_iso(times.min())} to {_iso(times.max())}"
        )
    return keep


def _without_repeats(
    rows: pl.DataFrame,
    values: NDArray[np.float64],
    wanted: NDArray[np.bool_],
    files: Sequence[Path],
    choice: str | None,
    notes: list[str],
) -> NDArray[np.bool_]:
    """Which rows to keep, so that no two have one source and time."""
    index = pl.col("index")
    kept = rows.with_row_index().select(
        (index.max() if choice == "last" else index.min()).over("source", "time")
    )
    twins = kept.to_series().to_numpy()
    keep: NDArray[np.bool_] = twins == np.arange(len(rows))
    repeats = np.flatnonzero(~keep & wanted)
    if not len(repeats):
        return keep
    ours, theirs = values[repeats], values[twins[repeats]]
    differ = ~((ours == theirs) | (np.isnan(ours) & np.isnan(theirs))).all(axis=1)
    differ |= rows["label"][repeats].ne_missing(rows["label"][twins[repeats]]).to_numpy()
    if choice is None and differ.any():
        row = int(repeats[differ][0])
        one, other = rows.row(int(twins[row]), named=True), rows.row(row, named=True)
        place = "" if one["file"] == other["file"] else f" of {files[one['file']]}"
        raise InputError(
            f"{files[other['file']]}: line {other['line']} differs from line {one['line']}{place} but has "
            f"the same source and time ({one['source']!r}, {_iso(one['time'])}); if clocks went back, give "
            "--timezone; if sources are mixed, --source-column; or keep one with --duplicates first|last"
        )
    notes.append(f"dropped {counted(len(repeats), 'row')} with the source and time of another")
    return keep


def _about_readings(sensors: Sequence[str], values: NDArray[np.float64], words: Counter[str]) -> list[str]:
    missing = np.isnan(values).sum(axis=0)
    if not (total := int(missing.sum())):
        return []
    causes = [f"{count:,} {listing([word])}" for word, count in words.most_common(6)]
    if rest := words.total() - sum(count for _, count in words.most_common(6)):
        causes.append(f"{rest:,} other words")
    if total > words.total():
        causes.append(f"{total - words.total():,} blank")
    worst = [sensors[i] for i in np.argsort(-missing, kind="stable") if missing[i]]
    notes = [
        f"missing readings in all: {total:,} of {values.size:,} ({', '.join(causes)}), in {listing(worst)}"
    ]
    if empty := [name for name, count in zip(sensors, missing, strict=True) if count == len(values)]:
        notes.append(f"no readings at all in {listing(empty)}")
    return notes


def _iso(time: int) -> str:
    return f"{np.datetime64(int(time), 'ms')}Z".replace(".000", "")
