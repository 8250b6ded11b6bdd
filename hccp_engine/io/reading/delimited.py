"""From delimited text to a `Sheet`. A long file is read a block at a time, and its numbers kept as such."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO

import charset_normalizer
import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import HEAD_ROWS, ReadOptions
from hccp_engine.io.reading.sheet import KNOWN_NAMES, Sheet, check_size, counted, find_header, header_names
from hccp_engine.io.tags import TAG_NAMES, key

_SEPARATORS = "\t;|,"
# Each is taken only if the file is no valid text in those before it.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BLOCK_CHARACTERS = 2**24
_JOINED = 8


def read_delimited(
    file: IO[bytes], options: ReadOptions, expected: Collection[str], notes: list[str]
) -> Sheet:
    size, height, odd = _survey(file)
    blocks = _blocks(file, odd, options.encoding)
    head = next(blocks, "").removeprefix("\ufeff")
    separator, names, above, start = _layout(head, expected)
    schema = {str(i): pl.String for i in range(len(names))}
    given = (options.source_column, options.time_column, options.label_column, options.tag_column)
    texts = KNOWN_NAMES | {*TAG_NAMES, *(key(name) for name in given if name)}
    is_long = size > BLOCK_CHARACTERS and separator == "," and options.decimal != "comma"
    check_size(height, len(names), as_text=not is_long)
    line = head.count("\n", 0, start) + 1
    pieces: list[list[pl.Series]] = [[] for _ in names]
    numbered, short = [], list[int]()
    for body in chain([head[start:]], blocks):
        if (frame := _regular_rows(body, separator, schema)) is not None:
            numbered.append(pl.int_range(line, line + len(frame), eager=True))
        else:
            rows, lines = _irregular_rows(body, separator, len(names), line, short)
            frame = pl.DataFrame(rows, schema, orient="row")
            numbered.append(lines)
        line += body.count("\n")
        for name, own, cells in zip(names, pieces, frame.get_columns(), strict=True):
            own.append(_as_numbers(cells) if is_long and key(name) not in texts else cells)
            if len(numbered) % _JOINED == 0:
                own[-_JOINED:] = _joined(own[-_JOINED:])
    if short:
        notes.append(
            f"{counted(len(short), 'row')} shorter than the header, first on line {short[0]}: the last "
            "cells are taken as blank"
        )
    columns = [_whole(pieces.pop(0)) for _ in names]
    return Sheet(names, columns, pl.concat(numbered), separator, above)


def _survey(file: IO[bytes]) -> tuple[int, int, bytes]:
    """The file's bytes and lines, and a long stretch from its first byte that isn't ASCII."""
    size, feeds, returns, odd = 0, 0, 0, b""
    for chunk in iter(partial(file.read, 2**20), b""):
        size, feeds = size + len(chunk), feeds + chunk.count(b"\n")
        returns += 0 if feeds else chunk.count(b"\r")
        if odd:
            odd += chunk if len(odd) < 2**20 else b""
        elif not chunk.isascii():
            odd = chunk.lstrip(bytes(range(128)))
    file.seek(0)
    return size, feeds or returns, odd


def _blocks(file: IO[bytes], odd: bytes, encoding: str | None) -> Iterator[str]:
    """Whole rows of text."""
    try:
        stream = io.TextIOWrapper(file, encoding or _encoding(odd))
        while block := stream.read(BLOCK_CHARACTERS) + stream.readline():
            # A cell in quotes may go on over some lines.
            for _ in range(HEAD_ROWS if block.count('"') % 2 else 0):
                block += (line := stream.readline())
                if line.count('"') % 2:
                    break
            if "\0" in block:
                raise UnicodeError
            yield block
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not an encoding; try cp1251 or shift_jis") from None
    except UnicodeError:
        raise InputError(
            f"it is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text; name its encoding, as in "
            "--encoding shift_jis"
        ) from None


def _encoding(odd: bytes) -> str:
    """By a stretch from the first byte that isn't ASCII to one that is, so that no character is cut."""
    stretch = re.match(rb"(?s)[\x80-\xff](?:.{65535}(?:.[\x80-\xff])*+..|.*)", odd)
    sample = stretch[0] if stretch else b""
    found = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    return min((match.encoding for match in found), key=_ENCODINGS.index, default="utf_8")


def _as_numbers(cells: pl.Series) -> pl.Series:
    """Numbers with a decimal point take a third of the memory of their text. Anything else stays text."""
    numbers = cells.cast(pl.Float64, strict=False)
    has_points = cells.head(1_000).str.contains(".", literal=True).any()
    return numbers if has_points and numbers.null_count() == cells.null_count() else cells


def _joined(pieces: list[pl.Series]) -> list[pl.Series]:
    """Numbers in one piece. Polars gives the system large pieces back at once, and small ones much later."""
    return [pl.concat(pieces, rechunk=True)] if all(each.dtype == pl.Float64 for each in pieces) else pieces


def _whole(pieces: list[pl.Series]) -> pl.Series:
    if any(piece.dtype == pl.Float64 for piece in pieces):
        numbers = [piece.cast(pl.Float64, strict=False) for piece in pieces]
        if sum(each.null_count() for each in numbers) == sum(piece.null_count() for piece in pieces):
            return pl.concat(numbers, rechunk=False)
    return pl.concat([piece.cast(pl.String) for piece in pieces], rechunk=False)


def _layout(text: str, expected: Collection[str]) -> tuple[str, list[str], list[list[str]], int]:
    """The separator under which a row looks most like a header; that row; those above; where data starts."""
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
        check_size(1, widths[-1])
        at, score = find_header([row for row, _ in rows], expected)
        # A title may hold a separator that the data lacks.
        if score and (widths[len(widths) // 2] > 1 or widths[-1] >= len(rows[at][0])):
            candidates.append((score, separator, *rows[at], [row for row, _ in rows[:at]]))
    if not candidates:
        raise InputError("found no header of column names set apart by commas, semicolons or tabs")
    _, separator, header, start, above = max(candidates, key=lambda candidate: candidate[0])
    return separator, header_names(header), above, start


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
    body: str, separator: str, width: int, first_line: int, short: list[int]
) -> tuple[list[list[str]], pl.Series]:
    """Rows of the header's width and their lines, from text with ragged rows or loose quotes.

    The lines of rows that are too short are added to `short`.
    """
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    rows, lines = [], []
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
    return rows, pl.Series(lines, dtype=pl.Int64)
