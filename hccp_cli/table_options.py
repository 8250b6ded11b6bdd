"""The options of the file reader, shared by `train`, `backtest` and `replay`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hccp_cli.display import note
from hccp_cli.options import Options
from hccp_engine.errors import InputError

if TYPE_CHECKING:
    from hccp_engine.table import Table


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading files")


@dataclass(frozen=True)
class _Given:
    """All but `tep_dir` are keywords of `hccp_engine.read_table`."""

    labels: Annotated[
        Path | None, _option("--labels", "FILE", "A list of intervals: start, end, label and maybe source.")
    ] = None
    assume_normal: Annotated[
        bool | None,
        _option(
            "--assume-normal/--no-assume-normal",
            None,
            "Take unlabelled rows as normal running. By default, only if --labels lists nothing but faults.",
        ),
    ] = None
    since: Annotated[str | None, _option("--since", "TIME", "Keep the rows from this time on.")] = None
    before: Annotated[str | None, _option("--before", "TIME", "Keep the rows before this time.")] = None
    source: Annotated[str | None, _option("--source", "NAME", "The source of files that name none.")] = None
    source_column: Annotated[str | None, _option("--source-column", "NAME", "The column of sources.")] = None
    time_column: Annotated[str | None, _option("--time-column", "NAME", "The column of times.")] = None
    label_column: Annotated[str | None, _option("--label-column", "NAME", "The column of labels.")] = None
    ignore: Annotated[
        list[str] | None,
        _option("--ignore", "PATTERN", "Columns that are not sensors, as `lab_*`. Repeatable."),
    ] = None
    keep: Annotated[
        list[str] | None,
        _option("--keep", "PATTERN", "Columns that are sensors, though they look like counters or codes."),
    ] = None
    tag_column: Annotated[
        str | None, _option("--tag-column", "NAME", "The column of tags, with one line a reading.")
    ] = None
    value_column: Annotated[
        str | None, _option("--value-column", "NAME", "The column of values, with one line a reading.")
    ] = None
    tags: Annotated[
        str | None, _option("--tags", "PATTERN", "How such tags name their source: site/{source}/{sensor}.")
    ] = None
    every: Annotated[str | None, _option("--every", "DURATION", "Put readings on this interval, as 10s.")] = (
        None
    )
    stale: Annotated[
        str | None, _option("--stale", "DURATION", "Hold a reading this long. By default, by its tag's pace.")
    ] = None
    list_columns: Annotated[
        str | None, _option("--list-columns", "NAMES", "The columns of --labels: START,END,LABEL[,SOURCE].")
    ] = None
    timezone: Annotated[
        str | None, _option("--timezone", "ZONE", "The zone of times that state none: Europe/Oslo, -03:00.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option("--date-order", None, "How to read 01/02/2026.")
    ] = None
    time_unit: Annotated[
        Literal["ns", "us", "ms", "s", "min", "h", "excel"] | None,
        _option("--time-unit", None, "The unit of times that are numbers."),
    ] = None
    interval: Annotated[
        float | None, _option("--interval", "SECONDS", "The time between rows, for files without times.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _option("--decimal", None, "The decimal mark: how to read 1,234.")
    ] = None
    duplicates: Annotated[
        Literal["first", "last"] | None,
        _option("--duplicates", None, "Which to keep of different rows with one source and time."),
    ] = None
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "Of text that is not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")] = None
    onset: Annotated[
        int | None, _option("--onset", "N", "Normal samples at the head of each run of a Rieth file.")
    ] = None
    tep_dir: Annotated[
        Path | None, _option("--tep-dir", "FOLDER", "Where 'tep' finds d00.dat to d21_te.dat.")
    ] = None


TableOptions = Annotated[_Given, Options(_Given)]


def load_table(
    files: Sequence[str | Path],
    options: TableOptions,
    *,
    training: bool = False,
    sensors: Sequence[str] | None = None,
    classes: Sequence[str] = (),
    normal_label: str = "normal",
    usual_interval: int = 0,
    faults: Iterable[int] | None = None,
) -> Table:
    """Read `FILE...` or `tep`, and print the reader's notes on standard error.

    Args:
        training: whether `tep` stands for the training runs, rather than the test runs.
        sensors, classes, normal_label, usual_interval: a model's, as in `read_table`.
        faults: the runs of `tep` to take.
    """
    from hccp_engine import tep
    from hccp_engine.io.reading import read_table

    keywords = asdict(options)
    folder = keywords.pop("tep_dir")
    if faults is not None and "tep" not in map(str, files):
        raise InputError("faults can be chosen by number only from 'tep'")
    paths: list[str | Path] = []
    for file in files:
        paths += tep.run_files(folder, faults, training=training) if str(file) == "tep" else [file]
    keywords |= {"sensors": sensors, "classes": classes, "normal_label": normal_label}
    table = read_table(*paths, usual_interval=usual_interval, **keywords)
    for line in table.notes:
        note(f"note: {line}")
    return table
