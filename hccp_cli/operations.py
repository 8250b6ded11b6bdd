"""What the commands that run for good share: the options for operators, the log, the port and the signals."""

import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from hccp_cli.options import Options

DEFAULT_METRICS_PORT = 9464
_SPARE_PORTS = 32


def operations_option(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Operations", **details)


@dataclass(frozen=True)
class _Given:
    metrics_port: Annotated[
        int | None,
        operations_option(
            min=0,
            max=65_535,
            metavar="PORT",
            help=f"For /metrics, /healthz and /readyz. By default the first free one from "
            f"{DEFAULT_METRICS_PORT} on; 0 for any.",
        ),
    ] = None
    metrics_host: Annotated[str, operations_option(metavar="HOST", help="The address to listen on.")] = (
        "127.0.0.1"
    )
    log_format: Annotated[
        Literal["text", "json"] | None,
        operations_option(help="By default text on a terminal, otherwise JSON."),
    ] = None
    verbose: Annotated[bool, operations_option("--verbose", help="Log the Kafka client's events too.")] = (
        False
    )
    session_timeout: Annotated[
        float,
        operations_option(min=1, max=1_800, metavar="SECONDS", help="When a silent member counts as dead."),
    ] = 6
    poll_interval: Annotated[
        float,
        operations_option(min=1, max=3_600, metavar="SECONDS", help="When a busy member counts as stuck."),
    ] = 60

    @property
    def ports(self) -> Sequence[int]:
        """To try in turn."""
        usual = range(DEFAULT_METRICS_PORT, DEFAULT_METRICS_PORT + _SPARE_PORTS)
        return usual if self.metrics_port is None else [self.metrics_port]

    def start_log(self) -> None:
        from consumers.ops import logs

        as_json = self.log_format == "json" if self.log_format else not sys.stderr.isatty()
        logs.configure(as_json=as_json, verbose=self.verbose)


Operations = Annotated[_Given, Options(_Given)]


def stop_on_signal() -> threading.Event:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop, numbers = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        # The interrupted thread may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in numbers:
        signal.signal(number, handle)
    return stop
