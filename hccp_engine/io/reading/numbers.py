"""Readings from cells: decimal marks, grouped digits, and the words that historians write instead."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.io.reading.sheet import DATE_LIKE, CellError, Sheet, first, listing
from hccp_engine.io.values import STATES

# Any word among numbers is a missing reading. This list only tells a dead sensor from a column of text.
_STATUS = (
    r"(?i)^(#.*|\[-\d+\].*|[-–—?*.]+|n/?a|n\.a\.|nan|null|none|nil|missing|-?inf(inity)?|no (good )?(data|"
    r"sample|value|result).*|bad.*|.*time ?out|.*out ?(of )?(range|serv(ice)?)|(over|under) ?range|"
    r".*fail(ed|ure)?|error.*|invalid.*|shutdown|intf shut|pt created|configure|not connect(ed)?|scan off|"
    r"calc off|arc off-line|offline|tag not found|uncertain|questionable|unavailable|"
    r"unknown)$"
)
_POINT = r"^[-+]?((\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_COMMA = r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$"
_DIGITS = {word: f"{state:.0f}" for word, state in STATES.items()}
_MARKS = {"point": (_POINT, ",", "."), "comma": (_COMMA, ".", ",")}


@dataclass(frozen=True)
class Readings:
    """Numbers by column, how often each word stood in for one, and the units in the cells."""

    numbers: dict[int, pl.Series]
    words: Counter[str]
    units: Mapping[int, str]

    def values(self, column: int, rows: slice = slice(None)) -> NDArray[np.float64]:
        """NaN where missing."""
        array = self.numbers[column][rows].to_numpy()
        return np.where(np.isinf(array), np.nan, array)


def holds_readings(sheet: Sheet, column: int) -> bool:
    """Whether a column is a sensor's, though perhaps a dead one's, rather than text or dates."""
    cells = sheet.columns[column]
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
    if not cells.head(100).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).has_nulls():
        return True
    cells, _ = _bare(sheet.text(column).drop_nulls())
    cells = cells.filter(~cells.str.contains(_STATUS))
    others = cells.filter(~(cells.str.contains(_POINT) | cells.str.contains(_COMMA)))
    if others.is_empty() or 2 * len(others) <= len(cells):
        return True
    if others.str.contains(r"^[-+]?[\d.,]+ ").all() and not others.str.contains(DATE_LIKE).any():
        return True  # numbers with mixed units, which `read_numbers` refuses
    return len(others) < len(cells) and others.n_unique() <= 3


def read_numbers(sheet: Sheet, columns: list[int], decimal: str | None) -> Readings:
    values = {}
    texts, shown, units = {}, {}, {}
    words: Counter[str] = Counter()
    # Where commas set cells apart, or a workbook holds the number, a point can only be a decimal mark.
    plain_mark = decimal or ("point" if sheet.separator in (",", None) else None)
    for column in columns:
        cells = sheet.columns[column]
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)):
            cells = sheet.text(column)
        numbers = _plain_numbers(cells, plain_mark)
        if numbers is not None:
            values[column] = numbers
            continue
        texts[column], stated = _bare(sheet.text(column))
        if (unit := _one_unit(stated, sheet.names[column], column)) is not None:
            units[column] = unit
        shown[column] = _marks_shown(texts[column])
        if plain_mark is None and len(shown[column]) == 1:
            (plain_mark,) = shown[column]
    in_file = set().union(*shown.values())
    if texts and not in_file and any((numbers % 1 != 0).any() for numbers in values.values()):
        in_file.add("point")
    for column, cells in texts.items():
        marks = {decimal} if decimal else shown[column] or in_file
        if not marks and plain_mark == "point" and not cells.str.contains(r"\d,\d").any():
            marks = {"point"}
        values[column] = _parsed(cells, marks, sheet.names[column], column)
        words.update(dict(cells.filter(values[column].is_null()).drop_nulls().value_counts().iter_rows()))
    for numbers in values.values():
        words["inf"] += int(numbers.is_infinite().sum())
    return Readings(values, +words, units)


def _plain_numbers(cells: pl.Series, mark: str | None) -> pl.Series | None:
    """The quick way, for a column that holds only bare numbers once the file's decimal mark is known."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    if mark is None or (mark == "comma" and cells.str.contains(".", literal=True).any()):
        return None
    pointed = cells.str.replace(",", ".", literal=True) if mark == "comma" else cells
    numbers = pointed.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else None


def _bare(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cells without what spreadsheets and typists put around a number, and the unit in each."""
    dressed = ~cells.str.contains(r"^[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?$").fill_null(True)
    no_units = pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    if not dressed.any():
        return cells, no_units
    bare = (
        cells.filter(dressed)
        .str.normalize("NFKC")
        .str.replace(r"(?i)^true$", "1")
        .str.replace(r"(?i)^false$", "0")
        .str.replace(r"""^(?:'|=")(.*?)"?$""", "$1")
        .str.replace(r"^[−–](\d)", "-$1")
        .str.replace(r"^\(([\d.,]+)\)$", "-$1")
        .str.replace(r"^([\d.,]+)-$", "-$1")
        .str.replace_all(r"(\d)[\s'’](\d\d)", "$1$2")
        .str.replace_all(r"(\d)[\s'’](\d\d)", "$1$2")
    )
    # A unit is dropped only if every number in the column has the same one.
    parts = bare.str.extract_groups(r"^([-+]?[\d.,]*\d)(\s*[%°]\S*|\s+[\pL][\w/²³]*)$").struct.unnest()
    units = parts[:, 1].str.strip_chars()
    if units.drop_nulls().n_unique() == 1 and units.count() == cells.str.contains(r"^[-+]?\d").sum():
        bare = parts[:, 0].fill_null(bare)
    elif _are_states(cells, bare):
        bare = bare.str.to_lowercase().replace_strict(_DIGITS, default=bare)
    rows = dressed.arg_true()
    return cells.clone().scatter(rows, bare), no_units.scatter(rows, units)


def _are_states(cells: pl.Series, words: pl.Series) -> bool:
    """Among measurements, Off says that there is no reading, and among other words it is only a word."""
    words = words.filter(~words.str.contains(_STATUS)).str.to_lowercase()
    is_measured = cells.str.contains(r"^[-+]?[.,]?(\d*[2-9]|\d+[.,]\d*[1-9]|1\d)").any()
    return not is_measured and words.is_in([*_DIGITS, "0", "1"]).sum() > 0.8 * len(words)


def _one_unit(units: pl.Series, name: str, column: int) -> str | None:
    if (start := first(units.is_not_null())) is None:
        return None
    if (row := first(units != units[start])) is not None:
        raise CellError(
            row,
            f"{name!r} is in {listing([units[row]])} here and in {listing([units[start]])} above; export it "
            "in one unit, or without formatting",
            column,
        )
    return str(units[start])


def _marks_shown(cells: pl.Series) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    point, comma = cells.str.contains(_POINT), cells.str.contains(_COMMA)
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def _parsed(cells: pl.Series, marks: set[str], name: str, column: int) -> pl.Series:
    readings = []
    for mark in marks or _MARKS:
        pattern, grouping, sign = _MARKS[mark]
        digits = cells.set(~cells.str.contains(pattern).fill_null(False), None)
        readings.append(digits.str.replace_many([grouping, sign], ["", "."]).cast(pl.Float64, strict=False))
    if (row := first(readings[0] != readings[-1])) is not None:
        raise CellError(
            row,
            f"{cells[row]!r} in column {name!r} may have a decimal mark or grouped thousands; "
            "say which with --decimal point or --decimal comma",
            column,
        )
    numbers = readings[0].fill_null(readings[-1])
    if (row := first(numbers.is_null() & cells.str.contains(r"^[-+<>~$€£]?\s*[.,]?\d"))) is not None:
        raise CellError(
            row,
            f"{listing([cells[row]])} in column {name!r} is not a number; correct or empty the cell, or "
            "leave the column out with --ignore",
            column,
        )
    return numbers
