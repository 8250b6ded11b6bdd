"""Everything that one transaction will write. Filling it touches no network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from hccp_bus.errors import Unreadable
from hccp_bus.rejected import rejection
from hccp_bus.topics import REJECTED, Topic


@dataclass
class Letter:
    """One record, as the arguments of `producer.send`. It has an offset once it is committed."""

    topic: Topic
    arguments: dict[str, Any]
    offset: int = -1


@dataclass
class Bundle:
    """Many records for one topic, each a key with its value. The key chooses the partition."""

    topic: Topic
    records: list[tuple[str, bytes]]


@dataclass
class Outbox:
    """Records for any topics.

    Attributes:
        rejections: the topic and kind of each, for the metrics.
        afterwards: what to do once the transaction has committed.
    """

    letters: list[Letter] = field(default_factory=list)
    bundles: list[Bundle] = field(default_factory=list)
    rejections: list[tuple[str, str]] = field(default_factory=list)
    afterwards: list[Callable[[], None]] = field(default_factory=list)

    def is_empty(self) -> bool:
        return not self.letters and not self.bundles

    def size(self) -> int:
        """The bytes of all values, before compression."""
        letters = sum(len(letter.arguments["value"] or b"") for letter in self.letters)
        return letters + sum(len(value) for bundle in self.bundles for _, value in bundle.records)

    def send(self, topic: Topic, **arguments: Any) -> Letter:
        self.letters.append(Letter(topic, arguments))
        return self.letters[-1]

    def send_many(self, topic: Topic, records: Iterable[tuple[str, bytes]]) -> None:
        """Several times cheaper than `send`, for records with no headers whose offsets aren't needed."""
        bundle = next((bundle for bundle in self.bundles if bundle.topic == topic), None)
        if bundle:
            bundle.records += records
        elif listed := list(records):
            self.bundles.append(Bundle(topic, listed))

    def reject(self, topic: Topic, record: Any, why: Unreadable) -> None:
        """Copy a record of this topic to the rejected topic, with the reason."""
        self.send(REJECTED, **rejection(record, why))
        self.rejections.append((topic if isinstance(topic, str) else topic.name, why.kind))
