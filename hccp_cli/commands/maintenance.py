"""Plan times in which a source's incidents page nobody."""

import json
from typing import Annotated

import typer

from hccp_cli.control_room import (
    Author,
    Lasting,
    Text,
    Until,
    Zone,
    act,
    end_of,
    now,
    print_table,
    read_board,
)
from hccp_cli.options import AsJson, Bus
from hccp_engine.times import iso_time, parse_time

PANEL = "Control room"


def plan(
    bus: Bus,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A name, or a prefix and a star.")],
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="ISO 8601, or 'now'.")] = "now",
    lasting: Lasting = None,
    until: Until = None,
    timezone: Zone = "UTC",
    text: Text = "",
    author: Author = None,
) -> None:
    """Plan maintenance. An incident that outlasts it pages when it ends."""
    first = parse_time(start, timezone)
    last = end_of(until, lasting, first, timezone)
    act(bus, "plan", source, author, "Planned maintenance of", start=first, until=last, text=text)


def show(bus: Bus, as_json: AsJson = False) -> None:
    """List the maintenance that is under way or ahead."""
    import msgspec

    from hccp_bus.desk.messages import Maintenance

    plans = sorted((p for p in read_board(bus).all(Maintenance) if p.until > now()), key=lambda p: p.start)
    if as_json:
        print(json.dumps({"maintenance": msgspec.to_builtins(plans)}))
    elif not plans:
        print("No maintenance is planned.")
    else:
        rows = [[p.id, p.source, iso_time(p.start), iso_time(p.until), p.author, p.text] for p in plans]
        print_table(["id", "source", "from", "until", "who", "why"], rows)


def cancel(
    bus: Bus,
    plan: Annotated[str, typer.Argument(metavar="ID", help="From `hccp maintenance show`.")],
    author: Author = None,
) -> None:
    """Cancel maintenance, or end it early."""
    act(bus, "cancel", plan, author, "Cancelled")


SUBCOMMANDS = (plan, show, cancel)
