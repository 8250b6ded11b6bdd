"""Readings in maps and lists: flat records, tag and value, Telegraf's metrics and OPC UA's data sets.

They differ only in where the source, the time and the quality stand, so one walk reads them all. What an
outer map states holds for all that is within it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from hccp_bus.errors import Unreadable
from hccp_engine.errors import InputError
from hccp_engine.io.tags import QUALITY_NAMES, STATUS_NAMES, TAG_NAMES, VALUE_NAMES, key
from hccp_engine.io.values import is_good
from hccp_ingest.formats.found import Found
from hccp_ingest.mapping import KAFKA_TIME, Plan, listed

Key = tuple[str | None, str | None, str]
"""The source and the tag that a pattern found in a record's key, and the whole key."""

_SOURCES = (
    *("source", "asset", "assetid", "machine", "machineid", "equipment", "equipmentid", "device", "deviceid"),
    *("devicename", "host", "publisherid"),
)
_TIMES = (
    *("sourcetimestamp", "time", "timestamp", "ts", "t", "datetime", "eventtime", "tstamp", "timestampms"),
    *("timeutc", "timestamputc", "lastchanged", "servertimestamp", "date"),
)
_VALUES = (*VALUE_NAMES, "body")
_FLAGS = QUALITY_NAMES + STATUS_NAMES
# Maps and lists with these names hold readings, and add nothing to their tags.
_WRAPPERS = {"values", "fields", "data", "d", "payload", "readings", "measurements", "metrics", "messages"}
_WRAPPERS |= {"tags", "sensors", "telemetry", "after", "body"}
# What OPC UA and change data capture say about a message.
_HEADERS = {"messageid", "messagetype", "datasetwriterid", "datasetwritername", "datasetclassid", "before"}
_HEADERS |= {"sequencenumber", "metadataversion", "minorversion", "writergroupname", "uatype"}
_HEADERS |= {"sourcepicoseconds", "serverpicoseconds"}
_DATA_MESSAGES = (None, "ua-data", "ua-keyframe", "ua-deltaframe", "ua-event")
_MOST_SHAPES = 10_000


class Shape(NamedTuple):
    """Which of a map's fields has which part.

    Attributes:
        flag: a field, with its `key`.
        rest: each other field, and whether it is a wrapper.
    """

    sources: tuple[str, ...]
    time: str | None
    tag: str | None
    value: str | None
    flag: tuple[str, str] | None
    rest: list[tuple[str, bool]]


class FieldReader:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._given, self._good = plan, plan.mapping.fields, plan.mapping.good
        self._shapes: dict[tuple[Any, ...], Shape] = {}
        self._verdict = lru_cache(maxsize=256, typed=True)(self._judge)

    def read(self, content: dict[str, Any], key: Key, found: Found) -> None:
        self._walk(content, None, None, "", True, key, found)

    def point(
        self, name: Any, tags: dict[str, Any], fields: dict[str, Any], time: Any, key: Key, found: Found
    ) -> None:
        """One of Telegraf's metrics, whose tags say what was measured, and whose fields are the readings."""
        tags = tags | {"measurement": name}
        shape = self._shape(tags)
        source = self._source(shape, tags)
        good = not shape.flag or self._speaks_well_of_all(tags[shape.flag[0]], shape.flag[1])
        is_single = len(self._shape(fields).rest) == 1 and self._shape(fields).value
        tag = self._tag_field(tags) if is_single or self._given.tag else None
        self._walk(fields, source, time, "" if tag is None else str(tags[tag]), good, key, found)

    def is_good(self, flag: Any, name: str) -> bool:
        if type(flag) is dict:
            flag = flag.get("Code", flag.get("Symbol"))
        try:
            return self._verdict(flag, name)
        except TypeError:  # A list is no flag.
            return True

    def _judge(self, flag: Any, name: str) -> bool:
        return is_good(flag, name) is not False if self._good is None else flag is None or flag in self._good

    def _walk(
        self,
        content: dict[str, Any],
        source: str | None,
        time: Any,
        path: str,
        good: bool,
        key: Key,
        found: Found,
    ) -> None:
        shape = self._shapes.get(tuple(content)) or self._shape(content)
        if shape.sources:
            source = self._source(shape, content) or source
        if shape.time:
            time = content[shape.time] or time
        if shape.tag and (name := content[shape.tag]) not in (None, ""):
            path = f"{path}/{name}" if path else str(name)
        if shape.value and (shape.tag or len(shape.rest) == 1 or path):
            value = content[shape.value]
            good = good and (not shape.flag or self.is_good(content[shape.flag[0]], shape.flag[1]))
            if type(value) is dict:
                self._walk(value, source, time, path, good, key, found)
            elif path:
                found.readings.append(
                    (key[0] or source or _keyed(key, path), path, time, value if good else None)
                )
            else:
                found.readings.append(
                    (key[0] or source, key[1] or key[2] or shape.value, time, value if good else None)
                )
        elif not shape.rest:
            # OPC UA leaves a value out when there is none.
            if path and shape.flag and not self.is_good(content[shape.flag[0]], shape.flag[1]):
                found.readings.append((key[0] or source or _keyed(key, path), path, time, None))
        elif (
            isinstance(content.get("fields"), dict)
            and isinstance(content.get("tags", {}), dict)
            and "name" in content
        ):
            found.format = "Telegraf's JSON"
            self.point(content["name"], content.get("tags", {}), content["fields"], time, key, found)
        elif content.get("MessageType") in _DATA_MESSAGES or not str(content["MessageType"]).startswith(
            "ua-"
        ):
            if "Payload" in content and "Messages" not in content:
                found.format = "OPC UA PubSub JSON"
            good = good and (
                not shape.flag or self._speaks_well_of_all(content[shape.flag[0]], shape.flag[1])
            )
            self._each_field(content, shape, source, time, path, good, key, found)

    def _each_field(
        self,
        content: dict[str, Any],
        shape: Shape,
        source: str | None,
        time: Any,
        path: str,
        good: bool,
        key: Key,
        found: Found,
    ) -> None:
        named = key[0] or source or key[2] or None
        for name, is_wrapper in shape.rest:
            value, tag = content[name], f"{path}/{name}" if path else name
            if type(value) is dict:
                self._walk(value, source, time, path if is_wrapper else tag, good, key, found)
            elif type(value) is not list:
                found.readings.append((named, tag, time, value if good else None))
            elif value and all(type(each) is dict for each in value):
                for each in value:
                    self._walk(each, source, time, path if is_wrapper else tag, good, key, found)
            elif name == "values" and value:
                sensors = self._plan.routes[self._plan.route_of(self._plan.source or named or "")].sensors
                if len(value) != len(sensors):
                    raise Unreadable(
                        "sensors", f"`values` has {len(value)} readings; the model has {len(sensors)} sensors"
                    )
                found.readings += [
                    (named, each, time, own if good else None)
                    for each, own in zip(sensors, value, strict=True)
                ]

    def _speaks_well_of_all(self, flag: Any, name: str) -> bool:
        """Beside many readings, a `status` may be the machine's, so only OPC UA's verdicts count."""
        if name in QUALITY_NAMES or self._given.quality or isinstance(flag, dict):
            return self.is_good(flag, name)
        if isinstance(flag, str):
            return not re.match("(?i)bad|uncertain", flag)
        return not (isinstance(flag, int) and flag >= 2**30)

    def _source(self, shape: Shape, content: dict[str, Any]) -> str | None:
        if len(shape.sources) == 1 and type(name := content[shape.sources[0]]) is str:
            return name or None
        names = (content[field] for field in shape.sources)
        return "/".join(str(name) for name in names if isinstance(name, (str, int))) or None

    def _shape(self, content: dict[str, Any]) -> Shape:
        if (shape := self._shapes.get(names := tuple(content))) is None:
            if not all(isinstance(name, str) for name in names):
                raise Unreadable("invalid", "a map in the record has a key that is not text")
            if len(self._shapes) > _MOST_SHAPES:
                self._shapes.clear()
            shape = self._shapes[names] = self._parts(names)
        return shape

    def _parts(self, names: Sequence[str]) -> Shape:
        given = self._given
        keys = {name: key(name[:100]) for name in names}
        # A field that is named as a sensor is that sensor, whatever else its name might mean.
        free = {spelt: name for name, spelt in keys.items() if not self._is_sensor(name)}
        stated = listed(given.source)
        sources = tuple(name for name in stated if name in keys) or tuple(
            filter(None, [None if stated else _first(free, _SOURCES)])
        )
        time = _part(given.time, keys, free, _TIMES)
        value = _part(given.value, keys, free, _VALUES)
        flag = _part(given.quality, keys, free, _FLAGS)
        free = {spelt: name for spelt, name in free.items() if name not in sources}
        tag = _part(given.tag, keys, free, TAG_NAMES) if value or given.tag else None
        # Beside a model's sensors, `id` and `state` are only two more fields.
        if (
            not (given.tag or given.value)
            and any(self._is_sensor(name) for name in names)
            and value != "value"
        ):
            tag = value = None
        if value and not tag and keys[value] == "body" and not free.keys() & {"type"}:
            value = None
        taken = {*sources, time, flag, tag}
        rest = [
            (name, spelt in _WRAPPERS)
            for name, spelt in keys.items()
            if name not in taken and spelt not in _HEADERS
        ]
        if value and not tag and not any(self._is_sensor(name) for name in names):
            aside = {"type", "unit", "units", "uom", "datatype", "servertimestamp"}
            rest = [each for each in rest if keys[each[0]] not in aside]
        if given.time == KAFKA_TIME:
            time = None
        return Shape(sources, time, tag, value, (flag, keys[flag]) if flag else None, rest)

    def _tag_field(self, tags: dict[str, Any]) -> str | None:
        keys = {name: key(name) for name in tags if name not in self._shape(tags).sources}
        return _part(self._given.tag, keys, {spelt: name for name, spelt in keys.items()}, _POINT_TAGS)

    def _is_sensor(self, name: str) -> bool:
        with suppress(InputError):
            return name in self._plan.mapping.sensors or any(
                route.names.find(name) for route in self._plan.routes
            )
        return True


# Telegraf's MQTT input calls every metric `mqtt_consumer`, and keeps what it is in the tag `topic`.
_POINT_TAGS = (*(name for name in TAG_NAMES if name != "measurement"), "measurement")


def _first(free: dict[str, str], usual: Sequence[str]) -> str | None:
    return next((free[name] for name in usual if name in free), None)


def _part(given: str | None, keys: dict[str, str], free: dict[str, str], usual: Sequence[str]) -> str | None:
    return given if given in keys else _first(free, usual) if given in (None, KAFKA_TIME) else None


def _keyed(key: Key, tag: str) -> str | None:
    """A record's key names its source, unless it is the tag, or the source with the tag after it."""
    text = key[2]
    if not text or text in tag:
        return None
    return text.removesuffix(tag).rstrip("/.:|_- ") if text.endswith(tag) else text
