"""Fresh topics, the programs that score them, and the load. One rig serves hccp and its peers alike.

The load is written and read with confluent-kafka, which takes little from the cores being measured.
"""

import subprocess
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgpack
import numpy as np
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.workbench import ROOT, Command, Workbench, finish, hccp
from hccp_bus.local.processes import LOOPBACK, free_port
from hccp_engine import Table

LABEL_DELAY = 20
_PATIENCE = 120
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Scorer:
    """A running program. Only hccp's members have a port."""

    process: subprocess.Popen[bytes]
    port: int | None

    def cpu_seconds(self) -> float:
        return float(sum(psutil.Process(self.process.pid).cpu_times()[:2]))

    def memory(self) -> int:
        return int(psutil.Process(self.process.pid).memory_info().rss)

    def metric(self, name: str) -> float:
        """The sum over its series; 0 until the member listens."""
        try:
            with _NO_PROXY.open(f"http://{LOOPBACK}:{self.port}/metrics", timeout=30) as page:
                lines = [line for line in page.read().decode().splitlines() if line.startswith(name)]
        except OSError:
            return 0
        families = text_string_to_metric_families("\n".join(lines))
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)


class Rig(ExitStack):
    """Plays the runs of a table side by side, over and over, with times that keep rising."""

    def __init__(self, bench: Workbench, table: Table, partitions: int = 6) -> None:
        super().__init__()
        self.bench, self.partitions = bench, partitions
        self.prefix = f"bench-{uuid.uuid4().hex[:8]}"
        self.scorers: list[Scorer] = []
        self.sent = self.answered = self.labelled = 0
        self.peak_memory = 0
        self._table, self._runs = table, table.runs()
        self._index = {table.sources[run[0]].encode(): index for index, run in enumerate(self._runs)}
        self._answered, self._labelled = [0] * len(self._runs), [0] * len(self._runs)
        self.kafka = ("--bootstrap-servers", bench.broker, "--prefix", self.prefix)
        self._log = bench.file(".log")

    def __enter__(self) -> Self:
        finish(hccp("topics", "create", "--partitions", str(self.partitions), *self.kafka))
        servers: dict[str, Any] = {"bootstrap.servers": self.bench.broker, "log_level": 3}
        self.producer = Producer(
            servers | {"linger.ms": 0, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        self._consumer = Consumer(
            servers
            | {"group.id": self.prefix, "isolation.level": "read_committed", "enable.auto.commit": False}
        )
        self.callback(self._consumer.close)
        self.callback(delattr, self, "producer")  # which closes it, without waiting to flush
        topic = f"{self.prefix}.alarms"
        self._consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(self.partitions)])
        return self

    def start(self, command: Command, port: int | None = None) -> Scorer:
        process = self.bench.children.start(command, self._log, cwd=ROOT)
        self.callback(process.wait)
        self.callback(process.kill)
        self.scorers.append(Scorer(process, port))
        return self.scorers[-1]

    def start_member(self, model_file: Path | None = None) -> Scorer:
        port, model_file = free_port(), model_file or self.bench.tep.model_file
        return self.start(hccp("serve", model_file, "--metrics-port", str(port), *self.kafka), port)

    def wait(self, done: Callable[[], object], pause: float = 0.02) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            if time.monotonic() > deadline or any(
                scorer.process.poll() is not None for scorer in self.scorers
            ):
                raise RuntimeError(f"a scorer stopped or stalled:\n{self._log.read_text()[-3000:]}")
            time.sleep(pause)

    def samples(self, count: int) -> Iterator[tuple[str, bytes, bytes]]:
        """The next samples, as the arguments of `produce`."""
        for number in range(self.sent, self.sent + count):
            step, index = divmod(number, len(self._runs))
            source, moment, row = self._sample(index, step)
            value = {"source": source, "time": moment, "values": self._table.values[row].tolist()}
            yield f"{self.prefix}.sensors", msgpack.packb(value), source.encode()
        self.sent += count

    def send(self, count: int) -> None:
        for message in self.samples(count):
            self.producer.produce(*message)
        self.producer.flush()

    def receive(self, timeout: float, most: int = 5000) -> list[Any]:
        """Committed alarms."""
        records = [record for record in self._consumer.consume(most, timeout) if not record.error()]
        for record in records:
            self._answered[self._index[record.key()]] += 1
        self.answered += len(records)
        return records

    def send_labels(self, span: int) -> None:
        """Label the samples that are `LABEL_DELAY` answers old, `span` of them a message."""
        for index, answered in enumerate(self._answered):
            while (step := self._labelled[index]) + span <= answered - LABEL_DELAY:
                source, start, row = self._sample(index, step)
                end = self._sample(index, step + span - 1)[1]
                label = {"source": source, "start": start, "end": end, "label": self._table.labels[row]}
                self.producer.produce(f"{self.prefix}.labels", msgpack.packb(label), source.encode())
                self._labelled[index] += span
                self.labelled += span
        self.producer.poll(0)

    def drain(self, until: int, label_span: int | None) -> None:
        """Read alarms until there are this many, sending labels as they fall due."""

        def step() -> bool:
            self.receive(0.01)
            if label_span:
                self.send_labels(label_span)
            self.peak_memory = max(self.peak_memory, self.scorers[0].memory())
            return self.answered >= until

        self.wait(step, pause=0)

    def settle(self) -> None:
        """Wait until every label has been counted, and learnt by every member."""
        self.producer.flush()
        self.wait(lambda: sum(each.metric("hccp_labelled_total") for each in self.scorers) >= self.labelled)
        self.wait(lambda: len({each.metric("hccp_calibration_position") for each in self.scorers}) == 1)

    def burst(self, count: int, label_span: int | None) -> tuple[float, list[float]]:
        """Clear a backlog. Returns the samples a second, and each scorer's processor time a sample.

        The scorers are frozen while the backlog is written. The clock stops once the labels are learnt too.
        """
        messages = list(self.samples(count))
        processes = [psutil.Process(scorer.process.pid) for scorer in self.scorers]
        for process in processes:
            process.suspend()
        for message in messages:
            self.producer.produce(*message)
        self.producer.flush()
        before = np.array([scorer.cpu_seconds() for scorer in self.scorers])
        start = time.perf_counter()
        for process in processes:
            process.resume()
        self.drain(self.sent, label_span)
        if label_span:
            self.settle()
        rate = count / (time.perf_counter() - start)
        return rate, (([scorer.cpu_seconds() for scorer in self.scorers] - before) / count).tolist()

    def sustained(self, count: int, label_span: int | None) -> tuple[float, list[float]]:
        """The median of several bursts, after a smaller one to warm up."""
        self.send(len(self._runs))
        self.drain(self.sent, label_span)
        self.burst(count // 4, label_span)
        bursts = sorted(self.burst(count, label_span) for _ in range(self.bench.runs))
        return bursts[len(bursts) // 2]

    def _sample(self, index: int, step: int) -> tuple[str, int, int]:
        """The source, time and row of a run's sample."""
        run, times = self._runs[index], self._table.times
        row = run[step % len(run)]
        return self._table.sources[row], int(times[run[0]] + step * (times[run[1]] - times[run[0]])), row
