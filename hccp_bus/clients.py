"""kafka-python clients with safe defaults. Keyword arguments override them.

Each factory returns a connected client, or raises `Unreachable` or `Refused` and leaves no thread behind.
"""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient
from kafka.partitioner import Partitioner, murmur2

from hccp_bus.errors import BusError, Refused, Unreachable
from hccp_bus.settings import Settings

Client = TypeVar("Client")

REQUEST_MS = 10_000

_EVERY_CLIENT = {
    "client_id": "hccp",
    "bootstrap_timeout_ms": 5_000,
    # The defaults would hide a returned broker for 30 s, and added partitions for five minutes.
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 5_000,
}
_DATA_CLIENT = {"allow_auto_create_topics": False, "metrics_enabled": False}

# At debug level these two print every request, and with it the sign-in's password or proof.
for _name in ("kafka.protocol.parser", "kafka.net.connection"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def consumer(settings: Settings, **overrides: Any) -> KafkaConsumer:
    """A consumer that sees only committed records, starts at the earliest and commits nothing unasked."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "max_poll_records": 2_000,
    }
    return _connect(KafkaConsumer, settings, _DATA_CLIENT | defaults | overrides)


def producer(settings: Settings, **overrides: Any) -> KafkaProducer:
    """An idempotent producer that waits for every replica. Pass `transactional_id` for transactions."""
    defaults = {
        "enable_idempotence": True,
        "acks": "all",
        "batch_size": 256 * 1024,
        "linger_ms": 5,
        "partitioner": _KeyPartitioner(),
    }
    return _connect(KafkaProducer, settings, _DATA_CLIENT | defaults | overrides)


def admin(settings: Settings, **overrides: Any) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, overrides)


def abandon(producer: KafkaProducer) -> None:
    """Close a producer now, whatever it holds. Its own `close` leaves it running if a flush times out."""
    producer._sender.force_close()
    with suppress(kafka_errors.KafkaError):
        producer.close(timeout=1)


@functools.lru_cache(maxsize=65_536)
def _key_hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


class _KeyPartitioner(Partitioner):  # type: ignore[misc]
    """Java's partition for a key, without hashing the same source in Python for every record."""

    def partition(
        self,
        topic: str,
        key: Any,
        serialized_key: bytes | None,
        value: Any,
        serialized_value: Any,
        cluster: Any,
    ) -> int:
        return _key_hash(serialized_key or b"") % len(cluster.partitions_for_topic(topic))


def _connect(client_class: Callable[..., Client], settings: Settings, config: dict[str, Any]) -> Client:
    """kafka-python picks one server and may spend its whole timeout on a frozen one, so try briefly first."""
    for _ in range(4 * (len(settings.servers) > 1)):
        with suppress(Unreachable):
            return _try(client_class, settings, config | {"bootstrap_timeout_ms": 1_000})
    return _try(client_class, settings, config)


def _try(client_class: Callable[..., Client], settings: Settings, config: dict[str, Any]) -> Client:
    attempt = _Attempt()
    try:
        return client_class(**settings.connection() | _EVERY_CLIENT | config, kafka_client=attempt.network)
    except kafka_errors.KafkaError as error:
        attempt.abandon()
        raise _explain(attempt.failure or error, settings) from None
    finally:
        attempt.finish()


class _Attempt:
    """Watches a client's first connections.

    Left alone, kafka-python retries a wrong password or certificate until it times out, reports only the
    timeout, and leaves its IO thread running.
    """

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._hang_ups = 0
        self._network: KafkaNetClient | None = None

    def network(self, **config: Any) -> KafkaNetClient:
        self._network = network = KafkaNetClient(**config)
        manager = network._manager
        get_connection = manager.get_connection

        def watched(*args: Any, **kwargs: Any) -> Any:
            if self.failure and _is_final(self.failure):
                raise self.failure
            connection = get_connection(*args, **kwargs)
            connection.init_future.add_errback(self._failed, connection)
            return connection

        manager.get_connection = watched
        return network

    def _failed(self, connection: Any, error: BaseException) -> None:
        # A broker hangs up as it refuses a password, and kafka-python drops the refusal if both come at once.
        signing_in = connection.sasl_enabled and connection.broker_version_data is not None
        self._hang_ups = self._hang_ups + 1 if signing_in and "socket disconnected" in str(error) else 0
        self.failure = kafka_errors.SaslAuthenticationFailedError() if self._hang_ups >= 3 else error

    def abandon(self) -> None:
        failure = self.failure
        if self._network:
            self._network.close()
        self.failure = failure

    def finish(self) -> None:
        if self._network:
            del self._network._manager.get_connection


_SIGN_IN_ERRORS = (
    kafka_errors.SaslAuthenticationFailedError,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


def _is_final(error: BaseException) -> bool:
    return isinstance(error, _SIGN_IN_ERRORS) or any(
        mark in str(error) for mark in ("CERTIFICATE_VERIFY_FAILED", "_ALERT_")
    )


def _explain(error: BaseException, settings: Settings) -> BusError:
    kafka, text = f"Kafka at {settings.bootstrap_servers}", str(error)
    if isinstance(error, kafka_errors.SaslAuthenticationFailedError):
        return Refused(
            f"{kafka} refused the password of {settings.sasl_username!r}; check both, and --sasl-mechanism"
        )
    if isinstance(error, _SIGN_IN_ERRORS):
        return Refused(
            f"{kafka} does not offer {settings.sasl_mechanism}; check --sasl-mechanism and the port"
        )
    if "mismatch" in text:
        return Refused(
            f"the certificate of {kafka} is for another host name; use the name on the certificate"
        )
    if "CERTIFICATE_VERIFY_FAILED" in text:
        why = text.partition("verify failed: ")[2].partition(" (")[0]
        return Refused(f"the certificate of {kafka} is not trusted ({why}); give its authority with --tls-ca")
    if "_ALERT_" in text:
        return Refused(f"{kafka} wants a client certificate that it trusts; check --tls-cert and --tls-key")
    return Unreachable(
        f"can't reach {kafka}; check --bootstrap-servers and the TLS and SASL options, "
        "or start a local broker with `hccp broker`"
    )
