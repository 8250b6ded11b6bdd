"""What a user can tell the reader, and the limits on what it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAX_FILE_BYTES = 4 * 2**30
"""Of one file, once unpacked."""
MAX_CELLS = 600_000_000
MAX_COLUMNS = 16_384
HEAD_ROWS = 100
"""The header is among this many rows that are not blank."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read_table`.

    Attributes:
        sensors: a model's sensors. Columns are matched to them and put in their order.
        classes: known class names, whose letter case is preferred to the file's.
        normal_label: the class of normal running.
        labels: a file of intervals (start, end, label and maybe source) that label the rows.
        assume_normal: whether unlabelled rows are normal. By default they are only if their file has no
            labels of its own and `labels` lists nothing but faults.
        since, before: keep the rows with `since <= time < before`.
        source: the source of files that have no column of sources.
        source_column, time_column, label_column: the names of those columns.
        ignore: columns that are not sensors, by name or by shell-style pattern.
        keep: columns that are sensors though they look like bookkeeping, by name or pattern.
        tag_column, value_column: in a file with one line a reading, the names of those columns.
        tags: a pattern such as `site/{source}/{sensor}`, which takes the tags of such a file apart.
        every: the interval to put readings on, as `10s`. A file with one line a sample is left as it is
            without this.
        usual_interval: a model's interval in milliseconds, which is the default of `every`.
        stale: how long a reading is held, as `1h`. By default each sensor's own pace decides.
        list_columns: the columns of `labels` that hold the start, the end, the label and maybe the source,
            joined by commas.
        timezone: the zone of times that state none, as a name or an offset. UTC by default.
        date_order: how to read 01/02/2026.
        time_unit: the unit of times that are numbers.
        interval: seconds between the rows of a source, for files without times.
        decimal: the decimal mark.
        duplicates: which to keep of different rows with one source and time. Refused by default.
        encoding: of text files that are not UTF-8, UTF-16 or Windows-1252.
        sheet: the sheet of a workbook.
        onset: normal samples at the head of each run in the Rieth layout.
    """

    sensors: Sequence[str] | None = None
    classes: Sequence[str] = ()
    normal_label: str = "normal"
    labels: str | Path | None = None
    assume_normal: bool | None = None
    since: str | None = None
    before: str | None = None
    source: str | None = None
    source_column: str | None = None
    time_column: str | None = None
    label_column: str | None = None
    ignore: Sequence[str] | None = None
    keep: Sequence[str] | None = None
    tag_column: str | None = None
    value_column: str | None = None
    tags: str | None = None
    every: str | None = None
    usual_interval: int = 0
    stale: str | None = None
    list_columns: str | None = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_unit: Literal["ns", "us", "ms", "s", "min", "h", "excel"] | None = None
    interval: float | None = None
    decimal: Literal["point", "comma"] | None = None
    duplicates: Literal["first", "last"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    onset: int | None = None
