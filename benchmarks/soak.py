"""Memory, cost a sample, restart time and the size of the internal topics, over a long run.

    python -m benchmarks.soak MODEL                  # 200,000 and 2 million labelled samples
    python -m benchmarks.soak MODEL --sources 10000

MODEL is from `hccp train tep`. The TEP test runs are played round and round, and every sample gets a label
message of its own, which is the costliest way to label. Retention is cut to `--retention` seconds, so that a
run of minutes shows what the topics do over months.
"""

import argparse
import json
import sys
import time
import urllib.request
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace

import confluent_kafka
import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from consumers.storage.topics import INTERNAL_TOPICS
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.local.processes import Children, free_port
from hccp_bus.settings import Settings
from hccp_bus.topics import PUBLIC_TOPICS, create_topics
from hccp_engine import tep

LABEL_DELAY = 20
START, STEP = 1_767_225_600_000, 180_000
CHUNK = 10_000
MB = 1e6


class Member:
    def __init__(self, children, bus, model):
        self.port, self.log = free_port(), children.folder / "member.log"
        options = ["--bootstrap-servers", bus.bootstrap_servers, "--metrics-port", str(self.port)]
        began = time.monotonic()
        self.process = children.start([sys.executable, "-m", "hccp_cli", "serve", model, *options], self.log)
        self.wait_for("hccp_ready", 1)
        self.start_seconds = time.monotonic() - began
        self.idle_cpu = self.cpu()

    def metrics(self):
        totals = Counter()
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as reply:
            for family in text_string_to_metric_families(reply.read().decode()):
                for sample in family.samples:
                    totals[sample.name] += sample.value
        return totals

    def wait_for(self, name, least):
        deadline = time.monotonic() + 600
        while (metrics := self.metrics())[name] < least:
            if (
                self.process.poll() is not None
                or metrics["hccp_rejected_total"]
                or time.monotonic() > deadline
            ):
                sys.exit(f"{name} stopped at {metrics[name]:.0f} of {least}:\n{self.log.read_text()}")
            time.sleep(0.05 if name == "hccp_ready" else 0.2)

    def cpu(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def stop(self):
        self.process.terminate()
        self.process.wait()


class Plant:
    def __init__(self, bus, sources):
        table = tep.evaluation_runs()
        encode = msgspec.msgpack.encode
        self.runs = [
            [(msgspec.Raw(encode(table.values[row].tolist())), table.labels[row]) for row in run]
            for run in table.runs()
        ]
        self.bus, self.sources, self.sent, self.labelled = bus, sources, 0, 0
        self.delay = sources * (LABEL_DELAY if sources <= 1_000 else 1)
        self.producer = confluent_kafka.Producer({"bootstrap.servers": bus.bootstrap_servers, "log_level": 0})

    def row(self, number):
        row, source = divmod(number, self.sources)
        run = self.runs[source % len(self.runs)]
        return f"unit-{source}", START + row * STEP, *run[row % len(run)]

    def play(self, count):
        """Send samples until `count` more have been labelled."""
        goal = self.labelled + count
        while self.labelled < goal:
            source, moment, values, _ = self.row(self.sent)
            self.send("sensors", {"source": source, "time": moment, "values": values})
            self.sent += 1
            if self.sent > self.delay:
                source, moment, _, label = self.row(self.labelled)
                self.send("labels", {"source": source, "start": moment, "end": moment, "label": label})
                self.labelled += 1
        self.producer.flush()

    def send(self, topic, message):
        self.producer.produce(self.bus.topic(topic), msgspec.msgpack.encode(message), message["source"])


def topic_megabytes(kafka, topic):
    return round(
        sum(file.stat().st_size for file in kafka.nodes[0].folder.glob(f"data/{topic}-*/*.log")) / MB
    )


def run_to(stop, plant, member):
    """Keep the member busy but never far behind, and return its peak memory."""
    first, peak = plant.labelled, 0
    while plant.labelled < stop:
        plant.play(min(CHUNK, stop - plant.labelled))
        member.wait_for("hccp_labelled_total", plant.labelled - first - 3 * CHUNK)
        peak = max(peak, psutil.Process(member.process.pid).memory_info().rss)
    member.wait_for("hccp_labelled_total", stop - first)
    return max(peak, psutil.Process(member.process.pid).memory_info().rss)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sources", type=int, default=22)
    parser.add_argument("--stops", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--retention", type=int, default=40, help="seconds")
    options = parser.parse_args()
    # Retention deletes whole segments, so they are made small to match.
    properties = {"log.retention.check.interval.ms": "2000", "log.initial.task.delay.ms": "0"}
    with LocalKafka(properties=properties) as kafka, closing(Children()) as children:
        bus = Settings(bootstrap_servers=kafka.bootstrap_servers)
        short = {"segment.ms": str(options.retention * 250), "retention.ms": str(options.retention * 1000)}
        specs = [
            replace(spec, config=short | spec.config | {"segment.ms": short["segment.ms"]})
            for spec in (*PUBLIC_TOPICS, *INTERNAL_TOPICS)
        ]
        create_topics(bus, specs)
        plant, member = Plant(bus, options.sources), Member(children, bus, options.model)
        for stop in options.stops:
            sent, began = plant.sent, time.monotonic()
            peak = run_to(stop, plant, member)
            result = {
                "sources": options.sources,
                "labelled": stop,
                "peak_memory_mb": round(peak / MB),
                "cpu_us_a_sample": round((member.cpu() - member.idle_cpu) / (plant.sent - sent) * 1e6, 1),
                "samples_a_second": round((plant.sent - sent) / (time.monotonic() - began)),
                "calibration_size": int(member.metrics()["hccp_calibration_size"]),
            } | {f"{spec.name}_mb": topic_megabytes(kafka, bus.topic(spec.name)) for spec in INTERNAL_TOPICS}
            member.stop()
            member = Member(children, bus, options.model)
            print(json.dumps(result | {"restart_seconds": round(member.start_seconds, 1)}), flush=True)
        member.stop()


if __name__ == "__main__":
    main()
