"""Figures and answers in plain words, for the console's pages and the report."""

import re
from collections.abc import Sequence
from datetime import UTC, timedelta, tzinfo
from itertools import pairwise
from typing import Any

import jinja2
from markupsafe import Markup

from hccp_engine.times import EPOCH, iso_time

UNKNOWN = "Unknown fault"

_LARGEST_SIZE = 1_000
_NAMED_IN_A_SET = 4
_UNITS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
_DIRECTIONS = {"dead": "not reporting", "impossible": "out of range"}
_ISO_TIME = re.compile(r"(?<=^until )\d{4}-\d\d-\d\dT[\d:]+Z")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """With a decimal where it matters, and never 0% or 100% for what is not."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.0%}" if 0.1 <= share < 0.995 else f"{share:.1%}".replace(".0%", "%")


def duration(milliseconds: float) -> str:
    """In the largest unit, with the next one where that matters: 1 h 3 min."""
    seconds = round(milliseconds / 1000)
    for (unit, size), (part, part_size) in pairwise(_UNITS.items()):
        whole, rest = divmod(seconds, size)
        if whole:
            return f"{whole:,} {unit}" + (
                f" {rest // part_size} {part}" if whole < 10 and rest >= part_size else ""
            )
    return f"{seconds} s"


def listed(names: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def sensor_state(sensor: Any) -> str:
    return str(_DIRECTIONS.get(sensor.direction, sensor.direction))


def sensor_size(sensor: Any) -> str:
    """In deviations of normal running, where that says something."""
    if sensor.direction not in ("high", "low", "unsteady"):
        return ""
    if sensor.size >= _LARGEST_SIZE:
        return f"over {_LARGEST_SIZE:,} σ"
    return f"{sensor.size:.{int(sensor.size < 10)}f} σ"


def headline(incident: Any) -> str:
    """What an incident, or one of its events, is about."""
    if incident.kind == "sensor":
        return "Broken sensor" if len(incident.sensors) < 2 else "Broken sensors"
    return UNKNOWN if incident.unknown or not incident.faults else str(incident.faults[0].name)


def set_in_words(names: Sequence[str], normal: str) -> str:
    faults = [name for name in names if name != normal]
    if not names:
        return "It is like nothing that the model knows, normal running included."
    if not faults:
        return "It is normal running. Every known fault is ruled out."
    if len(faults) > _NAMED_IN_A_SET:
        faults = [*faults[: _NAMED_IN_A_SET - 1], f"{len(faults) - _NAMED_IN_A_SET + 1} others"]
    if normal in names:
        return f"It may be {listed(['normal running', *faults], 'or')}."
    return f"Normal running is ruled out, and so is every known fault but {listed(faults)}."


def breakable(name: str) -> Markup:
    """A long name wraps at its separators. Cut short, it would look like its neighbours."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./:\\])(?=.{4})", name) if len(name) > 16 else [name])


def with_code(text: str) -> Markup:
    """Our own text, with commands between backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)


def time_tag(milliseconds: int, zone: tzinfo | None = UTC) -> Markup:
    """In the console, a script rewrites it in the viewer's zone."""
    try:
        moment = (EPOCH + timedelta(milliseconds=int(milliseconds))).astimezone(zone)
    except OverflowError:
        return Markup("?")
    text = f"{moment.day} {moment:%b %Y, %H:%M:%S}".removesuffix(":00")
    return Markup('<time datetime="{}">{}</time>').format(iso_time(int(milliseconds)), text)


def step_text(text: str) -> Markup:
    """A line of an incident's log, with a shelf's end as a time."""
    if not (found := _ISO_TIME.search(text)):
        return Markup.escape(text)
    return Markup('until <time datetime="{0}">{0}</time>{1}').format(found[0], text[found.end() :])


def teach(environment: jinja2.Environment) -> None:
    environment.undefined = jinja2.StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = True
    plain = counted, percent, listed, sensor_state, sensor_size, headline, set_in_words, breakable, step_text
    environment.filters.update({function.__name__: function for function in plain})
    environment.filters.update(when=time_tag, with_code=with_code, duration=duration, number="{:,}".format)
