"""Everything that one transaction will write. Filling it touches no network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from consumers.storage.records import LogRecord, encode
from consumers.storage.topics import CALIBRATION, JOURNAL
from hccp_bus.errors import Unreadable
from hccp_bus.rejected import rejection
from hccp_bus.topics import REJECTED, TopicSpec


@dataclass
class Letter:
    """One record, as the arguments of `producer.send`. It has an offset once it is committed."""

    topic: TopicSpec
    arguments: dict[str, Any]
    offset: int = -1


@dataclass
class Outbox:
    """Records for any of the topics.

    Attributes:
        alarms: sources with their encoded alarms.
        rejections: the topic and kind of each, for the metrics.
        awaited: the last record of the calibration log that its writer must read back before deciding more.
        afterwards: what to do once the transaction has committed.
    """

    letters: list[Letter] = field(default_factory=list)
    alarms: list[tuple[str, bytes]] = field(default_factory=list)
    rejections: list[tuple[str, str]] = field(default_factory=list)
    awaited: Letter | None = None
    afterwards: list[Callable[[], None]] = field(default_factory=list)

    def size(self) -> int:
        """The bytes in its letters, which include a copy of each alarm's content."""
        return sum(len(letter.arguments["value"]) for letter in self.letters)

    def send(self, topic: TopicSpec, **arguments: Any) -> Letter:
        self.letters.append(Letter(topic, arguments))
        return self.letters[-1]

    def share(self, record: LogRecord | bytes, *, awaited: bool = True) -> None:
        value = record if isinstance(record, bytes) else encode(record)
        letter = self.send(CALIBRATION, partition=0, value=value)
        if awaited:
            self.awaited = letter

    def journal(self, journal: int, key: bytes, value: bytes) -> Letter:
        return self.send(JOURNAL, partition=journal, key=key, value=value)

    def reject(self, topic: TopicSpec, record: Any, why: Unreadable) -> None:
        self.send(REJECTED, **rejection(record, why))
        self.rejections.append((topic.name, why.kind))
