"""Create the topics, or print them for whoever may."""

from typing import TYPE_CHECKING, Annotated

import typer

from hccp_bus.settings import Settings
from hccp_cli.display import note
from hccp_cli.options import Bus

if TYPE_CHECKING:
    from hccp_bus.topics import TopicSpec

PANEL = "On Kafka"

_PARTITIONS = "Partitions for samples: the most members that can work."

RetentionDays = Annotated[
    int,
    typer.Option(
        min=1, max=36_500, metavar="N", help="How long records are kept, and so how late a label may come."
    ),
]


def all_topics() -> tuple[TopicSpec, ...]:
    from consumers.storage.topics import INTERNAL_TOPICS
    from hccp_bus.desk.topics import DESK_TOPICS
    from hccp_bus.topics import PUBLIC_TOPICS
    from hccp_ingest.topics import INGEST_TOPICS

    return (*PUBLIC_TOPICS, *INTERNAL_TOPICS, *DESK_TOPICS, *INGEST_TOPICS)


def create(
    bus: Bus,
    partitions: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"{_PARTITIONS} [default: 6]")
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Copies of each partition. [default: 3, or as many as there are brokers]"
        ),
    ] = None,
    retention_days: RetentionDays = 30,
) -> None:
    """Create the topics that are missing. The others only gain safeguards against loss."""
    from hccp_bus.topics import SENSORS, create_topics

    specs = all_topics()
    states = create_topics(
        bus, specs, partitions=partitions, replicas=replicas, retention_days=retention_days
    )
    width = max(len(state.name) for state in states)
    for state in states:
        word = "created" if state.created else "exists "
        added = f"  now has: {', '.join(state.added)}" if state.added else ""
        sizes = f"partitions: {state.partitions}  replicas: {state.replicas}"
        print(f"{word}  {state.name:{width}}  {sizes}{added}")
    if refused := sorted({name for state in states for name in state.refused}):
        note(f"The cluster refused {', '.join(refused)}; `hccp doctor` says if that matters.")
    sensors = states[specs.index(SENSORS)]
    if partitions not in (None, sensors.partitions):
        note(f"{sensors.name} keeps its {sensors.partitions} partitions; Kafka's own tools can add more.")


def strimzi(
    cluster: Annotated[
        str, typer.Option(metavar="NAME", help="The name of your Kafka resource.")
    ] = "my-cluster",
    prefix: Annotated[str, typer.Option(help="The start of every topic's name.")] = Settings.prefix,
    partitions: Annotated[int, typer.Option(min=1, metavar="N", help=_PARTITIONS)] = 6,
    replicas: Annotated[int, typer.Option(min=1, metavar="N", help="Copies of each partition.")] = 3,
    retention_days: RetentionDays = 30,
) -> None:
    """Print the topics as Strimzi's KafkaTopic resources, for `kubectl apply`. It needs no broker."""
    from hccp_bus.strimzi import topic_resource

    bus = Settings(prefix=prefix)
    for spec in all_topics():
        print(topic_resource(bus, spec, cluster, partitions, replicas, retention_days), end="")


SUBCOMMANDS = (create, strimzi)
