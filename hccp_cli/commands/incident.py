"""Act on an incident. Each action waits for its receipt."""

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
    find_incident,
    now,
    print_table,
)
from hccp_cli.display import printable
from hccp_cli.options import AsJson, Bus
from hccp_engine.times import iso_time

PANEL = "Control room"

Id = Annotated[str, typer.Argument(metavar="ID", help="From `hccp incidents`.")]


def show(bus: Bus, incident: Id, as_json: AsJson = False) -> None:
    """Print an incident and its log."""
    import msgspec

    from hccp_cli.commands.tail import incident_line

    found = find_incident(bus, incident)
    if as_json:
        print(json.dumps(msgspec.to_builtins(found)))
        return
    print(printable(incident_line(found)), f"It is {found.state}.", "", sep="\n")
    rows = [[iso_time(step.at // 1000 * 1000), step.author or "", step.what, step.text] for step in found.log]
    print_table(["when", "who", "what", ""], rows)


def acknowledge(bus: Bus, incident: Id, text: Text = "", author: Author = None) -> None:
    """Say that you have seen it."""
    act(bus, "acknowledge", incident, author, "Acknowledged", text=text)


def assign(
    bus: Bus,
    incident: Id,
    assignee: Annotated[str | None, typer.Argument(metavar="[NAME]", help="With none, to nobody.")] = None,
    author: Author = None,
) -> None:
    """Give it to someone."""
    act(bus, "assign", incident, author, "Assigned", assignee=assignee)


def comment(
    bus: Bus, incident: Id, text: Annotated[str, typer.Argument(metavar="TEXT")], author: Author = None
) -> None:
    """Add a line to its log."""
    act(bus, "comment", incident, author, "Commented on", text=text)


def shelve(
    bus: Bus,
    incident: Id,
    lasting: Lasting = None,
    until: Until = None,
    timezone: Zone = "UTC",
    text: Text = "",
    author: Author = None,
) -> None:
    """Keep it from paging for a time, also if it clears and comes back."""
    act(bus, "shelve", incident, author, "Shelved", until=end_of(until, lasting, now(), timezone), text=text)


def unshelve(bus: Bus, incident: Id, author: Author = None) -> None:
    """Let it page again."""
    act(bus, "unshelve", incident, author, "Unshelved")


def confirm(
    bus: Bus,
    incident: Id,
    label: Annotated[
        str | None, typer.Argument(metavar="[CLASS]", help="By default the likeliest fault.")
    ] = None,
    new_class: Annotated[bool, typer.Option("--new-class", help="Introduce the class if it is new.")] = False,
    text: Text = "",
    author: Author = None,
) -> None:
    """Say what the fault is, which labels the incident's samples so far."""
    act(bus, "confirm", incident, author, "Confirmed", label=label, new_class=new_class, text=text)


def dismiss(
    bus: Bus,
    incident: Id,
    teach: Annotated[bool, typer.Option("--teach", help="Label its samples as normal running.")] = False,
    text: Text = "",
    author: Author = None,
) -> None:
    """Close it as a false alarm."""
    act(bus, "dismiss", incident, author, "Dismissed", teach=teach, text=text)


def close(bus: Bus, incident: Id, text: Text = "", author: Author = None) -> None:
    """Close it as dealt with. That teaches nothing."""
    act(bus, "close", incident, author, "Closed", text=text)


def reopen(bus: Bus, incident: Id, text: Text = "", author: Author = None) -> None:
    """Take back a closing or a dismissal."""
    act(bus, "reopen", incident, author, "Reopened", text=text)


SUBCOMMANDS = (show, acknowledge, assign, comment, shelve, unshelve, confirm, dismiss, close, reopen)
