"""The peak memory of `hccp train` and `hccp backtest` on a long table."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.timing import print_table
from benchmarks.workbench import ROOT, Command, Workbench, hccp
from hccp_engine import Table
from hccp_engine.io.writing import write_table

_SENSORS, _FAULTS, _PART = 100, 7, 20_000
_CASES = ((".csv", 1), (".csv", 200), (".csv.gz", 200), (".parquet", 1), (".parquet", 200))
# A process inherits its parent's peak, so a small one stands between. macOS counts bytes, and Linux KiB.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def run(bench: Workbench) -> None:
    rows, lines = 2_000 if bench.quick else 1_000_000, []
    for suffix, sources in [(".csv.gz", 2)] if bench.quick else _CASES:
        file, model = bench.file(suffix), bench.file(".hccp")
        write_table(file, plant(rows, sources))
        played = "backtest", model, file, "--out", bench.file(".csv"), "--report", bench.file(".html")
        commands = (
            hccp("train", file, "-o", model, *["--trees", "10"] * bench.quick),
            hccp(*played),
            hccp(*played, "--label-delay", "end"),
        )
        lines.append((suffix, sources, *(f"{peak_bytes(each) / 1e9:.2f} GB" for each in commands)))
        file.unlink()
    print_table(
        "Memory",
        f"The peak resident memory of whole processes, on {rows:,} made-up samples of {_SENSORS} sensors and "
        f"{_FAULTS + 1} classes. As 64-bit numbers the readings take {rows * _SENSORS * 8 / 1e9:.2f} GB. The "
        "backtests write predictions and a report.",
        ("File", "Sources", "`train`", "`backtest`", "With `--label-delay end`"),
        lines,
    )


def plant(rows: int, sources: int, sensors: int = _SENSORS, faults: int = _FAULTS) -> Iterator[Table]:
    """Parts of a table in time order. Each source has its own levels, and a fault for a fifth of the time."""
    random = np.random.default_rng(0)
    levels = random.uniform(10, 90, sensors) + random.normal(0, 4, (sources, sensors))
    mixing = random.normal(0, 0.4, (5, sensors))
    shifts = random.normal(0, 3, (faults + 1, sensors)) * (random.random((faults + 1, sensors)) < 0.1)
    shifts[0] = 0
    names = np.array([f"unit-{number:03}" for number in range(sources)], object)
    classes = np.array(["normal", *(f"fault-{number}" for number in range(faults))], object)
    tags, cycle = tuple(f"sensor_{j}" for j in range(sensors)), min(rows // sources // 4, 1_000)
    for start in range(0, rows, _PART):
        tick, source = np.divmod(np.arange(start, min(start + _PART, rows)), sources)
        label = np.where(tick % cycle >= 0.8 * cycle, 1 + (tick // cycle + source) % faults, 0)
        noise = random.normal(size=(len(tick), 5)) @ mixing + random.normal(0, 0.5, (len(tick), sensors))
        values = (levels[source] + shifts[label] + noise).round(4)
        values[random.random(values.shape) < 0.001] = np.nan
        yield Table(tags, names[source], 1_767_225_600_000 + 1_000 * tick, values, classes[label])


def peak_bytes(command: Command) -> int:
    result = subprocess.run(
        [sys.executable, "-c", _METER, *command], cwd=ROOT, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return int(result.stdout)
