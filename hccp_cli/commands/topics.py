"""Create the topics."""

from typing import Annotated

import typer

from hccp_cli.display import note
from hccp_cli.options import Bus

PANEL = "On Kafka"


def create(
    bus: Bus,
    partitions: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Partitions for samples: the most members that can work. [default: 6]"
        ),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Copies of each partition. [default: 3, or as many as there are brokers]"
        ),
    ] = None,
    retention_days: Annotated[
        int,
        typer.Option(
            min=1,
            max=36_500,
            metavar="N",
            help="How long records are kept, and so how late a label may come.",
        ),
    ] = 30,
) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    from consumers.storage.topics import INTERNAL_TOPICS
    from hccp_bus.desk.topics import DESK_TOPICS
    from hccp_bus.topics import PUBLIC_TOPICS, SENSORS, create_topics

    states = create_topics(
        bus,
        (*PUBLIC_TOPICS, *INTERNAL_TOPICS, *DESK_TOPICS),
        partitions=partitions,
        replicas=replicas,
        retention_days=retention_days,
    )
    width = max(len(state.name) for state in states)
    for state in states:
        word = "created" if state.created else "exists "
        print(f"{word}  {state.name:{width}}  partitions: {state.partitions}  replicas: {state.replicas}")
    sensors = states[PUBLIC_TOPICS.index(SENSORS)]
    if partitions not in (None, sensors.partitions):
        note(f"{sensors.name} keeps its {sensors.partitions} partitions; Kafka's own tools can add more.")


SUBCOMMANDS = (create,)
