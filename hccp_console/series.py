"""What a panel of trends draws (see static/trends.js), cut down to what a screen can show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.answers import STATUSES

BAND_DEVIATIONS = 3

_GAP = 10  # times the usual interval

Times = NDArray[np.int64]
Floats = NDArray[np.float64]
Mark = list[Any]  # start, end, style, and perhaps a title and a link


def usual_step(times: Times) -> int:
    return max(int(np.median(np.diff(times))), 1) if len(times) > 1 else 1


def extremes(values: Floats, points: int) -> NDArray[np.intp]:
    """Up to this many rows: each stretch's lowest and highest, so that no spike is lost."""
    rows = np.arange(len(values))
    if len(rows) > points:
        size = -(-len(rows) // (points // 2))
        padded = np.pad(values, (0, -len(rows) % size), mode="edge").reshape(-1, size)
        lowest = np.nan_to_num(padded, nan=np.inf).argmin(axis=1)
        highest = np.nan_to_num(padded, nan=-np.inf).argmax(axis=1)
        rows = np.unique(np.minimum(np.array([lowest, highest]) + rows[::size], len(rows) - 1))
    return rows


def chart(name: str, about: str, times: Times, values: Floats, band: Sequence[float], points: int) -> Any:
    """One sensor's line, broken where samples are lacking.

    Args:
        band: the centre and the deviation of normal running.
    """
    rows = extremes(values, points)
    runs = np.concatenate([[0], np.cumsum(np.diff(times) > _GAP * usual_step(times))])[rows]
    breaks = np.flatnonzero(np.diff(runs)) + 1
    x = np.insert(times[rows], breaks, times[rows][breaks - 1] + 1)
    y = np.insert(values[rows], breaks, np.nan)
    low, high = (_number(band[0] + side * BAND_DEVIATIONS * band[1]) for side in (-1, 1))
    return {
        "name": name,
        "about": about,
        "steps": np.diff(x, prepend=0).tolist(),
        "values": list(map(_number, y.tolist())),
        "band": None if low is None or high is None else [low, high],
    }


def most_telling(values: Floats, inside: NDArray[np.bool_], centre: Floats, deviation: Floats) -> list[int]:
    """All columns, first those whose level or spread inside a stretch differs most from that outside it.

    Where no row is outside, or none inside, they are set against normal running.
    """
    with np.errstate(all="ignore"):
        scores = np.nan_to_num((values - centre) / deviation).clip(-1e6, 1e6)
    if inside.all() or not inside.any():
        change = np.abs(scores).sum(axis=0)
    else:
        within, without = scores[inside], scores[~inside]
        change = np.abs(within.mean(axis=0) - np.median(without, axis=0))
        change += np.abs(within.std(axis=0) - without.std(axis=0))
    return list(np.argsort(-change, kind="stable").tolist())


def status_marks(times: Times, status: NDArray[Any], most: int) -> list[Mark]:
    """Runs of one status. If they are too many, each of `most` stretches takes its commonest."""
    if not len(times):
        return []
    step = usual_step(times)
    ends, parted = times + step, np.diff(times) > _GAP * step
    if np.count_nonzero(np.diff(status) | parted) >= most:
        bucket = ((times - times[0]) * (most / (ends[-1] - times[0]))).astype(np.int64)
        tally = np.bincount(bucket * len(STATUSES) + status, minlength=most * len(STATUSES))
        status = tally.reshape(-1, len(STATUSES)).argmax(axis=1)[bucket]
        parted &= np.diff(bucket) > 0
    firsts = np.flatnonzero(np.concatenate([[True], (np.diff(status) != 0) | parted]))
    lasts = np.append(firsts[1:], len(times)) - 1
    names = np.array(STATUSES)[status[firsts]]
    return [
        list(mark) for mark in zip(*(a.tolist() for a in (times[firsts], ends[lasts], names)), strict=True)
    ]


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if np.isfinite(value) else None
