"""Setting the detector's level from how many false incidents the user can bear."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine.io.packing import as_records
from hccp_engine.times import duration_text

LEVELS = np.array([0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6.5])
"""What the model's limits may be multiplied by."""
DEFAULT_LEVEL = 3

DAY = 86_400_000

_TALLY = np.dtype([("false", np.int64), ("ticks", np.int64), ("leads", np.int64)])


class HeldOutNormal(NamedTuple):
    """The incidents that normal running opened at each of `LEVELS` while it was held out, and its length."""

    false: NDArray[np.int64]
    days: float

    def cautions(self, budget: float) -> list[str]:
        wanted = f"one false incident in {duration_text(DAY / budget)}"
        if not self.days:
            return [
                f"this model has no held-out normal running to set a budget of {wanted} by; train it again."
            ]
        if self.days * budget < 1:
            return [
                f"the history is too short to support {wanted}: it has {duration_text(DAY * self.days)} of "
                "normal running. The level is one at which that opened no incident, and more may come."
            ]
        if self.false[-1] > self.days * budget:
            return [
                f"no level keeps the history's normal running to {wanted}; look for unlabelled faults in it."
            ]
        return []


class Budget:
    """Held-out normal running, and for each level what was issued at it and then confirmed as normal."""

    def __init__(self, held_out: HeldOutNormal, interval: float) -> None:
        self._held_out, self._tick = held_out, interval / DAY
        self.tallies = np.zeros(len(LEVELS), _TALLY)

    def count(self, levels: NDArray[np.int8], leads: NDArray[np.int32], sign: int) -> None:
        ticks = (levels >= 0) & (levels < len(LEVELS))
        for name, weights in (("false", leads > 0), ("ticks", ticks), ("leads", leads)):
            counts = np.bincount(levels[ticks], weights[ticks], len(LEVELS))
            self.tallies[name] += sign * counts.astype(np.int64)

    def load(self, stored: dict[str, Any]) -> None:
        self.tallies[:] = as_records(stored, _TALLY)

    def level(self, budget: float | None) -> int:
        """The lowest level within a budget of false incidents a day, and the default without one.

        A level under the default must be within it even if one more had come.
        """
        if budget is None:
            return DEFAULT_LEVEL
        tallies = self.tallies
        false = (
            np.maximum.accumulate(self._held_out.false[::-1])[::-1] + tallies["false"][::-1].cumsum()[::-1]
        )
        # Operators may confirm nothing but the false incidents, so the quiet time before each counts too.
        days = self._held_out.days + self._tick * np.maximum(tallies["ticks"], tallies["leads"]).cumsum()
        within = false + (np.arange(len(LEVELS)) < DEFAULT_LEVEL) <= budget * days
        return int(within.argmax()) if within.any() else len(LEVELS) - 1
