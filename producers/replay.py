"""Playing a table into Kafka.

A label must arrive N samples after its own was scored, however fast or slow the members are. So the replay
reads their answers: it holds each label until the samples before it are answered, and keeps samples from
running far ahead of the answers.
"""

import functools
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Identity
from hccp_bus.reader import Reader, latest_records
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, LABELS, REJECTED, SENSORS
from hccp_engine.evaluation.schedule import LabelDelay
from producers.publisher import Publisher
from producers.script import Script

# Long enough for a member that starts with the replay to join its group.
_JOIN_SECONDS = 4.0
# Long enough for a member to restore its state, or for the group to replace one that has died.
_ANSWER_SECONDS = 60.0
_LAST_REJECTIONS_SECONDS = 0.5
_BURST = 2_000
_RECENT_OFFSETS = 5_000


@dataclass
class Tally:
    """What a replay has sent, and what has been answered.

    Attributes:
        waiting: whether it is waiting for answers. It stops if none comes.
        alarms: the records of the alarms that the last step read.
        rejected: the number of its samples and labels that members rejected, by topic.
        first_rejection: the first of those, by topic.
    """

    waiting: bool
    samples: int = 0
    labels: int = 0
    answered: int = 0
    alarms: list[Any] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    first_rejection: dict[str, Rejection] = field(default_factory=dict)


def usual_lead(delay: LabelDelay) -> int:
    """Each wait for answers costs a round trip, so a little of the delay's precision is traded for speed."""
    return max(10, delay // 2) if isinstance(delay, int) else 500


def latest_times(settings: Settings) -> dict[str, int]:
    """The time of the last sample of each source that is near the end of the sensors topic."""
    times = {}
    for record in latest_records(settings, SENSORS, _RECENT_OFFSETS):
        with suppress(Unreadable):
            sample = codec.identify_sample(record.value, settings.format)
            times[sample.source] = sample.time
    return times


def play(
    settings: Settings,
    script: Script,
    *,
    rate: float | None = None,
    wait: bool = True,
    is_served: Callable[[], bool] = lambda: True,
) -> Iterator[Tally]:
    """Play the script, yielding the same `Tally` after each small step.

    Args:
        rate: the most samples a second, over all sources.
        wait: whether to wait for the members' answers.
        is_served: tells whether any member is running. It is asked once if answers are slow to start.
    """
    tally = Tally(waiting=wait)
    with ExitStack() as stack:
        publisher = stack.enter_context(Publisher(settings, SENSORS, *[LABELS] * script.has_labels))
        reader = stack.enter_context(Reader(settings, ALARMS, REJECTED, from_start=False)) if wait else None
        ledger = _Ledger(settings, tally)
        pace = _Pace(rate, time.monotonic())
        patience = _Patience(is_served)
        while tally.answered < len(script) or script.has_labels:
            for label in script.take_labels(tally.answered):
                publisher.send(label)
                tally.labels += 1
            allowed = script.sendable(tally.answered) if tally.waiting else len(script)
            count = pace.take(min(allowed - tally.samples, _BURST), time.monotonic())
            for sample in script.samples(tally.samples, tally.samples + count):
                publisher.send(sample)
                ledger.expect(sample.source, sample.time)
            tally.samples += count
            pause = 0.0 if count == _BURST else pace.pause
            if reader and tally.waiting:
                answered = ledger.settle(reader.poll(pause))
                tally.waiting = patience.lasts(answered or tally.answered == tally.samples)
            else:
                # Flushing bounds memory, and puts each sample in Kafka before its label.
                publisher.flush()
                ledger.write_off()
                time.sleep(pause if rate else 0)
            yield tally
        publisher.flush()
        if reader and tally.waiting and tally.labels:
            deadline = time.monotonic() + _LAST_REJECTIONS_SECONDS
            while time.monotonic() < deadline:
                ledger.settle(reader.poll(0.1))
                yield tally


class _Patience:
    """How long to wait for an answer."""

    def __init__(self, is_served: Callable[[], bool]) -> None:
        self._is_served = functools.cache(is_served)
        self._last_answer: float | None = None
        self._start = time.monotonic()

    def lasts(self, up_to_date: bool) -> bool:
        now = time.monotonic()
        if up_to_date:
            self._last_answer = now
        if self._last_answer is not None:
            return now - self._last_answer < _ANSWER_SECONDS
        waited = now - self._start
        return waited < _JOIN_SECONDS or (waited < _ANSWER_SECONDS and self._is_served())


class _Pace:
    """A token bucket, which after a stall makes up for no more than a moment of lost time."""

    def __init__(self, rate: float | None, now: float) -> None:
        self._rate = rate = rate if rate and math.isfinite(rate) else None
        self._tokens = 1.0
        self._then = now
        self.pause = min(0.05, max(0.005, 0.5 / rate)) if rate else 0.05

    def take(self, wanted: int, now: float) -> int:
        if not self._rate:
            return wanted
        self._tokens = min(self._tokens + (now - self._then) * self._rate, 1 + self._rate / 4)
        self._then = now
        taken = min(wanted, int(self._tokens))
        self._tokens -= taken
        return taken


class _Ledger:
    """Which of the samples sent still lack an answer: an alarm, or a rejection."""

    def __init__(self, settings: Settings, tally: Tally) -> None:
        self._tally = tally
        self._of_alarm = codec.decoder(Identity, settings.format)
        self._of_sample = partial(codec.identify_sample, format=settings.format)
        self._alarms = settings.topic(ALARMS.name)
        self._labels = settings.topic(LABELS.name)
        self._keys: set[bytes] = set()
        self._in_order: deque[Identity] = deque()
        self._open: set[Identity] = set()

    def expect(self, source: str, time: int) -> None:
        sample = Identity(source, time)
        self._keys.add(source.encode())
        self._in_order.append(sample)
        self._open.add(sample)

    def settle(self, records: list[Any]) -> bool:
        """Take in alarms and rejections, and tell whether any was the answer to a sample of ours."""
        tally, before = self._tally, len(self._open)
        tally.alarms = []
        for record in records:
            if record.key not in self._keys:
                continue
            if record.topic == self._alarms:
                if self._close(self._of_alarm, record.value):
                    tally.alarms.append(record)
                continue
            rejection = Rejection.of(record)
            if rejection.topic == self._labels or self._close(self._of_sample, record.value):
                tally.rejected[rejection.topic] += 1
                tally.first_rejection.setdefault(rejection.topic, rejection)
        while self._in_order and self._in_order[0] not in self._open:
            self._in_order.popleft()
            tally.answered += 1
        return len(self._open) < before

    def write_off(self) -> None:
        """Treat every sample sent as answered."""
        self._in_order.clear()
        self._open.clear()
        self._tally.answered = self._tally.samples
        self._tally.alarms = []

    def _close(self, identify: Callable[[bytes | None], Identity], value: bytes | None) -> bool:
        try:
            self._open.remove(identify(value))
        except Unreadable, KeyError:
            return False
        return True
