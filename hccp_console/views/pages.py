"""The pages of one plant."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

from flask import Blueprint, abort, g, render_template, request

from consumers.desk.figures import CHECKS_COUNTED, miss_share, spot_check_error, urgency
from hccp_bus.desk.messages import IncidentState, LabelState, Maintenance, SourceState, SpotCheck
from hccp_bus.messages import EARLIEST_TIME, LATEST_TIME
from hccp_console import fleet as fleet_rows
from hccp_console.plant import RECENT_REJECTIONS, now

pages = Blueprint("pages", __name__)

_PAGE = 100
_HOUR_MS = 3_600_000
_USUAL_INTERVAL_MS = 60_000
_SLACK = 1.25
_SHIFT_HOURS = (8, 12, 24, 168)


def _paged(items: Sequence[Any]) -> dict[str, Any]:
    last = max((len(items) - 1) // _PAGE, 0) + 1
    number = min(max(request.args.get("page", 1, int), 1), last)
    first = (number - 1) * _PAGE
    return {"shown": items[first : first + _PAGE], "number": number, "last": last, "total": len(items)}


def _lack(text: str) -> NoReturn:
    abort(404, "It can't be looked up until Kafka has been read." if g.plant.trouble else text)


def _interval() -> int:
    return (g.board.model and g.board.model.interval) or _USUAL_INTERVAL_MS


def _labels(source: str | None = None) -> list[LabelState]:
    """Those that people gave, the latest first."""
    found = [
        each
        for each in g.board.all(LabelState)
        if source in (None, each.source) and not (each.action and each.action.action == "undo")
    ]
    return sorted(found, key=lambda each: -each.at)


def _plans(since: int) -> list[Maintenance]:
    return sorted((each for each in g.board.all(Maintenance) if each.until > since), key=lambda p: p.start)


@pages.get("/")
def fleet() -> str:
    rows = fleet_rows.rows(g.board, now())
    counts = fleet_rows.tally(rows)
    search, group, kind = (request.args.get(name, "") for name in ("q", "show", "kind"))
    if group:
        rows = [row for row in rows if row.group == group]
    if kind:
        rows = [row for row in rows if row.incident and _is_of_kind(row.incident, kind)]
    if search:
        rows = [row for row in rows if fleet_rows.matches(search, row.name, row.incident)]
    return render_template("fleet.html", page=_paged(rows), counts=counts, groups=fleet_rows.GROUPS)


def _is_of_kind(incident: IncidentState, kind: str) -> bool:
    special = {
        "unknown": incident.unknown and incident.kind == "process",
        "mine": incident.assignee == g.person.name,
    }
    return bool(special.get(kind, incident.kind == kind))


@pages.get("/incidents")
def incidents() -> str:
    search, show = request.args.get("q", ""), request.args.get("show", "")
    found = [
        each
        for each in g.board.all(IncidentState)
        if not search or fleet_rows.matches(search, each.source, each)
        if {
            "open": each.closed is None,
            "closed": each.closed is not None,
            "unjudged": _lacks_verdict(each),
        }.get(show, True)
    ]
    return render_template(
        "incidents.html", page=_paged(sorted(found, key=lambda each: (-each.raised, -each.start)))
    )


def _lacks_verdict(incident: IncidentState) -> bool:
    return incident.kind == "process" and incident.label is None and incident.ending != "dismissed"


@pages.get("/incidents/<name>")
def incident(name: str) -> str:
    found = g.board.get(IncidentState, name) or _lack("There is no such incident on the board.")
    source = g.board.get(SourceState, found.source)
    last = found.end if found.closed else max(found.end, source.time if source else 0)
    return render_template(
        "incident.html",
        incident=found,
        source=source,
        last=last,
        lead=max((last - found.start) // 2, 60 * _interval()),
        labels=[each for each in _labels(found.source) if each.start <= last and each.end >= found.start],
    )


@pages.get("/source")
def source() -> str:
    name = request.args.get("name", "")
    state = g.board.get(SourceState, name)
    own = sorted((each for each in g.board.all(IncidentState) if each.source == name), key=urgency)
    if state is None and not own:
        _lack("No source of this name has been heard.")
    return render_template(
        "source.html",
        name=name,
        source=state,
        silent=state and fleet_rows.is_silent(g.board, state, now()),
        end=state.time if state else max(each.end for each in own),
        span=1_000 * _interval(),
        page=_paged(own),
        labels=_labels(name)[:_PAGE],
        plans=[plan for plan in _plans(now()) if plan.covers(name)],
    )


@pages.get("/checks")
def checks() -> str:
    every = sorted(g.board.all(SpotCheck), key=lambda each: each.drawn)
    asked = [each for each in every if each.state == "asked"]
    answers = {each.action.target: each for each in _labels() if each.action and each.state == "accepted"}
    done = [each for each in reversed(every) if each.state != "asked"][:20]
    return render_template(
        "checks.html",
        asked=asked,
        check=min(asked, key=lambda each: each.id != request.args.get("id"), default=None),
        done=[(each, miss_share(each), answers.get(each.id)) for each in done],
        estimate=spot_check_error(g.board),
        interval=_interval(),
    )


@pages.get("/maintenance")
def maintenance() -> str:
    return render_template("maintenance.html", plans=_plans(now()))


@pages.get("/shift")
def shift() -> str:
    hours = min(max(request.args.get("hours", _SHIFT_HOURS[0], int), 1), _SHIFT_HOURS[-1])
    end = min(max(request.args.get("until", now(), int), EARLIEST_TIME // 2), LATEST_TIME)
    start = end - hours * _HOUR_MS
    touched = [
        each for each in g.board.all(IncidentState) if each.raised <= end and (each.closed or end) >= start
    ]
    touched.sort(key=urgency)
    notes = [
        (step, each)
        for each in g.board.all(IncidentState)
        for step in each.log
        if step.author and start <= step.at <= end and step.what != "acknowledged"
    ]
    return render_template(
        "shift.html",
        hours=hours,
        choices=_SHIFT_HOURS,
        start=start,
        end=end,
        raised=sum(each.raised >= start for each in touched),
        still_open=[each for each in touched if each.closed is None or each.closed > end],
        closed=[each for each in touched if each.closed is not None and each.closed <= end],
        notes=sorted(notes, key=lambda note: note[0].at),
        labels=sum(each.state == "accepted" and start <= each.at <= end for each in _labels()),
        plans=_plans(start),
        most=2 * _PAGE,
    )


@pages.get("/health")
def health() -> str:
    model, members = g.board.model, g.plant.members()
    labelled, errors = sum(each.labelled for each in members), sum(each.errors for each in members)
    rejections = g.plant.rejections
    kinds = Counter((each.topic, each.kind) for _, _, each in rejections)
    latest = {(each.topic, each.kind): (clock, key, each) for clock, key, each in rejections}
    return render_template(
        "health.html",
        members=members,
        labelled=labelled,
        errors=errors,
        tolerated=model and _SLACK * model.epsilon * labelled + model.tolerated_burst,
        estimate=spot_check_error(g.board),
        checks=Counter(each.state for each in g.board.all(SpotCheck)),
        checks_counted=CHECKS_COUNTED,
        staleness=max((each.staleness for each in members if each.staleness is not None), default=None),
        broken=sorted((each for each in list(g.board.open.values()) if each.kind == "sensor"), key=urgency),
        rejections=[(count, *latest[kind]) for kind, count in kinds.most_common()],
        recent=RECENT_REJECTIONS,
    )
