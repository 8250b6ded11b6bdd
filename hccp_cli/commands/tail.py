"""`hccp tail`."""

import base64
import contextlib
import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hccp_cli.display import note, printable
from hccp_cli.options import Bus
from hccp_cli.signals import interrupt_on_sigterm
from hccp_engine.times import iso_time

if TYPE_CHECKING:
    from hccp_bus.messages import Alarm, Incident

_SHOWN = 3

PANEL = "On Kafka"


def tail(
    bus: Bus,
    topic: Annotated[
        Literal["alarms", "incidents", "rejected"], typer.Argument(help="What to show.")
    ] = "alarms",
    last: Annotated[
        int, typer.Option("--last", "-n", min=0, metavar="N", help="Start with this many recent records.")
    ] = 10,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Start with all that the topic holds.")
    ] = False,
    follow: Annotated[bool, typer.Option(help="Wait for new records until Ctrl-C.")] = True,
    source: Annotated[str | None, typer.Option(help="Show only this source.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Show alarms, incidents or rejected records as they come."""
    import msgspec

    from consumers.tools.tail import records
    from hccp_bus.codecs import codec
    from hccp_bus.errors import Unreadable
    from hccp_bus.messages import BY_TOPIC
    from hccp_bus.topics import TopicSpec

    def line(record: Any) -> str:
        if topic == "rejected":
            fields = _rejected_fields(record)
            return json.dumps(fields) if as_json else _rejected_line(fields)
        message: Any = codec.decode(record.value, BY_TOPIC[topic], bus.format)
        if as_json:
            return json.dumps(msgspec.to_builtins(message))
        return _alarm_line(message) if topic == "alarms" else incident_line(message)

    interrupt_on_sigterm()
    with contextlib.suppress(KeyboardInterrupt):
        for record in records(
            bus, TopicSpec(topic), last=None if from_start else last, follow=follow, source=source
        ):
            try:
                print(printable(line(record)), flush=True)
            except Unreadable as reason:
                note(f"skipped offset {record.offset} of partition {record.partition}: {reason}")


def _alarm_line(alarm: Alarm) -> str:
    classes = ", ".join(sorted(alarm.set, key=lambda name: -alarm.p_values.get(name, 0)))
    line = f"{iso_time(alarm.time)}  {alarm.source}  {alarm.status:9}  {{{classes}}}"
    if alarm.missing:
        more = len(alarm.missing) - _SHOWN
        line += f"  missing: {', '.join(alarm.missing[:_SHOWN])}" + (f" and {more} more" if more > 0 else "")
    return line


def incident_line(incident: Incident) -> str:
    faults = ", ".join(f"{fault.name} {fault.share:.0%}" for fault in incident.faults[:_SHOWN])
    sensors = ", ".join(f"{s.description or s.name} {s.direction}" for s in incident.sensors[:_SHOWN])
    parts = [iso_time(incident.time), incident.source, f"{incident.event:7}", incident.incident]
    if incident.unknown:
        parts.append("unknown fault")
    if faults:
        parts.append(f"{'nearest' if incident.unknown else 'likely'}: {faults}")
    if sensors:
        parts.append(f"sensors: {sensors}")
    return "  ".join(parts)


def _rejected_fields(record: Any) -> dict[str, Any]:
    from dataclasses import asdict

    from hccp_bus.rejected import Rejection

    return asdict(Rejection.of(record)) | {
        "key": None if record.key is None else record.key.decode(errors="replace"),
        "value_base64": base64.b64encode(record.value or b"").decode(),
    }


def _rejected_line(fields: dict[str, Any]) -> str:
    return "{topic} partition {partition} offset {offset}  key {key!r}  {reason}".format_map(fields)
