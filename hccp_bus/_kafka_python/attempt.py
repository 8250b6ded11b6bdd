"""Learning why a kafka-python client could not connect."""

from typing import Any

from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient


class Attempt:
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


SIGN_IN_ERRORS = (
    kafka_errors.SaslAuthenticationFailedError,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


def _is_final(error: BaseException) -> bool:
    return isinstance(error, SIGN_IN_ERRORS) or any(
        mark in str(error) for mark in ("CERTIFICATE_VERIFY_FAILED", "_ALERT_")
    )
