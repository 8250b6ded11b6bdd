import io
import json
import os
import signal
import subprocess

import psutil
import pytest
from rich.console import Console
from support.commands import HCCP, hccp, still_running, wait_until

from hccp_bus.messages import Alarm
from hccp_cli.demo.view import Board


@pytest.mark.kafka
@pytest.mark.timeout(600)
def test_the_demo_keeps_the_promise_and_leaves_nothing(tmp_path):
    # A user's settings for another cluster must not reach the demo's members.
    env = {"TMPDIR": str(tmp_path), "HCCP_PREFIX": "elsewhere", "HCCP_SASL_USERNAME": "someone"}
    result = hccp("demo", "--json", "--rate", 0, env=env, timeout=590)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["scored"] == summary["labelled"] == 21_120
    assert 0.035 <= summary["error_rate"] <= 0.065
    assert summary["single_rate"] + summary["multiple_rate"] + summary["empty_rate"] == pytest.approx(1)
    assert f"21,120/21,120  error rate {summary['error_rate']:.3f}" in result.stderr
    assert "\x1b" not in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.kafka
def test_ctrl_c_leaves_nothing(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*HCCP, "demo"], stderr=subprocess.PIPE, text=True, env=env) as demo:
        try:
            assert any("Training" in line for line in demo.stderr)
            children = psutil.Process(demo.pid).children(recursive=True)
            assert "java" in [child.name() for child in children]
            demo.send_signal(signal.SIGINT)
            assert "Traceback" not in demo.stderr.read()
            # After an interrupt inside `exec`, as in some imports, Python cleans up and then dies by the
            # signal. A shell shows 130 for both.
            assert demo.wait() in (130, -signal.SIGINT)
        finally:
            demo.kill()
    wait_until(lambda: not still_running(children), 10)
    assert not list(tmp_path.iterdir())


def test_the_board_fits_a_small_terminal_and_counts_errors():
    truth = {(f"test_{run:02}", time): "fault_01" for run in range(22) for time in range(4)}
    board = Board(truth, 0.05)
    many = {f"fault_{number:02}": number / 100 for number in range(1, 22)}
    for time, classes in enumerate([[], ["fault_02"], ["fault_01"], list(many)]):
        board.add_alarm(
            Alarm("test_00", time, classes, many, {}, 0.05, "fault_01", 1, 1, "fault", [], "m", 0)
        )
    console = Console(file=io.StringIO(), width=80, height=24)
    console.print(board)
    lines = console.file.getvalue().splitlines()
    assert len(lines) <= 24
    assert "error rate 0.500 (ε 0.05)" in lines[0]
    assert "✓ fault_21 fault_20" in lines[2]
