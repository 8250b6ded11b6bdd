"""The catalog: where the calibration log holds snapshots, which let it be trimmed."""

from collections.abc import Iterator, Sequence
from typing import Any

from kafka import TopicPartition

from consumers.storage.records import Chunk, LogRecord, Saved, decode
from consumers.storage.topics import CALIBRATION, CATALOG
from consumers.transport.cluster import Cluster, same_id
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings

_RECENT = 200


class Catalog:
    """Finds and reads the snapshots in the log."""

    def __init__(self, bus: Settings, cluster: Cluster, cursor: Cursor) -> None:
        self.log = TopicPartition(bus.topic(CALIBRATION.name), 0)
        self.log_id = cluster.topic_id(CALIBRATION)
        self._partition = TopicPartition(bus.topic(CATALOG.name), 0)
        self._cluster, self._cursor = cluster, cursor

    def entries(self, last: int | None = None) -> Iterator[tuple[int, Saved]]:
        """Oldest first, each with its offset in the catalog. `last` limits them to that many offsets."""
        start, _ = self._cluster.extent(self.log)
        for record in self._cursor.committed(self._partition, last):
            saved: Saved = decode(record.value, Saved)
            if saved.position >= start and same_id(saved.log_id, self.log_id):
                yield record.offset, saved

    def latest(self, tag: str | None = None) -> list[Saved]:
        """The last few snapshots, back to the latest with this tag if there is one."""
        recent = [saved for _, saved in self.entries(_RECENT)]
        if any(tag in (None, saved.tag) for saved in recent):
            return recent
        return list({saved.tag: saved for _, saved in self.entries()}.values()) + recent

    def snapshots(self) -> list[Saved]:
        """All of them, by position. A catalog that was made anew may list only the later ones."""
        found = [saved for _, saved in self.entries()]
        start, _ = self._cluster.extent(self.log)
        if all(saved.position > start for saved in found):
            found = self.unlisted()
        return sorted(found, key=lambda saved: saved.position)

    def has_been_used(self) -> bool:
        return any(True for _ in self._cursor.committed(self._partition, _RECENT))

    def unlisted(self) -> list[Saved]:
        """The snapshots that reading the whole log finds, for a catalog that has been lost."""
        start, end = self._cluster.extent(self.log)
        found: dict[str, Saved] = {}
        for raw, chunk in self.read_log(start, end):
            if isinstance(chunk, Chunk) and chunk.position >= start:
                entry = Saved(
                    chunk.tag,
                    "",
                    chunk.snapshot,
                    chunk.position,
                    0,
                    raw.timestamp / 1000,
                    chunk.scoring,
                    self.log_id,
                )
                found.setdefault(chunk.snapshot, entry).size += len(chunk.data)
        return list(found.values())

    def first_readable(self, entries: Sequence[Saved]) -> tuple[Saved, bytes] | None:
        """The first of these that the log holds, with its bytes. Format 1 doesn't say which log it means."""
        for saved in entries:
            data = bytearray()
            for _, chunk in self.read_log(saved.position):
                if isinstance(chunk, Chunk) and chunk.snapshot == saved.snapshot:
                    data += chunk.data
                    if len(data) == saved.size:
                        return saved, bytes(data)
        return None

    def read_log(self, start: int, end: int | None = None) -> Iterator[tuple[Any, LogRecord]]:
        """The log's records, as fetched and decoded, up to its present end by default."""
        for raw in self._cursor.records(
            self.log, start, self._cluster.extent(self.log)[1] if end is None else end
        ):
            if self.belongs(raw):
                yield raw, decode(raw.value, LogRecord)

    def belongs(self, raw: Any) -> bool:
        """False for a record whose writer had yet to notice that the log had been made anew."""
        return same_id((raw.key or b"").decode(errors="replace"), self.log_id)

    def trim(self, cutoff: float) -> None:
        """Delete what precedes the last snapshot before this time. Call it only after writing a snapshot."""
        kept: list[tuple[int, Saved]] = []
        for offset, saved in self.entries():
            kept = [(offset, saved)] if saved.time < cutoff else [*kept, (offset, saved)]
            if len(kept) > _RECENT:  # Snapshots this far apart are in the order of their positions.
                break
        if kept and kept[0][1].time < cutoff:
            self._cluster.delete_before(self._partition, kept[0][0])
            self._cluster.delete_before(self.log, min(saved.position for _, saved in kept))
