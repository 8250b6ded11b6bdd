"""Running the desk and the pulse beside a scoring member, which no failure of theirs may disturb."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from kafka.errors import AuthorizationError, KafkaError
from prometheus_client import Gauge

from consumers.clock import SYSTEM_CLOCK, Clock
from consumers.desk.desk import Desk
from consumers.desk.metrics import DeskMetrics
from consumers.desk.options import DeskOptions
from consumers.desk.pulse import Pulse
from consumers.ops.metrics import Metrics
from consumers.options import Options
from hccp_bus.desk.topics import DESK_TOPICS
from hccp_bus.errors import BusError, Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import partition_counts
from hccp_engine.model import Model

log = logging.getLogger(__name__)

_THREADS = ("desk", "pulse")
_RETRY_SECONDS, _REFUSED_SECONDS = 1, 10
_LEAVE_SECONDS = 3


@contextmanager
def running(
    bus: Settings,
    model: Model,
    scoring: Options,
    options: DeskOptions,
    metrics: Metrics,
    clock: Clock = SYSTEM_CLOCK,
) -> Iterator[threading.Event]:
    """The threads run for as long as the `with` block, once the event that it gives is set.

    A member with the wrong model or format is turned away, and must not touch the board meanwhile.
    """
    admitted = threading.Event()
    stop, own = threading.Event(), DeskMetrics(options.console_url, bus.prefix, clock)
    metrics.registry.register(own)
    meaning = "The errors beyond 1.25 ε n that the model may show in healthy running."
    Gauge("hccp_tolerated_burst", meaning, registry=metrics.registry).set(
        model.tolerated_burst(scoring.epsilon)
    )
    pulse = Pulse(bus, model, metrics.registry, stop, clock)
    metrics.watchers.append(pulse.watch)

    def keep_desk(stack: ExitStack) -> None:
        desk = Desk(stack, bus, model, (scoring, options), own, clock)
        while not stop.is_set():
            desk.step()

    def keep_pulse(stack: ExitStack) -> None:
        partition_counts(bus, DESK_TOPICS)
        pulse.run(stack)

    # The log's lines about the group are about the scoring group.
    logging.getLogger("consumers.transport.session").addFilter(lambda record: record.threadName != "desk")
    threads = [
        threading.Thread(target=_persist, args=(name, work, admitted, stop), name=name, daemon=True)
        for name, work in zip(_THREADS, (keep_desk, keep_pulse), strict=True)
    ]
    for thread in threads:
        thread.start()
    try:
        yield admitted
    finally:
        stop.set()
        for thread in threads:
            thread.join(_LEAVE_SECONDS / len(threads))


def _persist(
    name: str, work: Callable[[ExitStack], None], admitted: threading.Event, stop: threading.Event
) -> None:
    while not admitted.wait(0.1) and not stop.is_set():
        pass
    told = None
    while not stop.is_set():
        pause = _REFUSED_SECONDS
        try:
            with ExitStack() as stack:
                work(stack)
        except (BusError, KafkaError) as error:
            reason = str(error)
            if isinstance(error, AuthorizationError):
                reason = f"Kafka refused this user ({error}); give it the member's ACLs of docs/security.md"
            elif isinstance(error, Unreachable | KafkaError):
                pause = _RETRY_SECONDS
            if reason != told:
                told = reason
                lost = "incidents' state, actions and receipts" if name == "desk" else "reports on sources"
                log.warning("scoring goes on, but %s are on hold: %s", lost, reason)
        except Exception:
            log.exception("scoring goes on, but the %s failed and will start again", name)
        stop.wait(pause)
