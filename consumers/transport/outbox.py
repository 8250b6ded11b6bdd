"""Everything that one transaction will write. Filling it touches no network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hccp_bus.columns import Packed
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
    """Many records for one topic: their keys, which choose their partitions, and their values in parts."""

    topic: Topic
    keys: list[str] = field(default_factory=list)
    values: list[Packed] = field(default_factory=list)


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
        return letters + sum(len(part.data) for bundle in self.bundles for part in bundle.values)

    def send(self, topic: Topic, **arguments: Any) -> Letter:
        self.letters.append(Letter(topic, arguments))
        return self.letters[-1]

    def send_many(self, topic: Topic, keys: list[str], values: Packed) -> None:
        """Far cheaper than `send`, for records with no headers whose offsets aren't needed."""
        if not keys:
            return
        if not (bundle := next((bundle for bundle in self.bundles if bundle.topic == topic), None)):
            self.bundles.append(bundle := Bundle(topic))
        bundle.keys += keys
        bundle.values.append(values)

    def reject(self, topic: Topic, record: Any, why: Unreadable) -> None:
        """Copy a record of this topic to the rejected topic, with the reason."""
        self.send(REJECTED, **rejection(record, why))
        self.rejections.append((topic if isinstance(topic, str) else topic.name, why.kind))
