"""The demo's steps. The members are real `hccp serve` processes, and all that is shown comes from Kafka."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np

from consumers.storage.topics import INTERNAL_TOPICS, group_name
from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.desk.topics import DESK_TOPICS
from hccp_bus.errors import BusError
from hccp_bus.local.processes import LOOPBACK, Children, free_port
from hccp_bus.messages import Alarm, Incident
from hccp_bus.reader import Reader
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, INCIDENTS, PUBLIC_TOPICS, create_topics
from hccp_cli.demo.view import Board, showing
from hccp_engine import Model, Table, save_model
from hccp_engine.evaluation.summary import summarise
from producers.replay import play, usual_lead
from producers.script import Script

MEMBERS = 2
DELAY = 20
_SPOT_CHECKS = 720  # a day, so that a visitor sees some
# A first run compiles the members' kernels.
_START_SECONDS = 180


@contextmanager
def members(
    bus: Settings, model: Model, epsilon: float, tep_dir: Path | None
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Create the topics, and run the members and the console.

    Yields the console's address, and a function that raises if one of them has stopped.
    """
    create_topics(bus, (*PUBLIC_TOPICS, *INTERNAL_TOPICS, *DESK_TOPICS), partitions=MEMBERS)
    # The user's own HCCP_* settings are for the user's own cluster.
    env = {name: value for name, value in os.environ.items() if not name.startswith("HCCP_")}
    with Children() as children:
        path = children.folder / "tep.hccp"
        save_model(model, path)
        hccp, kafka = [sys.executable, "-P", "-m", "hccp_cli"], f"--bootstrap-servers={bus.bootstrap_servers}"
        console_port = free_port()
        url = f"http://{LOOPBACK}:{console_port}"
        serve = [*hccp, "serve", str(path), kafka, f"--epsilon={epsilon}", f"--console-url={url}"]
        serve += [f"--spot-checks={_SPOT_CHECKS}"]
        console = [*hccp, "console", kafka, f"--port={console_port}", "--history=tep"]
        console += [f"--tep-dir={tep_dir}"] if tep_dir else []
        logs = {free_port(): children.folder / f"member-{number}.log" for number in range(MEMBERS)}
        started = {
            log: children.start([*serve, f"--metrics-port={port}"], log, env=env)
            for port, log in logs.items()
        }
        log = children.folder / "console.log"
        started[log] = children.start(console, log, env=env)

        def check() -> None:
            for log, process in started.items():
                if process.poll() is not None:
                    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise BusError(f"{log.stem} stopped with status {process.returncode}: {last_words}")

        deadline = time.monotonic() + _START_SECONDS
        with closing(clients.admin(bus)) as admin:
            while not (all(map(_is_ready, logs)) and _is_shared(admin, group_name(bus))):
                check()
                if time.monotonic() > deadline:
                    raise BusError(
                        f"the members were not ready after {_START_SECONDS} s; is this machine overloaded?"
                    )
                time.sleep(0.1)
        yield url, check


def _is_ready(port: int) -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
    except OSError:
        return False


def _is_shared(admin: Any, group: str) -> bool:
    description = admin.describe_groups([group])[group]
    return bool(description["group_state"] == "Stable" and len(description["members"]) == MEMBERS)


def show_replay(
    bus: Settings, runs: Table, epsilon: float, rate: float, check_members: Callable[[], None]
) -> None:
    board = Board(_truth(runs), epsilon)
    with Reader(bus, INCIDENTS) as incidents, showing(board) as refresh:
        for progress in play(bus, Script(runs, DELAY, usual_lead(DELAY)), rate=rate):
            check_members()
            if not progress.waiting:
                raise BusError("the members stopped answering; is this machine overloaded?")
            for rejection in progress.first_rejection.values():
                raise BusError(f"the members rejected a record of {rejection.topic}: {rejection.reason}")
            for alarm in codec.readable(progress.alarms, Alarm, bus.format):
                board.add_alarm(alarm)
            for incident in codec.readable(incidents.poll(0), Incident, bus.format):
                board.add_incident(incident)
            refresh()


def summary_of_topics(bus: Settings, runs: Table, classes: Sequence[str]) -> dict[str, Any]:
    """Read the alarms topic from its start, and judge each set against the true class."""
    with Reader(bus, ALARMS) as reader:
        alarms = [codec.decode(record.value, Alarm, bus.format) for record in reader.catch_up()]
    with Reader(bus, INCIDENTS) as reader:
        incidents = [codec.decode(record.value, Incident, bus.format) for record in reader.catch_up()]
    truth = _truth(runs)
    if sorted((alarm.source, alarm.time) for alarm in alarms) != sorted(truth):
        raise BusError(
            f"expected one alarm for each of {len(truth):,} samples, but found {len(alarms):,} alarms"
        )
    summary = summarise(
        tuple(classes),
        np.array([[name in alarm.set for name in classes] for alarm in alarms]),
        np.array([classes.index(alarm.prediction) for alarm in alarms]),
        np.array([classes.index(truth[alarm.source, alarm.time]) for alarm in alarms]),
    )
    opened = sum(incident.event == "opened" for incident in incidents)
    return {"epsilon": alarms[0].epsilon, **summary, "incidents": opened}


def _truth(runs: Table) -> dict[tuple[str, int], str]:
    return dict(zip(zip(runs.sources, runs.times.tolist(), strict=True), runs.labels, strict=True))
