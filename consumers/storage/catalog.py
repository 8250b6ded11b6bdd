"""The catalog: where the calibration log holds snapshots, which let it be trimmed."""

import time
from collections.abc import Iterator

from kafka import TopicPartition

from consumers.storage.records import Chunk, LogRecord, Saved, decode
from consumers.storage.topics import CALIBRATION, CATALOG
from consumers.transport.cluster import Cluster
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_engine.errors import InputError

_RECENT = 200


class Catalog:
    """The snapshots that the log holds."""

    def __init__(self, bus: Settings, cluster: Cluster, cursor: Cursor) -> None:
        self.log = TopicPartition(bus.topic(CALIBRATION.name), 0)
        self._partition = TopicPartition(bus.topic(CATALOG.name), 0)
        self._cluster, self._cursor = cluster, cursor

    def entries(self, last: int | None = None) -> Iterator[tuple[int, Saved]]:
        """Oldest first, each with its offset in the catalog. `last` limits them to that many offsets."""
        start, _ = self._cluster.extent(self.log)
        for record in self._cursor.committed(self._partition, last):
            saved: Saved = decode(record.value, Saved)
            if saved.position >= start:
                yield record.offset, saved

    def latest(self, tag: str | None = None) -> list[Saved]:
        """The last few snapshots, back to the latest with this tag if there is one."""
        recent = [saved for _, saved in self.entries(_RECENT)]
        if any(tag in (None, saved.tag) for saved in recent):
            return recent
        return list({saved.tag: saved for _, saved in self.entries()}.values()) + recent

    def fetch(self, saved: Saved) -> bytes:
        data = bytearray()
        for record in self._cursor.records(self.log, saved.position, self._cluster.extent(self.log)[1]):
            chunk = decode(record.value, LogRecord)
            if isinstance(chunk, Chunk) and chunk.snapshot == saved.snapshot:
                data += chunk.data
                if len(data) == saved.size:
                    return bytes(data)
        raise InputError(f"{self.log.topic} lacks a snapshot that the catalog lists; was it made anew?")

    def trim(self, keep_seconds: float) -> None:
        """Delete what precedes the last snapshot older than this. Call it only after writing a snapshot."""
        cutoff = time.time() - keep_seconds
        kept: list[tuple[int, Saved]] = []
        for offset, saved in self.entries():
            kept = [(offset, saved)] if saved.time < cutoff else [*kept, (offset, saved)]
            if len(kept) > _RECENT:  # Snapshots this far apart are in the order of their positions.
                break
        if kept and kept[0][1].time < cutoff:
            self._cluster.delete_before(self._partition, kept[0][0])
            self._cluster.delete_before(self.log, min(saved.position for _, saved in kept))
