"""What members write for each sample, and how long it takes to check a little of it."""

import json
import subprocess
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np

from benchmarks.rig import Rig
from benchmarks.timing import duration, figure, print_table
from benchmarks.workbench import Workbench, hccp
from hccp_bus import clients
from hccp_bus.settings import Settings
from hccp_engine import Table, save_model, train
from hccp_engine.times import iso_time

_PART = 100_000


def fleet(table: Table, sources: int, rows: int) -> Table:
    """Many sources, each of which plays a stretch of one of the table's runs."""
    runs, random = table.runs(), np.random.default_rng(0)
    picked = [runs[number % len(runs)] for number in range(sources)]
    stretches = [run[(start := random.integers(len(run) - rows)) : start + rows] for run in picked]
    names = np.array([f"unit-{number}" for number in range(sources)], object)
    times = np.tile(table.times[runs[0][:rows]], sources)
    return replace(table.take(np.concatenate(stretches)), sources=names.repeat(rows), times=times)


def written(rig: Rig) -> Counter[str]:
    """The bytes on the broker's disk, by topic."""
    with closing(clients.admin(Settings(bootstrap_servers=rig.bench.broker))) as admin:
        (broker,) = admin.describe_log_dirs()
    sizes = Counter[str]()
    for topic in (topic for folder in broker["log_dirs"] for topic in folder["topics"]):
        prefix, _, name = topic["name"].partition(".")
        if prefix == rig.prefix and name not in ("sensors", "labels"):
            sizes[name] += sum(partition["partition_size"] for partition in topic["partitions"])
    return sizes


def play(rig: Rig, count: int, label_span: int | None) -> float:
    """Backlogs of this many samples in all. Returns the last one's samples a second."""
    rig.send(1)
    rig.drain(rig.sent, label_span)
    return [rig.burst(min(_PART, count - done), label_span)[0] for done in range(0, count, _PART)][-1]


def run(bench: Workbench) -> None:
    _bytes(bench)
    _verify(bench)


def _bytes(bench: Workbench) -> None:
    plant, shrink, rows = bench.campaign or bench.tep, 200 if bench.quick else 1, []
    cases = {
        "no labels": (plant.live, len(plant.live), None),
        "a label message for 20 samples": (plant.live, len(plant.live), 20),
        f"{20_000 // shrink:,} sources, no labels": (
            fleet(plant.live, 20_000 // shrink, 100),
            2_000_000,
            None,
        ),
    }
    for name, (table, count, label_span) in cases.items():
        with Rig(bench, table) as rig:
            rig.start_member(plant.model_file)
            rate, sizes = play(rig, count // shrink, label_span), written(rig)
            alarms, journal, total = (
                size / rig.sent for size in (sizes["alarms"], sizes["journal"], sizes.total())
            )
            figures = map(figure, (rig.sent, alarms, journal, total - alarms - journal, total, rate))
            rows.append((name, *figures, f"{rig.peak_memory / 1e6:.0f} MB"))
    print_table(
        "Storage",
        f"Bytes a sample on the broker's disk, in all the topics that members write, for the {plant.name} "
        f"runs played as backlogs of up to {_PART:,} with default settings. The member, the broker and the "
        "load share the cores.",
        ("Case", "Samples", "Alarms", "Journal", "The rest", "In all", "Samples a second", "Member's memory"),
        rows,
    )


def _verify(bench: Workbench) -> None:
    def each_second(table: Table) -> Table:
        first = table.times.min()
        return replace(table, times=first + (table.times - first) * 1000 // bench.tep.model.interval)

    sources, count = (10, 2_000) if bench.quick else (1_000, 4_000_000)
    table, model_file = each_second(fleet(bench.tep.live, sources, 500)), bench.file(".hccp")
    save_model(train(each_second(bench.tep.history), n_trees=bench.tep.model.forest.n_trees), model_file)
    with Rig(bench, table) as rig:
        rig.start_member(model_file)
        play(rig, count, None)
        start = int(table.times[0]) + count // sources * 50
        hour = "--source", "unit-7", "--from", iso_time(start), "--to", iso_time(start + 3_599_000)
        began = time.perf_counter()
        report = json.loads(subprocess.check_output(hccp("verify", model_file, *hour, "--json", *rig.kafka)))
        took = time.perf_counter() - began
    print_table(
        "Verify",
        f"One source's hour, among {count:,} samples of {sources:,} sources that each send one a second.",
        ("Alarms recomputed", "Differences", "Whole process"),
        [(f"{report['checked']:,}", report["differences"], duration(took))],
    )
