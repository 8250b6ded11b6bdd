"""From a file to a `Sheet`: delimited text, gzip, Parquet and workbooks."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import HEAD_ROWS, MAX_CELLS, MAX_COLUMNS, MAX_FILE_BYTES, ReadOptions
from hccp_engine.io.reading.sheet import Sheet, counted, find_header, header_names, listing, tidy

_SEPARATORS = "\t;|,"
_TOO_LARGE = f"it is over the limit of {MAX_FILE_BYTES >> 30} GiB once unpacked; split it into several files"


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    """The file's first bytes tell its format, since exports are often misnamed."""
    columns = (options.source_column, options.time_column, options.label_column, *(options.sensors or ()))
    expected = [name for name in columns if name]
    try:
        data = _unpacked(path)
        if data.startswith(b"PAR1"):
            return _parquet(data)
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook(data, options.sheet, expected, notes)
        return _delimited(_decoded(data, options.encoding), expected, notes)
    except FileNotFoundError:
        raise InputError("no such file; check the path") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or tidy(str(error))[:200]
        raise InputError(f"can't be read: {reason}") from error


def _unpacked(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(_TOO_LARGE)
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        while chunk := stream.read(2**24):
            if unpacked.tell() + len(chunk) > MAX_FILE_BYTES:
                raise InputError(_TOO_LARGE)
            if b"\0" * 4096 in chunk[:4096]:
                raise InputError("it is not a table: it holds zeros where text should be")
            unpacked.write(chunk)
    return unpacked.getvalue()


def _decoded(data: bytes, encoding: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not an encoding; try cp1252 or utf-16") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"it is not {encoding} text; name its encoding, as in --encoding cp1252 or utf-16")
    return text.removeprefix("\ufeff")


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are over the limit of {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells a file; export less, or clear stray cells"
        )


def _parquet(data: bytes) -> Sheet:
    scan = pl.scan_parquet(io.BytesIO(data))
    _check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    frame = scan.collect()
    names = ["" if name.startswith("__index_level_") else tidy(name) for name in frame.columns]
    return Sheet(names, frame.get_columns(), pl.int_range(1, len(frame) + 1, eager=True))


def _check_workbook_size(data: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust the memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(_TOO_LARGE)
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as sheet:
                if corner := re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096)):
                    columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                    _check_size(int(corner[2]), columns)


def _workbook(data: bytes, name: str | None, expected: Collection[str], notes: list[str]) -> Sheet:
    import fastexcel

    if data.startswith(b"PK"):
        _check_workbook_size(data)
    try:
        book = fastexcel.read_excel(data)
        titles = [title for title in book.sheet_names if name is None or title.casefold() == name.casefold()]
        if not titles:
            raise InputError(f"--sheet {name!r} is not among its sheets, {listing(book.sheet_names)}")
        sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in titles]
        tables = [s for s in sheets if s.width > 1 and s.height > 1 and (name or s.visible == "visible")]
        if not tables:
            raise InputError("it holds no table")
        chosen = max(tables, key=lambda sheet: sheet.width * sheet.height)
        texts = chosen.to_polars()
        numbers = book.load_sheet(chosen.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"can't be read as a workbook: {tidy(str(error))[:200]}") from error
    if len(tables) > 1:
        others = listing(sheet.name for sheet in tables if sheet is not chosen)
        notes.append(f"read the largest sheet, {chosen.name!r}, and not {others}; --sheet picks another")
    # Cells read as text keep only nine decimals, so longer numbers are written out again in full.
    columns = [
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(texts, numbers, strict=True)
    ]
    filled = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()[:HEAD_ROWS]
    head = [[cell or "" for cell in texts.row(row)] for row in filled]
    at, score = find_header(head, expected)
    if not score:
        raise InputError("found no header; put a row of column names above the data")
    start = filled[at] + 1
    lines = pl.int_range(start + 1, len(texts) + 1, eager=True)
    return Sheet(header_names(head[at]), [column[start:] for column in columns], lines)


def _delimited(text: str, expected: Collection[str], notes: list[str]) -> Sheet:
    separator, names, start = _layout(text, expected)
    body = text[start:]
    first_line = text.count("\n", 0, start) + 1
    _check_size(body.count("\n"), len(names))
    schema = {str(i): pl.String for i in range(len(names))}
    if (frame := _regular_rows(body, separator, schema)) is not None:
        lines = pl.int_range(first_line, first_line + len(frame), eager=True)
    else:
        rows, lines = _irregular_rows(body, separator, len(names), first_line, notes)
        frame = pl.DataFrame(rows, schema, orient="row")
    return Sheet(names, frame.get_columns(), lines, separator)


def _layout(text: str, expected: Collection[str]) -> tuple[str, list[str], int]:
    """The separator under which some row looks most like a header, that row, and where the data starts."""
    starts = [found.start() for found in islice(re.finditer(r"[^\n]+", text), HEAD_ROWS + 1)]
    head = text[: starts[HEAD_ROWS]] if len(starts) > HEAD_ROWS else text
    if not head.strip():
        raise InputError("it is empty")
    candidates = []
    for separator in _SEPARATORS:
        if separator not in head:
            continue
        stream = io.StringIO(head)
        try:
            reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
            rows = [(row, stream.tell()) for row in reader if row]
        except csv.Error:
            continue
        widths = sorted(len(row) for row, _ in rows[len(rows) // 2 :])
        _check_size(1, widths[-1])
        at, score = find_header([row for row, _ in rows], expected)
        # A title may hold a separator that the data lacks.
        if score and (widths[len(widths) // 2] > 1 or widths[-1] >= len(rows[at][0])):
            candidates.append((score, separator, *rows[at]))
    if not candidates:
        raise InputError("found no header of column names set apart by commas, semicolons or tabs")
    _, separator, header, start = max(candidates, key=lambda candidate: candidate[0])
    return separator, header_names(header), start


def _regular_rows(body: str, separator: str, schema: dict[str, type[pl.String]]) -> pl.DataFrame | None:
    """The quick way. Polars pads short rows without a word, so the separators must add up."""
    separators, gaps = body.count(separator), len(schema) - 1
    if body.count("\n") * gaps > 4 * separators:
        return None
    try:
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if '"' in body:
        cells = pl.concat(frame.get_columns())
        if cells.str.contains('"', literal=True).any():
            return None
        separators -= int(cells.str.count_matches(separator, literal=True).sum())
    blanks_and_footers = frame.select(pl.all_horizontal(pl.exclude("0").is_null()).sum()).item()
    return frame if separators in (len(frame) * gaps, (len(frame) - blanks_and_footers) * gaps) else None


def _irregular_rows(
    body: str, separator: str, width: int, first_line: int, notes: list[str]
) -> tuple[list[list[str]], pl.Series]:
    """Rows of the header's width and their lines, from text with ragged rows or loose quotes."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    rows, lines, short = [], [], []
    line = first_line
    for row in reader:
        following = first_line + reader.line_num
        if following - line > 1 and any(cell.count(separator) >= width - 1 for cell in row):
            raise InputError(f"line {line}: a quote opens and swallows the next rows; close or remove it")
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"line {line}: {len(row)} cells under a header of {width}; name every column, and put "
                f"quotes around cells that hold {separator!r}"
            )
        if row:
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line)
        if 1 < len(row) < width:
            short.append(line)
        line = following
    if short:
        notes.append(
            f"{counted(len(short), 'row')} shorter than the header, first on line {short[0]}: the last "
            "cells are taken as blank"
        )
    return rows, pl.Series(lines, dtype=pl.Int64)
