"""Measure hccp beside its peers, and print Markdown tables."""

import argparse
import os
import platform
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import ONE_THREAD

SPEED = ("classifier", "throughput", "latency", "backtest", "footprint", "group", "wide", "ingest")
ROWS = (*SPEED, "memory", "storage", "quality", "unknown", "plants")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all but the last five")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that the benchmarks run")
    parser.add_argument(
        "--campaign",
        type=Path,
        help="a folder with history.csv.gz to train on and live.csv.gz to play, where a row can use one",
    )
    parser.add_argument(
        "--plants", type=Path, help="a folder of such folders, one a plant, for the row `plants`"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    for name in ("history.csv.gz", "live.csv.gz"):
        if arguments.campaign and not (arguments.campaign / name).is_file():
            parser.error(f"there is no {name} in {arguments.campaign}")
    if "plants" in arguments.rows and not (arguments.plants and any(arguments.plants.glob("*/live.csv.gz"))):
        parser.error(
            "the row `plants` needs --plants, a folder whose folders hold history.csv.gz and live.csv.gz"
        )

    # Commands under test get their default settings. Libraries read the thread limits on import.
    for name in [name for name in os.environ if name.startswith("HCCP_") and "MAVEN" not in name]:
        del os.environ[name]
    os.environ.update(ONE_THREAD)
    from benchmarks.workbench import Workbench

    libraries = ", ".join(f"{name} {version(name)}" for name in ("hccp", "numba", "scikit-learn"))
    print(f"{platform.platform()}, {os.cpu_count()} cores; Python {platform.python_version()}, {libraries}")
    if arguments.quick:
        print("\nThese are tiny sizes. The figures say nothing of the product.")
    with Workbench(arguments.quick, arguments.campaign, arguments.plants) as bench:
        for row in arguments.rows or SPEED:
            start = time.monotonic()
            import_module(f"benchmarks.{row}").run(bench)
            print(f"({row} took {time.monotonic() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
