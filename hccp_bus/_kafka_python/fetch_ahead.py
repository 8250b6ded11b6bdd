"""Making a kafka-python consumer keep a fetch in flight while its member works.

After it has waited for records, the library sends no fetch until the next poll. And it ends each fruitless
wait with an exception, whose cycle pins the caller's whole batch until a full garbage collection.
"""

import threading
from typing import Any

from kafka.consumer.fetcher import Fetcher


def fetch_ahead(consumer: Any) -> None:
    consumer._fetcher.__class__ = EagerFetcher


class EagerFetcher(Fetcher):  # type: ignore[misc]
    def fetch_records(
        self, max_records: int, update_offsets: bool, timeout_ms: float
    ) -> tuple[dict[Any, list[Any]], bool]:
        """The records, and whether there was nothing to wait for."""
        records = self._drain(max_records, update_offsets)
        if records or timeout_ms <= 0:
            return records, False
        answered, pending = threading.Event(), list(self._fetch_futures)
        for fetch in pending:
            fetch.add_both(lambda _: answered.set())
        if self._completed_fetches or (pending and answered.wait(timeout_ms / 1000)):
            return self._drain(max_records, update_offsets), False
        return {}, not pending

    def _drain(self, max_records: int, update_offsets: bool) -> dict[Any, list[Any]]:
        records: dict[Any, list[Any]] = self.fetched_records(max_records, update_offsets=update_offsets)[0]
        self.send_fetches()
        return records
