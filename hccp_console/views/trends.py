"""A source's readings, answers, incidents and labels over a range of time, as a panel draws them."""

from collections import Counter
from typing import Any

import numpy as np
from flask import Blueprint, abort, g, request, url_for

from hccp_bus.codecs import codec
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import Records
from hccp_bus.desk.messages import Band, IncidentState, LabelState, ModelCard, SourceState
from hccp_bus.messages import Alarm
from hccp_bus.topics import ALARMS, SENSORS
from hccp_console import series, words
from hccp_engine.answers import STATUSES

trends = Blueprint("trends", __name__)

_POINTS, _MARKS = 1_600, 800
_CHOSEN_SENSORS, _MOST_SENSORS = 4, 12
_MOST_ALARMS = 20_000


@trends.get("/trends")
def panel() -> dict[str, Any]:
    """With `bare`, only the readings: a spot check's answer must not be swayed by the model's."""
    model, source = g.board.model, request.args.get("source", "")
    start, end = request.args.get("start", type=int), request.args.get("end", type=int)
    if start is None or end is None or not source:
        abort(400, "A trend needs a source, a start and an end.")
    if model is None:
        abort(503, "No member has described its model yet.")
    times, values, note = _samples(model, source, start, end)
    band = g.board.get(Band, source)
    band = band if band and band.model == model.id else g.board.get(Band, "")
    centre, deviation = np.full((2, len(model.sensors)), np.nan)
    if band and band.model == model.id:
        centre, deviation = np.array([band.centre, band.deviation], np.float64)
    columns = [model.sensors.index(name) for name in request.args.getlist("sensor") if name in model.sensors]
    inside = (times >= _focus()[0]) & (times <= _focus()[1])
    others = [j for j in series.most_telling(values, inside, centre, deviation) if j not in columns]
    columns += others[: max(_CHOSEN_SENSORS - len(columns), 0)]
    charts = [
        series.chart(
            name, model.descriptions.get(name, ""), times, values[:, j], (centre[j], deviation[j]), _POINTS
        )
        for j in columns[:_MOST_SENSORS]
        for name in [model.sensors[j]]
    ]
    reply = {"charts": charts if len(times) else [], "lanes": [], "note": note}
    return reply if "bare" in request.args else reply | _context(model, source, start, end)


def _focus() -> tuple[int, int]:
    """The stretch that the page is about, or an empty one."""
    return request.args.get("focus_start", 0, int), request.args.get("focus_end", -1, int)


def _samples(model: ModelCard, source: str, start: int, end: int) -> tuple[Any, Any, str]:
    archive = g.plant.archive
    if archive is not None and set(model.sensors) <= set(archive.sensors):
        rows = np.flatnonzero((archive.times >= start) & (archive.times <= end))
        rows = rows[archive.sources[rows] == source]
        if len(rows) and ("bare" in request.args or g.board.get(SourceState, source) is None):
            rows = rows[np.argsort(archive.times[rows])]
            columns = [archive.sensors.index(name) for name in model.sensors]
            return archive.times[rows], archive.values[rows][:, columns], ""
    with g.plant.history() as history:
        records, is_whole = history.between(SENSORS, source, start, end)
    samples = SampleDecoder(model.sensors, g.plant.bus.format).decode(Records.of(records))
    times, rows = np.unique(samples.times, return_index=True)
    note = "" if is_whole else "This range is too long to read whole, so parts are left out. Zoom in for all."
    return times, samples.values[rows], note if len(times) else "Kafka holds no sample of this stretch."


def _context(model: ModelCard, source: str, start: int, end: int) -> dict[str, Any]:
    with g.plant.history() as history:
        records, _ = history.between(ALARMS, source, start, end)
    thinned = records[:: len(records) // _MOST_ALARMS + 1]
    alarms = sorted(codec.readable(thinned, Alarm, g.plant.bus.format), key=lambda alarm: alarm.time)
    times = np.array([alarm.time for alarm in alarms], np.int64)
    status = np.array([STATUSES.index(alarm.status) for alarm in alarms], np.int64)
    latest = alarms[-1].time if alarms else start
    incidents = [
        [
            each.start,
            until,
            f"incident {each.kind}",
            words.headline(each),
            url_for("pages.incident", name=each.incident),
        ]
        for each in g.board.all(IncidentState)
        if each.source == source and each.start <= end
        if (until := each.end if each.closed else max(each.end, latest)) >= start
    ]
    labels = [
        [each.start, each.end, _label_style(each.label, model), each.label or ""]
        for each in sorted(g.board.all(LabelState), key=lambda each: each.at)
        if each.source == source and each.start <= end and each.end >= start and each.state == "accepted"
        if not (each.action and each.action.action == "undo")
    ]
    lanes = {"Answers": series.status_marks(times, status, _MARKS), "Incidents": incidents, "Labels": labels}
    reply: dict[str, Any] = {"lanes": [{"name": name, "marks": marks} for name, marks in lanes.items()]}
    first, last = _focus()
    if sets := Counter(tuple(a.set) for a in alarms if first <= a.time <= last):
        reply["set"] = words.set_in_words(sets.most_common(1)[0][0], model.classes[0])
    return reply


def _label_style(label: str | None, model: ModelCard) -> str:
    return "cleared" if label is None else "label-normal" if label == model.classes[0] else "label"
