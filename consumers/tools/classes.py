"""Listing the classes that labels have, and having the members rename, merge or remove one."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from consumers.clock import SYSTEM_CLOCK, Clock
from consumers.labels.rules import ClassRules
from consumers.state.replica import Snapshot
from consumers.storage.connection import Connection
from consumers.storage.records import ClassChanged, LogRecord, decode
from consumers.tools.ledger import read_ledger
from hccp_bus import clients
from hccp_bus.class_changes import ClassChange
from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS
from hccp_engine.errors import InputError
from hccp_engine.names import ClassNames

_SEND_SECONDS = 30


@dataclass(frozen=True)
class ClassUse:
    """A class, whether the model was trained on it, and its labelled samples that the journal still has."""

    name: str
    trained: bool
    samples: int
    sources: int


@dataclass(frozen=True)
class Outcome:
    """A change as the members spell it. `done` is False if it was sent and none has taken it yet."""

    name: str
    becomes: str | None
    trained: bool
    done: bool


def list_classes(bus: Settings) -> list[ClassUse]:
    with ExitStack() as stack:
        snapshot = read_ledger(Connection(stack, bus))
    ledger, trained = snapshot.ledger, ClassNames(snapshot.classes)
    counts: dict[int, dict[str, int]] = {code: {} for code in ledger.live_classes()}
    for source, runs in ledger.counted.items():
        for first, last, code in runs:
            if code in counts:
                counts[code][source] = counts[code].get(source, 0) + last - first + 1
    uses = {name: ClassUse(name, True, 0, 0) for name in snapshot.classes}
    for code, label in ledger.live_classes().items():
        name = label if label.casefold() not in map(str.casefold, uses) else trained.find(label) or label
        uses[name] = ClassUse(name, name in snapshot.classes, sum(counts[code].values()), len(counts[code]))
    return list(uses.values())


def change_class(
    bus: Settings, change: ClassChange, *, merges: bool, seconds: float, clock: Clock = SYSTEM_CLOCK
) -> Outcome:
    """Send a change, and wait this long for a member to take it. `merges` says that the new name is used."""
    with ExitStack() as stack:
        connection = Connection(stack, bus)
        snapshot = read_ledger(connection)
        name, becomes = _judge(snapshot, change, merges)
        _, position = connection.cluster.extent(connection.catalog.log)
        producer = stack.enter_context(closing(clients.producer(bus)))
        value = codec.encode(ClassChange(name, becomes), bus.format)
        producer.send(bus.topic(LABELS.name), value, partition=0).get(_SEND_SECONDS)
        done, deadline = False, clock.monotonic() + seconds
        while not done and clock.monotonic() < deadline:
            records, position = connection.cursor.read(connection.catalog.log, position, 0.2)
            taken = (decode(record.value, LogRecord) for record in records)
            done = any(isinstance(each, ClassChanged) and each.name == name for each in taken)
    return Outcome(name, becomes, ClassNames(snapshot.classes).find(name) is not None, done)


def _judge(snapshot: Snapshot, change: ClassChange, merges: bool) -> tuple[str, str | None]:
    labelled = list(snapshot.ledger.live_classes().values())
    try:
        name, becomes = ClassRules(snapshot.classes, list(labelled)).change(change)
    except Unreadable as why:
        raise InputError(str(why)) from None
    in_use = becomes in (*labelled, *snapshot.classes)
    if merges and not in_use:
        raise InputError(
            f"there is no class {becomes!r} to merge into; check it, or use `hccp classes rename`"
        )
    if in_use and not merges:
        raise InputError(f"{becomes!r} is a class already; `hccp classes merge` makes the two one")
    return name, becomes
