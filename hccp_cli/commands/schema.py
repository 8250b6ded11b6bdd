"""`hccp schema`."""

import json
from typing import Annotated, Literal

import typer

PANEL = "On Kafka"


def schema(
    topic: Annotated[
        Literal["sensors", "alarms", "labels", "incidents", "actions", "receipts", "board", "fleet"],
        typer.Argument(help="Whose messages."),
    ],
) -> None:
    """Print the JSON Schema of a topic's messages."""
    from hccp_bus.schemas import json_schema

    print(json.dumps(json_schema(topic), indent=2))
