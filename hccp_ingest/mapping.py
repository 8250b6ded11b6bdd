"""What a user can tell `hccp ingest`: the mapping file, and the routes that it and the options make."""

import tomllib
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct, field

from hccp_bus.settings import Settings
from hccp_bus.topics import SENSORS
from hccp_engine.errors import InputError
from hccp_engine.io.assembly import Assembler, parse_interval
from hccp_engine.io.tags import SensorNames, TagPattern
from hccp_engine.model_file import load_model
from hccp_engine.times import zone

KAFKA_TIME = "@kafka"
"""As the field of times, it stands for the record's own timestamp."""


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


class Fields(Struct, forbid_unknown_fields=True, frozen=True):
    """The fields that have each part, where their names aren't usual ones. Several sources are joined."""

    source: str | list[str] = []
    tag: str | None = None
    time: str | None = None
    value: str | None = None
    quality: str | None = None


class RouteEntry(Struct, forbid_unknown_fields=True, frozen=True):
    sources: str | list[str]
    prefix: str
    model: str
    every: str | None = None
    stale: str | None = None


class Mapping(Struct, forbid_unknown_fields=True, frozen=True):
    """The mapping file.

    Attributes:
        tags, keys: patterns for a reading's tag, and for its record's key or topic. The first that fits
            holds.
        good: the quality flags that let a reading stand, in place of the usual ones.
        sensors, sources: other names, each with the name to use.
    """

    tags: str | list[str] = []
    keys: str | list[str] = []
    good: list[int | str | bool] | None = None
    timezone: str = "UTC"
    fields: Fields = field(default_factory=Fields)
    sensors: dict[str, str] = {}
    sources: dict[str, str] = {}
    route: list[RouteEntry] = []


def read_mapping(path: Path) -> Mapping:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Mapping)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not a mapping file in UTF-8: {error}") from None


@dataclass(frozen=True)
class Route:
    """Where the samples of some sources go, and what they look like. Durations are in milliseconds."""

    sources: tuple[str, ...]
    prefix: str
    sensors: tuple[str, ...]
    every: int
    stale: int | None = None

    @property
    def topic(self) -> str:
        return Settings(prefix=self.prefix).topic(SENSORS.name)

    @cached_property
    def names(self) -> SensorNames:
        return SensorNames(self.sensors)

    def assembler(self) -> Assembler:
        return Assembler(len(self.sensors), self.every, self.stale)


@dataclass(frozen=True)
class Plan:
    """Everything that decides which samples a plant's records make.

    Attributes:
        routes: a source takes the first that fits it. The last fits all.
        wait: how many milliseconds a tick stays open for late readings.
        source: the one source of all readings, if there is but one.
    """

    routes: tuple[Route, ...]
    mapping: Mapping = Mapping()  # noqa: RUF009 (it is frozen)
    wait: int = 10_000
    source: str | None = None

    def route_of(self, source: str) -> int:
        fits = (any(fnmatchcase(source, each) for each in route.sources) for route in self.routes)
        return next(index for index, fit in enumerate(fits) if fit)

    @cached_property
    def tag_patterns(self) -> list[TagPattern]:
        return list(map(TagPattern, listed(self.mapping.tags)))

    @cached_property
    def key_patterns(self) -> list[TagPattern]:
        return list(map(TagPattern, listed(self.mapping.keys)))

    def checked(self) -> Plan:
        """Itself, if nothing in it would fail later."""
        zone(self.mapping.timezone)
        patterns = self.tag_patterns + self.key_patterns
        if self.source is not None and (self.mapping.fields.source or any(p.names_source for p in patterns)):
            raise InputError(
                "--source names one source, but the mapping says where to find several; drop one"
            )
        if len({route.topic for route in self.routes}) < len(self.routes):
            raise InputError("two routes have one prefix; give each its own, apart from --prefix")
        for tag, sensor in self.mapping.sensors.items():
            if not any(route.names.find(sensor) for route in self.routes):
                raise InputError(f"the mapping gives {tag!r} to {sensor!r}, which is no sensor of any model")
        for route in self.routes:
            if route.every:
                route.assembler()
        return self


def make_plan(
    model: Path,
    prefix: str,
    mapping_file: Path | None = None,
    *,
    source: str | None = None,
    tags: str | None = None,
    timezone: str | None = None,
    every: str | None = None,
    stale: str | None = None,
    wait: str = "10s",
) -> Plan:
    """From the command's options. A route's interval is 0 if neither they nor its model give one."""
    mapping = read_mapping(mapping_file) if mapping_file else Mapping()
    patterns = [*filter(None, [tags]), *listed(mapping.tags)]
    mapping = msgspec.structs.replace(mapping, tags=patterns, timezone=timezone or mapping.timezone)
    folder = mapping_file.parent if mapping_file else Path()
    routes = [
        replace(
            _route(folder / each.model, each.prefix, each.every, each.stale or stale),
            sources=tuple(listed(each.sources)),
        )
        for each in mapping.route
    ]
    routes.append(_route(model, prefix, every, stale))
    return Plan(tuple(routes), mapping, parse_interval(wait, "--wait"), source).checked()


def _route(path: Path, prefix: str, every: str | None, stale: str | None) -> Route:
    model = load_model(path)
    interval = model.interval if every is None else parse_interval(every, "--every")
    return Route(
        ("*",), prefix, model.sensors, interval, None if stale is None else parse_interval(stale, "--stale")
    )
