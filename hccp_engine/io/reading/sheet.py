"""Cells under a header, whatever the format, and how the header is found among titles."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.memory import check_memory
from hccp_engine.io.reading.options import MAX_CELLS, MAX_COLUMNS
from hccp_engine.io.tags import as_unit, key

SOURCE_NAMES = ("source",)
TIME_NAMES = ("time", "timestamp", "datetime", "date")
LABEL_NAMES = ("label", "labels", "class", "fault")
START_NAMES = ("start", "starttime", "from", "begin", "started", "startdate")
END_NAMES = ("end", "endtime", "to", "until", "stop", "ended", "enddate")
KNOWN_NAMES = frozenset(SOURCE_NAMES + TIME_NAMES + LABEL_NAMES + START_NAMES + END_NAMES)
_ANNOTATIONS = ("#group", "#datatype", "#default")
# A cell at the reader's peak. A number takes 8 bytes, and some wait to be freed. Its text takes 16 more.
_NUMBER_BYTES, _TEXT_BYTES = 12, 24

WITH_A_DAY = r"\d[-/.]\d\d?[-/.]\d|^\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|^[A-Za-z]{3,9} \d\d?, \d{4}"
DATE_LIKE = rf"\d:\d\d|{WITH_A_DAY}"
_NUMBER_OR_DATE = re.compile(
    r"[-+−]?[\d.,' ]*\d\.?([eE][-+]?\d+)?|\d[\d/.-]{5,}([ T]\d\d?:\d\d.*)?"
    r"|([\w-]+,? ){1,4}\d\d?:\d\d[\d:. APMZ+-]*"
)


class CellError(InputError):
    """A cell can't be read. `Sheet.locate` adds where it is."""

    def __init__(self, row: int, message: str, column: int = 0) -> None:
        super().__init__(message)
        self.row, self.column = row, column


@dataclass(frozen=True)
class Sheet:
    """Columns of text (or of a Parquet file's own types), with each row's line in the file.

    Attributes:
        above: the rows above the header that are not blank.
    """

    names: Sequence[str]
    columns: list[pl.Series]
    lines: pl.Series
    separator: str | None = None
    above: Sequence[Sequence[str]] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def filter(self, keep: pl.Series) -> Sheet:
        if keep.all():
            return self
        return replace(self, columns=[c.filter(keep) for c in self.columns], lines=self.lines.filter(keep))

    def text(self, column: int) -> pl.Series:
        """The column as trimmed text, null where blank."""
        cells = self.columns[column]
        if not self.is_plain(column):
            raise InputError(f"column {self.names[column]!r} holds {cells.dtype}, not plain values")
        return cells.cast(pl.String).str.strip_chars().replace("", None)

    def find(self, usual: Sequence[str], given: str | None = None, option: str = "") -> int | None:
        """The column that the user named with `option`, or else the first that has a usual name."""
        for wanted in usual if given is None else [given]:
            found = [i for i, name in enumerate(self.names) if name == wanted] or [
                i for i, name in enumerate(self.names) if key(name) == key(wanted)
            ]
            if len(found) > 1:
                raise InputError(f"two columns are named {self.names[found[0]]!r}; rename or remove one")
            if found:
                return found[0]
        if given is not None:
            raise InputError(f"{option} names no column: {given!r} is not among {listing(self.names)}")
        return None

    def mostly(self, column: int, pattern: str) -> bool:
        """Whether most of the first cells that hold a digit match."""
        if not self.is_plain(column):
            return False
        cells = self.columns[column].head(10_000).drop_nulls().head(100)
        if cells.is_empty():
            cells = self.columns[column].drop_nulls().head(100)
        cells = cells.cast(pl.String).str.strip_chars()
        cells = cells.filter(cells.str.contains(r"\d"))
        return bool(2 * cells.str.contains(pattern).sum() > len(cells))

    def filled(self, column: int) -> pl.Series:
        """Which cells are not blank."""
        cells = self.columns[column]
        return (self.text(column) if cells.dtype == pl.String else cells).is_not_null()

    def let_go(self, column: int) -> None:
        """Free a column of numbers that has been read. Only `filled` still holds for it."""
        if self.columns[column].dtype.is_numeric():
            self.columns[column] = self.filled(column).replace(False, None)

    def is_plain(self, column: int) -> bool:
        kind = self.columns[column].dtype
        return not (kind.is_nested() or kind in (pl.Duration, pl.Binary))

    def locate(self, error: CellError) -> InputError:
        return InputError(f"line {self.lines[error.row]}: {error}")


def check_size(rows: int, columns: int, *, as_text: bool = True) -> None:
    """`as_text` says that each cell is held as text until all are read, and not only as a number."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are over the limit of {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells a file; export less, or clear stray cells"
        )
    needed = rows * columns * (_TEXT_BYTES if as_text else _NUMBER_BYTES)
    check_memory(needed, f"a table of {rows:,} rows and {columns:,} columns", "export less")


def matches(name: str, patterns: Iterable[str] | None) -> bool:
    """Whether an option such as --ignore names this column, outright or by a shell-style pattern."""
    name = name.casefold()
    return any(name == each.casefold() or fnmatchcase(name, each.casefold()) for each in patterns or ())


def tidy(name: str) -> str:
    return " ".join(name.split())


def listing(names: Iterable[str], most: int = 6) -> str:
    """Names for a message: quoted, so that they can't steer a terminal, and few."""
    shown = [repr(name[:60]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first(mask: pl.Series) -> int | None:
    rows = mask.fill_null(False).arg_true()
    return int(rows[0]) if len(rows) else None


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, int]:
    """The row that looks most like a header, and how much: it has the most different words.

    Names that are usual or `expected` count extra, which sets the header above rows of units or
    descriptions. Ties go to the earlier row.
    """
    known = KNOWN_NAMES | {key(name) for name in expected}
    scores = []
    for at, row in enumerate(rows):
        cells = {cell.strip() for cell in row} - {""}
        words = {cell for cell in cells if not _NUMBER_OR_DATE.fullmatch(cell[:100])}
        score = len(words) if len(row) > 1 and not _is_comment(rows, at) else 0
        if score and not any(re.search(DATE_LIKE, cell) for cell in cells - words):
            # An unnamed first column is a name too, where a title has its only cell.
            score += 2 * sum(key(word) in known for word in words) + (not row[0].strip())
        scores.append(score)
    best = max(scores, default=0)
    return (_topmost_names(rows, scores.index(best), expected) if best else 0), best


def _is_comment(rows: Sequence[Sequence[str]], at: int) -> bool:
    """A header may be written as a comment, but then it is as wide as the data, and is all names."""
    row = rows[at]
    if not row[0].startswith("#") or row[0].strip() == "#":
        return False
    data = next((later for later in rows[at:] if not later[0].startswith("#")), row)
    return row[0].endswith(":") or len(row) < len(data) - (not data[-1]) or row[0] in _ANNOTATIONS


def _topmost_names(rows: Sequence[Sequence[str]], at: int, expected: Collection[str]) -> int:
    """Where tags stand above descriptions or units, the tags are the header."""
    wanted = {key(name) for name in expected} | set(SOURCE_NAMES + LABEL_NAMES)
    filled = [i for i, cell in enumerate(rows[at]) if i and cell.strip()]
    if not filled or any(key(cell) in wanted for cell in rows[at]):
        return at
    are_units = 2 * sum(as_unit(rows[at][i]) is not None for i in filled) > len(filled)
    found = at
    for above in range(at - 1, max(at - 5, -1), -1):
        row = [cell.strip() for cell in rows[above]]
        if len(row) != len(rows[at]) or not all(row[i] for i in filled):
            break
        names = {row[i] for i in filled if not _NUMBER_OR_DATE.fullmatch(row[i][:100])}
        are_tags = key(row[0]) in ("", "tag", "tags", "tagname", "name") and len(filled) > 1
        if len(names) == len(filled) and (are_tags or (are_units and found == at)):
            found = above
    return found


def header_names(row: Sequence[str]) -> list[str]:
    names = [tidy(cell) for cell in row]
    names[0] = re.sub(r"^(# ?|;)(?=\w)", "", names[0]) if key(names[0]).startswith(TIME_NAMES) else names[0]
    if any(_NUMBER_OR_DATE.fullmatch(name[:100]) and re.search(DATE_LIKE, name) for name in names):
        raise InputError("found no header; put a row of column names above the data")
    return names
