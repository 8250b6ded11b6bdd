"""What a person is paged for, and the reasons that come with it."""

from dataclasses import dataclass
from typing import Any, Literal

EventKind = Literal["opened", "updated", "closed"]
Kind = Literal["process", "sensor"]
KINDS: tuple[Kind, ...] = ("process", "sensor")
Direction = Literal["high", "low", "unsteady", "stuck", "dead", "frozen", "impossible"]
EVENTS: tuple[EventKind, ...] = ("opened", "updated", "closed")


@dataclass(frozen=True)
class Likely:
    """A fault, and its share of the evidence among the known faults."""

    name: str
    share: float
    description: str


@dataclass(frozen=True)
class Contribution:
    """A sensor that is out of line. `size` is in deviations of normal running, up to 1,000."""

    name: str
    direction: Direction
    size: float
    description: str


@dataclass(frozen=True)
class Episode:
    """A labelled stretch of the past, and the proximity of its nearest sample."""

    source: str
    start: int
    end: int
    label: str
    proximity: float


_REASONS = {"faults": Likely, "sensors": Contribution, "similar": Episode}


@dataclass(frozen=True)
class IncidentEvent:
    """`start` and `end` span the abnormal samples so far. `time` is that of the sample behind the event."""

    incident: str
    source: str
    event: EventKind
    time: int
    opened: int
    start: int
    end: int
    unknown: bool
    faults: list[Likely]
    sensors: list[Contribution]
    similar: list[Episode]
    kind: Kind = "process"

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {name: list(map(vars, getattr(self, name))) for name in _REASONS}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> IncidentEvent:
        built: dict[str, Any] = {
            name: [kind(**item) for item in fields[name]] for name, kind in _REASONS.items()
        }
        return cls(**fields | built)
