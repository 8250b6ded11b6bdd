"""What a user waits for, and what a member holds."""

import os
import statistics
import sys
import time
from functools import partial
from unittest.mock import patch

from benchmarks.rig import Rig
from benchmarks.throughput import backlog
from benchmarks.timing import duration, median_seconds, one_core, other_cores, print_table
from benchmarks.workbench import Workbench, finish, hccp


def run(bench: Workbench) -> None:
    plant, starts = bench.tep, []
    for number in range(bench.runs + 1):
        with Rig(bench, plant.live) as rig:
            start = time.perf_counter()
            with one_core():
                member = rig.start_member()
            with other_cores():
                rig.send(1)
                rig.wait(partial(member.metric, "hccp_ready"))
                ready = time.perf_counter() - start
                rig.drain(1, None)
                starts.append((ready, time.perf_counter() - start))
                if number == bench.runs:
                    at_rest = member.memory()
                    rig.burst(2 * backlog(bench), label_span=1)
    ready, first_alarm = map(statistics.median, zip(*starts[1:], strict=True))
    with Rig(bench, plant.live) as fresh, patch.dict(os.environ, NUMBA_CACHE_DIR=str(bench.file(".kernels"))):
        start = time.perf_counter()
        with one_core():
            fresh.wait(partial(fresh.start_member().metric, "hccp_ready"), pause=0.5)
        cold = time.perf_counter() - start
    with one_core():
        help_time, bare_time = (
            median_seconds(finish, [command] * (bench.runs + 1))
            for command in (hccp("--help"), [sys.executable, "-c", ""])
        )
    print_table(
        "Footprint",
        f"The default model of TEP. Starts are medians of {bench.runs}, on one core, with new topics and "
        "with the compiled kernels cached. Training is one run, and includes compiling where they are not.",
        ("Measure", "Figure"),
        [
            ("`hccp train tep` on two cores, whole process", duration(plant.training_seconds)),
            ("Model file", _megabytes(plant.model_file.stat().st_size)),
            ("A member's start, until ready", duration(ready)),
            ("The same, until its first alarm is committed", duration(first_alarm)),
            ("A member's resident memory then", _megabytes(at_rest)),
            (f"The most seen while it clears {rig.sent - 1:,} labelled samples", _megabytes(rig.peak_memory)),
            ("A member's start with no compiled kernels", duration(cold)),
            (f"`hccp --help` (Python alone: {duration(bare_time)})", duration(help_time)),
        ],
    )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"
