"""What can go wrong between us and Kafka. Each message names the remedy."""

from hccp_engine.errors import InputError


class BusError(InputError):
    """Kafka can't be used as it is set up."""


class Unreachable(BusError):
    """No broker answered. Waiting may help."""


class Refused(BusError):
    """A certificate, password or ACL is wrong. Waiting won't help."""


class MissingTopics(BusError):
    """The topics have not been created."""


class TopicReplaced(MissingTopics):
    """A topic has been deleted and made anew, so what was known of it no longer holds."""


class Unreadable(ValueError):
    """A record breaks the contract. The message is the reason that goes to the rejected topic.

    Attributes:
        kind: one of `messages.REASONS`, so it is safe as a metric's label.
    """

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
