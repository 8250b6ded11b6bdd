"""Readings from cells: decimal marks, grouped digits, and the words that historians write instead."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.io.reading.sheet import DATE_LIKE, CellError, Sheet, first, listing

# Any word among numbers is a missing reading. This list only tells a dead sensor from a column of text.
_STATUS = (
    r"(?i)^(#.*|\[-\d+\].*|[-–—?*.]+|n/?a|n\.a\.|nan|null|none|nil|missing|-?inf(inity)?|no (good )?(data|"
    r"sample|value|result).*|bad.*|.*time ?out|.*out ?(of )?(range|serv(ice)?)|(over|under) ?range|"
    r".*fail(ed|ure)?|error.*|invalid.*|shutdown|intf shut|pt created|configure|not connect(ed)?|scan off|"
    r"calc off|arc off-line|offline|tag not found|uncertain|questionable)$"
)
_POINT = r"^[-+]?((\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_COMMA = r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$"
_MARKS = {"point": (_POINT, ",", "."), "comma": (_COMMA, ".", ",")}


@dataclass(frozen=True)
class Readings:
    """Numbers by column, NaN where missing, and how often each word stood in for one."""

    values: Mapping[int, NDArray[np.float64]]
    words: Counter[str]


def holds_readings(sheet: Sheet, column: int) -> bool:
    """Whether a column is a sensor's, though perhaps a dead one's, rather than text or dates."""
    cells = sheet.columns[column]
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
    if not cells.head(100).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).has_nulls():
        return True
    cells = _bare(sheet.text(column).drop_nulls())
    cells = cells.filter(~cells.str.contains(_STATUS))
    others = cells.filter(~(cells.str.contains(_POINT) | cells.str.contains(_COMMA)))
    if others.is_empty() or 2 * len(others) <= len(cells):
        return True
    if others.str.contains(r"^[-+]?[\d.,]+ ").all() and not others.str.contains(DATE_LIKE).any():
        return True  # numbers with mixed units, which `read_numbers` refuses
    return len(others) < len(cells) and others.n_unique() <= 3


def read_numbers(sheet: Sheet, columns: list[int], decimal: str | None) -> Readings:
    values = {}
    texts, shown = {}, {}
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
        texts[column] = _bare(sheet.text(column))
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
        values[column] = _parsed(cells, marks, sheet.names[column])
        words.update(dict(cells.filter(values[column].is_null()).drop_nulls().value_counts().iter_rows()))
    arrays = {}
    for column, numbers in values.items():
        array = numbers.to_numpy()
        if infinite := int(np.isinf(array).sum()):
            words["inf"] += infinite
            array = np.where(np.isinf(array), np.nan, array)
        arrays[column] = array
    return Readings(arrays, words)


def _plain_numbers(cells: pl.Series, mark: str | None) -> pl.Series | None:
    """The quick way, for a column that holds only bare numbers once the file's decimal mark is known."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    if mark is None or (mark == "comma" and cells.str.contains(".", literal=True).any()):
        return None
    pointed = cells.str.replace(",", ".", literal=True) if mark == "comma" else cells
    numbers = pointed.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else None


def _bare(cells: pl.Series) -> pl.Series:
    """Cells without what spreadsheets and typists put around a number."""
    dressed = ~cells.str.contains(r"^[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?$").fill_null(True)
    if not dressed.any():
        return cells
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
    units = parts[:, 1].drop_nulls().str.strip_chars()
    if units.n_unique() == 1 and len(units) == cells.str.contains(r"^[-+]?\d").sum():
        bare = parts[:, 0].fill_null(bare)
    return cells.clone().scatter(dressed.arg_true(), bare)


def _marks_shown(cells: pl.Series) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    point, comma = cells.str.contains(_POINT), cells.str.contains(_COMMA)
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def _parsed(cells: pl.Series, marks: set[str], name: str) -> pl.Series:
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
        )
    numbers = readings[0].fill_null(readings[-1])
    if (row := first(numbers.is_null() & cells.str.contains(r"^[-+<>~$€£]?\s*[.,]?\d"))) is not None:
        raise CellError(
            row,
            f"{listing([cells[row]])} in column {name!r} is not a number; correct or empty the cell, or "
            "leave the column out with --ignore",
        )
    return numbers
