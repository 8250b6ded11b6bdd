"""A scoring member's outbox, which also writes to the journal and the calibration log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from consumers.storage.records import LogRecord, encode, fitted
from consumers.storage.topics import CALIBRATION, JOURNAL
from consumers.transport.outbox import Letter, Outbox

_ITEMS_A_RECORD = 10_000


@dataclass
class StateOutbox(Outbox):
    """An outbox that knows the internal topics.

    Attributes:
        log_id: Kafka's id of the calibration log that the writer follows.
        awaited: the last record for the log that its writer must read back before it decides more.
    """

    log_id: str = ""
    awaited: Letter | None = None

    def share(self, record: LogRecord | bytes, *, awaited: bool = True) -> None:
        value = record if isinstance(record, bytes) else encode(record)
        letter = self.send(CALIBRATION, partition=0, key=self.log_id.encode(), value=value)
        if awaited:
            self.awaited = letter

    def share_all[Item](
        self,
        items: Iterable[Item],
        build: Callable[[Sequence[Item]], LogRecord],
        *,
        most: int = _ITEMS_A_RECORD,
        awaited: bool = True,
    ) -> None:
        """Share any number of items, in as many records as it takes."""
        for _, data in fitted(list(items), most, lambda group: encode(build(group))):
            self.share(data, awaited=awaited)

    def journal(self, journal: int, key: bytes, value: bytes) -> Letter:
        return self.send(JOURNAL, partition=journal, key=key, value=value)
