"""What changes the board without an action: time, silence, a class renamed, and a new model."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from consumers.desk.incidents import ended, reopened, settled
from consumers.desk.options import DeskOptions
from hccp_bus.class_changes import ClassChange
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import (
    Band,
    IncidentState,
    LabelState,
    Maintenance,
    ModelCard,
    SourceState,
    SpotCheck,
    Step,
)
from hccp_bus.topics import DAY_MS
from hccp_engine.model import Model
from hccp_engine.names import fold

KEPT_INCIDENTS = KEPT_LABELS = 20_000
KEPT_CHECKS = 2_000
CHECK_WAITS_DAYS = 7

_MOST_AT_ONCE = 500
_MOST_DESCRIPTION_CHARACTERS = 100_000


def follow_clock(board: Board, now: int) -> None:
    """Start and end shelves and maintenance."""
    plans = board.all(Maintenance)
    current = [plan for plan in plans if plan.start <= now < plan.until]
    for incident in list(board.open.values()):
        if (changed := settled(incident, current, now)) is not incident:
            board.put(changed)
    for plan in plans:
        if plan.until < now - DAY_MS:
            board.remove(plan)


def follow_silence(
    board: Board, now: int, silent_before: int, latest_abnormal: Callable[[IncidentState], int]
) -> None:
    """Close the incidents of sources last heard before a moment, and open them again if those return."""
    plans, closed = board.all(Maintenance), 0
    for incident in board.all(IncidentState):
        if incident.closed is not None and incident.ending != "silent":
            continue
        source = board.get(SourceState, incident.source)
        heard = max(incident.reported, source.heard if source else 0)
        if incident.closed is None and heard < silent_before and closed < _MOST_AT_ONCE:
            board.put(
                ended(incident, Step(now, "source went silent"), "silent", end=latest_abnormal(incident))
            )
            closed += 1
        elif incident.closed is not None and heard > incident.closed:
            board.put(settled(reopened(incident, Step(now, "source came back")), plans, now))


def follow_class_change(board: Board, change: ClassChange) -> None:
    """Otherwise undoing a later label would bring the old name back."""

    def is_changed(name: str | None) -> bool:
        return name is not None and fold(name) == fold(change.name)

    new = change.becomes
    for label in board.all(LabelState):
        if is_changed(label.label) and label.state == "accepted":
            board.put(replace(label, label=new) if new else replace(label, state="undone"))
    for incident in board.all(IncidentState):
        if is_changed(incident.label):
            board.put(replace(incident, label=new))
    for check in board.all(SpotCheck):
        if is_changed(check.label):
            check = replace(check, label=new, state="answered" if new else "skipped")
        held = Counter[str]()
        for name, count in check.held.items():
            held[new if new and is_changed(name) else name] += count
        board.put(replace(check, held={name: min(count, check.samples) for name, count in held.items()}))


def prune(board: Board, now: int) -> None:
    """Keep the board bounded. The oldest go first, and nothing that is open."""
    closed = [incident for incident in board.all(IncidentState) if incident.closed is not None]
    for incident in sorted(closed, key=lambda each: each.closed or 0)[:-KEPT_INCIDENTS]:
        board.remove(incident)
    for label in sorted(board.all(LabelState), key=lambda each: each.at)[:-KEPT_LABELS]:
        board.remove(label)
    for check in sorted(board.all(SpotCheck), key=lambda each: each.drawn)[:-KEPT_CHECKS]:
        board.remove(check)
    for check in board.all(SpotCheck):
        if check.state == "asked" and check.drawn < now - CHECK_WAITS_DAYS * DAY_MS:
            board.put(replace(check, state="skipped"))


def model_card(model: Model, epsilon: float, options: DeskOptions) -> ModelCard:
    fit = sum(map(len, model.descriptions.values())) <= _MOST_DESCRIPTION_CHARACTERS
    return ModelCard(
        id=model.id,
        sensors=list(model.sensors),
        classes=list(model.classes),
        descriptions=dict(model.descriptions) if fit else {},
        epsilon=epsilon,
        interval=int(model.interval),
        tolerated_burst=float(model.tolerated_burst(epsilon)),
        silence=options.silence_for(model.interval),
        spot_checks=options.spot_checks,
    )


def normal_bands(model: Model) -> Iterator[Band]:
    """The fleet's, and then that of each source of the history."""
    for source in (None, *model.spans):
        centre, deviation = (
            [float(f"{x:.7g}") if np.isfinite(x) else None for x in column]
            for column in model.normal_band(source or "")
        )
        yield Band(source, model.id, centre, deviation)
