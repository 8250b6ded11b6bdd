"""The calibration log: following it, and the snapshots that let it be trimmed."""

import logging
import random
import time
import uuid
from typing import Any

from consumers.state.replicated import Shared
from consumers.storage.catalog import Catalog
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import (
    RECORD_WEIGHT,
    TARGET_BYTES,
    Chunk,
    LogRecord,
    Saved,
    decode,
    encode,
    make_layout,
)
from consumers.storage.topics import CATALOG
from consumers.transport.cluster import Cluster
from hccp_bus.errors import Unreachable
from hccp_bus.reader import STALL_SECONDS, Cursor

log = logging.getLogger(__name__)

_SNAPSHOT_AFTER_BYTES = 16 << 20
_FOLLOW_SECONDS = 0.5


class CalibrationLog:
    """Keeps the shared state up with the log."""

    def __init__(self, shared: Shared, catalog: Catalog, cluster: Cluster, cursor: Cursor) -> None:
        self.shared, self.position = shared, 0
        self._catalog, self._cluster, self._cursor = catalog, cluster, cursor
        self._awaited, self._moved = 0, time.monotonic()
        self._saved_position, self._saved_time, self._saved_size = -1, 0.0, 0
        self._unsaved = 0
        # Members wait for different amounts, so that one of them writes the snapshot and the rest see it.
        self._patience = random.uniform(1, 1.5)

    @property
    def settled(self) -> bool:
        """Whether everything that this member waits for has been read."""
        return self.position >= self._awaited

    def load(self, entries: list[Saved]) -> None:
        """Start from this model's latest snapshot, or else from any model's."""
        own = [saved for saved in entries if saved.tag == self.shared.tag]
        if not entries:
            self.position, _ = self._cluster.extent(self._catalog.log)
            if self.position:
                log.error("the calibration log was cut by someone else, so labels learnt before are lost")
            return
        saved = (own or entries)[-1]
        self.shared.load(self._catalog.fetch(saved))
        self.position = saved.position
        if own:
            self._saved_position, self._saved_time, self._saved_size = saved.position, saved.time, saved.size
        else:
            log.info("this model and settings are new here; labels carry over", extra={"before": saved.tag})

    def wait_for(self, position: int) -> None:
        self._awaited = max(self._awaited, position)

    def wait_for_end(self) -> None:
        self.wait_for(self._cluster.ends([self._catalog.log])[self._catalog.log])

    def follow(self, patience: float) -> None:
        """Apply what has arrived, waiting up to `patience` seconds for what is awaited."""
        began, seconds = time.monotonic(), 0.0
        while True:
            records, position = self._cursor.read(self._catalog.log, self.position, seconds)
            for record in records:
                self._apply(record)
            self._move_to(position)
            spent = time.monotonic() - began
            if sum(len(record.value) for record in records) > TARGET_BYTES and spent < _FOLLOW_SECONDS:
                seconds = 0.01  # A large fetch means that more may be on its way.
            elif not self.settled and spent < patience:
                seconds = 0.002
            else:
                return

    def catch_up(self) -> bool:
        """Try briefly to read all that any member has committed so far."""
        self.wait_for_end()
        self.follow(0.1)
        return self.settled

    def wants_snapshot(self, max_age: float) -> bool:
        return (
            self._saved_position < 0
            or self._unsaved > self._patience * max(_SNAPSHOT_AFTER_BYTES, 2 * self._saved_size)
            or time.time() - self._saved_time > self._patience * max_age
        )

    def notice_start(self, start: int) -> None:
        if start > self._saved_position:
            self._saved_position = -1

    def save(self, outbox: StateOutbox) -> None:
        data, name, tag = self.shared.dump(), uuid.uuid4().hex, self.shared.tag
        for start in range(0, len(data), TARGET_BYTES):
            outbox.share(Chunk(tag, name, self.position, data[start : start + TARGET_BYTES]), awaited=False)
        saved = Saved(tag, make_layout(self.shared.sensors), name, self.position, len(data), time.time())
        outbox.send(CATALOG, partition=0, value=encode(saved))
        self._saved_size = len(data)
        self._note_snapshot(self.position, saved.time)

    def _move_to(self, position: int) -> None:
        if self.settled or position > self.position:
            self._moved = time.monotonic()
        elif time.monotonic() > self._moved + STALL_SECONDS:
            raise Unreachable(
                f"the calibration log has not moved past offset {position} for {STALL_SECONDS} s"
            )
        self.position = position

    def _apply(self, raw: Any) -> None:
        record = decode(raw.value, LogRecord)
        self.shared.apply(raw.offset, record)
        if not isinstance(record, Chunk):
            self._unsaved += len(raw.value) + RECORD_WEIGHT
        elif record.tag == self.shared.tag:
            self._note_snapshot(record.position, raw.timestamp / 1000)

    def _note_snapshot(self, position: int, when: float) -> None:
        self._saved_position, self._saved_time, self._unsaved = position, when, 0
