"""The parsers that the project wrote, on damaged input, under caps on memory and time.

The long form has the kernels check bounds, and HCCP_CHAOS_SEED picks its cases.
The reader of files has its own, in support/fuzz_reader.py.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

QUICK_CASES = {"record_batches": 2_000, "internal_records": 1_000, "model_files": 60}


def fuzz(target, cases, seed, **env):
    tests = Path(__file__).parent
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tests, tests.parent)))} | env
    command = [sys.executable, "-m", "support.fuzz", target, str(cases), str(seed)]
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr[-3_000:]
    assert 0 < int(result.stdout) < cases, "some cases must be refused, and some must get through"


@pytest.mark.parametrize("target", QUICK_CASES)
def test_damaged_input_is_read_or_refused(target):
    fuzz(target, QUICK_CASES[target], 0)


@pytest.mark.chaos
@pytest.mark.timeout(3_600)
@pytest.mark.parametrize("target", QUICK_CASES)
def test_much_more_is_with_bounds_checked(target, tmp_path):
    seed = os.environ.get("HCCP_CHAOS_SEED", 1)
    fuzz(target, 50 * QUICK_CASES[target], seed, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
