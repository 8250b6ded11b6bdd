"""The fleet as rows, worst first: one for each open incident, and one for each other source."""

from collections import Counter
from dataclasses import dataclass

from consumers.desk.figures import urgency
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import IncidentState, SourceState
from hccp_bus.messages import Contribution, LikelyFault

GROUPS = {
    "new": "New",
    "acknowledged": "Acknowledged",
    "held": "Shelved or in maintenance",
    "silent": "Silent",
    "calm": "No incident",
}


@dataclass(slots=True)
class Row:
    name: str
    group: str
    source: SourceState | None
    incident: IncidentState | None = None


def is_silent(board: Board, source: SourceState, now: int) -> bool:
    return board.model is not None and source.heard < now - board.model.silence


def rows(board: Board, now: int) -> list[Row]:
    found = [
        Row(
            each.source,
            each.state if each.state in GROUPS else "held",
            board.get(SourceState, each.source),
            each,
        )
        for each in sorted(board.open.values(), key=urgency)
    ]
    troubled, model = {row.name for row in found}, board.model
    limit = now - model.silence if model else 0
    rest = sorted(
        (each for each in board.all(SourceState) if each.source not in troubled), key=lambda s: s.source
    )
    found += [Row(each.source, "silent", each) for each in rest if each.heard < limit]
    return found + [Row(each.source, "calm", each) for each in rest if each.heard >= limit]


def tally(all_rows: list[Row]) -> Counter[str]:
    return Counter(row.group for row in all_rows)


def matches(search: str, source: str, incident: IncidentState | None) -> bool:
    """Whether each word is in the source's name, or in the incident's faults, sensors, id or assignee."""
    text = source
    if incident:
        named: list[LikelyFault | Contribution] = [*incident.faults[:1], *incident.sensors]
        parts = [f"{each.name} {each.description or ''}" for each in named]
        parts += [
            incident.incident,
            incident.assignee or "",
            incident.label or "",
            "unknown" * incident.unknown,
        ]
        text = " ".join([source, *parts])
    text = text.casefold()
    return all(word in text for word in search.casefold().split())
