"""Each member's report to the fleet topic: the latest answer of its sources, and its own figures."""

import threading
import uuid
from collections import deque
from contextlib import ExitStack
from itertools import compress, count, islice, repeat
from typing import Any, NamedTuple

from numpy.typing import NDArray
from prometheus_client import CollectorRegistry

from consumers.clock import Clock, Every
from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.desk.board import key_of
from hccp_bus.desk.messages import FleetRecord, MemberState, SourceState
from hccp_bus.desk.topics import FLEET
from hccp_bus.settings import Settings
from hccp_engine.answers import STATUSES, Answers
from hccp_engine.model import Model

MEMBER_EVERY_SECONDS = 5
ROUND_SECONDS = 60
"""However many sources there are, each one that sends gets its turn within this."""

_LEAST_A_SECOND, _MOST_NEW_A_SECOND = 50, 2_000
_MOST_BATCHES = 500
_FIGURES = ("hccp_rolling_labelled", "hccp_rolling_errors", "hccp_lag", "hccp_staleness")


class _Batch(NamedTuple):
    """The little that is kept of some answers, since one source that waits pins all of it."""

    heard: int
    classes: tuple[str, ...]
    sources: NDArray[Any]
    times: NDArray[Any]
    status: NDArray[Any]
    sets: NDArray[Any]


class Pulse:
    """The scoring loop only calls `watch`. The rest runs in another thread."""

    def __init__(
        self, bus: Settings, model: Model, registry: CollectorRegistry, stop: threading.Event, clock: Clock
    ) -> None:
        self._bus, self._model, self._stop, self._clock = bus, model, stop, clock
        self._registry = registry
        self._id, self._classes = uuid.uuid4().hex[:12], model.classes
        self._batches: deque[_Batch] = deque(maxlen=_MOST_BATCHES)
        # A source keeps its place in the queue when a later answer takes the place of one that waits.
        self._waiting: dict[str, tuple[_Batch, int]] = {}
        self._reported: set[str] = set()

    def watch(self, answers: Answers) -> None:
        now = round(self._clock.now() * 1000)
        self._batches.append(
            _Batch(now, answers.classes, answers.sources, answers.times, answers.status, answers.sets)
        )

    def run(self, stack: ExitStack) -> None:
        """Report every second until told to stop. Raises if Kafka fails."""
        producer = clients.producer(self._bus, max_block_ms=clients.REQUEST_MS, linger_ms=50)
        stack.callback(clients.abandon, producer)
        topic, encode = self._bus.topic(FLEET.name), codec.encoder(self._bus.format)
        own_turn, stopping = Every(self._clock), False
        while not stopping:
            items: list[FleetRecord] = [*self._sources()]
            if own_turn.due(MEMBER_EVERY_SECONDS):
                items.append(self._member())
            sent = [producer.send(topic, encode(item), key_of(item), partition=0) for item in items]
            for future in sent:
                future.get(clients.REQUEST_MS / 1000)
            stopping = self._stop.wait(1)

    def _sources(self) -> list[SourceState]:
        for _ in range(len(self._batches)):
            batch = self._batches.popleft()
            self._classes = batch.classes
            self._waiting.update(zip(batch.sources.tolist(), zip(repeat(batch), count()), strict=False))
        new = list(islice(self._waiting.keys() - self._reported, _MOST_NEW_A_SECOND))
        self._reported.update(new)
        turns = max(_LEAST_A_SECOND, len(self._reported) // ROUND_SECONDS + 1)
        chosen = dict.fromkeys([*new, *islice(self._waiting, turns)])
        return [_state(source, *self._waiting.pop(source)) for source in chosen]

    def _member(self) -> MemberState:
        figures: dict[str, float] = {}
        for family in self._registry.restricted_registry(_FIGURES).collect():
            figures[family.name] = sum(sample.value for sample in family.samples)
        labelled, errors, lag = (round(figures.get(name, 0)) for name in _FIGURES[:3])
        now = round(self._clock.now() * 1000)
        classes, staleness = list(self._classes), figures.get("hccp_staleness")
        return MemberState(self._id, now, self._model.id, classes, labelled, errors, lag, staleness)


def _state(source: str, batch: _Batch, row: int) -> SourceState:
    names = list(compress(batch.classes, batch.sets[row]))
    return SourceState(source, int(batch.times[row]), batch.heard, STATUSES[batch.status[row]], names)
