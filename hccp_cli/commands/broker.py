"""`hccp broker`."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

import typer

from hccp_cli.display import note
from hccp_cli.signals import interrupt_on_sigterm

PANEL = "Try it"


def broker(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="The port on loopback; 0 picks a free one.")
    ] = 9092,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="Keep the topics here for the next run. By default none are kept."),
    ] = None,
) -> None:
    """Run Apache Kafka on this machine until Ctrl-C, with no Docker."""
    from hccp_bus.local.cluster import LocalKafka
    from hccp_bus.local.jars import KAFKA_VERSION

    interrupt_on_sigterm()
    with contextlib.suppress(KeyboardInterrupt), LocalKafka(port=port, folder=folder, tell=note) as kafka:
        print(f"Apache Kafka {KAFKA_VERSION} is ready on {kafka.bootstrap_servers}", flush=True)
        note(f"Ctrl-C stops it and {f'keeps its topics in {folder}' if folder else 'deletes its topics'}.")
        (node,) = kafka.nodes
        while node.running:
            time.sleep(0.2)
        raise node.failure("stopped")
