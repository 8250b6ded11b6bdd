"""How each sensor of a history fared: missing, constant, frozen or impossible."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine.table import Table

_SHOWN = 20
_LEAST_FROZEN = 30
# How many times the spread of the middle 80% of its readings a sensor must stray to be impossible.
_FAR = 100
# What loggers write for no reading, at any scale.
_STAND_INS = (-9999, -999, -999.9, -999.25, -32768, 32767, 65535, 99999, -99999, 9999)


class Health(NamedTuple):
    """One sensor's. Shares are of all samples.

    Attributes:
        frozen: the share in stretches of one value, far longer than the sensor usually stands still.
        impossible: the number of readings far beyond all others.
        example: one of those.
    """

    sensor: str
    missing: float
    constant: bool
    frozen: float
    impossible: int
    example: float | None


def sensor_health(table: Table) -> list[Health]:
    runs = table.runs()
    order = np.concatenate(runs)
    sources = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    return [_health(name, table.values[order, j], sources) for j, name in enumerate(table.sensors)]


def _health(name: str, column: NDArray[np.float64], sources: NDArray[np.int64]) -> Health:
    known = ~np.isnan(column)
    values, missing = column[known], 1 - float(known.mean())
    if not len(values) or values.min() == values.max():
        return Health(name, missing, len(values) > 0, 0, 0, None)
    starts = np.flatnonzero(np.r_[True, (values[1:] != values[:-1]) | (np.diff(sources[known]) != 0)])
    lengths = np.diff(starts, append=len(values))
    # A switch or a set point stands still by nature, and so does anything at 0 while its machine is stopped.
    is_lively = len(np.unique(values[starts])) > 20
    long = (lengths >= max(_LEAST_FROZEN, 20 * np.quantile(lengths, 0.9))) & (values[starts] != 0) & is_lively
    low, high = np.quantile(values[starts], [0.1, 0.9])
    stray = np.maximum(low - values, values - high) / max(high - low, abs(high) / 100, np.finfo(float).eps)
    far = values[
        (stray > _FAR) & is_lively | (stray > 3) & np.isin(values, _STAND_INS) | (abs(values) > 1e30)
    ]
    example = float(far[0]) if len(far) else None
    return Health(name, missing, False, float(lengths[long].sum() / len(column)), len(far), example)


def health_lines(table: Table) -> list[str]:
    """A short table of the sensors that have something to report, the worst first."""
    every = sensor_health(table)
    ill = [each for each in every if each.missing or each.constant or each.frozen or each.impossible]
    if not ill:
        return ["No sensor is missing, constant, frozen or impossible."]
    ill.sort(key=lambda each: -(each.missing + each.frozen + each.constant / 2 + bool(each.impossible)))
    width = max(6, *(len(each.sensor[:40]) for each in ill[:_SHOWN]))
    lines = [f"{'sensor':<{width}}  missing  constant  frozen  impossible"]
    for each in ill[:_SHOWN]:
        far = f"{each.impossible:,}, such as {each.example:g}" if each.impossible else "-"
        constant = "yes" if each.constant else "-"
        figures = f"{_share(each.missing):>7}  {constant:>8}  {_share(each.frozen):>6}  {far}"
        lines.append(f"{each.sensor[:40]:<{width}}  {figures}")
    if len(ill) > _SHOWN:
        lines.append(f"{len(ill) - _SHOWN:,} more have less to report.")
    if len(ill) < len(every):
        lines.append(f"{len(every) - len(ill):,} of {len(every):,} sensors have nothing to report.")
    return lines


def _share(share: float) -> str:
    return "-" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}"
