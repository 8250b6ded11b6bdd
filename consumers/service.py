"""The process behind `hccp serve`: it warms the model up, and keeps a member running."""

import logging
import threading
from contextlib import ExitStack

import numpy as np

from consumers.clock import SYSTEM_CLOCK, Clock
from consumers.member import Member, Process
from consumers.ops.endpoints import Health
from consumers.ops.gc_tuning import Collector
from consumers.ops.metrics import Metrics
from consumers.ops.supervisor import keep_running
from consumers.options import Options
from consumers.pacer import Pacer
from consumers.startup import Startup
from consumers.storage.connection import Connection
from consumers.storage.intervals import Intervals
from hccp_bus._kafka_python import bulk_send, record_batch
from hccp_bus.codecs.alarms import encode_alarms
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import NO_RECORDS
from hccp_bus.settings import Format, Settings
from hccp_engine.answers import Issued
from hccp_engine.model import Model
from hccp_engine.monitor import Monitor

log = logging.getLogger(__name__)


def run(
    bus: Settings,
    model: Model,
    options: Options,
    metrics: Metrics,
    health: Health,
    stop: threading.Event,
    admitted: threading.Event | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> None:
    """Score until `stop` is set. Raises only what waiting can't cure.

    `admitted` is set once the model and the format have proved right for these topics.
    """
    metrics.epsilon.set(options.epsilon)
    monitor = options.new_replica(model).monitor
    metrics.info.labels(model.id, model.method, monitor.guarantee).set(1)
    metrics.add_classes(model.classes)
    metrics.ready.set_function(lambda: health.why_not_ready() is None)
    metrics.stalled.set_function(health.watchdog.seconds)
    for caution in model.cautions(options.epsilon, options.false_incidents):
        log.warning("%s", caution)
    _warm_up(monitor, bus.format)
    del monitor
    process = Process(
        model=model,
        options=options,
        clock=clock,
        metrics=metrics,
        pacer=Pacer(clock, len(model.sensors)),
        watchdog=health.watchdog,
        startup=Startup(change_sensors=options.change_sensors, passed=admitted or threading.Event()),
        collector=Collector(clock),
    )

    def connect(stack: ExitStack) -> Member:
        return Member(Connection(stack, bus), process)

    def on_failure() -> None:
        process.pacer.note_failure()
        metrics.reconnects.inc()
        metrics.release()

    keep_running(connect, health, stop, on_failure, clock)


def _warm_up(monitor: Monitor, format: Format) -> None:
    """Load or compile the kernels before the group starts to wait for this member."""
    model, rows = monitor.model, 32
    sources, times = ["warm-up"] * rows, np.arange(2 * rows) * max(model.interval, 1)
    answers = monitor.score(
        sources, times[:rows], np.random.default_rng(0).normal(size=(rows, len(model.sensors)))
    )
    monitor.apply(examples := monitor.examples(answers, [model.normal, model.classes[-1]] * (rows // 2)))
    monitor.score(sources, times[rows:], answers.values)
    monitor.score(["alone"], times[:1], answers.values[:1])
    monitor.retract(examples)
    Issued.from_bytes(answers.to_bytes())
    SampleDecoder(model.sensors, format).decode(NO_RECORDS)
    encode_alarms(answers, model.sensors, 0, format)
    record_batch.warm_up()
    bulk_send.warm_up()
    Intervals().at(times)
