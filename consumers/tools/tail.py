"""The end of a topic, and then whatever is added to it."""

import heapq
from collections.abc import Iterator
from typing import Any

from hccp_bus.reader import Reader
from hccp_bus.settings import Settings
from hccp_bus.topics import TopicSpec

# Transaction markers, aborted records and other sources all take offsets.
_SPARE_OFFSETS = 2_000


def records(
    settings: Settings, spec: TopicSpec, *, last: int | None, follow: bool, source: str | None = None
) -> Iterator[Any]:
    """Committed records, a source's in order.

    Args:
        last: how many of those already there to start with; None for all.
        follow: whether to go on with new ones, for ever.
        source: keep only this source's.
    """

    def is_wanted(record: Any) -> bool:
        return source is None or record.key == source.encode()

    with Reader(settings, spec) as reader:
        if last is None:
            yield from filter(is_wanted, reader.catch_up())
        else:
            reader.rewind(2 * last + _SPARE_OFFSETS)
            present = filter(is_wanted, reader.catch_up())
            yield from reversed(
                heapq.nlargest(last, present, lambda record: (record.timestamp, record.offset))
            )
        while follow:
            yield from filter(is_wanted, reader.poll(0.5))
