"""`hccp serve`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from consumers.desk.options import DEFAULT_CONSOLE_URL, DEFAULT_SPOT_CHECKS, DeskOptions
from hccp_cli.budget import FalseIncidents
from hccp_cli.operations import Operations, operations_option, stop_on_signal
from hccp_cli.options import Bus, Epsilon, GuaranteeName
from hccp_engine.times import parse_duration

PANEL = "On Kafka"


def _control_room(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Control room", **details)


def serve(
    model: Annotated[Path, typer.Argument(help="A file from `hccp train`.", show_default=False)],
    bus: Bus,
    operations: Operations,
    false_incidents: FalseIncidents,
    epsilon: Epsilon = 0.05,
    guarantee: GuaranteeName = "per-class",
    change_sensors: Annotated[
        bool, operations_option("--change-sensors", help="Take over from a model with different sensors.")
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
    stop = stop_on_signal()

    from consumers import service
    from consumers.desk import service as desk
    from consumers.ops import endpoints
    from consumers.ops.metrics import Metrics
    from consumers.options import Options
    from hccp_engine.model_file import load_model

    operations.start_log()
    desk_options = DeskOptions(
        spot_checks=spot_checks, silence=parse_duration(silence) if silence else None, console_url=console_url
    )
    loaded = load_model(model)
    options = Options(
        epsilon=epsilon,
        guarantee=guarantee,
        false_incidents=false_incidents,
        session_timeout=operations.session_timeout,
        poll_interval=operations.poll_interval,
        change_sensors=change_sensors,
    )
    metrics, health = Metrics(), endpoints.Health(operations.poll_interval)
    with endpoints.listen(operations.metrics_host, operations.ports, metrics.registry, health) as port:
        settings = {"model": loaded.id, "epsilon": epsilon, "guarantee": guarantee, "prefix": bus.prefix}
        logging.getLogger("consumers").info("starting", extra=settings | {"metrics_port": port})
        with desk.running(bus, loaded, options, desk_options, metrics) as admitted:
            service.run(bus, loaded, options, metrics, health, stop, admitted)
