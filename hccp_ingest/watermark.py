"""How far all of the plant's partitions have been read, by whichever instances read them."""

from msgspec import Struct

from hccp_ingest.records import Parcel

# A topic that no instance has named for this long is no longer read, and must not hold up the others.
_ROSTER_MS = 60_000


class Watermark(Struct):
    """Attributes:
    value: every reading that arrived up to this time has been passed on.
    topics: the number of partitions of each, and when an instance last named it.
    clocks: by topic and partition.
    """

    value: int = -1
    topics: dict[str, tuple[int, int]] = {}
    clocks: dict[str, dict[int, int]] = {}

    def hear(self, parcel: Parcel) -> None:
        if not parcel.topics:
            return
        self.topics |= {topic: (count, parcel.sent) for topic, count in parcel.topics.items()}
        self.topics = {topic: own for topic, own in self.topics.items() if own[1] > parcel.sent - _ROSTER_MS}
        self.clocks = {topic: self.clocks.get(topic, {}) for topic in self.topics}
        for topic, partition, clock in parcel.clocks:
            self.clocks.get(topic, {})[partition] = clock
        clocks = (
            self.clocks[topic].get(n, 0)
            for topic, (count, _) in self.topics.items()
            for n in range(min(count, 100_000))
        )
        # More may yet come with the very arrival of a clock.
        self.value = max(self.value, min(clocks, default=0) - 1)
