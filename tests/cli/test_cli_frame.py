"""What all commands share."""

import subprocess
import sys

import pytest
from support.commands import error_line, hccp
from support.members import train_model

from hccp_bus.local.processes import free_port
from hccp_cli.display import printable
from hccp_cli.main import build

NAMES = [
    f"{name} {word}".strip()
    for name, command in build().commands.items()
    for word in getattr(command, "commands", [""])
]


def options(name):
    command = build()
    for word in name.split():
        command = command.commands[word]
    return [parameter for parameter in command.params if parameter.param_type_name == "option"]


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hccp_cli", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr[-500:]
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"numba", "sklearn", "polars", "matplotlib", "numpy", "kafka"}


def test_label_imports_nothing_heavy(bus):
    assert hccp("topics", "create", bus=bus).returncode == 0
    options = ["--bootstrap-servers", bus.bootstrap_servers, "--prefix", bus.prefix]
    modules = imported_by("label", "pump", "leak", "--from", "0", "--to", "1", *options)
    assert "kafka" in modules
    assert not modules & {"numba", "sklearn", "polars", "matplotlib", "numpy"}


@pytest.mark.parametrize("name", NAMES)
def test_every_option_has_help_and_a_variable(name):
    for option in options(name):
        assert option.help
        assert option.envvar.startswith("HCCP_")


def test_a_variable_stands_for_an_option_and_the_option_wins(bus):
    env = {"HCCP_BOOTSTRAP_SERVERS": bus.bootstrap_servers, "HCCP_PREFIX": "unused", "HCCP_PARTITIONS": "2"}
    result = hccp("topics", "create", "--prefix", bus.prefix, env=env)
    assert result.stdout.split()[:4] == ["created", bus.topic("sensors"), "partitions:", "2"]


def test_a_missing_broker_topic_or_file_gets_one_line(bus):
    nowhere = f"127.0.0.1:{free_port()}"
    for result, remedy in [
        (hccp("tail", "--bootstrap-servers", nowhere), "hccp broker"),
        (hccp("tail", bus=bus), "hccp topics create"),
        (hccp("tail", "--sasl-password-file", "absent.txt", bus=bus), "absent.txt"),
    ]:
        assert remedy in error_line(result)
        assert len(result.stderr.splitlines()) == 1


def test_control_characters_are_spelled_out():
    assert printable("pümp\x1b[2J\n\u202e") == "pümp\\x1b[2J\\n\\u202e"


def test_output_is_utf_8_whatever_the_locale(tmp_path):
    model = train_model(tmp_path / "plant.hccp", sensors=("Δp", "b", "c", "d", "e", "f"))
    result = hccp("inspect", model, env={"PYTHONIOENCODING": "ascii"})
    assert "Δp" in result.stdout, result.stderr
