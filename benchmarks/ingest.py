"""`hccp ingest` beside a Quix Streams window: single readings to samples, exactly once, on one core."""

import json
import statistics
import time
from collections.abc import Callable

import msgpack
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks import environments
from benchmarks.rig import Rig, Scorer
from benchmarks.timing import duration, figure, one_core, other_cores, print_table
from benchmarks.workbench import Command, Workbench, hccp
from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec, create_topics
from hccp_ingest.topics import INGEST_TOPICS

QUIX = f"{environments.named('quixstreams')}, a tumbling window"
SOURCES, EVERY, WAIT = 100, 1_000, 2_000
START = 1_767_225_600_000

Form = Callable[[str, int, dict[str, float]], list[bytes]]


def one_tag_a_record(source: str, moment: int, values: dict[str, float]) -> list[bytes]:
    line = b'{"tag":"site/%b/%b","time":%d,"value":%r}'
    return [line % (source.encode(), tag.encode(), moment, value) for tag, value in values.items()]


def telegraf(source: str, moment: int, values: dict[str, float]) -> list[bytes]:
    metric = {"fields": values, "name": "opcua", "tags": {"host": source}, "timestamp": moment // 1000}
    return [json.dumps(metric).encode()]


def run(bench: Workbench) -> None:
    ticks, few = (12, 6) if bench.quick else (500, 40)
    results = {
        "hccp ingest, one tag a record": measure(bench, _ingest, one_tag_a_record, ticks),
        "hccp ingest, Telegraf's JSON": measure(bench, _ingest, telegraf, ticks),
        f"{QUIX}, one tag a record": measure(bench, _quix, one_tag_a_record, few),
    }
    width, (peer, _) = SOURCES * len(bench.tep.live.sensors), list(results.values())[-1]
    print_table(
        "Ingest",
        f"{SOURCES} sources of {width // SOURCES} tags, a reading a second each, as unkeyed JSON on 6 "
        f"partitions. The median of {bench.runs} backlogs of {ticks * width:,} readings ({few * width:,} for "
        "Quix Streams), timed from the first tenth of the samples to the last, as they are "
        "committed. The program has one core, and the broker has the rest. The peer holds no values and "
        "reads no quality.",
        ("Program", "Readings a second", "Processor time a reading", "Against Quix Streams"),
        [
            (name, figure(rate), duration(cost), f"{figure(rate / peer)}×")
            for name, (rate, cost) in results.items()
        ],
    )


def _ingest(rig: Rig) -> Command:
    kafka = "--bootstrap-servers", rig.bench.broker, "--prefix", rig.prefix, "--metrics-port", "0"
    options = "--tags", "site/{source}/{sensor}", "--every", f"{EVERY}ms", "--wait", f"{WAIT}ms"
    return hccp("ingest", rig.bench.tep.model_file, "--topic", f"{rig.prefix}.plant", *options, *kafka)


def _quix(rig: Rig) -> Command:
    arguments = rig.bench.broker, rig.prefix, str(EVERY), str(WAIT)
    return [environments.python("quix"), "-m", "benchmarks.peers.quix_window", *arguments]


def measure(
    bench: Workbench, program: Callable[[Rig], Command], form: Form, ticks: int
) -> tuple[float, float]:
    """Readings a second, and processor seconds a reading."""
    results = [_once(bench, program, form, ticks) for _ in range(bench.runs)]
    return statistics.median(rate for rate, _ in results), statistics.median(cost for _, cost in results)


def _once(bench: Workbench, program: Callable[[Rig], Command], form: Form, ticks: int) -> tuple[float, float]:
    table = bench.tep.live
    rows = [dict(zip(table.sensors, row, strict=True)) for row in table.values[: SOURCES + ticks].tolist()]
    with Rig(bench, table) as rig:
        bus = Settings(bootstrap_servers=bench.broker, prefix=rig.prefix)
        create_topics(bus, [TopicSpec("plant"), *INGEST_TOPICS])
        began = int(time.time() * 1000) - EVERY * ticks
        for tick in range(ticks):
            for source in range(SOURCES):
                for value in form(f"unit-{source}", START + EVERY * tick, rows[source + tick]):
                    place = {"partition": source % rig.partitions, "timestamp": began + EVERY * tick}
                    rig.producer.produce(bus.topic("plant"), value, **place)
            rig.producer.poll(0)
        rig.producer.flush()
        with one_core():
            scorer = rig.start(program(rig))
        # A window of Quix Streams closes only when a later reading comes, so the last few are not awaited.
        with other_cores():
            samples, marks = _watch(rig, scorer, SOURCES * (ticks - WAIT // EVERY - 1))
    for sample in map(msgpack.unpackb, samples):
        if sample["values"] != rows[int(sample["source"][5:]) + (sample["time"] - START) // EVERY]:
            raise RuntimeError(f"a sample differs from the readings that were sent: {sample}")
    first = next(mark for mark in marks if mark[0] >= len(samples) / 10 or mark is marks[-2])
    count, seconds, processor = np.subtract(marks[-1], first)
    return count * len(table.sensors) / seconds, processor / (count * len(table.sensors))


def _watch(rig: Rig, scorer: Scorer, wanted: int) -> tuple[list[bytes], list[tuple[int, float, float]]]:
    """The samples; and their count, the time and the program's processor time whenever some came."""
    settings = {"bootstrap.servers": rig.bench.broker, "group.id": rig.prefix, "enable.auto.commit": False}
    consumer = Consumer(settings | {"isolation.level": "read_committed", "fetch.wait.max.ms": 20})
    rig.callback(consumer.close)
    topic = f"{rig.prefix}.sensors"
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(rig.partitions)])
    samples: list[bytes] = []
    marks = [(0, time.perf_counter(), 0.0)]

    def more() -> bool:
        if records := consumer.consume(100_000, 0.05):
            samples.extend(record.value() for record in records)
            marks.append((len(samples), time.perf_counter(), scorer.cpu_seconds()))
        return bool(records)

    while len(samples) < wanted:
        rig.wait(more)
    return samples, marks
