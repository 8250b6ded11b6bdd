"""The layout of Rieth, Amsel, Tran and Cook's (2017) Tennessee Eastman runs.

Its columns are `faultNumber`, `simulationRun`, `sample` and the sensors. A run carries its fault's number
on every row, though it is normal until the onset.
"""

import polars as pl

from hccp_engine import tep
from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import CellError, Sheet, counted, first

_ONSETS = {"train": 20, "test": tep.TEST_ONSET}
_LENGTHS = {500: "train", 960: "test"}


def rieth_columns(sheet: Sheet) -> list[int]:
    """The three columns of the layout, or none if the sheet has another."""
    found = [sheet.find([name]) for name in ("faultNumber", "simulationRun", "sample")]
    columns = [column for column in found if column is not None]
    return columns if len(columns) == len(found) else []


def rieth_rows(sheet: Sheet, file_name: str, options: ReadOptions, notes: list[str]) -> pl.DataFrame:
    """The source, time and label of each row."""
    fault, run, sample = (_whole_numbers(sheet, column) for column in rieth_columns(sheet))
    length = int(sample.to_numpy().max())
    named = [kind for kind in _ONSETS if kind in file_name.lower()]
    kind = _LENGTHS.get(length) or ("test" if length > 500 else named[0] if len(named) == 1 else None)
    onset = _ONSETS.get(kind or "") if options.onset is None else options.onset
    if (fault > 0).any():
        if onset is None:
            raise InputError(
                f"runs of {length} samples are neither Rieth's training runs (500, normal for 20) nor the "
                "test runs (960, normal for 160); say how many samples are normal with --onset"
            )
        notes.append(f"Rieth layout: each run is normal for its first {counted(onset, 'sample')} (--onset)")
    number = fault.cast(pl.String).str.zfill(2)
    start = tep.TEST_START_MS if kind == "test" else tep.TRAINING_START_MS
    return pl.DataFrame(
        {
            "source": f"{kind or 'run'}_" + number + "_" + run.cast(pl.String).str.zfill(3),
            "time": start + (sample - 1) * tep.INTERVAL_MS,
            "label": ("fault_" + number).set((fault == 0) | (sample <= (onset or 0)), options.normal_label),
        }
    )


def _whole_numbers(sheet: Sheet, column: int) -> pl.Series:
    numbers = sheet.text(column).str.replace(r"[.,]0*$", "").cast(pl.UInt32, strict=False)
    if (row := first(numbers.is_null())) is not None:
        raise CellError(row, f"column {sheet.names[column]!r} must hold a whole number")
    return numbers.cast(pl.Int64)
