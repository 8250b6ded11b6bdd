"""`hccp serve`."""

import logging
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from consumers.desk.options import DEFAULT_CONSOLE_URL, DEFAULT_SPOT_CHECKS, DeskOptions
from hccp_cli.options import Bus, Epsilon, GuaranteeName
from hccp_engine.times import parse_duration

DEFAULT_METRICS_PORT = 9464
_SPARE_PORTS = 32

PANEL = "On Kafka"


def _operations(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Operations", **details)


def _control_room(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Control room", **details)


def serve(
    model: Annotated[Path, typer.Argument(help="A file from `hccp train`.", show_default=False)],
    bus: Bus,
    epsilon: Epsilon = 0.05,
    guarantee: GuaranteeName = "per-class",
    metrics_port: Annotated[
        int | None,
        _operations(
            min=0,
            max=65_535,
            metavar="PORT",
            help=f"For /metrics, /healthz and /readyz. By default the first free one from "
            f"{DEFAULT_METRICS_PORT} on; 0 for any.",
        ),
    ] = None,
    metrics_host: Annotated[str, _operations(metavar="HOST", help="The address to listen on.")] = "127.0.0.1",
    log_format: Annotated[
        Literal["text", "json"] | None, _operations(help="By default text on a terminal, otherwise JSON.")
    ] = None,
    verbose: Annotated[bool, _operations("--verbose", help="Log the Kafka client's events too.")] = False,
    session_timeout: Annotated[
        float, _operations(min=1, max=1_800, metavar="SECONDS", help="When a silent member counts as dead.")
    ] = 6,
    poll_interval: Annotated[
        float, _operations(min=1, max=3_600, metavar="SECONDS", help="When a busy member counts as stuck.")
    ] = 60,
    change_sensors: Annotated[
        bool, _operations("--change-sensors", help="Take over from a model with different sensors.")
    ] = False,
    spot_checks: Annotated[
        float,
        _control_room(min=0, max=86_400, metavar="N", help="Stretches a day to ask about, drawn at random."),
    ] = DEFAULT_SPOT_CHECKS,
    silence: Annotated[
        str | None,
        _control_room(
            metavar="DURATION",
            help="Close the incidents of a source that is silent this long. By default 10min, or 20 of the "
            "model's intervals if that is longer.",
        ),
    ] = None,
    console_url: Annotated[
        str, _control_room(metavar="URL", help="The console's address, for the links in metrics and alerts.")
    ] = DEFAULT_CONSOLE_URL,
) -> None:
    """Score samples and learn from labels, as one member of a group.

    Start as many members as you like, up to one for each partition of the sensors topic.
    """
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _stop(stop))

    from consumers import service
    from consumers.desk import service as desk
    from consumers.ops import endpoints, logs
    from consumers.ops.metrics import Metrics
    from consumers.options import Options
    from hccp_engine.model_file import load_model

    logs.configure(as_json=log_format == "json" if log_format else not sys.stderr.isatty(), verbose=verbose)
    desk_options = DeskOptions(
        spot_checks=spot_checks, silence=parse_duration(silence) if silence else None, console_url=console_url
    )
    loaded = load_model(model)
    options = Options(
        epsilon=epsilon,
        guarantee=guarantee,
        session_timeout=session_timeout,
        poll_interval=poll_interval,
        change_sensors=change_sensors,
    )
    metrics, health = Metrics(), endpoints.Health(poll_interval)
    default_ports = range(DEFAULT_METRICS_PORT, DEFAULT_METRICS_PORT + _SPARE_PORTS)
    ports = default_ports if metrics_port is None else [metrics_port]
    with endpoints.listen(metrics_host, ports, metrics.registry, health) as port:
        settings = {"model": loaded.id, "epsilon": epsilon, "guarantee": guarantee, "prefix": bus.prefix}
        logging.getLogger("consumers").info("starting", extra=settings | {"metrics_port": port})
        with desk.running(bus, loaded, options, desk_options, metrics):
            service.run(bus, loaded, options, metrics, health, stop)


def _stop(stop: threading.Event) -> None:
    """Finish the transaction in hand and leave the group. A second signal ends the process at once."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    # The interrupted thread may hold the event's lock.
    threading.Thread(target=stop.set).start()
