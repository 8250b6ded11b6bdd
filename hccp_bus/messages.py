"""The public messages. These classes validate what is read, and the JSON Schemas are made from them.

Times are milliseconds since the Unix epoch, though a sample may state its own otherwise.
Readers ignore fields that they don't know.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hccp_engine.limits import MAX_NAME_LENGTH, MAX_SENSORS
from hccp_engine.times import epoch_unit, iso_time

MAX_RECORD_BYTES = 512 * 1024
# The years 1 to 9999, which is what a date can be printed for.
EARLIEST_TIME = -62_135_596_800_000
LATEST_TIME = 253_402_300_799_999

# Why a record is rejected: what the decoders find, then what only a member can know.
REASONS = (
    *("tombstone", "oversized", "malformed", "invalid", "key", "sensors", "infinite"),
    *("duplicate", "late", "unknown_class", "past_retention", "limit"),
)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Time = Annotated[
    int, Meta(ge=EARLIEST_TIME, le=LATEST_TIME, description="Milliseconds since the Unix epoch.")
]
Bound = Annotated[int, Meta(description="Milliseconds since the Unix epoch, inclusive.")]


class Sample(Struct, gc=False):
    """One source's readings at one time, in the plainest form, which is the one that hccp writes."""

    source: Name
    time: Time
    values: list[float | None] | dict[str, float | None]


class AnySample(Struct, gc=False):
    """One source's readings at one time."""

    source: Name
    time: Annotated[
        int | float | str,
        Meta(description="ISO 8601, or a number since the Unix epoch, whose size shows its unit."),
    ]
    values: Annotated[
        Annotated[list[Any], Meta(max_length=MAX_SENSORS)] | dict[str, Any],
        Meta(
            description="A list in the model's sensor order, or a map by sensor name. A reading is a number, "
            "a boolean or text. Null is missing."
        ),
    ]


def sample_time(milliseconds: int) -> int | str:
    """A time as a sample must state it: as text where the number would be taken for one in another unit."""
    return milliseconds if epoch_unit(milliseconds) in ("ms", None) else iso_time(milliseconds)


class Identity(Struct, frozen=True, gc=False):
    """The source and time of a sample, as its alarm states them."""

    source: Name
    time: Time


class Label(Struct, frozen=True, omit_defaults=True):
    """The true class of a source's samples from start to end."""

    source: Name
    start: Bound
    end: Bound
    label: Annotated[Name | None, Meta(description="The class. Null retracts the labels in the range.")]
    new_class: Annotated[bool, Meta(description="Introduce the class if it is not known yet.")] = False
    id: Annotated[Name | None, Meta(description="Chosen by the sender, and repeated in the receipt.")] = None
    author: Annotated[Name | None, Meta(description="Who gave the label.")] = None
    spot_check: Annotated[bool, Meta(description="The range was drawn at random, whatever its answers.")] = (
        False
    )


class Alarm(Struct, gc=False):
    """The answer to one sample."""

    source: Name
    time: Time
    set: Annotated[list[str], Meta(description="The classes whose p-value exceeds their threshold.")]
    p_values: dict[str, float]
    thresholds: dict[str, float]
    epsilon: Annotated[float, Meta(description="The share of sets that may miss the true class.")]
    prediction: Annotated[str, Meta(description="The best single class.")]
    confidence: float
    credibility: float
    status: Literal["normal", "fault", "uncertain", "unknown", "off"]
    missing: Annotated[list[str], Meta(description="The sensors that had no reading.")]
    model: Annotated[str, Meta(description="The id of the model that scored the sample.")]
    position: Annotated[int, Meta(description="How far into the calibration log the member had read.")]


class LikelyFault(Struct):
    """A class that fits an incident."""

    name: str
    share: float
    description: str | None = None


class Contribution(Struct):
    """A sensor behind an incident. The size is in deviations of normal running."""

    name: str
    direction: Literal["high", "low", "unsteady", "stuck", "dead", "frozen", "impossible"]
    size: float
    description: str | None = None


class Episode(Struct):
    """A labelled stretch of the past that resembles an incident."""

    source: str
    start: Time
    end: Time
    label: str
    proximity: float


class Incident(Struct):
    """A change in an incident, which is what a person is paged for."""

    incident: Annotated[str, Meta(description="The id, the same in all of its events.")]
    source: Name
    event: Literal["opened", "updated", "closed"]
    time: Time
    opened: Time
    start: Annotated[int, Meta(description="The time of the first abnormal sample.")]
    end: Annotated[int, Meta(description="The time of the last abnormal sample so far.")]
    unknown: Annotated[bool, Meta(description="No known class fits.")]
    faults: list[LikelyFault]
    sensors: list[Contribution]
    similar: list[Episode]
    kind: Annotated[
        Literal["process", "sensor"],
        Meta(description="Whether the plant is at fault, or a sensor is broken."),
    ] = "process"


BY_TOPIC: dict[str, type[Struct]] = {
    "sensors": AnySample,
    "alarms": Alarm,
    "labels": Label,
    "incidents": Incident,
}
