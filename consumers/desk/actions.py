"""Carrying out what people ask for. An action that teaches becomes a label, and holds once that is taken."""

from collections.abc import Callable

from msgspec.structs import replace

from consumers.desk.incidents import ended, logged, reopened, settled
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import (
    Action,
    BoardRecord,
    IncidentState,
    LabelState,
    Maintenance,
    SpotCheck,
    Step,
)
from hccp_bus.messages import Label
from hccp_bus.topics import DAY_MS
from hccp_engine.times import iso_time

LONGEST_SHELF_DAYS = 30
LONGEST_MAINTENANCE_DAYS = 366
MAX_PLANS = 1_000

_NOUNS: dict[type, str] = {
    IncidentState: "incident",
    Maintenance: "maintenance",
    SpotCheck: "spot check",
    LabelState: "label",
}


class Declined(Exception):
    """An action can't be carried out. The message is the receipt's reason."""


class Clerk:
    """Changes the board.

    Args:
        latest_abnormal: gives the time of an open incident's last abnormal sample.
    """

    def __init__(self, board: Board, latest_abnormal: Callable[[IncidentState], int]) -> None:
        self._board, self._latest_abnormal = board, latest_abnormal

    def carry_out(self, action: Action, now: int) -> list[Label]:
        """Return the labels to send. If there are any, the first one's receipt is the action's."""
        if self._was_done(action):
            return []
        match action.action:
            case "plan":
                self._plan(action, now)
            case "cancel":
                self._board.remove(self._find(Maintenance, action.target))
            case "answer":
                return self._answer(action, now)
            case "undo":
                return self._undo(action, now)
            case "confirm" | "dismiss" if action.action == "confirm" or action.teach:
                return self._teach(action, now)
            case _:
                self._put(self._changed(self._find(IncidentState, action.target), action, now), now)
        return []

    def accept(self, label: Label, now: int) -> None:
        """The members have taken a label that has an id."""
        assert label.id
        known = self._board.get(LabelState, label.id)
        if known and known.state != "waiting":
            return
        action = known.action if known else None
        state = LabelState(label.id, label.source, label.start, label.end, label.label, label.author, now)
        self._board.put(replace(state, state="accepted", action=action))
        if action is None:
            return
        if action.action == "undo":
            self._undone(action, now)
        elif action.action == "answer":
            if check := self._board.get(SpotCheck, action.target):
                self._board.put(replace(check, state="answered", label=label.label, author=action.author))
        elif incident := self._board.get(IncidentState, action.target):
            incident = replace(incident, label=label.label, end=max(incident.end, label.end))
            if action.action == "dismiss":
                incident = ended(incident, _step(action, "dismissed as normal", now), "dismissed")
            else:
                step = _step(action, "confirmed", now, label.label or "")
                incident = logged(incident, step, acknowledged_by=incident.acknowledged_by or action.author)
            self._put(incident, now)

    def reject(self, label: Label) -> None:
        if (known := self._board.get(LabelState, label.id or "")) and known.state == "waiting":
            self._board.remove(known)

    def _was_done(self, action: Action) -> bool:
        incident = self._board.get(IncidentState, action.target)
        in_log = incident is not None and any(step.id == action.id for step in incident.log)
        return in_log or any(self._board.get(kind, action.id) for kind in (LabelState, Maintenance))

    def _find[Item: BoardRecord](self, kind: type[Item], name: str) -> Item:
        if (item := self._board.get(kind, name)) is None:
            raise Declined(f"there is no {_NOUNS[kind]} {name!r}")
        return item

    def _put(self, incident: IncidentState, now: int) -> None:
        self._board.put(settled(incident, self._board.all(Maintenance), now))

    def _end(self, incident: IncidentState) -> int:
        return incident.end if incident.closed is not None else self._latest_abnormal(incident)

    def _changed(self, incident: IncidentState, action: Action, now: int) -> IncidentState:
        match action.action:
            case "acknowledge":
                return logged(incident, _step(action, "acknowledged", now), acknowledged_by=action.author)
            case "assign":
                step = _step(action, "assigned", now, f"to {action.assignee or 'nobody'}")
                return logged(incident, step, assignee=action.assignee)
            case "comment":
                if not action.text.strip():
                    raise Declined("a comment needs text")
                return logged(incident, _step(action, "commented", now))
            case "shelve":
                until = _until(action, now, now, LONGEST_SHELF_DAYS)
                step = _step(action, "shelved", now, f"until {iso_time(until // 1000 * 1000)}")
                return logged(incident, step, shelved_until=until)
            case "unshelve":
                # Incidents that the shelf passed through would hand it on to the next.
                for each in self._board.all(IncidentState):
                    if each.source == incident.source and each.shelved_until == incident.shelved_until:
                        self._put(replace(each, shelved_until=None), now)
                return logged(incident, _step(action, "unshelved", now), shelved_until=None)
            case "dismiss":
                return ended(incident, _step(action, "dismissed", now), "dismissed", end=self._end(incident))
            case "close":
                if incident.closed is not None:
                    raise Declined("the incident is closed already")
                return ended(incident, _step(action, "closed", now), "closed", end=self._end(incident))
        if incident.ending not in ("closed", "dismissed") or incident.event == "closed":
            raise Declined("only an incident that a person closed, and that is not over, can be reopened")
        return reopened(incident, _step(action, "reopened", now))

    def _plan(self, action: Action, now: int) -> None:
        start = now if action.start is None else action.start
        until = _until(action, start, now, LONGEST_MAINTENANCE_DAYS)
        if self._board.count(Maintenance) >= MAX_PLANS:
            raise Declined(f"{MAX_PLANS:,} maintenance windows are planned already, which is the limit")
        self._board.put(Maintenance(action.id, action.target, start, until, action.author, action.text))

    def _teach(self, action: Action, now: int) -> list[Label]:
        incident, model = self._find(IncidentState, action.target), self._board.model
        if incident.kind == "sensor":
            raise Declined("a broken sensor teaches nothing about the plant; acknowledge or close it")
        assert model
        if action.action == "dismiss":
            name = model.classes[0]
        elif action.label:
            name = action.label
        elif incident.faults and not incident.unknown:
            name = incident.faults[0].name
        else:
            raise Declined("no known fault fits this incident, so name its class")
        return self._send(action, now, incident.source, incident.start, self._end(incident), name)

    def _answer(self, action: Action, now: int) -> list[Label]:
        check = self._find(SpotCheck, action.target)
        if check.state == "answered":
            raise Declined(f"{check.author} has answered this spot check; undo that label first")
        if action.label:
            return self._send(action, now, check.source, check.start, check.end, action.label)
        self._board.put(replace(check, state="skipped", author=action.author))
        return []

    def _undo(self, action: Action, now: int) -> list[Label]:
        """Clear the label's range, and then give again the other labels that touch it."""
        undone = self._find(LabelState, action.target)
        if undone.state != "accepted" or _is_undo(undone):
            raise Declined("that label is not in force, so it can't be undone")
        others = [
            Label(
                each.source,
                max(each.start, undone.start),
                min(each.end, undone.end),
                each.label,
                True,
                spot_check=each.action is not None and each.action.action == "answer",
            )
            for each in sorted(self._board.all(LabelState), key=lambda each: each.at)
            if each.source == undone.source and each.start <= undone.end and each.end >= undone.start
            if each.state == "accepted" and each is not undone and not _is_undo(each)
        ]
        return [*self._send(action, now, undone.source, undone.start, undone.end, None), *others]

    def _undone(self, action: Action, now: int) -> None:
        if (label := self._board.get(LabelState, action.target)) is None:
            return
        self._board.put(replace(label, state="undone"))
        if (origin := label.action) is None:
            return
        if check := self._board.get(SpotCheck, origin.target):
            self._board.put(replace(check, state="asked", label=None, author=None))
        elif incident := self._board.get(IncidentState, origin.target):
            left = [
                each
                for each in self._board.all(LabelState)
                if each.state == "accepted" and each.action and each.action.target == origin.target
            ]
            name = max(left, key=lambda each: each.at).label if left else None
            incident = logged(incident, _step(action, "label undone", now, label.label or ""), label=name)
            if origin.action == "dismiss" and incident.ending == "dismissed":
                is_over = incident.event == "closed"
                incident = (
                    replace(incident, ending="recovered")
                    if is_over
                    else reopened(incident, Step(now, "reopened"))
                )
            self._put(incident, now)

    def _send(
        self, action: Action, now: int, source: str, start: int, end: int, name: str | None
    ) -> list[Label]:
        self._board.put(LabelState(action.id, source, start, end, name, action.author, now, action=action))
        label = Label(source, start, end, name, action.new_class, action.id, action.author)
        return [replace(label, spot_check=action.action == "answer")]


def _is_undo(label: LabelState) -> bool:
    return label.action is not None and label.action.action == "undo"


def _step(action: Action, what: str, now: int, detail: str = "") -> Step:
    return Step(now, what, action.author, ": ".join(filter(None, (detail, action.text))), action.id)


def _until(action: Action, start: int, now: int, most_days: int) -> int:
    if action.until is None or action.until <= max(start, now):
        raise Declined("it needs an end that is in the future, and after its start")
    if action.until - start > most_days * DAY_MS:
        raise Declined(f"it may last {most_days} days at most")
    return action.until
