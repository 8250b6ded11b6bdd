"""Cheaper reading and waiting for kafka-python's sockets, which is much of a busy member's work."""

import selectors
from typing import Any

from kafka.net.transport import KafkaTCPTransport

_READ_BYTES = 1 << 20
_read_in_small_pieces = KafkaTCPTransport._sock_recv


class Selector(selectors.PollSelector):
    """The library registers a socket anew for every wait, which with epoll is two system calls more."""

    def get_key(self, fileobj: Any) -> selectors.SelectorKey:
        # By number, since a miss is usual, and its message would ask the system for both ends' addresses.
        return super().get_key(fileobj if (number := fileobj.fileno()) < 0 else number)


def read_in_large_pieces() -> None:
    """The library reads 4 KiB at a time. This holds for every client of the process that has no TLS."""
    KafkaTCPTransport._sock_recv = _read


def _read(transport: Any) -> tuple[bytes, Exception | None]:
    try:
        data = transport._sock.recv(_READ_BYTES)
    except OSError:
        data = b""
    # The library finds a socket that has failed closed, and says so.
    return (data, None) if data else _read_in_small_pieces(transport)
