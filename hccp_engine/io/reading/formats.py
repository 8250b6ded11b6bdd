"""From a file to a `Sheet`: delimited text, gzip, Parquet and workbooks."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.memory import check_memory
from hccp_engine.io.reading.delimited import read_delimited
from hccp_engine.io.reading.options import HEAD_ROWS, MAX_FILE_BYTES, ReadOptions
from hccp_engine.io.reading.sheet import Sheet, check_size, find_header, header_names, listing, tidy
from hccp_engine.io.spool import Spool

_TOO_LARGE = f"it is over the limit of {MAX_FILE_BYTES >> 30} GiB once unpacked; split it into several files"


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    """The file's first bytes tell its format, since exports are often misnamed."""
    columns = (options.source_column, options.time_column, options.label_column, *(options.sensors or ()))
    columns += (options.tag_column, options.value_column, *(options.list_columns or "").split(","))
    expected = [name for name in columns if name]
    try:
        with _unpacked(path) as file:
            start = file.read(4)
            file.seek(0)
            if start == b"PAR1":
                return _parquet(file)
            if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                check_memory(path.stat().st_size, "it", "split it into several files, and use some of them")
                return _workbook(file.read(), options.sheet, expected, notes)
            return read_delimited(file, options, expected, notes)
    except FileNotFoundError:
        raise InputError("no such file; check the path") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or tidy(str(error))[:200]
        raise InputError(f"can't be read: {reason}") from error


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The contents, in a file that can be read more than once. Text is often larger than its numbers."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(_TOO_LARGE)
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():
            file = stack.enter_context(_spooled(file))
        is_packed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        if is_packed:
            file = stack.enter_context(_spooled(stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))))
        yield file


@contextmanager
def _spooled(stream: IO[bytes] | gzip.GzipFile) -> Iterator[IO[bytes]]:
    with Spool() as file:
        while chunk := stream.read(2**22):
            if file.tell() + len(chunk) > MAX_FILE_BYTES:
                raise InputError(_TOO_LARGE)
            if b"\0" * 4096 in chunk[:4096]:
                raise InputError("it is not a table: it holds zeros where text should be")
            file.write(chunk)
        file.seek(0)
        yield file


def _parquet(file: IO[bytes]) -> Sheet:
    scan = pl.scan_parquet(file)
    check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), as_text=False)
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
                    check_size(int(corner[2]), columns)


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
    return Sheet(header_names(head[at]), [column[start:] for column in columns], lines, None, head[:at])
