"""Noticing records that wait while nothing of their partition is committed, whatever the cause."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from kafka import TopicPartition

from consumers.clock import SYSTEM_CLOCK, Clock, Every

log = logging.getLogger(__name__)

STALL_SECONDS = 30
_TELL_EVERY_SECONDS = 60


@dataclass
class _Wait:
    since: float
    cause: str
    suspect: bool


class Watchdog:
    """Outlives each worker, so that starting afresh again and again doesn't look like progress.

    A partition is *suspect* if records waited there when a worker started. It counts as stuck at once, so
    that a process which keeps crashing is never ready in between.
    """

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock, self._told = clock, Every(clock)
        self._waits: dict[TopicPartition, _Wait] = {}
        self._failure = ""

    @property
    def suspects(self) -> list[TopicPartition]:
        return [partition for partition, wait in self._waits.items() if wait.suspect]

    def waiting(self, partition: TopicPartition, cause: str, *, suspect: bool = False) -> None:
        wait = self._waits.setdefault(partition, _Wait(self._clock.monotonic(), cause, suspect))
        wait.cause, wait.suspect = cause, wait.suspect or suspect

    def clear(self, partition: TopicPartition) -> None:
        """Some of its records have been committed, or none waits."""
        self._waits.pop(partition, None)
        if not self._waits:
            self._failure = ""

    def keep_only(self, partitions: Collection[TopicPartition]) -> None:
        for partition in self._waits.keys() - partitions:
            self.clear(partition)

    def failed(self, error: str) -> None:
        self._failure = error

    def seconds(self) -> float:
        """The longest wait."""
        now = self._clock.monotonic()
        return max((now - wait.since for wait in list(self._waits.values())), default=0)

    def obstacle(self) -> str | None:
        now = self._clock.monotonic()
        for (topic, number), wait in sorted(self._waits.copy().items(), key=lambda item: item[1].since):
            if wait.suspect or now > wait.since + STALL_SECONDS:
                failure = f"; the last failure was: {self._failure}" if self._failure else ""
                return (
                    f"records of {topic}-{number} have waited {now - wait.since:.0f} s with no progress: "
                    f"{wait.cause}{failure}"
                )
        return None

    def tell(self) -> None:
        """Log a stall, now and then."""
        if self.seconds() > STALL_SECONDS and self._told.due(_TELL_EVERY_SECONDS):
            log.error("%s", self.obstacle())
