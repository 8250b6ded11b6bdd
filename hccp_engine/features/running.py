"""The condition under which a source counts as running, such as `flow > 5 and speed > 100`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine.errors import InputError

Condition = NDArray[Any]
"""Comparisons of `COMPARISON`. The source runs if all those of any one group hold, or if there are none."""

COMPARISON = np.dtype(
    [
        ("group", np.int64),
        ("sensor", np.int64),
        ("value", np.float64),
        ("below", np.bool_),
        ("equal", np.bool_),
        ("above", np.bool_),
    ]
)

_COMPARISON = re.compile(r"(.+?)\s*(<=|>=|==|!=|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.I)
_EXAMPLE = "write it as 'flow > 5', with 'and' or 'or' between comparisons"


def parse_condition(text: str, sensors: Sequence[str]) -> Condition:
    """A blank text means always running."""
    comparisons = []
    # A joining word follows a number, so one inside a sensor's name is left alone.
    for group, words in enumerate(re.split(r"(?i)(?<=[\d.])\s+or\s+", text.strip()) if text.strip() else ()):
        for part in re.split(r"(?i)(?<=[\d.])\s+and\s+", words):
            if not (match := _COMPARISON.fullmatch(part)):
                raise InputError(f"can't read {part!r} in --running; {_EXAMPLE}")
            name, sign, value = match.groups()
            outcomes = (True, False, True) if sign == "!=" else ("<" in sign, "=" in sign, ">" in sign)
            comparisons.append((group, _sensor(name.strip("\"'`"), sensors), float(value), *outcomes))
    return np.array(comparisons, COMPARISON)


def _sensor(name: str, sensors: Sequence[str]) -> int:
    if name in sensors:
        return sensors.index(name)
    alike = [j for j, sensor in enumerate(sensors) if sensor.casefold() == name.casefold()]
    if len(alike) != 1:
        some = ", ".join(map(repr, sensors[:10]))
        raise InputError(f"--running names {name!r}, which is not a sensor; the sensors include {some}")
    return alike[0]


@kernel
def is_running(condition: Condition, readings: NDArray[np.float64]) -> int:
    """1 or 0, or -1 where a missing reading leaves it open."""
    verdict, group = 0 if len(condition) else 1, 1
    for i in range(len(condition)):
        each = condition[i]
        x = readings[each.sensor]
        if np.isnan(x):
            group = -abs(group)
        elif not (each.below if x < each.value else each.above if x > each.value else each.equal):
            group = 0
        if i + 1 == len(condition) or condition[i + 1].group != each.group:
            if group == 1:
                return 1
            verdict, group = min(verdict, group), 1
    return verdict
