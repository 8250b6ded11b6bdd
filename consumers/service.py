"""Keeping a member running: waiting for Kafka, and starting afresh after each failure."""

import gc
import logging
import threading
import time
from contextlib import ExitStack

import numpy as np
from kafka.errors import AuthorizationError, InvalidSessionTimeoutError, KafkaError

from consumers.member import Member
from consumers.ops.endpoints import Health
from consumers.ops.gc_tuning import Collector
from consumers.ops.metrics import Metrics
from consumers.options import Options
from consumers.transport.connection import Connection
from hccp_bus.errors import MissingTopics, Unreachable
from hccp_bus.settings import Settings
from hccp_engine.errors import InputError
from hccp_engine.model import Model
from hccp_engine.monitor import Monitor

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_SURPRISE_SECONDS = 60


def run(
    bus: Settings, model: Model, options: Options, metrics: Metrics, health: Health, stop: threading.Event
) -> None:
    """Score until `stop` is set. Raises only what waiting can't cure."""
    metrics.epsilon.set(options.epsilon)
    monitor = options.new_shared(model).monitor
    metrics.info.labels(model.id, model.method, monitor.guarantee).set(1)
    metrics.add_classes(model.classes)
    metrics.ready.set_function(lambda: health.why_not_ready() is None)
    for caution in model.cautions(options.epsilon):
        log.warning("%s", caution)
    _warm_up(monitor)
    del monitor
    collector = Collector()
    told, surprised = None, float("-inf")
    while not stop.is_set():
        member = None
        try:
            with ExitStack() as stack:
                member = Member(Connection(stack, bus), model, options, metrics)
                _score(member, health, collector, stop)
        except AuthorizationError:
            raise
        except InvalidSessionTimeoutError:
            raise InputError(
                "the brokers don't allow this --session-timeout; see their group.min.session.timeout.ms"
            ) from None
        except (KafkaError, Unreachable, MissingTopics) as error:
            health.report(f"waiting for Kafka: {error}")
            if member:
                metrics.reconnects.inc()
            if member or str(error) != told:
                told = str(error)
                log.warning("%s: %s", "starting afresh" if member else "waiting for Kafka", error)
        except InputError:
            raise
        except Exception:
            # A fresh start cures a stray error in the client library. One that repeats ends the process.
            if time.monotonic() < surprised + _SURPRISE_SECONDS:
                raise
            surprised = time.monotonic()
            metrics.reconnects.inc()
            log.exception("starting afresh after an unexpected error")
        metrics.release()
        stop.wait(_RETRY_SECONDS)
        del member
        gc.collect()
    log.info("stopped")


def _score(member: Member, health: Health, collector: Collector, stop: threading.Event) -> None:
    was_ready = False
    while not stop.is_set():
        member.step()
        collector.collect()
        ready = member.ready
        health.report(None if ready else "joining the group or restoring its partitions")
        if ready and not was_ready:
            log.info("ready")
        was_ready = ready
    health.report("stopping")


def _warm_up(monitor: Monitor) -> None:
    """Load or compile the kernels before the group starts to wait for this member."""
    model, sources, times = monitor.model, ["warm-up"] * 2, np.arange(2)
    answers = monitor.score(sources, times, np.zeros((2, len(model.sensors))))
    monitor.learn(answers, [model.normal] * 2)
    monitor.score(sources, times + 2, answers.values)
