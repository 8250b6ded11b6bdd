"""How an incident's state follows from its events, the clock and what people do."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from hccp_bus.codecs import codec
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import Ending, IncidentState, Maintenance, Step
from hccp_bus.messages import Incident
from hccp_bus.settings import Format

# These keep an incident's record under Kafka's default limit.
_MOST_STEPS, _MOST_LOG_CHARACTERS = 500, 60_000


def diagnosis(incident: Incident) -> str:
    """The likeliest fault, `unknown`, or what is wrong with a broken sensor."""
    if incident.kind == "sensor":
        return incident.sensors[0].direction if incident.sensors else "sensor"
    return "unknown" if incident.unknown or not incident.faults else incident.faults[0].name


def logged(incident: IncidentState, step: Step, **changes: Any) -> IncidentState:
    log = [*incident.log, step]
    while (
        len(log) > _MOST_STEPS or sum(len(s.text) + len(s.author or "") for s in log) > _MOST_LOG_CHARACTERS
    ):
        del log[1]
    return replace(incident, log=log, **changes)


def ended(incident: IncidentState, step: Step, ending: Ending, **changes: Any) -> IncidentState:
    return logged(incident, step, state="closed", closed=step.at, ending=ending, **changes)


def settled(incident: IncidentState, plans: list[Maintenance], now: int) -> IncidentState:
    """The incident with the state that its fields give it at this moment."""
    if incident.closed is not None:
        return incident
    if incident.shelved_until is not None and incident.shelved_until <= now:
        incident = logged(incident, Step(now, "shelf expired"), shelved_until=None)
    state: Any = "acknowledged" if incident.acknowledged_by else "new"
    if incident.shelved_until is not None:
        state = "shelved"
    elif any(plan.holds(incident.source, now) for plan in plans):
        state = "maintenance"
    return incident if state == incident.state else replace(incident, state=state)


def reopened(incident: IncidentState, step: Step) -> IncidentState:
    return logged(incident, step, state="new", closed=None, ending=None)


def take_events(board: Board, records: Sequence[Any], format: Format, now: int) -> None:
    """Fold records of the incidents topic into the board. Taking them twice changes nothing."""
    if not records:
        return
    plans = board.all(Maintenance)
    shelved = {_alarm(each): each for each in board.all(IncidentState) if (each.shelved_until or 0) > now}
    current = {(each.source, each.kind): name for name, each in board.open.items()}
    for record in records:
        with board.reading():
            event = codec.decode(record.value, Incident, format)
            known = board.get(IncidentState, event.incident)
            if known is None:
                known = _raised(event, record.timestamp, shelved.get(_alarm(event)))
                # A source has one incident of a kind. A member that lost its state never closes the old one.
                earlier = board.open.get(current.get((event.source, event.kind), ""))
                if earlier and earlier.reported <= record.timestamp:
                    board.put(ended(earlier, Step(record.timestamp, "followed by another"), "recovered"))
                current[event.source, event.kind] = event.incident
            board.put(settled(_followed(known, event, record.timestamp), plans, now))


def _alarm(incident: Incident) -> tuple[str, str, str]:
    """A shelf holds for an alarm that clears and comes back, but hides no other fault of the source."""
    return incident.source, incident.kind, diagnosis(incident)


def _raised(event: Incident, clock: int, shelved: IncidentState | None) -> IncidentState:
    incident = IncidentState(**asdict(event), raised=clock, reported=clock, log=[Step(clock, "opened")])
    if shelved is None:
        return incident
    step = Step(clock, "shelved", text=f"with incident {shelved.incident}")
    return logged(incident, step, shelved_until=shelved.shelved_until)


def _followed(known: IncidentState, event: Incident, clock: int) -> IncidentState:
    is_old = (clock, event.time) < (known.reported, known.time) and event.event != "closed"
    if is_old or (known.event == "closed" and known.closed is not None):
        return known
    if known.ending in ("closed", "dismissed"):
        # A person has had the last word, on the stretch and the diagnosis that they saw.
        return replace(known, event="closed") if event.event == "closed" else known
    incident = replace(known, **asdict(event) | {"end": max(event.end, known.end), "reported": clock})
    if event.event == "closed":
        return ended(incident, Step(clock, "recovered"), "recovered", end=event.end)
    if diagnosis(event) != diagnosis(known):
        incident = logged(incident, Step(clock, "diagnosis changed", text=diagnosis(event)))
    return incident
