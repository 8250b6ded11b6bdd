"""Keeping a member's memory small without long pauses."""

import ctypes
import gc
import platform

from consumers.clock import SYSTEM_CLOCK, Clock, Every

_M_ARENA_MAX = -8
_FULL_EVERY_SECONDS = 60


class Collector:
    """Takes over garbage collection for the process.

    Python's own collector counts objects, so it would run dozens of times within a batch and find nothing.
    """

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        gc.collect()
        gc.freeze()
        gc.disable()
        if platform.libc_ver()[0] == "glibc":  # It would keep a heap for each client's thread.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        self._full = Every(clock)

    def collect(self) -> None:
        """Call between batches."""
        gc.collect(2 if self._full.due(_FULL_EVERY_SECONDS) else 0)
