"""`hccp demo`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from hccp_cli.display import note
from hccp_cli.options import AsJson, Epsilon
from hccp_cli.signals import interrupt_on_sigterm

PANEL = "Try it"

_INVITATION = """
Now try the console: {url}
Three more units are running. Once a minute one of them gets a made-up fault that the model has never seen.
Open the unknown fault on {first}, name it, and watch it be recognised on the next unit. Ctrl-C ends the demo.
"""


def demo(
    as_json: AsJson = False,
    epsilon: Epsilon = 0.05,
    rate: Annotated[
        float, typer.Option(min=0, metavar="R", help="Samples a second. 0 is as fast as they are scored.")
    ] = 700,
    tep_dir: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where d00.dat to d21_te.dat are, if not in the demo extra."),
    ] = None,
    stay: Annotated[
        bool | None, typer.Option(help="Keep the console up until Ctrl-C. By default only on a terminal.")
    ] = None,
) -> None:
    """Run the whole system on a local broker, on the Tennessee Eastman plant."""
    from hccp_bus.local.cluster import LocalKafka
    from hccp_bus.local.jars import KAFKA_VERSION
    from hccp_bus.settings import Settings
    from hccp_cli.commands.train import train_with_progress
    from hccp_cli.demo import playground
    from hccp_cli.demo import run as demo_run
    from hccp_cli.demo.view import summary_lines
    from hccp_engine import tep

    interrupt_on_sigterm()
    history, runs = tep.training_runs(tep_dir), tep.evaluation_runs(tep_dir)
    note(f"Starting Apache Kafka {KAFKA_VERSION} on this machine")
    with LocalKafka(tell=note) as kafka:
        bus = Settings(bootstrap_servers=kafka.bootstrap_servers)
        note(f"Training on {len(history):,} samples of the Tennessee Eastman plant")
        model = train_with_progress(history)
        note(f"Starting {demo_run.MEMBERS} members on {kafka.bootstrap_servers}")
        with demo_run.members(bus, model, epsilon, tep_dir) as (url, check_children):
            note(f"The console is at {url}")
            note(f"Playing {len(runs):,} samples of the test runs, labels {demo_run.DELAY} samples late")
            demo_run.show_replay(bus, runs, epsilon, rate, check_children)
            summary = demo_run.summary_of_topics(bus, runs, model.classes)
            print(json.dumps(summary) if as_json else "\n".join(summary_lines(summary)), flush=True)
            if (sys.stdout.isatty() and not as_json) if stay is None else stay:
                for line in _INVITATION.format(url=url, first=playground.UNITS[0]).splitlines():
                    note(line)
                with suppress(KeyboardInterrupt):
                    playground.play(bus, runs, check_children)
