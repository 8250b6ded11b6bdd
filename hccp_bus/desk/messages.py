"""The control room's public messages. Readers ignore fields, and types of record, that they don't know.

A `Time` is a sample's own. A `Clock` is when something happened in the service or the control room. The two
differ when a file is replayed.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hccp_bus.messages import EARLIEST_TIME, LATEST_TIME, Incident, Name, Time

MAX_TEXT_LENGTH = 2_000

Clock = Annotated[
    int, Meta(ge=EARLIEST_TIME, le=LATEST_TIME, description="By the clock, in milliseconds since 1970.")
]
Verb = Literal[
    "acknowledge", "assign", "comment", "shelve", "unshelve", "close", "reopen", "confirm", "dismiss",
    "plan", "cancel", "answer", "undo",
]  # fmt: skip
Ending = Literal["recovered", "silent", "closed", "dismissed"]


class Action(Struct, frozen=True, omit_defaults=True):
    """Something that a person does. Each gets a receipt."""

    id: Annotated[Name, Meta(description="Chosen by the sender. An id that was carried out is not again.")]
    author: Name
    action: Verb
    target: Annotated[
        Name,
        Meta(
            description="An incident's id. To plan: a source, or a prefix and `*`. To cancel, answer or "
            "undo: the id of the maintenance, the spot check or the label."
        ),
    ]
    text: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH, description="A comment or a reason.")] = ""
    assignee: Annotated[Name | None, Meta(description="To assign. Null is nobody.")] = None
    start: Annotated[Clock | None, Meta(description="To plan. Null is now.")] = None
    until: Annotated[Clock | None, Meta(description="To shelve or plan.")] = None
    label: Annotated[
        Name | None,
        Meta(description="To confirm, where null is the likeliest fault; to answer, where it is can't tell."),
    ] = None
    new_class: bool = False
    teach: Annotated[bool, Meta(description="To dismiss: label the incident as normal running.")] = False


class Receipt(Struct, frozen=True):
    """The outcome of an action, or of a label that has an id."""

    id: str
    author: str | None
    accepted: bool
    reason: Annotated[str, Meta(description="Why it was not accepted.")]
    at: Clock


class Step(Struct, frozen=True):
    """A line of an incident's log. The service's own have no author."""

    at: Clock
    what: str
    author: str | None = None
    text: str = ""
    id: str | None = None


class IncidentState(Incident, tag="incident", kw_only=True):
    """An incident's last event, and what people have done about it."""

    state: Literal["new", "acknowledged", "shelved", "maintenance", "closed"] = "new"
    raised: Clock
    reported: Annotated[Clock, Meta(description="When its last event was written.")]
    closed: Clock | None = None
    ending: Ending | None = None
    acknowledged_by: str | None = None
    assignee: str | None = None
    shelved_until: Clock | None = None
    label: Annotated[str | None, Meta(description="The class that a person gave it.")] = None
    log: list[Step] = []  # noqa: RUF012 (msgspec copies it)


class Maintenance(Struct, tag="maintenance"):
    """A time in which a source's incidents page nobody."""

    id: str
    source: Annotated[str, Meta(description="A name, or a prefix and `*`.")]
    start: Clock
    until: Clock
    author: str
    text: str

    def covers(self, source: str) -> bool:
        return source.startswith(self.source[:-1]) if self.source.endswith("*") else source == self.source

    def holds(self, source: str, clock: int) -> bool:
        return self.start <= clock < self.until and self.covers(source)


class LabelState(Struct, tag="label"):
    """A label that has an id, and what it was given for."""

    id: str
    source: str
    start: Time
    end: Time
    label: str | None
    author: str | None
    at: Clock
    state: Literal["waiting", "accepted", "undone"] = "waiting"
    action: Annotated[Action | None, Meta(description="The action that it came from.")] = None


class SpotCheck(Struct, tag="check"):
    """A stretch drawn at random, whose true class a person is asked for."""

    id: str
    source: str
    start: Time
    end: Time
    drawn: Clock
    weight: Annotated[float, Meta(description="In proportion to the samples that it was drawn from.")]
    samples: int
    held: Annotated[dict[str, int], Meta(description="How many of its sets held each class.")]
    state: Literal["asked", "answered", "skipped"] = "asked"
    label: str | None = None
    author: str | None = None


class Band(Struct, tag="band"):
    """Normal running for each of the model's sensors. With no source, for all that have no band."""

    source: str | None
    model: str
    centre: list[float | None]
    deviation: list[float | None]


class ModelCard(Struct, tag="model"):
    """The model and the settings of the member that keeps the board."""

    id: str
    sensors: list[str]
    classes: Annotated[list[str], Meta(description="Normal running comes first.")]
    descriptions: dict[str, str]
    epsilon: float
    interval: Annotated[int, Meta(description="The usual milliseconds between samples; 0 if unknown.")]
    tolerated_burst: Annotated[float, Meta(description="Errors beyond 1.25 ε n that healthy running shows.")]
    silence: Annotated[int, Meta(description="After this many milliseconds a source counts as silent.")]
    spot_checks: Annotated[float, Meta(description="How many are drawn a day.")]


class SourceState(Struct, tag="source", gc=False):
    """A source's latest answer, up to a minute late in a large fleet."""

    source: str
    time: Time
    heard: Annotated[Clock, Meta(description="When that sample was scored.")]
    status: str
    set: list[str]


class MemberState(Struct, tag="member"):
    """A member's own figures, every few seconds."""

    id: str
    heard: Clock
    model: str
    classes: list[str]
    labelled: Annotated[int, Meta(description="The size of its window of labelled samples.")]
    errors: Annotated[int, Meta(description="The sets in that window that missed the label.")]
    lag: int
    staleness: Annotated[float | None, Meta(description="From 1 on, the model is stale.")] = None


BoardRecord = IncidentState | Maintenance | LabelState | SpotCheck | Band | ModelCard
FleetRecord = SourceState | MemberState
DESK_MESSAGES: dict[str, object] = {
    "actions": Action,
    "receipts": Receipt,
    "board": BoardRecord,
    "fleet": FleetRecord,
}
