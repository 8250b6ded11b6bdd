"""Keeping a worker running: waiting for Kafka, and starting afresh after each failure."""

import gc
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Protocol

from kafka.errors import AuthorizationError, InvalidSessionTimeoutError, KafkaError

from consumers.clock import SYSTEM_CLOCK, Clock, Every
from consumers.ops.endpoints import Health
from hccp_bus.errors import MissingTopics, Unreachable
from hccp_engine.errors import InputError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_SURPRISE_SECONDS = 60


class Worker(Protocol):
    """Does a job in short steps. It is never repaired: after a failure another is built from Kafka."""

    @property
    def obstacle(self) -> str | None:
        """Why it isn't ready, if it isn't."""

    def step(self) -> None: ...


def keep_running(
    connect: Callable[[ExitStack], Worker],
    health: Health,
    stop: threading.Event,
    on_failure: Callable[[], None] = lambda: None,
    clock: Clock = SYSTEM_CLOCK,
) -> None:
    """Run a worker until `stop` is set. Raises only what waiting can't cure.

    Args:
        connect: builds a worker, and puts whatever must be closed after it on the stack.
        on_failure: called when a worker that had been built has failed.
    """
    told, surprises = None, Every(clock)
    health.report("connecting to Kafka")
    while not stop.is_set():
        worker = None
        try:
            with ExitStack() as stack:
                worker = connect(stack)
                _work(worker, health, stop)
                break
        except AuthorizationError:
            raise
        except InvalidSessionTimeoutError:
            raise InputError(
                "the brokers don't allow this --session-timeout; see their group.min.session.timeout.ms"
            ) from None
        except (KafkaError, Unreachable, MissingTopics) as error:
            health.report(f"waiting for Kafka: {error}")
            health.watchdog.failed(str(error))
            if worker or str(error) != told:
                told = str(error)
                log.warning("%s: %s", "starting afresh" if worker else "waiting for Kafka", error)
        except InputError:
            raise
        except Exception:
            # A fresh start cures a stray error in the client library. One that repeats ends the process.
            if not surprises.due(_SURPRISE_SECONDS):
                raise
            log.exception("starting afresh after an unexpected error")
        if worker:
            on_failure()
        health.watchdog.tell()
        stop.wait(_RETRY_SECONDS)
        del worker
        gc.collect()
    log.info("stopped")


def _work(worker: Worker, health: Health, stop: threading.Event) -> None:
    was_ready = False
    while not stop.is_set():
        worker.step()
        health.report(obstacle := worker.obstacle)
        health.watchdog.tell()
        if not obstacle and not was_ready:
            log.info("ready")
        was_ready = not obstacle
    health.report("stopping")
