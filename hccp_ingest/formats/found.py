"""What a decoder finds in a record."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Alias(NamedTuple):
    """In place of a tag: the number under which a Sparkplug node or device announced it."""

    origin: str
    number: str


Reading = tuple[str | None, str | Alias, Any, Any]
"""The source, tag, time and value as the record states them. A bad quality makes the value None."""


@dataclass
class Birth:
    """A Sparkplug node or device has announced its tags.

    Attributes:
        tags: the name of each, its alias if it has one, and its width in bits if it is a signed integer.
        session: the number that the node's death will carry.
        complete: whether it replaces all that the origin announced before.
    """

    origin: str
    source: str | None
    tags: list[tuple[str, str | None, int]] = field(default_factory=list)
    session: int | None = None
    complete: bool = True


@dataclass
class Death:
    """A Sparkplug node, with all its devices, or one device has gone."""

    origin: str
    session: int | None = None


@dataclass
class Found:
    format: str = ""
    readings: list[Reading] = field(default_factory=list)
    event: Birth | Death | None = None
