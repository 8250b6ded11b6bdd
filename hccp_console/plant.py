"""One prefix's topics, followed in memory."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from consumers.desk.pulse import MEMBER_EVERY_SECONDS
from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.desk.board import Board
from hccp_bus.desk.history import History
from hccp_bus.desk.messages import Action, LabelState, MemberState, Receipt
from hccp_bus.desk.topics import BOARD, FLEET, RECEIPTS
from hccp_bus.errors import BusError, Unreachable
from hccp_bus.messages import Label
from hccp_bus.reader import Cursor, Reader
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import REJECTED
from hccp_engine.table import Table
from producers.receipts import RECEIPT_SECONDS, send

log = logging.getLogger(__name__)

RECENT_REJECTIONS = 500

_ASK_EVERY_SECONDS, _AWAY_SECONDS = 1, 6
_BUSY_SECONDS = 20
_NEW_CLASS_MS = 3_600_000
_MEMBER_GONE_MS = 6 * MEMBER_EVERY_SECONDS * 1000


def now() -> int:
    return time.time_ns() // 1_000_000


class Plant:
    """`follow` runs in a thread of its own, and any thread may use the rest.

    Attributes:
        board: the board and the fleet together, as last read.
        archive: samples from files, for the episodes that Kafka doesn't hold.
        tried: set once the topics have been read, or that has failed.
    """

    def __init__(self, bus: Settings, archive: Table | None = None) -> None:
        self.bus, self.name, self.archive = bus, bus.prefix, archive
        self.board = Board(bus.format)
        self.tried = threading.Event()
        self.rejections: list[tuple[int, str, Rejection]] = []
        self._answered, self._failure = float("-inf"), "The console is still reading Kafka."
        self._awaited: dict[str, Future[Receipt]] = {}
        self._history: History | None = None
        self._producer: Any = None
        self._history_lock = threading.Lock()

    @property
    def trouble(self) -> str | None:
        """Why the board may be out of date."""
        return self._failure if time.monotonic() > self._answered + _AWAY_SECONDS else None

    def members(self) -> list[MemberState]:
        return [each for each in self.board.all(MemberState) if each.heard > now() - _MEMBER_GONE_MS]

    def classes(self) -> list[str]:
        """Normal running, and then the faults by name."""
        model = self.board.model
        names = [*(model.classes if model else ()), *(name for m in self.members() for name in m.classes)]
        # A member tells of a new class only once it has scored a sample with it.
        lately = [each for each in self.board.all(LabelState) if each.at > now() - _NEW_CLASS_MS]
        names += [each.label for each in lately if each.state == "accepted" and each.label]
        return [*names[:1], *sorted(set(names) - set(names[:1]), key=str.casefold)]

    @contextmanager
    def history(self) -> Iterator[History]:
        if self.trouble or not self._history_lock.acquire(timeout=_BUSY_SECONDS):
            raise Unreachable(self.trouble or "The console is busy with other trends. Try again.")
        try:
            if self._history is None:
                raise Unreachable(self._failure)
            yield self._history
        finally:
            self._history_lock.release()

    def submit(self, message: Action | Label) -> Receipt | None:
        """None if Kafka has the message but no receipt comes in time."""
        if trouble := self.trouble:
            raise Unreachable(f"{trouble} Nothing was sent.")
        assert message.id
        receipt = self._awaited[message.id] = Future()
        try:
            send(self._producer, self.bus, message)
            return receipt.result(RECEIPT_SECONDS if self.members() else 2)
        except TimeoutError:
            return None
        finally:
            del self._awaited[message.id]

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with ExitStack() as stack:
                    self._follow(stack, stop)
            except Exception as error:
                is_away = isinstance(error, Unreachable | KafkaError)
                failure = "Kafka is away." if is_away else f"Kafka can't be read: {error}."
                if failure != self._failure or not self.trouble:
                    is_known = isinstance(error, BusError | KafkaError)
                    log.warning("can't follow %s: %s", self.name, error, exc_info=not is_known)
                self._answered, self._failure = float("-inf"), failure
                self.tried.set()
                stop.wait(1)

    def _follow(self, stack: ExitStack, stop: threading.Event) -> None:
        reader = stack.enter_context(Reader(self.bus, BOARD, FLEET, RECEIPTS))
        cursor = stack.enter_context(closing(Cursor(self.bus)))
        self._producer = clients.producer(self.bus, linger_ms=0, max_block_ms=clients.REQUEST_MS)
        stack.callback(clients.abandon, self._producer)
        self._history = History(self.bus)
        stack.callback(self._close_history)
        board = Board(self.bus.format)
        self._take(board, reader.catch_up())
        board.check_format()
        board.version += self.board.version
        self.board, self._failure, rounds = board, "Kafka is away.", 0
        while not stop.is_set():
            self._answered = time.monotonic()
            self.tried.set()
            if rounds % 5 == 0:
                self._read_rejections(cursor)
            while time.monotonic() < self._answered + _ASK_EVERY_SECONDS:
                self._take(board, reader.poll(0.2))
            # A poll is as quiet when the brokers are gone as when nothing happens, but this asks them.
            self._take(board, reader.catch_up())
            rounds += 1

    def _close_history(self) -> None:
        with self._history_lock:
            if self._history:
                self._history.close()
            self._history = None

    def _take(self, board: Board, records: Iterable[Any]) -> None:
        receipts, topic = [], self.bus.topic(RECEIPTS.name)
        for record in records:
            if record.topic != topic:
                board.load([record])
            elif self._awaited:
                receipts.append(record)
        for receipt in codec.readable(receipts, Receipt, self.bus.format):
            if (future := self._awaited.get(receipt.id)) and not future.done():
                future.set_result(receipt)

    def _read_rejections(self, cursor: Cursor) -> None:
        partition = TopicPartition(self.bus.topic(REJECTED.name), 0)
        self.rejections = [
            (record.timestamp, (record.key or b"").decode(errors="replace"), Rejection.of(record))
            for record in cursor.committed(partition, last=RECENT_REJECTIONS)
        ]
