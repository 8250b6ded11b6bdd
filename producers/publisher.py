"""Sending samples and labels."""

from typing import Any, Self

from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.messages import AnySample, Label, Sample, sample_time
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS, SENSORS, TopicSpec, partition_counts

_DELIVERY_SECONDS = 60


class Publisher:
    """Writes to the given topics. If the `with` block ends without an error, Kafka has every message.

    Records are stamped with the clock, not with the sample's time: Kafka's retention goes by that stamp, and
    would delete a replayed history at once.
    """

    def __init__(self, settings: Settings, *specs: TopicSpec) -> None:
        partition_counts(settings, specs)
        self._topics = {Sample: settings.topic(SENSORS.name), Label: settings.topic(LABELS.name)}
        self._encode = codec.encoder(settings.format)
        self._producer = clients.producer(settings, linger_ms=2, delivery_timeout_ms=_DELIVERY_SECONDS * 1000)
        self._failures: list[Exception] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            clients.abandon(self._producer)

    def send(self, message: Sample | Label) -> Any:
        """Queue a message, and return kafka-python's future of where it lands."""
        self._raise_failure()
        stated: AnySample | Label = (
            AnySample(message.source, sample_time(message.time), message.values)
            if isinstance(message, Sample)
            else message
        )
        future = self._producer.send(
            self._topics[type(message)], self._encode(stated), message.source.encode()
        )
        return future.add_errback(self._failures.append)

    def flush(self) -> None:
        self._producer.flush(_DELIVERY_SECONDS + 5)
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]
