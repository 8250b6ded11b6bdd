"""`hccp incidents`."""

import json
from typing import Annotated

import typer

from hccp_cli.control_room import print_table, read_incidents
from hccp_cli.display import note
from hccp_cli.options import AsJson, Bus
from hccp_engine.times import iso_time

PANEL = "Control room"


def incidents(
    bus: Bus,
    everything: Annotated[bool, typer.Option("--all", help="Closed ones too.")] = False,
    source: Annotated[str | None, typer.Option(help="Only this source's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the incidents that are open, the most urgent first."""
    import msgspec

    from consumers.desk.figures import urgency
    from consumers.desk.incidents import diagnosis
    from hccp_bus.desk.messages import IncidentState

    board = read_incidents(bus)
    if board.model is None:
        note("No member has kept the board, so this comes from the events alone; see `hccp doctor`.")
    found = board.all(IncidentState) if everything else board.open.values()
    listed = sorted((each for each in found if source in (None, each.source)), key=urgency)
    if as_json:
        print(json.dumps({"incidents": msgspec.to_builtins(listed)}))
    elif not listed:
        print("There is no incident." if everything else "No incident is open.")
    else:
        rows = [
            [
                *(
                    each.incident,
                    each.source,
                    each.ending or each.state,
                    iso_time(each.start),
                    diagnosis(each),
                ),
                each.assignee or "",
                ", ".join(f"{sensor.name} {sensor.direction}" for sensor in each.sensors[:3]),
            ]
            for each in listed
        ]
        print_table(["incident", "source", "state", "since", "likely fault", "assignee", "sensors"], rows)
