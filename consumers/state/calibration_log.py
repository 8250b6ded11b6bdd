"""Following the calibration log, and writing the snapshots that let it be trimmed."""

import logging
import random
import uuid
from typing import Any

from consumers.clock import Clock
from consumers.state.replica import Replica
from consumers.storage.catalog import Catalog
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import FITTING_BYTES, RECORD_WEIGHT, Chunk, LogRecord, Saved, decode, encode
from consumers.storage.topics import CATALOG
from consumers.transport.cluster import Cluster
from hccp_bus.errors import Unreachable
from hccp_bus.reader import STALL_SECONDS, Cursor
from hccp_engine import SCORING

log = logging.getLogger(__name__)

_SNAPSHOT_AFTER_BYTES = 16 << 20
_CHUNK_BYTES = FITTING_BYTES - 50_000
_FOLLOW_SECONDS = 0.5


class CalibrationLog:
    """Keeps a replica up with the log.

    Attributes:
        position: the next offset to read.
        was_lost: members have run before, and the log holds none of their snapshots.
    """

    def __init__(
        self, replica: Replica, catalog: Catalog, cluster: Cluster, cursor: Cursor, clock: Clock
    ) -> None:
        self.replica, self.position, self.was_lost = replica, 0, False
        self._catalog, self._cluster, self._cursor, self._clock = catalog, cluster, cursor, clock
        self._awaited, self._moved = 0, clock.monotonic()
        self._saved_position, self._saved_time, self._saved_size = -1, 0.0, 0
        self._unsaved = 0
        self._unlisted: list[Saved] = []
        # Members wait for different amounts, so that one of them writes the snapshot and the rest see it.
        self._patience = random.uniform(1, 1.5)

    @property
    def settled(self) -> bool:
        """Whether everything that this member waits for has been read."""
        return self.position >= self._awaited

    def load(self, entries: list[Saved]) -> None:
        """Start from this model's latest snapshot, or else from any model's."""
        if not self._load(entries):
            self._unlisted = self._catalog.unlisted()
            if not self._load(self._unlisted):
                self.position, _ = self._cluster.extent(self._catalog.log)
                self.was_lost = bool(self.position) or self._catalog.has_been_used()
        if self.was_lost:
            log.error(
                "the calibration log was cut or made anew, so what labels had taught is lost, "
                "but for those that can be read again"
            )

    def wait_for(self, position: int) -> None:
        self._awaited = max(self._awaited, position)

    def follow(self, patience: float) -> None:
        """Apply what has arrived, waiting up to `patience` seconds for what is awaited."""
        began, seconds = self._clock.monotonic(), 0.0
        while True:
            records, position = self._cursor.read(self._catalog.log, self.position, seconds)
            for record in filter(self._catalog.belongs, records):
                self._apply(record)
            self._move_to(position)
            spent = self._clock.monotonic() - began
            if sum(len(record.value) for record in records) > FITTING_BYTES and spent < _FOLLOW_SECONDS:
                seconds = 0.01  # A large fetch means that more may be on its way.
            elif not self.settled and spent < patience:
                seconds = 0.002
            else:
                return

    def catch_up(self) -> bool:
        """Try briefly to read all that any member has committed so far."""
        self.wait_for(self._cluster.ends([self._catalog.log])[self._catalog.log])
        self.follow(0.1)
        return self.settled

    def wants_snapshot(self, max_age: float) -> bool:
        return (
            self._saved_position < 0
            or bool(self._unlisted)
            or self._unsaved > self._patience * max(_SNAPSHOT_AFTER_BYTES, 2 * self._saved_size)
            or self._clock.now() - self._saved_time > self._patience * max_age
        )

    def notice_start(self, start: int) -> None:
        if start > self._saved_position:
            self._saved_position = -1

    def save(self, outbox: StateOutbox) -> None:
        data, name, tag = self.replica.dump(), uuid.uuid4().hex, self.replica.tag
        for start in range(0, len(data), _CHUNK_BYTES):
            piece = data[start : start + _CHUNK_BYTES]
            outbox.share(Chunk(tag, name, self.position, piece, SCORING, len(data)), awaited=False)
        now, log_id = self._clock.now(), self._catalog.log_id
        saved = Saved(tag, self.replica.layout, name, self.position, len(data), now, SCORING, log_id)
        for entry in (*self._unlisted, saved):
            outbox.send(CATALOG, partition=0, value=encode(entry))
        self._unlisted = []
        self._note_snapshot(self.position, now, len(data))

    def _load(self, entries: list[Saved]) -> bool:
        own_first = sorted(entries, key=lambda saved: saved.tag == self.replica.tag)[::-1]
        if not (found := self._catalog.first_readable(own_first)):
            return False
        saved, data = found
        self.replica.load(data)
        self.position = saved.position
        if saved.tag != self.replica.tag:
            log.info("this model and settings are new here; labels carry over", extra={"before": saved.tag})
        elif saved.scoring == SCORING and saved.log_id:
            self._note_snapshot(saved.position, saved.time, saved.size)
        return True

    def _move_to(self, position: int) -> None:
        if self.settled or position > self.position:
            self._moved = self._clock.monotonic()
        elif self._clock.monotonic() > self._moved + STALL_SECONDS:
            raise Unreachable(
                f"the calibration log has not moved past offset {position} for {STALL_SECONDS} s"
            )
        self.position = position

    def _apply(self, raw: Any) -> None:
        record = decode(raw.value, LogRecord)
        self.replica.apply(raw.offset, record)
        if not isinstance(record, Chunk):
            self._unsaved += len(raw.value) + RECORD_WEIGHT
        # Another release's snapshot is no start from which this release's alarms can be verified.
        elif (record.tag, record.scoring) == (self.replica.tag, SCORING) and record.size:
            self._note_snapshot(record.position, raw.timestamp / 1000, record.size)

    def _note_snapshot(self, position: int, when: float, size: int) -> None:
        self._saved_position, self._saved_time, self._saved_size, self._unsaved = position, when, size, 0
