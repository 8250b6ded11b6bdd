"""A backtest's predictions and incidents as CSV files."""

from pathlib import Path

import numpy as np
import polars as pl

from hccp_engine.answers import STATUSES
from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.io.atomic import written_atomically
from hccp_engine.io.writing import iso_times, spreadsheet_text


def write_predictions(backtest: Backtest, path: Path) -> None:
    names = np.array(backtest.classes, object)
    packed = np.packbits(backtest.sets, axis=1)
    _, first, which = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    columns = {
        "source": spreadsheet_text(backtest.table.sources.tolist()),
        "time": iso_times(backtest.table.times),
        "set": spreadsheet_text("|".join(names[members]) or None for members in backtest.sets[first]).gather(
            which
        ),
        "prediction": spreadsheet_text(backtest.classes).gather(backtest.prediction),
    }
    p_values = {
        f"p_{name}": column for name, column in zip(backtest.classes, backtest.p_values.T, strict=True)
    }
    _write(pl.DataFrame(columns | p_values | {"status": pl.Series(STATUSES).gather(backtest.status)}), path)


def write_incidents(backtest: Backtest, path: Path) -> None:
    """The diagnosis and the reasons are those of each incident's last event."""
    last = backtest.incidents()
    columns = {
        "source": spreadsheet_text(event.source for event in last),
        "opened": iso_times([event.opened for event in last]),
        "closed": iso_times([event.time if event.event == "closed" else None for event in last]),
        "incident": spreadsheet_text(event.incident for event in last),
        "unknown": pl.Series([event.unknown for event in last], dtype=pl.Boolean),
        "faults": spreadsheet_text("|".join(fault.name for fault in event.faults) or None for event in last),
        "sensors": spreadsheet_text(
            "|".join(f"{s.name} {s.direction} {s.size}" for s in event.sensors) for event in last
        ),
        "kind": pl.Series([event.kind for event in last], dtype=pl.String),
    }
    _write(pl.DataFrame(columns), path)


def _write(frame: pl.DataFrame, path: Path) -> None:
    with written_atomically(path) as file:
        frame.write_csv(file)
