"""Cells under a header, whatever the format, and how the header is found among titles."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from hccp_engine.errors import InputError

SOURCE_NAMES = ("source",)
TIME_NAMES = ("time", "timestamp", "datetime", "date")
LABEL_NAMES = ("label", "labels", "class", "fault")
START_NAMES = ("start", "starttime", "from", "begin", "started", "startdate")
END_NAMES = ("end", "endtime", "to", "until", "stop", "ended", "enddate")
_KNOWN_NAMES = frozenset(SOURCE_NAMES + TIME_NAMES + LABEL_NAMES + START_NAMES + END_NAMES)

DATE_LIKE = r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|^\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|^[A-Za-z]{3,9} \d\d?, \d{4}"
_NUMBER_OR_DATE = re.compile(
    r"[-+−]?[\d.,' ]*\d\.?([eE][-+]?\d+)?|\d[\d/.-]{5,}([ T]\d\d?:\d\d.*)?"
    r"|([\w-]+,? ){1,4}\d\d?:\d\d[\d:. APMZ+-]*"
)


class CellError(InputError):
    """A cell can't be read. `Sheet.locate` adds where it is."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Sheet:
    """Columns of text (or of a Parquet file's own types), with each row's line in the file."""

    names: Sequence[str]
    columns: Sequence[pl.Series]
    lines: pl.Series
    separator: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def filter(self, keep: pl.Series) -> "Sheet":
        if keep.all():
            return self
        return replace(self, columns=[c.filter(keep) for c in self.columns], lines=self.lines.filter(keep))

    def text(self, column: int) -> pl.Series:
        """The column as trimmed text, null where blank."""
        cells = self.columns[column]
        if cells.dtype.is_nested() or cells.dtype == pl.Duration:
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

    def locate(self, error: CellError) -> InputError:
        return InputError(f"line {self.lines[error.row]}: {error}")


def key(name: str) -> str:
    """A column's name without letter case and punctuation, so that XMEAS(1) is xmeas_1."""
    return re.sub(r"(?<=\d)\.|(?<!\d)[\W_]+|[\W_]+(?!\d)", "", name.casefold())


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
    known = _KNOWN_NAMES | {key(name) for name in expected}
    scores = []
    for row in rows:
        cells = {cell.strip() for cell in row} - {""}
        words = {cell for cell in cells if not _NUMBER_OR_DATE.fullmatch(cell[:100])}
        score = len(words) if len(row) > 1 else 0
        if score and not any(re.search(DATE_LIKE, cell) for cell in cells - words):
            # An unnamed first column is a name too, where a title has its only cell.
            score += 2 * sum(key(word) in known for word in words) + (not row[0].strip())
        scores.append(score)
    best = max(scores, default=0)
    return (scores.index(best) if scores else 0), best


def header_names(row: Sequence[str]) -> list[str]:
    names = [tidy(cell) for cell in row]
    if any(_NUMBER_OR_DATE.fullmatch(name[:100]) and re.search(DATE_LIKE, name) for name in names):
        raise InputError("found no header; put a row of column names above the data")
    return names
