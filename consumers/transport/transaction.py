"""The one place where a member writes to Kafka."""

import logging
import queue
import re
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError, MessageSizeTooLargeError
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from consumers.clock import Clock
from consumers.transport.cluster import Cluster
from consumers.transport.outbox import Outbox
from hccp_bus import clients
from hccp_bus._kafka_python import bulk_send
from hccp_bus.clients import REQUEST_MS
from hccp_bus.columns import Packed
from hccp_bus.errors import Unreachable
from hccp_bus.settings import Settings
from hccp_bus.topics import KAFKA_RECORD_BYTES, Topic, full_name

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
_SILENT_SECONDS = 10
_START_SECONDS = 15
_WINDOW_BYTES = 1 << 20

Offsets = Mapping[TopicPartition, OffsetAndMetadata]


class Transactions:
    """Commits outboxes in the name of one generation of the group. After a failure it must be replaced.

    Every transaction carries offsets, so the broker refuses it once the group has moved on without us.
    """

    def __init__(
        self, bus: Settings, membership: ConsumerGroupMetadata, topics: Sequence[Topic], clock: Clock
    ) -> None:
        self._bus, self._membership, self._clock = bus, membership, clock
        self._unflushed = self._flushes = 0
        self._producer = _producer(
            bus, f"{membership.group_id}-{membership.generation_id}-{uuid.uuid4().hex}", topics
        )
        # kafka-python's commit can wait for ever, so it runs on a thread that can be left behind.
        self._work: queue.SimpleQueue[tuple[Outbox, Offsets, Future[None]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="transactions", daemon=True).start()

    def close(self) -> None:
        self._work.put(None)
        clients.abandon(self._producer)

    def commit(self, outbox: Outbox, offsets: Offsets, meanwhile: Callable[[], None]) -> None:
        """Wait for as long as the brokers keep taking its records, however slowly."""
        assert offsets, "only offsets fence a member that has lost its partitions"
        done: Future[None] = Future()
        self._work.put((outbox, offsets, done))
        meanwhile()
        flushes = None
        while flushes != self._flushes:
            flushes = self._flushes
            if not wait([done], _SILENT_SECONDS).not_done:
                return done.result()
        raise Unreachable(
            f"a transaction of {outbox.size():,} bytes did not commit: Kafka took none of it for "
            f"{_SILENT_SECONDS} s; a broker may be away, or a quota too small"
        )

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
            sends: list[Any] = []
            try:
                self._write(outbox, offsets, sends)
            except Exception as error:
                done.set_exception(self._explain(outbox, sends) or error)
            else:
                done.set_result(None)

    def _write(self, outbox: Outbox, offsets: Offsets, sends: list[Any]) -> None:
        producer, now = self._producer, round(self._clock.now() * 1000)
        batches = []
        for bundle in outbox.bundles:
            topic, values = full_name(self._bus, bundle.topic), Packed.joined(bundle.values)
            batches += bulk_send.prepare(producer, topic, bundle.keys, values, now)
        producer.begin_transaction()
        named = {
            (full_name(self._bus, each.topic), each.arguments.get("partition")) for each in outbox.letters
        }
        partitions = [TopicPartition(*each) for each in named if each[1] is not None]
        bulk_send.announce(producer, partitions + [batch.topic_partition for batch in batches])
        for letter in outbox.letters:
            self._make_room(len(letter.arguments["value"] or b""))
            sends.append(producer.send(full_name(self._bus, letter.topic), **letter.arguments))
        for batch in batches:
            self._make_room(batch.records.size_in_bytes())
            bulk_send.send(producer, batch)
        producer.send_offsets_to_transaction(offsets, self._membership)
        self._flush()
        # After some failed sends kafka-python reports a commit that it never made, so each send is checked.
        for batch in batches:
            bulk_send.check(batch)
        for letter, sent in zip(outbox.letters, sends, strict=True):
            letter.offset = sent.get(_TIMEOUT_SECONDS).offset
        producer.commit_transaction()

    def _make_room(self, size: int) -> None:
        """Under a quota, requests that queue behind a large one would time out."""
        if self._unflushed and self._unflushed + size > _WINDOW_BYTES:
            self._flush()
        self._unflushed += size

    def _flush(self) -> None:
        self._producer.flush(_TIMEOUT_SECONDS)
        self._unflushed, self._flushes = 0, self._flushes + 1

    def _explain(self, outbox: Outbox, sends: list[Any]) -> Exception | None:
        for letter, sent in zip(outbox.letters, sends, strict=False):
            if isinstance(sent.exception, MessageSizeTooLargeError):
                return Unreachable(
                    f"{full_name(self._bus, letter.topic)} refused a record for its size; "
                    f"set its max.message.bytes to {KAFKA_RECORD_BYTES}, which is Kafka's default"
                )
        return None


def _producer(bus: Settings, name: str, topics: Sequence[Topic] = ()) -> Any:
    """A producer that has taken over this transactional id."""
    producer = clients.producer(
        bus,
        transactional_id=name,
        transaction_timeout_ms=_TIMEOUT_SECONDS * 1000,
        request_timeout_ms=REQUEST_MS,
        max_block_ms=REQUEST_MS,
        max_request_size=KAFKA_RECORD_BYTES,
        batch_size=512 << 10,
        linger_ms=0,
        # The broker often asks for a retry while it finishes the transaction before; the default is 100 ms.
        retry_backoff_ms=2,
    )
    try:
        start_transactions(producer)
        for topic in topics:
            producer.partitions_for(full_name(bus, topic))
    except KafkaError, Unreachable:
        clients.abandon(producer)
        raise
    return producer


def start_transactions(producer: Any) -> None:
    """The producer's `init_transactions`, which would wait for ever for a coordinator that can't come."""
    done: Future[None] = Future()

    def start() -> None:
        try:
            done.set_result(producer.init_transactions())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=start, name="transactions", daemon=True).start()
    if wait([done], _START_SECONDS).not_done:
        raise Unreachable(
            f"no transaction could be started within {_START_SECONDS} s; if the brokers are up, their "
            "transaction.state.log.replication.factor or .min.isr may be more than there are brokers"
        )
    done.result()
