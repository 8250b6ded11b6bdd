"""The topic that instances of `hccp ingest` keep among themselves."""

from hccp_bus.topics import TopicSpec

SHARES = 8
"""Sources are shared out among this many partitions. It is fixed, so that no source ever has to move."""

READINGS = TopicSpec("readings", partitions=SHARES)
INGEST_TOPICS = (READINGS,)
