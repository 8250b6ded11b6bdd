"""The order in which a table's samples and labels are played, for the replay and the backtest alike."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.table import Table
from hccp_engine.times import parse_duration

LabelDelay = int | timedelta | Literal["end", "never"]
Rows = NDArray[np.intp]


def parse_label_delay(text: str) -> LabelDelay:
    word = text.strip().lower()
    if word == "end":
        return "end"
    if word == "never":
        return "never"
    if word.isdecimal():
        return int(word)
    try:
        return timedelta(milliseconds=parse_duration(word))
    except InputError, OverflowError:
        raise InputError(
            f"the label delay is a number of samples, a duration such as 8h, 'end' or 'never', not {text!r}"
        ) from None


def schedule(table: Table, delay: LabelDelay) -> Iterator[tuple[Rows, Rows]]:
    """Yield (rows to score, rows whose labels arrive once those are scored), in time order.

    Samples of one instant are scored together. A label arrives once `delay` more samples of its source
    are scored, or else after the source's last sample; or with the first sample that is a duration later.
    """
    runs = table.runs()
    by_source = np.concatenate(runs)
    order = by_source[np.argsort(table.times[by_source], kind="stable")]
    if delay == "never":
        yield order, order[:0]
        return
    due = np.empty(len(table), np.int64)
    if isinstance(delay, timedelta):
        later = np.searchsorted(table.times[order], table.times + delay // timedelta(milliseconds=1))
        due = table.times[order[np.minimum(later, len(order) - 1)]]
    else:
        for run in runs:
            ahead = len(run) if delay == "end" else min(delay, len(run))
            due[run] = table.times[run[np.minimum(np.arange(len(run)) + ahead, len(run) - 1)]]
    labelled = by_source[table.labels[by_source].astype(bool)]
    labelled = labelled[np.argsort(due[labelled], kind="stable")]
    instants, first = np.unique(due[labelled], return_index=True)
    stops = np.searchsorted(table.times[order], instants, side="right")
    start = 0
    for stop, arriving in zip(stops, np.split(labelled, first[1:]), strict=False):
        yield order[start:stop], arriving
        start = stop
    if start < len(order):
        yield order[start:], order[:0]
