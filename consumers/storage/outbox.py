"""A scoring member's outbox, which also writes to the journal and the calibration log."""

from dataclasses import dataclass

from consumers.storage.records import LogRecord, encode
from consumers.storage.topics import CALIBRATION, JOURNAL
from consumers.transport.outbox import Letter, Outbox


@dataclass
class StateOutbox(Outbox):
    """`awaited` is the last record for the log that its writer must read back before it decides more."""

    awaited: Letter | None = None

    def share(self, record: LogRecord | bytes, *, awaited: bool = True) -> None:
        value = record if isinstance(record, bytes) else encode(record)
        letter = self.send(CALIBRATION, partition=0, value=value)
        if awaited:
            self.awaited = letter

    def journal(self, journal: int, key: bytes, value: bytes) -> Letter:
        return self.send(JOURNAL, partition=journal, key=key, value=value)
