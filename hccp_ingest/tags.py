"""From the source and tag that a record states to a source and one of its model's sensors."""

import zlib
from typing import NamedTuple

from hccp_engine.errors import InputError
from hccp_engine.io.tags import DEFAULT_SOURCE
from hccp_engine.limits import MAX_NAME_LENGTH
from hccp_ingest.mapping import Plan
from hccp_ingest.topics import SHARES


class Match(NamedTuple):
    source: str
    sensor: str


def share_of(source: str) -> int:
    return zlib.crc32(source.encode()) % SHARES


def is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()


def source_of(plan: Plan, stated: str | None) -> str:
    source = plan.source or stated or DEFAULT_SOURCE
    return plan.mapping.sources.get(source, source)


def match(plan: Plan, stated: str | None, tag: str) -> Match | str:
    """The source and the sensor, or why the tag has none."""
    renamed = plan.mapping.sensors
    source, name = next(filter(None, (pattern.split(tag) for pattern in plan.tag_patterns)), (None, None))
    source, name = (
        source_of(plan, source or stated),
        renamed.get(tag) or renamed.get(name or tag) or name or tag,
    )
    if not is_name(source):
        return f"its source, {source[:60]!r}, is not a name of 1 to {MAX_NAME_LENGTH} printable characters"
    route = plan.routes[plan.route_of(source)]
    try:
        found = route.names.find(name)
    except InputError as error:
        return str(error)
    return (
        Match(source, route.sensors[found[1]]) if found else f"the model of {route.prefix} has no such sensor"
    )
