"""The one place where a member writes to Kafka."""

import logging
import queue
import re
import threading
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from consumers.transport.cluster import Cluster
from consumers.transport.outbox import Outbox
from hccp_bus import clients
from hccp_bus._kafka_python import bulk_send
from hccp_bus.clients import REQUEST_MS
from hccp_bus.errors import Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import Topic, full_name

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_COMMIT_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 5e6

Offsets = Mapping[TopicPartition, OffsetAndMetadata]


class Transactions:
    """Commits outboxes in the name of one generation of the group. After a failure it must be replaced.

    Every transaction carries offsets, so the broker refuses it once the group has moved on without us.
    """

    def __init__(self, bus: Settings, membership: ConsumerGroupMetadata, topics: Sequence[Topic]) -> None:
        self._bus, self._membership = bus, membership
        self._producer = _producer(
            bus, f"{membership.group_id}-{membership.generation_id}-{uuid.uuid4().hex}", topics
        )
        # kafka-python's commit can wait for ever, so it runs on a thread that can be left behind.
        self._work: queue.SimpleQueue[tuple[Outbox, Offsets, Future[None]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="transactions", daemon=True).start()

    def close(self) -> None:
        self._work.put(None)
        clients.abandon(self._producer)

    def commit(self, outbox: Outbox, offsets: Offsets) -> None:
        assert offsets, "only offsets fence a member that has lost its partitions"
        done: Future[None] = Future()
        self._work.put((outbox, offsets, done))
        seconds = _COMMIT_SECONDS + outbox.size() / _SLOWEST_BYTES_A_SECOND
        try:
            done.result(seconds)
        except TimeoutError:
            raise Unreachable(f"a transaction did not commit within {seconds:.0f} s") from None

    def abort_abandoned(self, cluster: Cluster) -> None:
        """Abort the open transactions of earlier generations, which would block readers until they time out.

        A live member finishes its transaction before it joins a new generation.
        """
        for name in cluster.open_transactions():
            match = re.fullmatch(re.escape(self._membership.group_id) + r"-(\d+)-[0-9a-f]{32}", name)
            if match and int(match[1]) < self._membership.generation_id:
                clients.abandon(_producer(self._bus, name))
                log.info("aborted an abandoned transaction", extra={"transaction": name})

    def _run(self) -> None:
        for outbox, offsets, done in iter(self._work.get, None):
            try:
                self._write(outbox, offsets)
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

    def _write(self, outbox: Outbox, offsets: Offsets) -> None:
        producer, bus = self._producer, self._bus
        producer.begin_transaction()
        letters = [
            producer.send(full_name(bus, letter.topic), **letter.arguments) for letter in outbox.letters
        ]
        batches = [
            batch
            for bundle in outbox.bundles
            for batch in bulk_send.send_all(producer, full_name(bus, bundle.topic), bundle.records)
        ]
        producer.send_offsets_to_transaction(offsets, self._membership)
        producer.flush(_TIMEOUT_SECONDS)
        # After some failed sends kafka-python reports a commit that it never made, so each send is checked.
        for sent in batches:
            bulk_send.check(sent)
        for letter, sent in zip(outbox.letters, letters, strict=True):
            letter.offset = sent.get(_TIMEOUT_SECONDS).offset
        producer.commit_transaction()


def _producer(bus: Settings, name: str, topics: Sequence[Topic] = ()) -> Any:
    """A producer that has taken over this transactional id."""
    producer = clients.producer(
        bus,
        transactional_id=name,
        transaction_timeout_ms=_TIMEOUT_SECONDS * 1000,
        request_timeout_ms=REQUEST_MS,
        max_block_ms=REQUEST_MS,
        max_request_size=8 << 20,
        batch_size=512 << 10,
        linger_ms=0,
        # The broker often asks for a retry while it finishes the transaction before; the default is 100 ms.
        retry_backoff_ms=2,
    )
    try:
        producer.init_transactions()
        for topic in topics:
            producer.partitions_for(full_name(bus, topic))
    except KafkaError:
        clients.abandon(producer)
        raise
    return producer
