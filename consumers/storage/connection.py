"""The clients that reading the internal topics takes."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from consumers.storage.catalog import Catalog
from consumers.storage.journal import Journal
from consumers.storage.topics import JOURNAL, STATE_TOPICS
from consumers.transport.cluster import Cluster
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_bus.topics import PUBLIC_TOPICS, TopicSpec


class Connection:
    """A cluster, the journal and the catalog. Closing `stack` closes them, also when connecting fails."""

    def __init__(self, stack: ExitStack, bus: Settings) -> None:
        self.stack, self.bus = stack, bus
        self.cluster = stack.enter_context(closing(Cluster(bus)))
        self.cluster.check_version()
        self.cluster.require((*PUBLIC_TOPICS, *STATE_TOPICS))
        self.cursor = stack.enter_context(closing(Cursor(bus, bulk=True)))
        self.journal = Journal(bus.topic(JOURNAL.name), self.cursor)
        self.catalog = Catalog(bus, self.cluster, self.cursor)

    def read_topic(self, spec: TopicSpec) -> Iterator[Any]:
        """Every committed record that a topic holds now, without headers, a partition at a time."""
        partitions = self.cluster.partitions(spec)
        starts, ends = self.cluster.starts(partitions), self.cluster.ends(partitions)
        for partition in partitions:
            yield from self.cursor.records(partition, starts[partition], ends[partition])
