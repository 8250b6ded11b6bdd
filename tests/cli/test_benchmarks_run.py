"""The rows that need peers download them, so only `make bench` runs those."""

import subprocess
import sys
from pathlib import Path


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )


def test_every_row_can_be_imported():
    code = "from benchmarks.__main__ import *; [import_module(f'benchmarks.{row}').run for row in ROWS]"
    assert python("-c", code).stderr == ""


def test_the_wide_row_prints_whole_tables():
    result = python("-m", "benchmarks", "--quick", "wide")
    assert result.returncode == 0, result.stderr
    tables = [part.strip().splitlines() for part in result.stdout.split("\n\n") if part.startswith("|")]
    assert len(tables) == 3
    for table in tables:
        assert len(table) > 2
        assert len({line.count("|") for line in table}) == 1


def test_the_memory_row_prints_three_peaks():
    result = python("-m", "benchmarks", "--quick", "memory")
    assert result.returncode == 0, result.stderr
    peaks = [float(cell.split()[0]) for cell in result.stdout.splitlines()[-1].split("|")[3:-1]]
    assert len(peaks) == 3 and all(0.05 < peak < 2 for peak in peaks)


def test_an_unknown_row_is_refused():
    assert "choose from classifier" in python("-m", "benchmarks", "fast").stderr
