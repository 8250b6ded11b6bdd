"""The time. Whatever needs it is handed a clock, so that a test can hand it another."""

import time


class Clock:
    """The system's clocks, in seconds."""

    def now(self) -> float:
        """Since the Unix epoch. It may jump, so it dates records and measures nothing."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


SYSTEM_CLOCK = Clock()


class Every:
    """Something to do now and then, starting at once."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._last = clock, float("-inf")

    def due(self, seconds: float) -> bool:
        """Whether this long has passed since it last said yes."""
        if (now := self._clock.monotonic()) < self._last + seconds:
            return False
        self._last = now
        return True
