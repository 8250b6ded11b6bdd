"""A small plant, and real `hccp serve` processes that score it."""

import json
import os
import signal
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError
from prometheus_client.parser import text_string_to_metric_families
from support.commands import HCCP, kafka_options, wait_until

from consumers.storage.records import Learnt, LogRecord, decode
from consumers.storage.topics import CALIBRATION, INTERNAL_TOPICS
from consumers.tools.compare import Selection
from consumers.tools.verify import verify
from hccp_bus import clients
from hccp_bus.desk.topics import DESK_TOPICS
from hccp_bus.local.processes import Children, free_port
from hccp_bus.reader import Reader
from hccp_bus.rejected import Rejection
from hccp_bus.topics import ALARMS, INCIDENTS, PUBLIC_TOPICS, REJECTED, create_topics
from hccp_engine import Table, load_model, save_model, train
from hccp_engine.examples import Examples

SENSORS = tuple(f"s{number}" for number in range(6))
CLASSES = ("normal", "leak", "jam")
START, STEP = 1_700_000_000_000, 60_000

_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def at(row):
    return START + row * STEP


def readings(rng, classes):
    """Noise, with sensor 0 high in a leak and sensor 1 low in a jam."""
    values = rng.normal(size=(len(classes), len(SENSORS)))
    values[:, 0] += 6 * (np.array(classes) == "leak")
    values[:, 1] -= 6 * (np.array(classes) == "jam")
    return values


def train_model(path, seed=0, sensors=SENSORS, **options):
    runs = [["normal"] * 100 + [name] * 80 for name in CLASSES * 3]
    labels = np.array(runs, object).ravel()
    sources = np.repeat([f"history-{run}" for run in range(len(runs))], 180).astype(object)
    times = np.tile(at(np.arange(180)), len(runs))
    table = Table(sensors, sources, times, readings(np.random.default_rng(seed), labels), labels)
    save_model(train(table, n_trees=20, seed=seed, **options), path)
    return path


def truth(row):
    """Every source has a leak and a jam in each 400 rows."""
    return {1: "leak", 3: "jam"}.get(row // 100 % 4, "normal")


class Member:
    def __init__(self, plant, model, options, rigged):
        """A member that is `rigged`, with a first cue that may be empty, obeys `rigged_member.py`."""
        self.port = free_port()
        self._cue, command = plant.children.folder / f"member-{self.port}.cue", HCCP
        if rigged is not None:
            self.cue(**rigged)
            program = Path(__file__).with_name("rigged_member.py").read_text()
            command = (sys.executable, "-c", program, self._cue)
        self.log = plant.children.folder / f"member-{self.port}.log"
        arguments = ["serve", model, "--metrics-port", self.port, *options, *kafka_options(plant.bus)]
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.process = plant.children.start(
            [*command, *map(str, arguments)], self.log, env=os.environ | threads
        )

    def cue(self, **cue):
        draft = self._cue.with_suffix(".draft")
        draft.write_text(json.dumps(cue))
        draft.replace(self._cue)

    def signal_at(self, point, number):
        """Have the member signal itself at a point of its next transaction, and wait until it has."""
        self.cue(at=point, signal=number)
        wait_until(lambda: not self._cue.exists(), what=f"a transaction that reaches {point!r}")
        if number == signal.SIGKILL:
            self.process.wait(10)

    def get(self, path):
        try:
            with _LOCAL.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            assert self.running, self.log.read_text()
            return None, ""

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        samples = (
            s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples
        )
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def events(self, text):
        lines = [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]
        return [line for line in lines if text in line["message"]]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(40) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Plant:
    """Sends samples and labels, remembers them, and checks the topics against them."""

    def __init__(self, bus, model, sources=6):
        self.bus, self.model = bus, model
        self.sources = [f"unit-{number}" for number in range(sources)]
        self.children, self.members, self.models = Children(), [], {model}
        self.sent, self.row, self._alarms = set(), 0, []
        self._rng = np.random.default_rng(1)
        self._codec = msgspec.json if bus.format == "json" else msgspec.msgpack
        self._producer, self._readers, self._read, self._deliveries = None, {}, {}, []

    def close(self):
        for member in self.members:
            print(f"--- member {member.port}\n{member.log.read_text()}")  # pytest shows it on failure
        self.children.close()
        for reader in self._readers.values():
            reader.__exit__()
        if self._producer:
            self._producer.close(timeout=5)

    def create_topics(self, partitions=3):
        create_topics(self.bus, (*PUBLIC_TOPICS, *INTERNAL_TOPICS, *DESK_TOPICS), partitions=partitions)

    def launch(self, *options, model=None, rigged=None):
        self.models.add(model or self.model)
        self.members.append(Member(self, model or self.model, options, rigged))
        return self.members[-1]

    def start(self, *options, count=1, **how):
        """Start members, and wait until the partitions are shared out among all that run."""
        new = [self.launch(*options, **how) for _ in range(count)]
        self.wait_for_group()
        return new[0] if count == 1 else new

    @property
    def running(self):
        return [member for member in self.members if member.running]

    def wait_for_group(self):
        def settled():
            generations = [
                [e["generation"] for e in member.events("assigned")][-1:] for member in self.running
            ]
            return all(each == generations[0] for each in generations) and all(m.ready for m in self.running)

        wait_until(settled, 120, "a settled group")

    def total(self, name, **labels):
        return sum(member.metric(name, **labels) for member in self.running)

    def labelled(self, **labels):
        return self.total("hccp_labelled_total", **labels) - self.total("hccp_retracted_total", **labels)

    def send(self, topic, message, key=None, **where):
        """A message, or bytes as they are."""
        self._producer = self._producer or clients.producer(
            self.bus, metadata_max_age_ms=500, request_timeout_ms=5_000
        )
        if isinstance(message, dict):
            key, message = key or message["source"].encode(), self._codec.encode(message)
        self._deliveries.append(self._producer.send(self.bus.topic(topic), message, key, **where))

    def flush(self):
        while self._deliveries:
            self._deliveries.pop().get(120)

    def sample(self, source, time, name="normal", values=None, **where):
        values = readings(self._rng, [name])[0].tolist() if values is None else values
        self.send("sensors", {"source": source, "time": time, "values": values}, **where)
        self.sent.add((source, time))

    def play(self, rows, label_delay=None):
        """The next rows of every source, and a label for each row that is `label_delay` rows back."""
        for row in range(self.row, self.row + rows):
            for source in self.sources:
                self.sample(source, at(row), truth(row))
                if label_delay is not None and row >= label_delay:
                    self.label(
                        source, row - label_delay, row - label_delay, truth(row - label_delay), flush=False
                    )
        self.row += rows
        self.flush()

    def label(self, source, first, last, name, flush=True, **more):
        self.send("labels", {"source": source, "start": at(first), "end": at(last), "label": name, **more})
        if flush:
            self.flush()

    def records(self, spec):
        if spec.name not in self._readers:
            self._readers[spec.name], self._read[spec.name] = Reader(self.bus, spec), []
        for attempts_left in reversed(range(4)):  # A frozen broker times a request out.
            try:
                self._read[spec.name].extend(self._readers[spec.name].catch_up())
                break
            except KafkaTimeoutError:
                assert attempts_left
        return self._read[spec.name]

    def alarms(self):
        self._alarms += [self._codec.decode(each.value) for each in self.records(ALARMS)[len(self._alarms) :]]
        return self._alarms[:]

    def incidents(self):
        return [self._codec.decode(record.value) for record in self.records(INCIDENTS)]

    def rejections(self, count=0):
        wait_until(lambda: len(self.records(REJECTED)) >= count, what=f"{count} rejections")
        return [Rejection.of(record) for record in self.records(REJECTED)]

    def wait_for_alarms(self, seconds=90):
        self.flush()
        wait_until(lambda: len(self.records(ALARMS)) >= len(self.sent), seconds, "an alarm for each sample")
        return self.alarms()

    def wait_for_labels(self, count):
        wait_until(lambda: self.labelled() == count, what=f"{count} labelled samples")
        self.wait_for_same_calibration()

    def wait_for_same_calibration(self):
        """Return |V| once every member has read the whole log."""

        def sizes():
            end = self.end("calibration")
            if all(member.metric("hccp_calibration_position") == end for member in self.running):
                return {member.metric("hccp_calibration_size") for member in self.running}
            return None

        (size,) = wait_until(sizes, what="every member at the end of the calibration log")
        return size

    def end(self, topic, partition=0):
        where = TopicPartition(self.bus.topic(topic), partition)
        with closing(clients.admin(self.bus)) as admin:
            return admin.list_partition_offsets({where: -1})[where].offset

    def add_partitions(self, total, topic="sensors"):
        with closing(clients.admin(self.bus)) as admin:
            admin.create_partitions({self.bus.topic(topic): total})

    def replace_topic(self, spec, partitions=3):
        """Delete a topic and make it anew, as an operator might. What this plant has read of it is kept."""
        self.flush()
        name = self.bus.topic(spec.name)
        with closing(clients.admin(self.bus)) as admin:
            admin.delete_topics([name])
            wait_until(lambda: name not in admin.list_topics())
        create_topics(self.bus, [replace(spec, partitions=spec.partitions or partitions)])
        if self._producer:
            self._producer.close(timeout=5)
        self._producer = None
        if reader := self._readers.pop(spec.name, None):
            reader.__exit__()
            self._readers[spec.name] = Reader(self.bus, spec)

    def start_of(self, topic, partition=0):
        where = TopicPartition(self.bus.topic(topic), partition)
        with closing(clients.admin(self.bus)) as admin:
            return admin.list_partition_offsets({where: -2})[where].offset

    def expire(self, topic, partitions=3):
        """Do now what retention would do later."""
        with closing(clients.admin(self.bus)) as admin:
            admin.delete_records({TopicPartition(self.bus.topic(topic), n): -1 for n in range(partitions)})

    def check(self, recomputed=None, state_lost=False):
        """One alarm a sample, incidents that open and close in turn, and no difference from `verify`.

        `recomputed` is how many alarms still have their inputs in Kafka, if not all do.
        """
        counts = Counter((alarm["source"], alarm["time"]) for alarm in self.wait_for_alarms())
        lost, doubled = self.sent - set(counts), [key for key, n in counts.items() if n > (key in self.sent)]
        assert not lost and not doubled, (lost, doubled)
        open_now = {}
        for event in self.incidents():
            key = event["source"], event.get("kind")
            assert state_lost or open_now.get(key) == (
                None if event["event"] == "opened" else event["incident"]
            )
            open_now[key] = None if event["event"] == "closed" else event["incident"]
        report = verify(self.bus, [load_model(path) for path in self.models], Selection())
        assert (report.differences, report.checked) == (
            0,
            len(self.sent) if recomputed is None else recomputed,
        ), report

    def learnt(self):
        """How often the calibration log adds each sample to V, less how often it takes it out, by label."""
        tally = Counter()
        for raw in self.records(CALIBRATION):
            if isinstance(record := decode(raw.value, LogRecord), Learnt):
                for sign, lumps in ((1, record.examples), (-1, record.retracted)):
                    for each in map(Examples.from_bytes, lumps):
                        for key in zip(each.sources, each.times.tolist(), each.labels, strict=True):
                            tally[each.model, *key] += sign
        return {key: count for key, count in tally.items() if count}


class Load(threading.Thread):
    """Keeps a plant playing, with labels, for as long as the `with` block."""

    def __init__(self, plant, rows_a_second=40, label_delay=5):
        super().__init__(daemon=True)
        self.plant, self.pause, self.label_delay = plant, 2 / rows_a_second, label_delay
        self.done, self.error, self._playing = threading.Event(), None, threading.Lock()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()
        if self.error:
            raise self.error

    def run(self):
        try:
            while not self.done.wait(self.pause):
                with self._playing:
                    self.plant.play(2, self.label_delay)
        except Exception as error:
            self.error = error

    def held(self):
        """Nothing is sent within `with load.held()`."""
        return self._playing

    def flows(self, seconds=90):
        """Wait until every source has an alarm for a sample sent from now on, and return how long it took."""
        began, wanted = time.monotonic(), {(source, at(self.plant.row + 2)) for source in self.plant.sources}
        seen = len(self.plant._alarms)

        def arrived():
            nonlocal seen
            new = self.plant.alarms()[seen:]
            wanted.difference_update((alarm["source"], alarm["time"]) for alarm in new)
            seen += len(new)
            return not wanted

        wait_until(arrived, seconds, "new alarms")
        return time.monotonic() - began

    def check(self):
        """After the block: the plant's own checks, `verify` of a part alone, and each label in V once."""
        plant, rows = self.plant, range(self.plant.row // 3, self.plant.row // 2)
        plant.check()
        for source, count in ((plant.sources[-1], 1), (None, len(plant.sources))):
            report = verify(
                plant.bus, [load_model(plant.model)], Selection(source, at(rows[0]), at(rows[-1]))
            )
            assert (report.differences, report.checked) == (0, count * len(rows)), report
        self.check_labels()

    def check_labels(self):
        plant = self.plant
        model, rows = load_model(plant.model).id, range(plant.row - self.label_delay)
        expected = {(model, source, at(row), truth(row)): 1 for source in plant.sources for row in rows}
        wait_until(lambda: len(plant.learnt()) >= len(expected), what="every label learnt")
        assert plant.learnt() == expected
        plant.wait_for_same_calibration()
