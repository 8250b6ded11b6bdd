"""`hccp label`."""

from contextlib import closing
from typing import Annotated

import typer

from hccp_bus.settings import Settings
from hccp_cli.control_room import Author, act, author_name, find_incident
from hccp_cli.display import note, printable
from hccp_cli.options import Bus
from hccp_engine.errors import InputError
from hccp_engine.times import iso_time, parse_time

PANEL = "Control room"


def label(
    bus: Bus,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE CLASS", help="No SOURCE with --incident, and no CLASS with --retract."
        ),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="ISO 8601, milliseconds since 1970, or 'now'."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The last time, inclusive.")] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The zone of times that state none: Europe/Oslo, -03:00.")
    ] = "UTC",
    incident: Annotated[
        str | None, typer.Option(metavar="ID", help="Take the source and the times from this incident.")
    ] = None,
    new_class: Annotated[bool, typer.Option("--new-class", help="Introduce the class if it is new.")] = False,
    retract: Annotated[bool, typer.Option("--retract", help="Take back the labels in the range.")] = False,
    undo: Annotated[
        str | None, typer.Option(metavar="ID", help="Take back one label, and restore those that it covered.")
    ] = None,
    author: Author = None,
) -> None:
    """Confirm what a source's true state was, or correct or retract an earlier label."""
    from hccp_bus.messages import Label
    from hccp_engine.limits import MAX_NAME_LENGTH
    from producers.labels import latest_alarms
    from producers.receipts import new_id, send_for_receipt

    if undo is not None:
        if names or start or end or incident or new_class or retract:
            raise InputError("--undo takes the label's id and nothing else")
        act(bus, "undo", undo, author, done="Undid the label")
        return
    names = names or []
    wanted = ["SOURCE"] * (incident is None) + ["CLASS"] * (not retract)
    if len(names) != len(wanted):
        raise InputError(
            f"expected {' and '.join(wanted) or 'no names'}, but got {names}; see `hccp label --help`"
        )
    if not all(name.strip() and len(name) <= MAX_NAME_LENGTH for name in names):
        raise InputError(f"a source or class needs a name of 1 to {MAX_NAME_LENGTH} characters")
    if retract and new_class:
        raise InputError("--retract takes no class, so drop --new-class")
    first, last = (None if text is None else parse_time(text, timezone) for text in (start, end))
    if incident is not None:
        source, opened, latest = _incident_range(bus, incident)
        first, last = opened if first is None else first, latest if last is None else last
    elif first is None or last is None:
        raise InputError("give the range with --from and --to, or name an incident with --incident")
    else:
        source = names[0]
    if first > last:
        raise InputError(f"--from {iso_time(first)} is after --to {iso_time(last)}; swap them")

    name = None if retract else names[-1]
    alarms = latest_alarms(bus)
    known = [] if new_class else list({known: None for alarm in alarms.values() for known in alarm.p_values})
    doubtful = bool(name and known and name.casefold() not in map(str.casefold, known))
    message = Label(source, first, last, name, new_class, new_id(), author_name(author))
    receipt = send_for_receipt(bus, message)
    if receipt and not receipt.accepted:
        remedy = " (check the spelling, or add --new-class)" if "unknown class" in receipt.reason else ""
        raise InputError(f"the label was rejected{remedy}: {receipt.reason}")
    what = "a retraction" if retract else f"the label {name}"
    print(printable(f"Sent {what} for {source} from {iso_time(first)} to {iso_time(last)}."))
    if receipt:
        print(f"The members accepted it. `hccp label --undo {message.id}` takes it back.")
    else:
        note("No receipt came, so it may yet be rejected. It waits in Kafka until a member reads it.")
    if alarms and source not in alarms:
        note(f"No recent alarm is from {source!r}; check the spelling. A label waits for its samples.")
    elif alarms and first > alarms[source].time:
        note(f"Its last alarm is from {iso_time(alarms[source].time)}. The label waits for later samples.")
    if doubtful and not receipt:
        note(f"The latest alarms know only {', '.join(known)}. Any other class needs --new-class.")


def _incident_range(bus: Settings, name: str) -> tuple[str, int, int]:
    """The source of an incident, and the times of its first and last abnormal samples."""
    from hccp_bus.desk.history import History

    incident = find_incident(bus, name)
    if incident.closed is not None:
        return incident.source, incident.start, incident.end
    with closing(History(bus)) as history:
        return incident.source, incident.start, history.latest_abnormal(incident, incident.reported)
