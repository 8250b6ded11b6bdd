"""The one reader of users' files. What could mean two things is refused, with the option that settles it."""

from collections import Counter, defaultdict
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
from hccp_engine.io.reading.assemble import REPEAT_REMEDIES, assemble
from hccp_engine.io.reading.intervals import apply_intervals, read_intervals
from hccp_engine.io.reading.names import as_objects, one_spelling
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.samples import Samples, read_samples
from hccp_engine.io.reading.sheet import CellError, counted, listing
from hccp_engine.io.reading.singles import Singles
from hccp_engine.io.reading.times import Clock, time_text
from hccp_engine.io.tags import DEFAULT_SOURCE, units_differ
from hccp_engine.limits import MAX_NAME_LENGTH
from hccp_engine.names import fold
from hccp_engine.table import Table

__all__ = ["read_table"]

_LIKE_NORMAL = (
    r"(?i)^(0|false|no|none|ok|good|healthy|nominal|baseline|norm.*|no[ _-]?(fault|failure)|.*free)$"
)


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
    parts: list[Samples | Singles] = []
    for path in files:
        with _about(path, notes) as said:
            decided = parts[0].sensors if parts and isinstance(parts[0], Samples) else options.sensors
            parts.append(read_samples(path, replace(options, sensors=decided), clock, said))
            _check_units(files, parts)
    parts = _with_sources(files, parts, options.source, notes)
    words = sum((part.words for part in parts), Counter[str]())
    sensors, rows, values = _joined(parts, files, options, notes)
    del parts
    keep = _in_range(rows["time"].to_numpy(), options, clock)
    rows = rows.with_columns(label=_labels(rows, keep, options, clock, notes))
    keep &= _without_repeats(rows, values, keep, files, options.duplicates, notes)
    notes += clock.notes() + _about_readings(sensors, values, words)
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
    except MemoryError:
        raise InputError(f"{path}: there is too little memory to read it; export less") from None
    notes += [f"{path.name}: {note}" for note in said]


def _check_units(files: Sequence[Path], parts: Sequence[Samples | Singles]) -> None:
    """The latest file against the last one before it that states a unit, sensor by sensor."""
    for sensor, unit in parts[-1].units.items():
        earlier = next((i for i in range(len(parts) - 2, -1, -1) if sensor in parts[i].units), None)
        if earlier is not None and units_differ(unit, other := parts[earlier].units[sensor]):
            raise InputError(
                f"{sensor!r} is in {unit!r} here and in {other!r} in {files[earlier]}; export both in "
                "one unit"
            )


def _with_sources(
    files: Sequence[Path], parts: Sequence[Samples | Singles], source: str | None, notes: list[str]
) -> list[Samples | Singles]:
    """Files that name no source are one source, unless two have readings of a sensor in the same span."""
    if source is not None and not (0 < len(source.strip()) <= MAX_NAME_LENGTH and source.isprintable()):
        raise InputError(f"--source must be a name of 1 to {MAX_NAME_LENGTH} printable characters")
    spans = defaultdict(list)
    for part in parts:
        if part.rows["source"].has_nulls():
            times = part.rows["time"].to_numpy()
            span = times.min(), times.max()
            for sensor in part.sensors:
                spans[sensor].append(span)
    overlap = any(b[0] < a[1] for own in spans.values() for a, b in pairwise(sorted(own)))
    names = [source or DEFAULT_SOURCE] * len(files)
    if source is None and overlap:
        names = [Path(path.name.removesuffix(".gz")).stem for path in files]
        if len(set(names)) < len(set(files)):
            names = [str(path) for path in files]
        notes.append("the files overlap in time, so each is a source named after it; --source makes them one")
    return [
        replace(part, rows=part.rows.with_columns(pl.col("source").fill_null(name), file=number))
        for number, (part, name) in enumerate(zip(parts, names, strict=True))
    ]


def _joined(
    parts: Sequence[Samples | Singles], files: Sequence[Path], options: ReadOptions, notes: list[str]
) -> tuple[tuple[str, ...], pl.DataFrame, NDArray[np.float64]]:
    """The sensors, rows and values of all files."""
    whole = [part for part in parts if isinstance(part, Samples)]
    if len(whole) < len(parts):
        return assemble([p.singles() if isinstance(p, Samples) else p for p in parts], files, options, notes)
    values = whole[0].values if len(whole) == 1 else np.concatenate([part.values for part in whole])
    return whole[0].sensors, pl.concat(part.rows for part in whole), values


def _labels(
    rows: pl.DataFrame, wanted: NDArray[np.bool_], options: ReadOptions, clock: Clock, notes: list[str]
) -> pl.Series:
    labels = rows["label"]
    assumed = np.full(len(rows), bool(options.assume_normal))
    if options.labels is not None:
        with _about(Path(options.labels), notes) as said:
            intervals = read_intervals(Path(options.labels), options, clock, rows["source"].unique(), said)
            if (rows["source"] == DEFAULT_SOURCE).all() and intervals["source"].n_unique() == 1:
                intervals = intervals.with_columns(source=pl.lit(DEFAULT_SOURCE))
            labels = apply_intervals(rows, intervals, said)
        if options.assume_normal is None and fold(options.normal_label) not in map(fold, intervals["label"]):
            in_bare_file = rows.select(pl.col("label").count().over("file") == 0).to_series()
            assumed = (in_bare_file & labels.is_null()).to_numpy()
            if outside := int((assumed & wanted).sum()):
                notes.append(
                    f"took the {counted(outside, 'row')} outside every interval as "
                    f"{options.normal_label!r}; --no-assume-normal leaves them unlabelled"
                )
    if assumed.any():
        _check_normal(labels, options.normal_label)
        labels = labels.set(pl.Series(assumed) & labels.is_null(), options.normal_label)
    if 0 < (unlabelled := labels.filter(wanted).null_count()) < wanted.sum():
        notes.append(f"no label on {unlabelled:,} of {wanted.sum():,} rows")
    return one_spelling(labels, [*options.classes, options.normal_label])


def _check_normal(labels: pl.Series, normal_label: str) -> None:
    """If unlabelled rows became the only normal ones, running that is labelled 0 or OK would be a fault."""
    names = labels.drop_nulls().unique().sort()
    alike = names.filter(names.str.contains(_LIKE_NORMAL))
    if len(alike) and fold(normal_label) not in map(fold, names):
        raise InputError(
            f"rows labelled {listing(alike, 1)} look like normal running, and would be taken for a fault; "
            f"say so with --normal-label {listing(alike[:1])}, or rename the label"
        )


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
            f"--since and --before leave none of the rows, from {time_text(int(times.min()))} to "
            f"{time_text(int(times.max()))}"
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
            f"the same source and time ({one['source']!r}, {time_text(one['time'])}); if each line is one "
            f"reading, give --tag-column and --value-column; {REPEAT_REMEDIES}"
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
