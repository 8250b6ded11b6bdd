"""Files with one line a reading: a time, a tag and a value, among whatever else the historian keeps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading import quality, sensors
from hccp_engine.io.reading.names import read_names
from hccp_engine.io.reading.numbers import holds_readings
from hccp_engine.io.reading.options import MAX_COLUMNS, ReadOptions
from hccp_engine.io.reading.sheet import DATE_LIKE, CellError, Sheet, first, listing, matches
from hccp_engine.io.reading.singles import Track
from hccp_engine.io.tags import TAG_NAMES, VALUE_NAMES, TagPattern, as_unit, key
from hccp_engine.names import fold

_MOST_COLUMNS = 24
_VALUE = re.compile(rf"{'|'.join(VALUE_NAMES)}|mean|avg|average|.*value.?")
_ASIDE = re.compile(
    r"min(imum)?|max(imum)?|count|sum|std(dev)?|.*id|.*index|milli.*|[mun](s|sec)|.*nanos|time.*|.*type"
)
_SURELY_TAGS = ("tag", "tagname", "tagpath", "varname", "variable", "signal", "pointname", "field")
_NUMBER = r"^[-+−]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?(\s*[%°]\S*|\s+\pL\S*)?$"
_WHOLE = r"^[-+]?\d+([.,]0*)?$"


@dataclass(frozen=True)
class Layout:
    """Which column is which. A row's value is in the first of `values` that isn't blank."""

    tag: int
    values: list[int]
    source: int | None = None
    unit: int | None = None
    flag: int | None = None


def long_layout(sheet: Sheet, timing: Sequence[int], taken: set[int], options: ReadOptions) -> Layout | None:
    """The layout of a file in which one column holds the readings of all tags, or None for any other file.

    Args:
        taken: the columns of times, labels and sources.
    """
    tag = sheet.find((), options.tag_column, "--tag-column")
    value = sheet.find((), options.value_column, "--value-column")
    is_told = tag is not None or value is not None
    free = [i for i in range(len(sheet.names)) if i not in taken and sheet.is_plain(i)]
    free = [i for i in free if not matches(sheet.names[i], options.ignore)]
    is_wide = options.sensors and len(sensors.match(sheet.names, free, options.sensors)) == len(
        options.sensors
    )
    if not is_told and (is_wide or not timing or not 2 <= len(free) <= _MOST_COLUMNS):
        return None
    # Rows from all through the file show its shape as well as all of them do.
    few = sheet.filter(pl.int_range(len(sheet), eager=True) // 500 % (len(sheet) // 50_000 + 1) == 0)
    flags = [i for i in free if quality.is_flag(few, i) and i not in (tag, value)]
    free = [
        i
        for i in free
        if (i not in flags and few.text(i).count() and not few.mostly(i, DATE_LIKE)) or i in (tag, value)
    ]
    numeric = [
        i
        for i in free
        if 2 * few.text(i).str.contains(_NUMBER).sum() > few.text(i).count() or _is_value(few, i)
    ]
    texts = [i for i in free if i not in numeric and not sensors.REMARKS.fullmatch(key(sheet.names[i]))]
    units = [i for i in texts if _holds_units(few, i)]
    texts = [i for i in texts if i not in units and not holds_readings(few, i)]
    for candidate in [tag] if tag is not None else _tag_candidates(few, texts, numeric):
        values = [value] if value is not None else _value_columns(few, candidate, numeric, is_told)
        if values and (is_told or _holds_tags(few, candidate, values[0], timing)):
            source = (
                None
                if options.tags and TagPattern(options.tags).names_source
                else _source_column(sheet, candidate, texts)
            )
            return Layout(candidate, values, source, next(iter(units), None), next(iter(flags), None))
    if is_told:
        raise InputError("name both the tags' and the values' column, with --tag-column and --value-column")
    return None


def _is_value(sheet: Sheet, column: int) -> bool:
    is_named = _VALUE.fullmatch(key(sheet.names[column])) is not None
    return is_named and bool(sheet.text(column).str.contains(_NUMBER).any())


def _holds_units(sheet: Sheet, column: int) -> bool:
    cells = sheet.text(column).drop_nulls().unique().head(100)
    is_named = re.search("unit|uom|einheit", key(sheet.names[column])) is not None
    return is_named and 2 * sum(as_unit(cell) is not None for cell in cells) >= len(cells)


def _is_whole(sheet: Sheet, column: int) -> bool:
    return sheet.text(column).str.contains(_WHOLE).all()


def _tag_candidates(sheet: Sheet, texts: list[int], numeric: list[int]) -> list[int]:
    """Columns that are named as tags come first, and then those that tell most rows apart."""
    rank = {i: TAG_NAMES.index(name) for i in texts + numeric if (name := key(sheet.names[i])) in TAG_NAMES}
    numbered = [i for i in numeric if not _is_value(sheet, i) and _is_whole(sheet, i)]
    numbered = [i for i in numbered if i in rank or re.search("id$|index$|no$|nr$", key(sheet.names[i]))]
    counts = {i: sheet.text(i).n_unique() for i in texts + numbered}
    fit = [i for i, count in counts.items() if (i in rank and i in texts) or 1 < count <= len(sheet) / 2]
    is_only = all(counts[i] == 1 for i in fit)
    return sorted(
        fit,
        key=lambda i: (
            counts[i] == 1 and not is_only and i not in rank,
            rank.get(i, len(TAG_NAMES)),
            i in numbered,
            -counts[i],
        ),
    )


def _value_columns(sheet: Sheet, tag: int, numeric: list[int], is_told: bool) -> list[int]:
    """The columns of values, or none if the rows hold other measurements too."""
    numeric = [i for i in numeric if i != tag]
    named = [i for i in numeric if _is_value(sheet, i)]
    # Some historians have a column for each type of value, of which a row fills one.
    if len(named) > 1 and sum(sheet.text(i).count() for i in named) > len(sheet):
        named = [i for i in named if key(sheet.names[i]) in VALUE_NAMES][:1]
    if named and (
        is_told or (key(sheet.names[tag]) in _SURELY_TAGS and key(sheet.names[named[0]]) != "state")
    ):
        return named
    is_plain = any(key(sheet.names[i]) != "state" for i in named)
    rest = [i for i in numeric if i not in named and not _is_aside(sheet, tag, i, is_plain)]
    return ([] if rest else named) if named else rest if len(rest) == 1 else []


def _is_aside(sheet: Sheet, tag: int, column: int, beside_value: bool) -> bool:
    """Whether numbers are the historian's own: a tag's number, a counter, the time again, or a code."""
    cells = sheet.text(column)
    if _ASIDE.fullmatch(key(sheet.names[column])):
        return True
    if not beside_value:
        return False
    tags = sheet.text(tag)
    if pl.DataFrame({"tag": tags, "cell": cells}).n_unique() == tags.n_unique():
        return True
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls()
    return numbers.is_sorted() or (_is_whole(sheet, column) and cells.n_unique() <= 8)


def _holds_tags(sheet: Sheet, tag: int, value: int, timing: Sequence[int]) -> bool:
    """Whether the column names what each row measures, and not a shift, a product or a source.

    Raises:
        InputError: if it may name either tags or sources.
    """
    tags, is_value = sheet.text(tag), _is_value(sheet, value)
    if is_value and key(sheet.names[tag]) in TAG_NAMES:
        return True
    if tags.n_unique() == 1:
        return False
    # Shifts and products follow each other, while tags and sources run side by side. Sorting the times as
    # text keeps near times together, whatever their form.
    times = pl.DataFrame({str(i): sheet.text(i) for i in timing})
    in_time = times.with_columns(tag=tags).sort(times.columns, maintain_order=True)["tag"]
    if in_time.rle_id()[-1] < max(len(sheet) / 4, 3):
        return False
    numbers = sheet.text(value).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    sizes = pl.DataFrame({"tag": tags, "size": numbers.abs()}).group_by("tag").median()["size"].drop_nulls()
    if is_value or (len(sizes) > 1 and sizes.to_numpy().max() > 5 * sizes.to_numpy().min()):
        return True
    name = sheet.names[tag]
    raise InputError(
        f"column {name!r} may name the sensor of each row or its source; say which with --tag-column "
        f"{name!r} or --source-column {name!r}, or leave it out with --ignore"
    )


def _source_column(sheet: Sheet, tag: int, texts: list[int]) -> int | None:
    """The column under whose different names the same tags come again and again, as devices or hosts do."""
    tags, found = sheet.text(tag), {}
    for i in texts:
        pairs = pl.DataFrame({"tag": tags, "other": sheet.text(i)})
        if i != tag and not pairs["other"].has_nulls() and (count := pairs.n_unique()) > tags.n_unique():
            found[i] = count
    return max(found, key=found.__getitem__, default=None)


def long_tracks(
    sheet: Sheet, layout: Layout, rows: pl.DataFrame, options: ReadOptions, notes: list[str]
) -> list[Track]:
    """Each tag's cells, in the order in which the tags first appear. `rows` has source, time and label."""
    tags = read_names(sheet, layout.tag)
    if (row := first(tags.is_null())) is not None:
        raise CellError(row, "the tag is blank; fill it in or remove the row")
    notes.append(
        f"one line a reading, with tags in {sheet.names[layout.tag]!r} and values in "
        f"{listing(sheet.names[i] for i in layout.values)}; --tag-column and --value-column name others"
    )
    if layout.source is not None and rows["source"].has_nulls():
        notes.append(f"sources come from column {sheet.names[layout.source]!r}; --ignore makes them one")
        rows = rows.with_columns(source=read_names(sheet, layout.source))
    cells = [sheet.columns[i] if len(layout.values) == 1 else sheet.text(i) for i in layout.values]
    flags = quality.bad_rows(sheet, [] if layout.flag is None else [layout.flag], notes)
    rows = rows.with_columns(
        tag=tags,
        line=sheet.lines,
        cell=pl.coalesce(cells),
        bad=next(iter(flags.values()), np.zeros(len(sheet), bool)),
        unit=pl.lit(None, pl.String) if layout.unit is None else sheet.text(layout.unit),
    )
    if options.tags is not None:
        rows = _taken_apart(rows, TagPattern(options.tags), notes)
    if (count := rows["tag"].n_unique()) > MAX_COLUMNS:
        sensors.check_count(count)
    rows = rows.with_columns(tag=_respelt(rows["tag"]))
    return [_track(own) for own in rows.partition_by("tag", maintain_order=True)]


def _respelt(tags: pl.Series) -> pl.Series:
    """A rare other spelling is a slip. One that is common is another tag, as `p` is beside `P`."""
    counts = dict(tags.value_counts(sort=True).iter_rows())
    usual = {fold(tag): tag for tag in reversed(counts)}
    slips = {tag: usual[fold(tag)] for tag, count in counts.items() if 20 * count < counts[usual[fold(tag)]]}
    return tags.replace(slips) if slips else tags


def _taken_apart(rows: pl.DataFrame, pattern: TagPattern, notes: list[str]) -> pl.DataFrame:
    parts = {tag: pattern.split(tag) for tag in rows["tag"].unique(maintain_order=True)}
    fitting = [(tag, split[0], split[1] or tag) for tag, split in parts.items() if split]
    if not fitting:
        raise InputError(f"--tags fits none of its tags, {listing(parts)}")
    if others := [tag for tag, split in parts.items() if not split]:
        notes.append(f"left out as not fitting --tags: {listing(others)}")
    names = pl.DataFrame(fitting, dict.fromkeys(("tag", "named", "sensor"), pl.String), orient="row")
    return rows.join(names, "tag", maintain_order="left").with_columns(
        source=pl.coalesce("named", "source"), tag="sensor"
    )


def _track(rows: pl.DataFrame) -> Track:
    name, units = rows["tag"][0], rows["unit"].drop_nulls().unique(maintain_order=True)
    if len(units) > 1:
        line = rows.filter(unit=units[1])["line"][0]
        raise InputError(
            f"line {line}: {name!r} is in {listing(units[1:2])} here and in {listing(units[:1])} above; "
            "export it in one unit"
        )
    return Track(name, rows, units[0] if len(units) else None)
