"""kafka-python clients with safe defaults. Keyword arguments override them.

Each factory returns a connected client, or raises `Unreachable` or `Refused` and leaves no thread behind.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.partitioner import Partitioner

from hccp_bus._kafka_python.attempt import SIGN_IN_ERRORS, Attempt
from hccp_bus._kafka_python.handles import abandon as abandon
from hccp_bus._kafka_python.sockets import Selector
from hccp_bus.errors import BusError, Refused, Unreachable
from hccp_bus.keys import partition_of
from hccp_bus.settings import Settings

REQUEST_MS = 10_000

_EVERY_CLIENT = {
    "client_id": "hccp",
    "selector": Selector,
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
        return partition_of(serialized_key or b"", len(cluster.partitions_for_topic(topic)))


def _connect[Client](
    client_class: Callable[..., Client], settings: Settings, config: dict[str, Any]
) -> Client:
    """kafka-python picks one server and may spend its whole timeout on a frozen one, so try briefly first."""
    for _ in range(4 * (len(settings.servers) > 1)):
        with suppress(Unreachable):
            return _try(client_class, settings, config | {"bootstrap_timeout_ms": 1_000})
    return _try(client_class, settings, config)


def _try[Client](client_class: Callable[..., Client], settings: Settings, config: dict[str, Any]) -> Client:
    attempt = Attempt()
    try:
        return client_class(**settings.connection() | _EVERY_CLIENT | config, kafka_client=attempt.network)
    except kafka_errors.KafkaError as error:
        attempt.abandon()
        raise _explain(attempt.failure or error, settings) from None
    finally:
        attempt.finish()


def _explain(error: BaseException, settings: Settings) -> BusError:
    kafka, text = f"Kafka at {settings.bootstrap_servers}", str(error)
    if isinstance(error, kafka_errors.SaslAuthenticationFailedError) and settings.uses_token:
        return Refused(f"{kafka} refused the {settings.sasl_mechanism} token; check whom and what it is for")
    if isinstance(error, kafka_errors.SaslAuthenticationFailedError):
        return Refused(
            f"{kafka} refused the password of {settings.sasl_username!r}; check both, and --sasl-mechanism"
        )
    if isinstance(error, SIGN_IN_ERRORS):
        return Refused(
            f"{kafka} does not offer {settings.sasl_mechanism}; check --sasl-mechanism and the port"
        )
    if "mismatch" in text:
        return Refused(
            f"the certificate of {kafka} is for another host name; use the name on the certificate"
        )
    if "CERTIFICATE_VERIFY_FAILED" in text:
        why = text.partition("verify failed: ")[2].partition(" (")[0]
        remedy = (
            f"check that --tls-ca {settings.tls_ca} holds its authority, and that neither has expired"
            if settings.tls_ca
            else "give its authority with --tls-ca"
        )
        return Refused(f"the certificate of {kafka} is not trusted ({why}); {remedy}")
    if "_ALERT_" in text:
        return Refused(f"{kafka} wants a client certificate that it trusts; check --tls-cert and --tls-key")
    return Unreachable(
        f"can't reach {kafka}; check --bootstrap-servers and the TLS and SASL options, "
        "or start a local broker with `hccp broker`"
    )
