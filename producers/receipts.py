"""Sending one label or action, and waiting for its receipt."""

import time
import uuid
from contextlib import ExitStack, suppress
from typing import Any

import msgspec

from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.desk.messages import Action, Receipt
from hccp_bus.desk.topics import ACTIONS, RECEIPTS
from hccp_bus.errors import MissingTopics, Refused
from hccp_bus.groups import may_have_members
from hccp_bus.messages import Label
from hccp_bus.reader import Reader
from hccp_bus.rejected import Rejection
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS, REJECTED, TopicSpec, partition_counts
from hccp_engine.errors import InputError

# Long enough for another member to take over from one that has died.
RECEIPT_SECONDS = 20
_REJECTION_SECONDS = 2


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def send(producer: Any, settings: Settings, message: Label | Action) -> Any:
    """Return kafka-python's record of where it landed."""
    try:
        msgspec.convert(msgspec.to_builtins(message), type(message))
    except msgspec.ValidationError as error:
        raise InputError(f"that can't be sent: {error}") from None
    topic, key = (LABELS, message.source) if isinstance(message, Label) else (ACTIONS, message.target)
    value = codec.encode(message, settings.format)
    return producer.send(settings.topic(topic.name), value, key.encode()).get(clients.REQUEST_MS / 1000)


def send_for_receipt(settings: Settings, message: Label | Action) -> Receipt | None:
    """None if no receipt comes in time, or this user may read none."""
    partition_counts(settings, [LABELS if isinstance(message, Label) else ACTIONS])
    with ExitStack() as stack:

        def listen(spec: TopicSpec) -> Reader | None:
            try:
                reader = stack.enter_context(Reader(settings, spec, from_start=False))
            except Refused, MissingTopics:
                return None
            return reader

        # A rejection needs no desk, so it is heard also where the desk lacks its topics or ACLs.
        receipts, rejections = listen(RECEIPTS), listen(REJECTED)
        producer = clients.producer(settings)
        stack.callback(clients.abandon, producer)
        sent = send(producer, settings, message)
        is_expected = receipts and may_have_members(settings, settings.topic("scorers"))
        deadline = time.monotonic() + (RECEIPT_SECONDS if is_expected else _REJECTION_SECONDS)
        with suppress(Refused):
            while (receipts or rejections) and time.monotonic() < deadline:
                for receipt in codec.readable(
                    receipts.poll(0.05) if receipts else [], Receipt, settings.format
                ):
                    if receipt.id == message.id:
                        return receipt
                for record in rejections.poll(0.05) if rejections else []:
                    if (rejection := Rejection.of(record)).origin == (
                        sent.topic,
                        sent.partition,
                        sent.offset,
                    ):
                        return Receipt(
                            message.id or "", message.author, False, rejection.reason, record.timestamp
                        )
    return None
