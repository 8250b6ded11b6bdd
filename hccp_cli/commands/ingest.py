"""`hccp ingest`."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.display import printable
from hccp_cli.operations import Operations, stop_on_signal
from hccp_cli.options import Bus
from hccp_engine.errors import InputError

PANEL = "On Kafka"


def _readings(*names: str, **details: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Reading the plant's topics", **details)


def ingest(
    model: Annotated[Path, typer.Argument(help="A file from `hccp train`.", show_default=False)],
    topic: Annotated[list[str], typer.Option(metavar="NAME", help="A topic of the plant's. Repeatable.")],
    bus: Bus,
    operations: Operations,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what the latest records would make, and write nothing.")
    ] = False,
    source: Annotated[str | None, _readings(metavar="NAME", help="The one source of all readings.")] = None,
    tags: Annotated[
        str | None, _readings(metavar="PATTERN", help="How tags name their source: site/{source}/{sensor}.")
    ] = None,
    mapping: Annotated[
        Path | None, _readings(metavar="TOML", help="Fields, patterns, other names, and routes.")
    ] = None,
    every: Annotated[
        str | None, _readings(metavar="DURATION", help="The time between samples. By default the model's.")
    ] = None,
    wait: Annotated[
        str, _readings(metavar="DURATION", help="How long a sample waits for late readings.")
    ] = "10s",
    stale: Annotated[
        str | None,
        _readings(metavar="DURATION", help="Hold a reading this long. By default, by its tag's pace."),
    ] = None,
    timezone: Annotated[
        str | None, _readings(metavar="ZONE", help="The zone of times that state none. By default UTC.")
    ] = None,
    skip_backlog: Annotated[
        bool, _readings("--skip-backlog", help="On the first start, read only what comes from then on.")
    ] = False,
    schema_registry: Annotated[
        str | None,
        _readings(
            metavar="URL",
            help="For Avro and Protobuf. To sign in, set HCCP_SCHEMA_REGISTRY_AUTH to USER:PASSWORD.",
        ),
    ] = None,
    schema_registry_ca: Annotated[
        Path | None, _readings(help="Authorities to trust for the registry (PEM).")
    ] = None,
) -> None:
    """Turn a plant's own topics, in its gateways' formats, into samples for `hccp serve`.

    Start with --dry-run. Start more instances, with the same options, to read more.
    """
    stop = None if dry_run else stop_on_signal()

    from consumers.ops import endpoints
    from hccp_ingest.formats.registry import Registry
    from hccp_ingest.mapping import make_plan
    from hccp_ingest.metrics import Metrics
    from hccp_ingest.topics import READINGS
    from hccp_ingest.worker import Job, run

    plan = make_plan(
        model,
        bus.prefix,
        mapping,
        source=source,
        tags=tags,
        timezone=timezone,
        every=every,
        stale=stale,
        wait=wait,
    )
    topics = tuple(dict.fromkeys(name.strip() for names in topic for name in names.split(",")))
    if own := {
        bus.topic(READINGS.name),
        bus.topic("rejected"),
        *(route.topic for route in plan.routes),
    }.intersection(topics):
        raise InputError(f"--topic {own.pop()} is one that ingest writes to; name the plant's own")
    credentials = os.environ.get("HCCP_SCHEMA_REGISTRY_AUTH")
    registry = Registry(schema_registry, credentials, schema_registry_ca) if schema_registry else None
    if stop is None:
        from hccp_ingest.dry_run import describe, latest_records

        print("\n".join(map(printable, describe(plan, registry, latest_records(bus, topics)))))
        return
    if unknown := [route.prefix for route in plan.routes if not route.every]:
        raise InputError(
            f"the model of {unknown[0]} does not know its interval; give the one of its history with --every"
        )
    operations.start_log()
    job = Job(plan, topics, registry, skip_backlog, operations.session_timeout, operations.poll_interval)
    metrics, health = Metrics(plan), endpoints.Health(operations.poll_interval)
    with endpoints.listen(operations.metrics_host, operations.ports, metrics.registry, health) as port:
        settings = {"topics": " ".join(topics), "prefix": bus.prefix, "metrics_port": port}
        logging.getLogger("hccp_ingest").info("starting", extra=settings)
        run(bus, job, metrics, health, stop)
