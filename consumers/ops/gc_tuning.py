"""Keeping a member's memory small without long pauses."""

import ctypes
import gc
import platform

from consumers.clock import SYSTEM_CLOCK, Clock, Every

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_FULL_EVERY_SECONDS = 60


class Collector:
    """Takes over garbage collection for the process.

    Python's own collector counts objects, so it would run dozens of times within a batch and find nothing.
    """

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        gc.collect()
        gc.freeze()
        gc.disable()
        if platform.libc_ver()[0] == "glibc":
            tune = ctypes.CDLL(None).mallopt
            tune(_M_ARENA_MAX, 1)  # It would keep a heap for each client's thread,
            tune(_M_MMAP_THRESHOLD, 32 << 20)  # and get each batch's arrays from the system afresh.
            tune(_M_TRIM_THRESHOLD, 128 << 20)
        self._full = Every(clock)

    def collect(self) -> None:
        """Call between batches."""
        gc.collect(2 if self._full.due(_FULL_EVERY_SECONDS) else 0)
