"""Keeping a member's memory small without long pauses."""

import ctypes
import gc
import platform
import time

_M_ARENA_MAX = -8
_FULL_EVERY_SECONDS = 60


class Collector:
    """Takes over garbage collection for the process.

    Python's own collector counts objects, so it would run dozens of times within a batch and find nothing.
    """

    def __init__(self) -> None:
        gc.collect()
        gc.freeze()
        gc.disable()
        if platform.libc_ver()[0] == "glibc":  # It would keep a heap for each client's thread.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        self._last_full = time.monotonic()

    def collect(self) -> None:
        """Call between batches."""
        if time.monotonic() < self._last_full + _FULL_EVERY_SECONDS:
            gc.collect(0)
        else:
            gc.collect()
            self._last_full = time.monotonic()
