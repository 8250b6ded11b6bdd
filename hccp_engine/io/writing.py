"""Writing a table that arrives in parts, in a form that `hccp train` reads."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from hccp_engine.errors import InputError
from hccp_engine.io.atomic import written_atomically
from hccp_engine.names import portable
from hccp_engine.table import Table

_GROUP_ROWS = 20_000


def write_table(path: Path, parts: Iterable[Table]) -> None:
    name = path.name.lower()
    if name.endswith((".xlsx", ".tsv", ".dat")):
        raise InputError(f"can't write {path.suffix} files; use .csv, .csv.gz or .parquet")
    with written_atomically(path) as file:
        if name.endswith(".parquet"):
            _write_parquet(file, path.parent, parts)
            return
        for index, table in enumerate(parts):
            text = _frame(table, as_text=True).write_csv(include_header=not index).encode()
            file.write(gzip.compress(text, compresslevel=3) if name.endswith(".gz") else text)


def _write_parquet(file: IO[bytes], folder: Path, parts: Iterable[Table]) -> None:
    """Polars can't add to a Parquet file, so the parts wait on disk and are streamed into it from there."""
    with TemporaryDirectory(dir=folder, prefix=".parts-") as spool:
        paths = []
        for index, table in enumerate(parts):
            paths.append(Path(spool) / f"{index}.arrow")
            _frame(table, as_text=False).write_ipc(paths[-1], compression="lz4")
        pl.scan_ipc(paths, glob=False).sink_parquet(file, row_group_size=_GROUP_ROWS)


def spreadsheet_text(cells: Iterable[str | None]) -> pl.Series:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return pl.Series(list(cells), dtype=pl.String).str.replace(r"^([=+\-@\t\r])", "'${1}")


def iso_times(milliseconds: Iterable[int | None]) -> pl.Series:
    return (
        pl.Series(values=milliseconds, dtype=pl.Int64)
        .cast(pl.Datetime("ms"))
        .dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")
    )


def _frame(table: Table, as_text: bool) -> pl.DataFrame:
    if clash := {"source", "time", "label"} & set(table.sensors):
        raise InputError(f"can't export a sensor named {clash.pop()!r}, which is a column of every table")
    sources = table.sources.tolist()
    labels = [name and portable(name) for name in table.labels.tolist()]
    if as_text:
        own = spreadsheet_text(sources), iso_times(table.times), spreadsheet_text(labels)
    else:
        times = pl.Series(table.times).cast(pl.Datetime("ms", "UTC"))
        own = pl.Series(sources, dtype=pl.String), times, pl.Series(labels, dtype=pl.String)
    readings = pl.DataFrame(table.values, schema=list(table.sensors), orient="row").fill_nan(None)
    return pl.DataFrame(dict(zip(("source", "time", "label"), own, strict=True))).hstack(readings)
