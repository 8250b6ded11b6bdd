"""Numbers that are no readings. A model would learn from them where it is in its history, or the answer."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.io.reading.sheet import listing, matches
from hccp_engine.io.tags import key, unit_in

ANSWERS = re.compile(
    r"(is|has|machine|equipment)?(anomal(y|ous|ie)|abnormal|att(?=flag)|attack(ed)?|failure|failed|faulty|outlier|defect(ive)?)"
    r"(flag|label)?|groundtruth|(is|has)fault|fault(flag|label)"
)
"""The `key` of a column of 0 and 1 that says whether a row is faulty."""

_CODES = re.compile(
    r"changepoint|.*(alarm|error|fault|failure|status|event)(code|number|no|id|type|class|word)"
)
_HINTS = re.compile(r"target$|y$|.*(alarm|anomal|fault|fail|label|class|error)")
_COUNTERS = re.compile(r"index|idx|id|row|rowid|no|nr|n|sample|step|")
_IDENTIFIERS = re.compile(r"result|table|series|run|batch|.*(id|index|serial|number)")
_CALENDAR = re.compile(r"year|month|day|hour|minute|(milli)?second|ms|week|weekday|dayof(week|year)|doy")
_TOTALS = re.compile(r"total|count|cumul|accum|energy|hours|runtime|uptime|odometer|seq|record|[kmg]wh")
# Fewer rows than this may rise steadily by chance, or because someone made them up.
_ENOUGH = 30


class Bookkeeping:
    """Judges the columns of some rows, and tells what it left out.

    Args:
        keep: the patterns of columns that are sensors whatever they look like.
    """

    def __init__(self, keep: Sequence[str] | None) -> None:
        self._keep = keep
        self._found: dict[str, list[str]] = {}

    def leaves_out(self, name: str, values: NDArray[np.float64], rows: Order, *, leads: bool = False) -> bool:
        """`leads` says that the column stands before the times and every measurement."""
        why = None if matches(name, self._keep) else _why(name, values, rows, leads)
        if why:
            self._found.setdefault(why, []).append(name)
        return why is not None

    def notes(self) -> list[str]:
        return [
            f"left out as {why}: {listing(names)}; --keep makes a sensor of one"
            for why, names in self._found.items()
        ]


class Order:
    """Rows of `source`, `time` and `label`, with the order that puts each source's in time."""

    def __init__(self, rows: pl.DataFrame) -> None:
        ordered = rows.select("source", "time").with_row_index().sort("source", "time", maintain_order=True)
        self.index = ordered["index"].to_numpy()
        self.times = ordered["time"].to_numpy()
        self.sources = ordered["source"].rle_id().to_numpy()
        self.labels = rows["label"].rank("dense").fill_null(0).to_numpy() if rows["label"].count() else None


def _why(name: str, values: NDArray[np.float64], rows: Order, leads: bool) -> str | None:
    word, known = key(name), ~np.isnan(values)
    is_whole = not (values[known][:1000] % 1).any() and not (values[known] % 1).any()
    if leads and is_whole and _IDENTIFIERS.fullmatch(word):
        return "identifiers"
    if is_whole and known.any() and (_CODES.fullmatch(word) or ANSWERS.fullmatch(word)):
        return "codes that give the answer away"
    if is_whole and known.any() and _CALENDAR.fullmatch(word):
        return "parts of the time"
    if is_whole and _COUNTERS.fullmatch(word) and 2 * (np.abs(np.diff(values)) == 1).sum() >= len(values):
        return "counters"
    if is_whole and rows.labels is not None and _repeats_labels(word, values, rows.labels):
        return "codes that give the answer away"
    if not _may_rise(values, rows):
        return None
    present = known[rows.index]
    ordered, same = values[rows.index][present], np.diff(rows.sources[present]) == 0
    steps = np.diff(ordered)[same]
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    counts_up = is_whole and rises >= _ENOUGH / 3 and rises == (steps == 1).sum() and not falls
    if rises < _ENOUGH and not (counts_up and len(steps) > _ENOUGH):
        return None
    if is_whole and (steps == 1).sum() > 0.9 * len(steps):
        return "counters"
    is_named = _TOTALS.search(word) or (unit_in(name) or "").lower().endswith("wh")
    # A total may start again, each day or when it overflows. Without such a name, so does a filter's fouling.
    is_steady = falls <= rises // 10 if is_named else not falls
    return "running totals" if is_steady and _only_resets(ordered, same) else None


def _may_rise(values: NDArray[np.float64], rows: Order) -> bool:
    """A quick look, since nearly every real sensor falls often within its first rows."""
    falls = (np.diff(values[rows.index[:2_000]]) < 0) & (np.diff(rows.sources[:2_000]) == 0)
    return bool(falls.sum() < 400)


def _only_resets(ordered: NDArray[np.float64], same: NDArray[np.bool_]) -> bool:
    falls = same & (np.diff(ordered) < 0)
    return bool(ordered.min() >= 0 and (ordered[1:][falls] < ordered[:-1][falls] / 2).all())


def _repeats_labels(word: str, values: NDArray[np.float64], labels: NDArray[np.int64]) -> bool:
    """Whether each class has its own number. With two classes a switch may do so too, so the name decides."""
    rows = (labels > 0) & ~np.isnan(values)
    pairs = pl.DataFrame({"label": labels[rows], "value": values[rows]}).unique()
    classes, numbers = pairs["label"].n_unique(), pairs["value"].n_unique()
    if rows.sum() < _ENOUGH or numbers < 2 or len(pairs) != classes:
        return False
    return numbers == classes > 2 or _HINTS.match(word) is not None


def as_labels(name: str, cells: pl.Series, normal_label: str) -> pl.Series | None:
    """The labels in a column such as `anomaly`: normal for 0, and the column's name for 1."""
    meanings: Mapping[str, str] = {"0": normal_label, "false": normal_label, "1": name, "true": name}
    cells = cells.str.to_lowercase().str.replace(r"[.,]0*$", "")
    if not cells.count() or not cells.drop_nulls().is_in(list(meanings)).all():
        return None
    return cells.replace(meanings)
