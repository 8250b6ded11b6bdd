"""An instance's partitions of the plant's topics, and how far in time each has been read."""

from collections.abc import Sequence
from dataclasses import dataclass

from consumers.clock import Clock
from consumers.transport.cluster import Cluster
from consumers.transport.group import Feed, Group
from hccp_ingest.sorter import Batch, Sorter


@dataclass
class _Input:
    """Attributes:
    clock: no reading from here on counts as having arrived before this. It is the feed's note.
    mark: the partition's end at some time, and that time. Whatever lies past that end came later.
    """

    feed: Feed
    clock: int
    mark: tuple[int, int] | None = None


class Inputs:
    """Attributes:
    topics: the number of partitions of each.
    """

    def __init__(
        self, topics: Sequence[str], cluster: Cluster, group: Group, clock: Clock, skip_backlog: bool
    ) -> None:
        self._cluster, self._group, self._clock = cluster, group, clock
        self.topics = {topic: len(cluster.partitions(topic)) for topic in topics}
        feeds = [feed for feed in group.feeds.values() if feed.topic in topics]
        ends = cluster.ends(feed.partition for feed in feeds if skip_backlog)
        self._inputs = [
            _Input(feed, int(feed.committed_note) if feed.committed_note.isdecimal() else 0) for feed in feeds
        ]
        self.lag = 0
        for feed in feeds:
            group.start(feed, ends.get(feed.partition))

    @property
    def feeds(self) -> list[Feed]:
        return [each.feed for each in self._inputs]

    def clocks(self) -> list[tuple[str, int, int]]:
        return [
            (each.feed.partition.topic, each.feed.partition.partition, each.clock) for each in self._inputs
        ]

    def mark_ends(self) -> None:
        """Only this moves the clock of a partition that nothing is written to."""
        now = self._now()
        ends = self._cluster.ends(each.feed.partition for each in self._inputs)
        self.lag = sum(self._group.lag(each.feed, ends[each.feed.partition]) for each in self._inputs)
        for each in self._inputs:
            each.mark = each.mark or (ends[each.feed.partition], now)

    def read(self, sorter: Sorter, most: int, horizon: int | None) -> Batch:
        """About `most` readings, from the partitions that are furthest behind, and none past the horizon."""
        batch, now = Batch(), self._now()
        busy = [
            each for each in self._inputs if each.feed.waiting and (horizon is None or each.clock <= horizon)
        ]
        for place, each in enumerate(sorted(busy, key=lambda each: each.clock)):
            share = len(batch) + max(most - len(batch), 0) // min(len(busy) - place, 2)
            if share > len(batch):
                count, each.clock = sorter.read(each.feed.waiting, each.clock, now, batch, share)
                each.feed.take(count)
                batch.records += count
        for each in self._inputs:
            each.feed.gives_way, each.feed.waits_for = (
                horizon is not None and each.clock > horizon,
                batch.obstacle or "",
            )
            if each.mark and self._has_passed(each.feed, each.mark[0]):
                each.clock, each.mark = max(each.clock, each.mark[1]), None
            each.feed.note = str(each.clock)
        return batch

    def _has_passed(self, feed: Feed, end: int) -> bool:
        return bool(feed.waiting[0].offset >= end) if feed.waiting else not self._group.lag(feed, end)

    def _now(self) -> int:
        return int(self._clock.now() * 1000)
